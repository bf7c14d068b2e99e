"""The settings under `frontends.openai`."""

from pydantic import BaseModel, ConfigDict, Field

from booster_core import Float


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    retention_s: Float = Field(default=30 * 24 * 3600, gt=0)
    """How long a response is kept after it was made or last continued."""
    store_mb: Float = Field(default=1024, ge=0)
    """Past it, the responses that were used longest ago are dropped. 0 stores none."""
