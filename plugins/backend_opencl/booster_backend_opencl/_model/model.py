"""A model's sizes and constants."""

from booster_core import InvalidModel, ModelFile

from .architectures import ARCHITECTURES
from .keys import Keys, damaged, unsupported
from .rope import original_context, read_rope
from .tensors import Tensors

_LARGEST_HEAD = 512
_MOST_LAYERS = 1024
# Keys that llama.cpp honours for any architecture, with what a model that sets one is.
_NOT_RUN = {
    "expert_count": "a mixture of experts",
    "nextn_predict_layers": "a model with layers that predict further tokens",
    "classifier_free_guidance": "a model that needs classifier-free guidance",
}


class Model:
    def __init__(self, file: ModelFile) -> None:
        name = file.architecture
        if name not in ARCHITECTURES:
            if "bitnet" in name.lower():
                raise InvalidModel(
                    f"the BitNet variant {name!r} is not supported, only `bitnet` as llama.cpp "
                    "defines it; get a file that llama.cpp converted, of type TQ1_0 or TQ2_0"
                )
            raise unsupported(f"the architecture {name!r}, only {', '.join(ARCHITECTURES)}")
        self.kind = kind = ARCHITECTURES[name]
        keys = Keys(file)
        _refuse_variants(file, keys)
        self.tensors = Tensors(file)
        self.context = keys.count("context_length")
        self.layers = keys.count("block_count")
        self.width = keys.count("embedding_length")
        self.hidden = keys.count("feed_forward_length")
        self.heads = keys.count("attention.head_count")
        self.kv_heads = keys.count("attention.head_count_kv", self.heads)
        self.head_values = keys.count("attention.key_length", self.width // self.heads)
        self.head = -(-self.head_values // 32) * 32
        self.group = self.heads // self.kv_heads
        self.vocabulary = self.tensors.height("token_embd.weight")
        self.epsilon = keys.number("attention.layer_norm_rms_epsilon")
        self._check_sizes(keys)

        wide = self.layers == kind.wide_scale_layers
        self.score_scale = (self.width // self.heads if wide else self.head_values) ** -0.5
        self.score_cap, self.logit_cap = (
            0.0 if default is None else keys.number(f"{key}_logit_softcapping", default)
            for key, default in (("attn", kind.score_cap), ("final", kind.logit_cap))
        )
        self.query_growth = keys.number("attention.temperature_scale", 0) if kind.tunes_yarn else 0
        self.query_period = original_context(keys) if self.query_growth else 0
        self.windows = self._read_windows(keys)
        divisors = self.tensors.optional_vector("rope_freqs.weight", self.head_values // 2)
        self.ropes = {
            window: read_rope(keys, kind, self.head_values, divisors, window=bool(window))
            for window in set(self.windows)
        }

    def _check_sizes(self, keys: Keys) -> None:
        if self.heads % self.kv_heads or self.head_values % 2 or self.layers > _MOST_LAYERS:
            raise damaged("its counts of layers and heads cannot be right")
        usual = self.width // self.heads
        sizes = {keys.count("attention.value_length", usual)} | {
            keys.count(key, self.head_values)
            for key in (
                "rope.dimension_count",
                "rope.dimension_count_swa",
                "attention.key_length_swa",
                "attention.value_length_swa",
            )
        }
        if sizes != {self.head_values}:
            raise unsupported("a model whose keys, values and RoPE differ in size")
        if self.head > _LARGEST_HEAD:
            raise unsupported(f"heads of {self.head_values} values, only up to {_LARGEST_HEAD}")
        for size in (self.width, self.hidden, self.heads * self.head_values):
            if size % 32:
                raise unsupported(f"a model with rows of {size} values, only multiples of 32")
        # Nothing is sized by a count until a tensor has borne it out.
        self.tensors.info("token_embd.weight", self.vocabulary, self.width)
        self.tensors.info("blk.0.ffn_down.weight", self.width, self.hidden)
        self.tensors.info("blk.0.attn_output.weight", self.width, self.heads * self.head_values)

    def _read_windows(self, keys: Keys) -> list[int]:
        """How far back each layer sees. 0 is all the way."""
        if not self.kind.window_period:
            return [0] * self.layers
        window = keys.count("attention.sliding_window", self.kind.window, least=0)
        pattern = keys.get("attention.sliding_window_pattern")
        if not isinstance(pattern, list):
            period = keys.count(
                "attention.sliding_window_pattern", self.kind.window_period, least=0
            )
            pattern = [not period or (layer + 1) % period for layer in range(self.layers)]
        if len(pattern) != self.layers:
            raise damaged("its sliding_window_pattern does not have one entry for each layer")
        return [window if slides else 0 for slides in pattern]


def _refuse_variants(file: ModelFile, keys: Keys) -> None:
    for key, what in _NOT_RUN.items():
        if keys.get(key):
            raise unsupported(what)
    if any(key.startswith("prism.") for key in file.metadata):
        raise unsupported("weights that were folded with a Hadamard transform")
