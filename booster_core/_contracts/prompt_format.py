"""Prompt formats turn a conversation into the text that a model was trained to continue."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .._models.model_file import ModelFile
from .backend import Vocabulary
from .conversation import Message, Tool
from .request import ReasoningEffort


@dataclass(frozen=True, kw_only=True)
class Chat:
    """What to render.

    Its texts carry invisible marks, by which the core keeps control tokens typed in them as text,
    and places images. Copy them into the prompt as they are.
    """

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    reasoning_effort: ReasoningEffort | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The request's `template_options`. They are refused unless the format `takes_options`."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    text: str
    """Ends where the model's turn begins. The core adds BOS if it is wanted and missing."""
    stop: Sequence[str] = ()
    """What ends the model's turn, beside the vocabulary's end tokens."""


@dataclass(frozen=True, kw_only=True)
class CallSyntax:
    """How a model writes tool calls. From it the core makes both the grammar and the parser.

    Calls read `opening NAME before_arguments ARGUMENTS (separator NAME ...)* closing`. Those four
    are regular expressions without capturing groups. What they leave no choice in is not sampled.
    """

    triggers: Sequence[str]
    """Texts that begin a call, with `{name}` for any tool's. Each must fit the start of one."""
    opening: str
    before_arguments: str
    """No match of it may begin a longer one."""
    separator: str | None
    """None if the model makes one call at a time."""
    closing: str
    arguments: Literal["json", "tags"] = "json"
    """An object, or for each member the lines `<parameter=KEY>`, its value and `</parameter>`."""


@dataclass(frozen=True, kw_only=True)
class PromptFormatSetup:
    file: ModelFile
    vocabulary: Vocabulary
    options: Any
    """`ModelSettings.prompt_options`, as the model that the format registered."""


class PromptFormat(ABC):
    calls: CallSyntax | None = None
    """Without one it never sees tools, calls or results: the core words them as plain messages."""
    reasoning_tags: tuple[str, str] = ("<think>", "</think>")
    takes_options: bool = False

    @abstractmethod
    def render(self, chat: Chat) -> Prompt:
        """Render a conversation, or raise InvalidRequest. It is called from several threads."""
