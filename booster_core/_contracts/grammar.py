"""The component `grammar_engine`, which enforces output constraints and parses tool calls.

The engine compiles grammars and says which tokens they allow. The core decides which grammar
applies to which part of the output. Like those in `components.py`, this contract is private.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from .conversation import Tool
from .errors import InvalidRequest
from .events import ToolCallPart
from .request import Constraint


class Matcher(Protocol):
    """A grammar and a position in it. An engine's matchers are shared, so advance only copies."""

    def copy(self) -> Self: ...

    def after(self, text: str) -> Self | None:
        """A copy that has read `text`, or None if the grammar does not allow that text."""

    def accept(self, token: int) -> bool:
        """Advance by a token. After False, the matcher is good only for `error`."""

    def error(self) -> InvalidRequest: ...

    def token_mask(self, end_tokens: list[int]) -> NDArray[np.bool_]:
        """True for each token that may not come next. `end_tokens` may come if `can_end`."""

    def forced_tokens(self) -> list[int]:
        """The next tokens, as far as the grammar leaves no choice."""

    def can_end(self) -> bool: ...

    def must_end(self) -> bool: ...


class ToolCallParser(Protocol):
    """Turns the text of one answer's calls into events, however that text is split."""

    def feed(self, text: str, *, last: bool = False) -> list[ToolCallPart]: ...


@dataclass(frozen=True, kw_only=True)
class CompiledTools:
    """The grammar and the parser for calls of one request's tools."""

    matcher: Matcher
    triggers: Sequence[str]
    """The texts that begin a call."""
    head: re.Pattern[str]
    """Matches all that precedes the first call's arguments, including the tool's name."""
    new_parser: Callable[[int], ToolCallParser]
    """Makes a parser for the choice with this index."""


class GrammarEngine(ABC):
    """The grammars of one model. The factory takes that model's Tokenizer and OutputFormat.

    The `compile_` methods run on any thread, raise InvalidRequest, and cache for each tenant
    apart. With `leading_space`, a grammar allows one space before its text.
    """

    @abstractmethod
    def warm_up(self) -> object:
        """Index the vocabulary now, so that the first request with a grammar need not."""

    @abstractmethod
    def compile_constraint(
        self, constraint: Constraint, tenant: str, *, leading_space: bool
    ) -> Matcher: ...

    @abstractmethod
    def enforces_whole(self, constraint: Constraint, tenant: str) -> bool:
        """False for a schema that is not strict, and of which a part cannot be enforced."""

    @abstractmethod
    def compile_tools(
        self, tools: Mapping[int, Tool], tenant: str, *, parallel: bool, leading_space: bool
    ) -> CompiledTools:
        """`tools` are keyed by their index in the request, which errors name."""

    @abstractmethod
    def compile_headers(self) -> Matcher:
        """The grammar of the answer headers, for a model that has some."""

    @abstractmethod
    def compile_reasoning_tags(self) -> Matcher | None:
        """The grammar of the tags that may begin a turn. None if they look like plain text."""

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """Tokenize text that the core inserts in the model's output."""
