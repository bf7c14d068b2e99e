"""The jobs API is configured under `frontends.jobs`, and by a few flags of `booster serve`."""

from pydantic import BaseModel, ConfigDict, Field

from booster_core import Float, Int


class Options(BaseModel):
    """The settings of the jobs API."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    deadline_s: Float | None = Field(default=None, ge=0)
    """A job that has not started this long after it was posted is dropped. Unset or 0 is never."""
    any_id: bool = False
    """Accept job ids that are not UUIDs."""
    max_sessions: Int | None = Field(default=None, ge=0, lt=2**63)
    """Sessions per key; the least recently used idle one is evicted. Unset or 0 is no limit."""
    max_unfinished: Int = Field(default=100_000, ge=1)
    """The most queued and running jobs that one key may have. More are refused."""
    retention_s: Float = Field(default=7 * 24 * 3600, gt=0)
    """How long a job is kept after it has ended."""
