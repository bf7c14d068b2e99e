"""What callers ask of an Engine: plain data, with no protocol's field names."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .conversation import JsonObject, Message, Tool
from .validation import Data, Float, Int

Bias = Annotated[Float, Field(ge=-100, le=100)]
TokenId = Annotated[Int, Field(ge=-(2**31), lt=2**31)]
"""Bounded because huge integers can be chosen to collide in a dict, which makes it slow.

The worker checks each id against the vocabulary.
"""
Overflow = Literal["error", "trim", "expand"]
"""What happens to a conversation that outgrows its context."""
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
MAX_IMAGES = 64
MAX_CHOICES = MAX_STOP_STRINGS = 1024
"""A server's own limits are lower."""
STANDARD_SAMPLER = "standard"
"""The sampler of a request and a model that name none."""


class Sampling(Data):
    """How tokens are chosen. None means unset: the next layer of settings decides."""

    sampler: str | None = None
    """An installed sampler, or one of the model's named `samplings`."""
    options: dict[str, Any] | None = None
    """The sampler's own settings."""
    seed: Int | None = None
    logit_bias: dict[TokenId, Bias] | None = Field(default=None, fail_fast=True)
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
    processor_options: dict[str, Any] | None = Field(default=None, max_length=64)
    """The settings of the installed logit processors, which work with every sampler."""

    def over(self, defaults: "Sampling") -> "Sampling":
        """These settings, with `defaults` where they are unset."""
        chosen = {name: value for name, value in self if value is not None}
        if self.options and defaults.options:
            chosen["options"] = defaults.options | self.options
        if defaults.processor_options:
            own = (self.processor_options or {}).items()
            given = {name: value for name, value in own if value is not None}
            chosen["processor_options"] = defaults.processor_options | given
        return defaults.model_copy(update=chosen)


Stops = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=1024)], ...],
    Field(max_length=MAX_STOP_STRINGS, fail_fast=True),
]


class Preset(Data):
    """What a stored model adds to its weights. Requests and the server's settings override it."""

    system: str | None = None
    """The system text of conversations that do not begin with their own."""
    messages: tuple[Message, ...] = ()
    """Example turns, which go before each conversation, after its system message."""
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


_CONSTRAINT_KINDS = ("json_schema", "regex", "choice", "grammar")


