"""A model's sizes, from its header alone. A damaged header gives odd sizes, never an error."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from .._contracts.settings import ModelSettings
from .._errors import BoosterError
from .._models.header import TensorInfo
from .._models.locate import locate
from .._models.model_file import ModelFile

_MOST_LAYERS = 1024
_LAST_POOLING = 3
_RECURRENT = ("ssm_", "time_mix", "shortconv")
_INPUTS = ("token_embd.", "per_layer_token_embd.", "position_embd.", "token_types.")


@dataclass(frozen=True)
class Layer:
    weight_bytes: int
    expert_bytes: int = 0
    """Of those."""
    keys: int = 0
    """The numbers that it caches of each token."""
    values: int = 0
    state_bytes: int = 0
    """A recurrent layer's, for each sequence."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    layers: tuple[Layer, ...]
    """The output is the last."""
    input_bytes: int
    is_tied: bool
    """Whether the output is the embedding table again."""
    row_floats: int
    """The activations of one token that are alive at once."""
    heads: int
    vocabulary: int
    window: int
    trained_context: int
    generates: bool
    reads_whole: bool
    """Whether an input must be one pass, however long."""
    projector_bytes: int = 0
    draft: "Footprint | None" = None


def read_footprint(file: ModelFile, settings: ModelSettings) -> Footprint:
    """With the adapters, the projector and the draft model that the settings name."""
    footprint = footprint_of(file, _tensors(file))
    if settings.context and not file.trained_context:  # some legacy files do not say
        footprint = replace(footprint, trained_context=settings.context)
    adapted = sum(map(_size, settings.adapters)) // len(footprint.layers)
    layers = (replace(each, weight_bytes=each.weight_bytes + adapted) for each in footprint.layers)
    draft = None
    if file.task == "generate" and (name := settings.drafters.get("model", {}).get("model")):
        with suppress(BoosterError):  # the drafter says what is wrong with it
            small = locate(str(name))[1]
            draft = footprint_of(small, _tensors(small))
    projector_bytes = _size(settings.projector) if settings.projector else 0
    return replace(footprint, layers=tuple(layers), projector_bytes=projector_bytes, draft=draft)


def footprint_of(file: ModelFile, tensors: Mapping[str, TensorInfo]) -> Footprint:
    """Without `tensors`, the file is shared out evenly among the layers."""
    keys = _Keys(file)
    count = min(max(keys("block_count"), 1), _MOST_LAYERS)
    blocks: dict[str, dict[str, int]] = defaultdict(dict)
    input_bytes = 0
    for name, tensor in tensors.items():
        if name.startswith("blk."):
            number, _, rest = name.removeprefix("blk.").partition(".")
            blocks[number][rest] = tensor.size_bytes
        elif name.startswith(_INPUTS):
            input_bytes += tensor.size_bytes
    even = {} if tensors else {"all": file.size_bytes // count}
    layers = [_layer(keys, n, count, blocks.get(str(n), even)) for n in range(count)]
    placed = input_bytes + sum(layer.weight_bytes for layer in layers)
    output = Layer(max(sum(tensor.size_bytes for tensor in tensors.values()) - placed, 0))
    table, width = tensors.get("token_embd.weight"), keys("embedding_length")
    used = keys("expert_used_count")
    hidden = max(keys("feed_forward_length"), 2 * keys("ssm.inner_size"))
    hidden = max(hidden, used * (keys("expert_feed_forward_length") or hidden))
    generates = file.task == "generate"
    keeps_last = file.task == "rerank" or keys("pooling_type") == _LAST_POOLING
    return Footprint(
        layers=(*layers, output),
        input_bytes=input_bytes,
        is_tied=generates and "output.weight" not in tensors,
        row_floats=3 * hidden + (6 + 2 * used) * width,
        heads=keys("attention.head_count"),
        vocabulary=prod(table.shape[:-1]) if table else keys("vocab_size"),
        window=keys("attention.sliding_window"),
        trained_context=file.trained_context or 2048,
        generates=generates,
        reads_whole=not (generates or (keys.is_causal and keeps_last)),
    )


class _Keys:
    def __init__(self, file: ModelFile) -> None:
        self._metadata, self._prefix = file.metadata, f"{file.architecture}."
        self.is_causal = file.metadata.get(f"{self._prefix}attention.causal") is not False

    def __call__(self, key: str, layer: int | None = None, default: int = 0) -> int:
        """A count. If it differs by layer, that layer's or else the largest."""
        value = self._metadata.get(self._prefix + key, default)
        if isinstance(value, list):
            own = value if layer is None else value[layer : layer + 1]
            value = max((each for each in own if isinstance(each, int)), default=default)
        return min(max(value, 0), 1 << 31) if isinstance(value, int) else default


def _layer(keys: _Keys, n: int, count: int, tensors: Mapping[str, int]) -> Layer:
    is_recurrent = any(name.startswith(_RECURRENT) for name in tensors)
    layer = Layer(
        sum(tensors.values()),
        sum(size for name, size in tensors.items() if "exps." in name),
        state_bytes=4 * _state_floats(keys) if is_recurrent else 0,
    )
    heads = keys("attention.head_count", n)
    attends = heads and (not is_recurrent or "attn_output.weight" in tensors)
    if not (attends and keys.is_causal and n < count - keys("attention.shared_kv_layers")):
        return layer
    kv_heads = keys("attention.head_count_kv", n, heads)
    key, value = (
        keys(f"attention.{part}_length") or keys("embedding_length") // heads
        for part in ("key", "value")
    )
    if keys("attention.sliding_window_pattern", n):
        key = keys("attention.key_length_swa") or key
        value = keys("attention.value_length_swa") or value
    if keys("attention.key_length_mla"):  # values are derived from the keys
        value = 0
    return replace(layer, keys=kv_heads * key, values=kv_heads * value)


def _state_floats(keys: _Keys) -> int:
    width, taps = keys("embedding_length"), max(keys("ssm.conv_kernel") - 1, 0)
    if head := keys("wkv.head_size"):
        return width * (head + keys("token_shift_count", default=2))
    if history := keys("shortconv.l_cache"):
        return width * (history - 1)
    if head := keys("kda.head_dim"):
        return keys("attention.head_count") * head * (head + 3 * (taps or 3))
    inner, state = keys("ssm.inner_size"), keys("ssm.state_size")
    return inner * state + taps * (inner + 2 * keys("ssm.group_count") * state)


def _tensors(file: ModelFile) -> Mapping[str, TensorInfo]:
    # Legacy files name their tensors in other ways.
    return file.read_tensors() if file.format == "gguf" else {}


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
