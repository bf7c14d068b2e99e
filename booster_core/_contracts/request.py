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
STANDARD_SAMPLER = "standard"
"""The sampler of a request and a model that name none."""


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


Stops = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1024)], ...],
    Field(max_length=64, fail_fast=True),
]


class Preset(Data):
    """What a stored model adds to its weights. Requests and the server's settings override it."""

    system: str | None = None
    """For conversations that do not begin with a system message."""
    messages: tuple[Message, ...] = ()
    """They go before each conversation, after its system message."""
    sampling: Sampling = Sampling()
    stop: Stops = ()
    max_tokens: Int | None = Field(default=None, ge=1)
    context: Int | None = Field(default=None, ge=1)
    template: str | None = None
    """Jinja, in place of the file's chat template."""
    warnings: tuple[str, ...] = ()
    """What its author asked for that is not honoured, and what is done instead."""
    notes: dict[str, Any] = Field(default_factory=dict)
    """JSON that is only kept and shown, such as a licence."""


class GenerateRequest(Data):
    """Give one of `messages`, `prompt` and `prompt_tokens`."""

    messages: tuple[Message, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    prompt: str | None = None
    """Text to continue, with no chat template. Control tokens in it count as such."""
    prompt_tokens: tuple[Int, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    """Token ids to continue, used exactly as given."""
    suffix: str | None = None
    """With `prompt`: the text after the answer, for a model that can fill in the middle."""
    history_tokens: tuple[Int, ...] = Field(default=(), fail_fast=True)
    """With `messages`: the `Finished.tokens` of an earlier answer, which go before them."""
    return_tokens: bool = False
    model: str | None = None
    context: Int | None = Field(default=None, ge=1, le=2**30)
    """In place of the model's, up to what it was trained on. The model reloads if it must."""
    keep_alive_s: Float | None = None
    """How long the model stays loaded once it is idle. Below 0 is for ever."""
    sampling: Sampling = Sampling()
    max_tokens: Int | None = Field(default=None, ge=1)
    stop: Stops = ()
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
        if self.suffix is not None and self.prompt is None:
            raise ValueError("suffix goes with prompt")
        if self.history_tokens and self.messages is None:
            raise ValueError("history_tokens goes with messages")
        return self
