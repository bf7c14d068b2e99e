"""The options that `-o name=value` sets, and how they and the core's layout place the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from booster_core import InvalidSettings, Layout

_EXPERT_TENSORS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

CacheType = Annotated[
    Literal["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"], _ANY_CASE
]


class Options(BaseModel):
    """The validated options. The plugin's README says what each one means."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    gpu_layers: int | None = Field(default=None, ge=0, le=10_000)
    split_mode: Annotated[Literal["layer", "row"], _ANY_CASE] = "layer"
    cpu_moe: bool = False
    cpu_moe_layers: int | None = Field(default=None, ge=0, le=1000)
    mmap: bool | None = None
    fixed_threads: bool = False
    cache_type: CacheType = "f16"
    cache_type_v: CacheType | None = None
    flash_attention: bool | None = None
    rope_scaling: Annotated[Literal["none", "linear", "yarn"], _ANY_CASE] | None = None
    rope_scale: float | None = Field(default=None, ge=1, le=1024)
    rope_freq_base: float | None = Field(default=None, gt=1, le=1e12)
    yarn_original_context: int | None = Field(default=None, ge=1, le=2**30)
    max_image_tokens: int | None = Field(default=None, ge=1, le=2**20)
    enlarge_images: bool = False

    @property
    def value_type(self) -> str:
        """The type of the values in the KV cache."""
        return self.cache_type_v or self.cache_type

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.cpu_moe and self.cpu_moe_layers is not None:
            raise ValueError("give cpu_moe, for all layers, or cpu_moe_layers, but not both")
        if self.rope_scale and self.rope_scaling not in ("linear", "yarn"):
            raise ValueError("rope_scale needs rope_scaling=linear or rope_scaling=yarn")
        if self.rope_scaling in ("linear", "yarn") and not self.rope_scale:
            raise ValueError("rope_scaling needs rope_scale, the factor by which the context grows")
        if self.yarn_original_context and self.rope_scaling != "yarn":
            raise ValueError("yarn_original_context needs rope_scaling=yarn")
        if self.flash_attention is False and self.value_type not in ("f32", "f16", "bf16"):
            raise ValueError("a quantized value cache needs flash attention; set cache_type_v=f16")
        return self


@dataclass(frozen=True)
class Placement:
    """Which of a model's weights go to GPUs. The default keeps all of them on the CPU."""

    gpu_layers: int = 0
    layers_per_gpu: tuple[int, ...] = ()
    cpu_tensors: str | None = None
    """A regular expression for the tensors of GPU layers that stay in main memory."""
    warning: str | None = None
    """Why the placement is not the one that the settings ask for."""


def check_shares(percents: Sequence[float] | None, options: Options, gpus: int) -> None:
    """Check `percents`, the `gpus` setting, against the options and the number of GPUs found."""
    if options.gpu_layers and percents is not None and not any(percents):
        raise InvalidSettings("gpu_layers asks for a GPU, but gpus gives none a share")
    if gpus and percents and any(percents[gpus:]):
        raise InvalidSettings(f"gpus has {len(percents)} shares, but llama.cpp sees {gpus} GPU(s)")


def place(
    layout: Layout, percents: Sequence[float] | None, options: Options, gpus: int
) -> Placement:
    """The layout in llama.cpp's terms. It already follows the options that place weights."""
    layers_per_gpu = tuple(layout.owners.count(gpu) for gpu in range(gpus))
    if not any(layers_per_gpu):
        wants_gpu = any(percents or ()) if options.gpu_layers is None else options.gpu_layers > 0
        cause = "gpus are percents, and give less than a layer; 100 is all"
        if not gpus:
            cause = "there is no GPU, or this llama.cpp cannot use it; `booster doctor` says which"
        return Placement(warning=f"running on the CPU: {cause}" if wants_gpu else None)
    cpu_tensors = None
    if layout.cpu_expert_layers:
        layers = "|".join(map(str, range(layout.cpu_expert_layers)))
        cpu_tensors = rf"blk\.({layers}){_EXPERT_TENSORS}"
    return Placement(sum(layers_per_gpu), layers_per_gpu, cpu_tensors)
