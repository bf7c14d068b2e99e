"""What the kinds of tokenizer have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

SPACE = "▁"
"""How every kind but byte-level BPE spells a space in a token."""


class Scheme(ABC):
    """One value of `tokenizer.ggml.model`. The attributes are for files that do not say."""

    default_bos: int | None = None
    default_eos: int | None = None
    wants_bos = True
    always_wants_bos = False
    """Whether that holds even for a file that says otherwise."""

    def piece(self, text: bytes) -> bytes:
        """The text that a normal token stands for."""
        return text.replace(SPACE.encode(), b" ")

    @abstractmethod
    def encode(self, texts: Sequence[bytes]) -> Iterable[Iterable[int]]:
        """The ids of each stretch of text between markers. Thread-safe."""
