"""The config's `providers.relay`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator

from booster_core import Float, Int


class Upstream(BaseModel):
    """One relayed model, and the server that has it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    url: HttpUrl
    """The base URL, as an OpenAI SDK takes it."""
    model: str | None = None
    """Its name there, if that is another than here."""
    key_file: Path | None = None
    context: Int = Field(default=8192, ge=1)
    task: Literal["generate", "embed"] = "generate"
    takes_images: bool = False
    takes_suffix: bool = False
    reasons: bool = False
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    timeout_s: Float = Field(default=300, gt=0)
    """The longest silence of the upstream."""

    @field_validator("url")
    @classmethod
    def _has_no_secret(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("should hold no user or password; put the key in key_file")
        return url


class RelayOptions(BaseModel):
    """The relayed models, by the names that Booster's clients use."""

    models: dict[Annotated[str, Field(min_length=1)], Upstream] = Field(min_length=1)
