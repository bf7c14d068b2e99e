"""This sampler's own settings."""

from pydantic import BaseModel, ConfigDict, Field

from booster_core import Float, Int


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    depth: Int = Field(default=200, ge=0, le=2**20)
    scale: Float = Field(default=0.97, ge=0.1, le=1)
    hi: Float = Field(default=0.99, gt=0, le=1)
    lo: Float = Field(default=0.96, gt=0, le=1)
