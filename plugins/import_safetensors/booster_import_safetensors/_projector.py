"""Converts the vision encoder of an Idefics3 model, such as SmolVLM, to a projector file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import AliasPath, Field

from booster_core import InvalidModel

from ._checkpoint import StoredTensor
from ._config import IDEFICS3, Count, LayerCount, Positive, unsupported
from ._files import Schema, parse, read_json, read_optional_json
from ._mapping import TensorMapping, map_tensors, weight_and_bias
from ._writer import Metadata, Tensor

_VISION, _CONNECTOR = "model.vision_model", "model.connector"
_LANCZOS = 1  # Pillow's Resampling.LANCZOS


class _Vision(Schema):
    """The `vision_config` of config.json. The defaults are those of transformers."""

    hidden_size: Count = 1152
    intermediate_size: Count = 3072
    num_hidden_layers: LayerCount = 12
    num_attention_heads: Count = 16
    image_size: Count = 224
    patch_size: Count = 32
    layer_norm_eps: Positive = 1e-6
    hidden_act: str = "gelu_pytorch_tanh"


class _Config(Schema):
    """The keys of config.json that concern images."""

    vision_config: _Vision
    scale_factor: Count = 2


class _Preprocessor(Schema):
    """preprocessor_config.json, which says how an image is resized and normalized."""

    image_pixels: Count = Field(validation_alias=AliasPath("size", "longest_edge"))
    tile_pixels: Count = Field(validation_alias=AliasPath("max_image_size", "longest_edge"))
    do_resize: bool = True
    do_image_splitting: bool = True
    resample: int = _LANCZOS
    do_rescale: bool = True
    rescale_factor: Positive = 1 / 255
    do_normalize: bool = True
    image_mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    image_std: tuple[Positive, Positive, Positive] = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Projector:
    """A checked vision encoder, which lists the metadata and tensors of its GGUF file."""

    vision: _Vision
    images: _Preprocessor
    scale_factor: int
    """A square of patches with this side becomes one image token."""
    text_width: int

    def metadata(self) -> Metadata:
        vision, images = self.vision, self.images
        keys: Metadata = {
            "image_size": vision.image_size,
            "preproc_image_size": images.image_pixels,
            "patch_size": vision.patch_size,
            "embedding_length": vision.hidden_size,
            "feed_forward_length": vision.intermediate_size,
            "block_count": vision.num_hidden_layers,
            "attention.head_count": vision.num_attention_heads,
            "attention.layer_norm_epsilon": vision.layer_norm_eps,
            "projection_dim": self.text_width,
            "projector.scale_factor": self.scale_factor,
            "image_mean": list(images.image_mean) if images.do_normalize else [0.0] * 3,
            "image_std": list(images.image_std) if images.do_normalize else [1.0] * 3,
        }
        return {
            "general.type": "mmproj",
            "clip.has_vision_encoder": True,
            "clip.projector_type": "idefics3",
            "clip.use_gelu": True,
            **{f"clip.vision.{key}": value for key, value in keys.items()},
        }

    def tensors(self, checkpoint: dict[str, StoredTensor]) -> list[Tensor]:
        prefixes = (_VISION, _CONNECTOR)
        stored = {name: tensor for name, tensor in checkpoint.items() if name.startswith(prefixes)}
        return map_tensors(list(self._mappings()), stored)

    def _mappings(self) -> Iterator[TensorMapping]:
        vision = self.vision
        width, inner, patch = vision.hidden_size, vision.intermediate_size, vision.patch_size
        kernel, table = (width, 3, patch, patch), ((vision.image_size // patch) ** 2, width)
        start = f"{_VISION}.embeddings"
        yield from weight_and_bias(
            f"{start}.patch_embedding", "v.patch_embd", *kernel, fixed_type="F32"
        )
        yield TensorMapping(
            f"{start}.position_embedding.weight", "v.position_embd.weight", table, fixed_type="F32"
        )
        for layer in range(vision.num_hidden_layers):
            for source, name, shape in (
                ("layer_norm1", "ln1", (width,)),
                ("self_attn.q_proj", "attn_q", (width, width)),
                ("self_attn.k_proj", "attn_k", (width, width)),
                ("self_attn.v_proj", "attn_v", (width, width)),
                ("self_attn.out_proj", "attn_out", (width, width)),
                ("layer_norm2", "ln2", (width,)),
                ("mlp.fc1", "ffn_up", (inner, width)),
                ("mlp.fc2", "ffn_down", (width, inner)),
            ):
                old = f"{_VISION}.encoder.layers.{layer}.{source}"
                yield from weight_and_bias(old, f"v.blk.{layer}.{name}", *shape)
        yield from weight_and_bias(f"{_VISION}.post_layernorm", "v.post_ln", width)
        matrix = (self.text_width, width * self.scale_factor**2)
        yield TensorMapping(
            f"{_CONNECTOR}.modality_projection.proj.weight", "mm.model.fc.weight", matrix
        )


def read_projector(folder: Path, text_width: int) -> Projector | None:
    content = read_json(folder / "config.json")
    if content.get("model_type") not in IDEFICS3:
        return None
    config = parse(_Config, content, "config.json")
    vision, images = config.vision_config, _read_preprocessor(folder)
    if vision.hidden_act not in ("gelu_pytorch_tanh", "gelu_new"):
        raise unsupported(f"the activation {vision.hidden_act!r} for images", "SmolVLM")
    if vision.hidden_size == vision.intermediate_size:  # llama.cpp would swap the two matrices
        raise unsupported("an intermediate_size for images that equals hidden_size", "SmolVLM")
    if vision.image_size // vision.patch_size % config.scale_factor:
        raise unsupported("a scale_factor that does not divide a row of patches", "SmolVLM")
    is_supported = {
        "do_resize": images.do_resize,
        "resample": images.resample == _LANCZOS,
        "do_image_splitting": images.do_image_splitting,
        "do_rescale": images.do_rescale,
        "rescale_factor": math.isclose(images.rescale_factor, 1 / 255, rel_tol=1e-3),
        "max_image_size": images.tile_pixels == vision.image_size,
    }
    for key, supported in is_supported.items():
        if not supported:
            raise InvalidModel(
                f"preprocessor_config.json has a {key} that llama.cpp cannot follow; "
                "restore the value of the model that this one was trained from"
            )
    return Projector(vision, images, config.scale_factor, text_width)


def _read_preprocessor(folder: Path) -> _Preprocessor:
    # transformers 5 nests these settings in the processor's file, and reads that first.
    if nested := read_optional_json(folder / "processor_config.json").get("image_processor"):
        return parse(_Preprocessor, nested, "processor_config.json's image_processor")
    name = "preprocessor_config.json"
    return parse(_Preprocessor, read_json(folder / name), name)