class Constraint(Data):
    """An output constraint, which every token of the answer is held to. Give one of its kinds."""

    json_schema: JsonObject | None = None
    """`{"type": "object"}` is any JSON object, and `{}` any JSON at all."""
    regex: str | None = None
    """A pattern that must match the whole answer."""
    choice: tuple[str, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    grammar: str | None = None
    """GBNF, which starts at the rule `root`."""
    strict: bool = True
    """If false, what cannot be enforced of `json_schema` is shown to the model, and not refused."""

    @property
    def kind(self) -> str:
        """The name of the one field that is given."""
        return next(name for name in _CONSTRAINT_KINDS if getattr(self, name) is not None)

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(getattr(self, name) is not None for name in _CONSTRAINT_KINDS) != 1:
            raise ValueError("give exactly one of json_schema, regex, choice and grammar")
        return self


class SourceFile(Data):
    """Another file of a project, or a part of one, as context for filling in the middle."""

    name: str
    text: str


class ModelRequest(Data):
    """What every request for a model's work has."""

    model: str | None = None
    keep_alive_s: Float | None = None
    """How long the model stays loaded once it is idle. Below 0 is for ever."""
    tenant: str = ""
    """Tenants take turns in the queue and never share cached prompts. In a server, a key is one."""
    deadline: Float | None = None
    """Unix time at which the work is given up, with DeadlineExceeded."""


class GenerateRequest(ModelRequest):
    """Asks a model for text. Give one of `messages`, `prompt` and `prompt_tokens`."""

    messages: tuple[Message, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    prompt: str | None = None
    """Text to continue, with no chat template. Control tokens in it count as such."""
    prompt_tokens: tuple[Int, ...] | None = Field(default=None, min_length=1, fail_fast=True)
    """Token ids to continue, used exactly as given."""
    suffix: str | None = None
    """With `prompt`: the text after the answer, for a model that can fill in the middle."""
    files: tuple[SourceFile, ...] | None = Field(default=None, max_length=1024, fail_fast=True)
    """With `suffix`: lays the prompt out as a repository, with these files before the edited one.

    Unless `overflow` is `error`, such a prompt is cut to fit. The first files go first, and then
    the text that is farthest from the answer.
    """
    history_tokens: tuple[Int, ...] = Field(default=(), fail_fast=True)
    """With `messages`: the `Finished.tokens` of an earlier answer, which go before them."""
    return_tokens: bool = False
    context: Int | None = Field(default=None, ge=1, le=2**30)
    """In place of the model's, up to what it was trained on. The model reloads if it must."""
    sampling: Sampling = Sampling()
    max_tokens: Int | None = Field(default=None, ge=1)
    prefill_only: bool = False
    """Only compute the prompt, to cache it or to score it. The answer is empty."""
    stop: Stops = ()
    min_indent: Int = Field(default=0, ge=0)
    """End the text at a later line that begins with fewer spaces and tabs, as a block of code does.

    An empty line is such a line. The reason is `length`.
    """
    soft_timeout_s: Float | None = Field(default=None, gt=0)
    """This long after the first token, the text ends with its line. The reason is `length`."""
    n: Int = Field(default=1, ge=1, le=MAX_CHOICES)
    logprobs: Int | None = Field(default=None, ge=0, le=20)
    """Report each token's log probability, and this many likeliest alternatives."""
    prompt_logprobs: Int | None = Field(default=None, ge=0, le=20)
    """The same for the prompt's tokens, in PromptLogprobs events."""
    overflow: Overflow | None = None
    """Unset, the model's setting decides, and after that it is `error`."""
    constraint: Constraint | None = None
    """For the answer's text. Reasoning and tool calls are not held to it."""
    tools: tuple[Tool, ...] = Field(default=(), max_length=512, fail_fast=True)
    tool_choice: Literal["auto", "none", "required"] = "auto"
    allowed_tools: tuple[str, ...] = Field(default=(), max_length=512, fail_fast=True)
    """If any are named, only these can be called. With `required`, one name forces that tool."""
    parallel_tool_calls: bool = True
    reasoning_effort: ReasoningEffort | None = None
    """For the chat template. `none` turns reasoning off, and any other turns it on."""
    max_reasoning_tokens: Int | None = Field(default=None, ge=1)
    """After this many the reasoning is closed, and the answer begins."""
    template_options: JsonObject = Field(default_factory=dict)
    """More variables for the chat template."""
    continue_turn: bool = True
    """If false, a last message of the assistant's is complete, and a new turn follows it."""
    store: bool = True
    """If false, nothing of the prompt or the answer is written to disk. Memory still caches it."""
    use_cache: bool = True
    """If false, no earlier work speeds it up: no cached prefix, and drafts only as with a seed."""
    record: str = ""
    """Names what the caller keeps of this request, such as a conversation, for `Engine.forget`."""

    @classmethod
    def of(cls, request: Self | str) -> Self:
        """What an Engine is given, as a request. A string is one user message."""
        if isinstance(request, str):
            return cls(messages=(Message(role="user", content=request),))
        return request

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if [self.messages, self.prompt, self.prompt_tokens].count(None) != 2:
            raise ValueError("give exactly one of messages, prompt and prompt_tokens")
        if self.suffix is not None and self.prompt is None:
            raise ValueError("suffix goes with prompt")
        if self.files is not None and self.suffix is None:
            raise ValueError("files goes with suffix")
        if self.history_tokens and self.messages is None:
            raise ValueError("history_tokens goes with messages")
        images = sum(len(message.images) for message in self.messages or ())
        if images and self.prompt_logprobs is not None:
            raise ValueError("an image has no logprobs; leave out prompt_logprobs or the images")
        if images > MAX_IMAGES:
            raise ValueError(f"a request may have {MAX_IMAGES} images; leave out the oldest")
        for name in ("tools", "template_options", "max_reasoning_tokens"):
            if getattr(self, name) and self.messages is None:
                raise ValueError(f"{name} goes with messages")
        return self
