"""What callers ask of an Engine: plain data, with no protocol's field names."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


Int = Annotated[int, BeforeValidator(_not_boolean)]
Float = Annotated[float, BeforeValidator(_not_boolean)]
Bias = Annotated[Float, Field(ge=-100, le=100)]
Overflow = Literal["error", "trim", "expand"]
"""What happens to a conversation that outgrows its context."""


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Message(Data):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str | None = None


class Sampling(Data):
    """How tokens are chosen. None means unset: the next layer of settings decides."""

    sampler: str | None = None
    """An installed sampler, or one of the model's named `samplings`."""
    options: dict[str, Any] | None = None
    """The sampler's own settings."""
    seed: Int | None = None
    logit_bias: dict[Int, Bias] | None = Field(default=None, fail_fast=True)
    temperature: Float | None = Field(default=None, ge=0, le=2)
    top_k: Int | None = Field(default=None, ge=-1)
    """0 and -1 keep every token."""
    top_p: Float | None = Field(default=None, ge=0, le=1)
    min_p: Float | None = Field(default=None, ge=0, le=1)
    typical_p: Float | None = Field(default=None, ge=0, le=1)
    repetition_penalty: Float | None = Field(default=None, ge=0.01, le=100)
    repetition_window: Int | None = Field(default=None, ge=-1)
    """How many of the last tokens the repetition penalty sees; -1 is all."""
    presence_penalty: Float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: Float | None = Field(default=None, ge=-2, le=2)

    def over(self, defaults: "Sampling") -> "Sampling":
        """These settings, with `defaults` where they are unset."""
        chosen = {name: value for name, value in self if value is not None}
        if self.options and defaults.options:
            chosen["options"] = defaults.options | self.options
        return defaults.model_copy(update=chosen)


class GenerateRequest(Data):
    """Give one of `messages`, `prompt` and `prompt_tokens`."""

    messages: tuple[Message, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    prompt: str | None = None
    """Text to continue, with no chat template. Control tokens in it count as such."""
    prompt_tokens: tuple[Int, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    """Token ids to continue, used exactly as given."""
    model: str | None = None
    sampling: Sampling = Sampling()
    max_tokens: Int | None = Field(default=None, ge=1)
    stop: tuple[Annotated[str, Field(min_length=1, max_length=1024)], ...] = Field(
        default=(), max_length=64, fail_fast=True
    )
    n: Int = Field(default=1, ge=1, le=128)
    logprobs: Int | None = Field(default=None, ge=0, le=20)
    """Report each token's log probability, and this many likeliest alternatives."""
    overflow: Overflow | None = None
    """Unset, the model's setting decides, and after that it is `error`."""
    tenant: str = ""
    """Tenants take turns in the queue and never share cached prompts."""
    deadline: Float | None = None
    """Unix time at which the work is given up, with DeadlineExceeded."""

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if [self.messages, self.prompt, self.prompt_tokens].count(None) != 2:
            raise ValueError("give exactly one of messages, prompt and prompt_tokens")
        return self
