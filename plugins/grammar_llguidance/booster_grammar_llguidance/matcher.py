"""llguidance's matcher and its view of a vocabulary, adapted to the core's contracts."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from booster_core import InvalidRequest
from booster_core._text.output_format import OutputFormat
from booster_core._text.tokenizer import Tokenizer

_MAX_DIGITS = 40  # a JSON number ends there if it can, since small models count on for ever


@dataclass
class GrammarMatcher:
    """An LLMatcher as the core's Matcher. `banned` tokens may be forced, but not sampled."""

    native: LLMatcher
    vocabulary: "GrammarVocabulary"
    banned: list[int]
    is_json: bool = False
    trailing_digits: int = 0

    def copy(self) -> Self:
        return replace(self, native=self.native.deep_copy())

    def after(self, text: str) -> Self | None:
        copy = self.copy()
        fits = not text or copy.native.consume_tokens(self.vocabulary.spell(text))
        return copy if fits else None

    def accept(self, token: int) -> bool:
        piece = self.vocabulary.pieces[token]
        rest = piece.rstrip(b"0123456789")
        if rest:
            self.trailing_digits = 0
        self.trailing_digits += len(piece) - len(rest)
        return self.native.consume_token(token)

    def error(self) -> InvalidRequest:
        cause = tidy_error(self.native.get_error())
        return InvalidRequest(f"the grammar cannot be followed further: {cause}; simplify it")

    def token_mask(self, end_tokens: list[int]) -> NDArray[np.bool_]:
        allowed_bits = np.frombuffer(self.native.compute_bitmask(), np.uint8)
        if self.native.is_error():
            raise self.error()
        end = self.vocabulary.eos_token_id
        mask = np.unpackbits(~allowed_bits, count=end + 1, bitorder="little").view(np.bool_)
        if self.banned:
            mask[self.banned] = True
        mask[end_tokens] = mask[end]
        mask = mask[:end]
        if self.is_json and self.trailing_digits >= _MAX_DIGITS:
            is_in_string = not mask[self.vocabulary("x")].all()
            without_digits = mask | self.vocabulary.begins_with_digit
            if not is_in_string and not without_digits.all():
                return without_digits
        return mask

    def forced_tokens(self) -> list[int]:
        return self.native.compute_ff_tokens()

    def can_end(self) -> bool:
        return self.native.is_accepting()

    def must_end(self) -> bool:
        return self.native.is_stopped() and not self.native.is_error()


class GrammarVocabulary:
    """A vocabulary as llguidance reads one. Grammars see the tokens of markup as their text."""

    is_tokenizer_wrapper = True
    bos_token_id = None
    special_token_ids = ()

    def __init__(self, tokenizer: Tokenizer, output_format: OutputFormat) -> None:
        self._tokenizer, self._format = tokenizer, output_format
        vocabulary = tokenizer.vocabulary
        self.pieces = vocabulary.pieces
        hidden = vocabulary.control_tokens | vocabulary.end_tokens | vocabulary.banned_tokens
        self._hidden = hidden - set(output_format.markup_tokens.values())
        # One more token stands for the end, since each request has its own end tokens.
        self.eos_token_id = len(self.pieces)

    @property
    def tokens(self) -> list[bytes]:
        """A leading 0xFF marks a token that no text matches."""
        shown = [b"\xff" + p if at in self._hidden else p for at, p in enumerate(self.pieces)]
        return [*shown, b"\xff<end>"]

    @cached_property
    def begins_with_digit(self) -> NDArray[np.bool_]:
        return np.array([piece[:1].isdigit() for piece in self.pieces])

    @cached_property
    def _byte_tokens(self) -> dict[int, int]:
        pieces = enumerate(self.pieces)
        return {piece[0]: at for at, piece in pieces if len(piece) == 1 and at not in self._hidden}

    def __call__(self, text: str) -> list[int]:
        """The usual ids of text that continues other text."""
        tokens, start = [], 0
        for found in self._format.markup_token_pattern.finditer(text):
            tokens += self._encode(text[start : found.start()])
            tokens.append(self._format.markup_tokens[found[0]])
            start = found.end()
        return tokens + self._encode(text[start:])

    def spell(self, text: str) -> list[int]:
        """One token for each byte."""
        return [self._byte_tokens.get(byte, self.eos_token_id) for byte in text.encode()]

    def _encode(self, text: str) -> list[int]:
        tokens = self._tokenizer.encode_literal(text, midway=True) if text else []
        # Some tokenizers change their text, or match a hidden token in it.
        is_exact = b"".join(self.pieces[token] for token in tokens) == text.encode()
        return tokens if is_exact and self._hidden.isdisjoint(tokens) else self.spell(text)


def tidy_error(error: str) -> str:
    """One of llguidance's messages as one line, without its quotation of the generated Lark."""
    if error.startswith("NoExtension"):
        return "no text fits it"
    cause = re.split(r"\n +\d+ \| |\n<non-verbose/>", error)[0]
    lines = [line.strip() for line in cause.splitlines() if line.strip(" ^")]
    return re.sub(r"^at \d+\(\d+\): ", "", " ".join(lines))[:400]
