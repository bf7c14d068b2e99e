"""This sampler's own settings."""

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    depth: int = Field(default=200, ge=0, le=2**20)
    scale: float = Field(default=0.97, ge=0.1, le=1)
    hi: float = Field(default=0.99, gt=0, le=1)
    lo: float = Field(default=0.96, gt=0, le=1)

    @field_validator("*", mode="before")
    @classmethod
    def _is_not_boolean(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError(f"should be a number, not {str(value).lower()}")
        return value
