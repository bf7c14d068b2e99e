"""Prompt formats turn a conversation into the text that a model was trained to continue."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .backend import Vocabulary
from .conversation import Message, Tool
from .model_file import ModelFile
from .request import ReasoningEffort


@dataclass(frozen=True, kw_only=True)
class Chat:
    """The conversation that a prompt format renders.

    Its texts carry invisible marks, by which the core places images and keeps control tokens that
    users type as text. Copy the texts into the prompt as they are.
    """

    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    reasoning_effort: ReasoningEffort | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The request's `template_options`. They are refused unless the format `takes_options`."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A rendered conversation."""

    text: str
    """Up to the start of the model's turn. The core adds BOS if it is wanted and missing."""
    stop: Sequence[str] = ()
    """Stop strings that end the model's turn, beside the vocabulary's end tokens."""


@dataclass(frozen=True, kw_only=True)
class ArgumentSyntax:
    """How a model writes a call's arguments, if it writes keys and values and not a JSON object.

    Each argument reads `before_key KEY before_value VALUE after_value`, and `separator` stands
    between two. All of these are plain text. Callers get the arguments as JSON all the same.
    """

    before_key: str = ""
    before_value: str
    after_value: str = ""
    """`{key}` in this text stands for the key, if the model repeats it."""
    separator: str = ""
    quote: str = ""
    """What encloses a string. `'` or `"` means that values are Python's literals. Any other text
    encloses strings that have no escapes, in objects whose keys are bare. Without a quote a string
    stands bare up to `after_value`, and other values are JSON."""
    unescaped_quotes: bool = False
    """Whether a Python string may hold its own quote, and ends only at one before `,` or `)`."""
    before_other_value: Sequence[str] = ()
    """What may replace `before_value` when a value is not a string, if the model names types."""
    python_literals: bool = False
    """Whether the values that are not bare strings may be Python's literals as well as JSON."""
    wrapper: tuple[str, str] | None = None
    """What may enclose a bare string without being part of it, as CDATA does."""
    item_key: str | None = None
    """If set, objects nest as more keys and values, and so do lists, with this key for an item."""


@dataclass(frozen=True, kw_only=True)
class CallSyntax:
    """How a model writes tool calls. Both the grammar and the parser of calls are made from this.

    Calls read `opening NAME before_arguments ARGUMENTS (separator NAME ...)* closing`. Those four
    are regular expressions without capturing groups. Text that they dictate is not sampled.
    """

    triggers: Sequence[str]
    """Texts that begin a call, with `{name}` for any tool's. Each must fit the start of one."""
    opening: str
    before_arguments: str
    """`{name}` stands for a repeat of the tool's name. No match may be a prefix of a longer one."""
    separator: str | None
    """None if the model makes one call at a time."""
    closing: str
    arguments: Literal["json", "tags"] | ArgumentSyntax = "json"
    """A JSON object, or keys and values. `tags` is short for the lines `<parameter=KEY>`, the
    value and `</parameter>`."""
    free_spacing: bool = False
    """Whether JSON may be compact or indented. If not, a space follows each colon and comma."""
    name: str = ""
    """The name of the tool format in the server's banner."""


@dataclass(frozen=True, kw_only=True)
class TurnSyntax:
    """What frames the parts of a model's turn: its reasoning, its answer and its calls.

    A part begins with the opening reasoning tag, an answer's header or a call's trigger. All these
    are plain text, of any number of tokens, and none of them reaches the caller.
    """

    answer_headers: Sequence[str] = ()
    """The texts that begin an answer. The core writes the first when it continues one."""
    separators: Sequence[str] = ()
    """The texts that end an answer or stand between two parts."""
    after_reasoning: str | None = None
    """What the model writes between the closing reasoning tag and the next part.

    By default that is a blank line, and tags in angle brackets stand on lines of their own.
    If it is set, `reasoning_tags` include the white space that the model writes with them.
    """
    more_reasoning_tags: Sequence[tuple[str, str]] = ()
    """Other pairs than `reasoning_tags`, for a model that has one for each effort."""


@dataclass(frozen=True, kw_only=True)
class PromptFormatSetup:
    """What the factory of a prompt format is given when a model loads."""

    file: ModelFile
    vocabulary: Vocabulary
    options: Any
    """`ModelSettings.prompt_options`, parsed as the pydantic model that the format registered."""


class PromptFormat(ABC):
    """Renders one model's prompts. `calls`, `reasoning_tags` and `turn` describe its output."""

    calls: CallSyntax | None = None
    """If None, the core rewrites tools, calls and results as plain messages before `render`."""
    reasoning_tags: tuple[str, str] = ("<think>", "</think>")
    turn: TurnSyntax = TurnSyntax()
    takes_options: bool = False

    @abstractmethod
    def render(self, chat: Chat) -> Prompt:
        """Render a conversation, or raise InvalidRequest. Several threads may call this at once."""
