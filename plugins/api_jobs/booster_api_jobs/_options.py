"""The settings under `frontends.jobs`."""

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    deadline_s: float | None = Field(default=None, ge=0)
    """A job that has not started this long after it was posted is dropped. Unset or 0 is never."""
    any_id: bool = False
    """Accept job ids that are not UUIDs."""
    max_sessions: int | None = Field(default=None, ge=0, lt=2**63)
    """Past it, the least recently used idle session is forgotten. Unset or 0 is no limit."""
    retention_s: float = Field(default=7 * 24 * 3600, gt=0)
    """How long a job is kept after it has ended."""

    @field_validator("deadline_s", "max_sessions", "retention_s", mode="before")
    @classmethod
    def _is_not_boolean(cls, value: object) -> object:
        if isinstance(value, bool):  # YAML reads `on` as true, which would pass for 1
            raise ValueError(f"should be a number, not {str(value).lower()}")
        return value
