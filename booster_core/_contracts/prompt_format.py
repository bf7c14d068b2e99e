"""Prompt formats turn a conversation into the text that a model was trained to continue."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._models.model_file import ModelFile
from .backend import Vocabulary
from .request import Message


@dataclass(frozen=True, kw_only=True)
class Prompt:
    text: str
    """Ends where the model's turn begins. The core adds BOS if it is wanted and missing."""
    stop: Sequence[str] = ()
    """What ends the model's turn, beside the vocabulary's end tokens."""


@dataclass(frozen=True, kw_only=True)
class PromptFormatSetup:
    file: ModelFile
    vocabulary: Vocabulary
    options: Any
    """`ModelSettings.prompt_options`, as the model that the format registered."""


class PromptFormat(ABC):
    @abstractmethod
    def render(self, messages: Sequence[Message]) -> Prompt:
        """Render a conversation, or raise InvalidRequest. It is called from several threads.

        The messages carry invisible marks, by which the core keeps control tokens typed in them
        as text. Copy their text into the prompt as it is.
        """
