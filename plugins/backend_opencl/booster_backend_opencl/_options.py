"""The settings that `-o NAME=VALUE` gives this backend. The README describes them."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

Kernels = Literal[
    "gpu", "portable", "x86", "avx2", "avx_vnni", "avx512", "avx512_vnni", "amx", "neon", "i8mm"
]
CacheType = Literal["f16", "q8_0"]


class Options(BaseModel):
    """Which devices and kernels run a model, and the type of its KV cache."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    devices: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(default=None, min_length=1)
    split_mode: Annotated[Literal["layer", "head"], _ANY_CASE] = "layer"
    kernels: Annotated[Kernels, _ANY_CASE] | None = None
    intrinsics: bool = True
    tensor_cores: bool = True
    cache_type: Annotated[CacheType, _ANY_CASE] = "f16"

    @field_validator("devices", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        if isinstance(value, str):
            return value.strip("[] ").split(",")
        return [value] if isinstance(value, int) else value
