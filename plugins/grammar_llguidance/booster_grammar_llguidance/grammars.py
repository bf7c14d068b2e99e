"""Compiles grammars for one vocabulary, away from the thread that steps."""

import re
import threading
from collections.abc import Collection
from functools import cached_property, lru_cache

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from numpy.typing import NDArray

from booster_core._contracts.errors import InvalidRequest, RequestTooLarge
from booster_core._text.tokenizer import Tokenizer

MAX_GRAMMAR_CHARACTERS = 1 << 20
_KEPT_GRAMMARS = 16
_LIMITS = LLParserLimits(verbose_errors=False, max_items_in_row=20_000)
# Forced text is tokenized whole, on the thread that steps.
_MOST_FORCED_BYTES = 16384


class GrammarError(Exception):
    """What llguidance has against a grammar."""


class Grammars:
    def __init__(self, tokenizer: Tokenizer, markers: Collection[int]) -> None:
        """`markers` are the tokens in the model's markup. Grammars see them as their text."""
        self._pieces = tokenizer.vocabulary.pieces
        self._tokens = _Tokens(tokenizer, markers)
        self._table: LLTokenizer | None = None
        self._lock = threading.Lock()
        self._compile = lru_cache(_KEPT_GRAMMARS)(self._compile_anew)

    def prepare(self) -> LLTokenizer:
        """Index the vocabulary. The first call holds the interpreter's lock for up to 0.5 s."""
        with self._lock:
            if self._table is None:
                slices = LLTokenizer.json_slices()
                self._table = LLTokenizer(self._tokens, slices=slices)  # type: ignore[arg-type]
            return self._table

    def compile(self, lark: str, checks: Collection[str], field: str, tenant: str) -> LLMatcher:
        """A matcher to copy, and never to change. Raises GrammarError, for a check too.

        It is kept for that tenant alone, as a quick answer would tell another who else had asked.
        """
        if re.search("[\ud800-\udfff]", lark):
            raise InvalidRequest(f"{field}: holds half a character; send it whole", field)
        return self._compile(lark, tuple(dict.fromkeys(checks)), tenant)

    def compile_markup(self, lark: str) -> LLMatcher:
        """The same for a grammar of the prompt format's own, which the caller keeps."""
        return self._compile_anew(lark, (), "")

    def after(self, matcher: LLMatcher, text: str) -> LLMatcher | None:
        """A copy that has read `text`, or None if the grammar cannot begin with it."""
        copy = matcher.deep_copy()
        return copy if not text or copy.consume_tokens(self._tokens.spell(text.encode())) else None

    def encode(self, text: str) -> list[int]:
        return self._tokens(text)

    @cached_property
    def begins_with_digit(self) -> NDArray[np.bool_]:
        return np.array([piece[:1].isdigit() for piece in self._pieces])

    def _compile_anew(self, lark: str, checks: tuple[str, ...], _tenant: str) -> LLMatcher:
        for check in checks:
            if problem := LLMatcher.validate_grammar(f"start: {check}", limits=_LIMITS):
                raise GrammarError(tidy(problem))
        matcher = LLMatcher(self.prepare(), lark, log_level=0, limits=_LIMITS)
        matcher.compute_bitmask()  # some faults show only now, and copies inherit the work
        if matcher.is_error():
            raise GrammarError(tidy(matcher.get_error()))
        if len(matcher.compute_ff_bytes()) > _MOST_FORCED_BYTES:
            raise GrammarError(f"it dictates more than {_MOST_FORCED_BYTES} bytes in a row")
        return matcher


def check_size(characters: int, field: str) -> None:
    if characters > MAX_GRAMMAR_CHARACTERS:
        problem = f"makes a grammar of more than {MAX_GRAMMAR_CHARACTERS >> 20} MiB; shorten it"
        raise RequestTooLarge(f"{field}: {problem}", field)


def tidy(error: str) -> str:
    if error.startswith("NoExtension"):
        return "no text fits it"
    cause = re.split(r"\n +\d+ \| |\n<non-verbose/>", error)[0]  # the rest quotes our own Lark
    lines = [line.strip() for line in cause.splitlines() if line.strip(" ^")]
    return re.sub(r"^at \d+\(\d+\): ", "", " ".join(lines))[:400]


class _Tokens:
    """A vocabulary as llguidance reads one."""

    is_tokenizer_wrapper = True
    bos_token_id = None
    special_token_ids = ()

    def __init__(self, tokenizer: Tokenizer, markers: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary = tokenizer.vocabulary
        hidden = vocabulary.control_tokens | vocabulary.end_tokens | vocabulary.banned_tokens
        self._hidden = hidden - set(markers)
        self._markers = {vocabulary.pieces[token].decode(): token for token in markers}
        self._marker = re.compile(f"({'|'.join(map(re.escape, self._markers)) or '(?!)'})")
        # One more token stands for the end, since each request has its own end tokens.
        self.eos_token_id = len(vocabulary.pieces)
        self._by_byte: dict[bytes, int] = {}

    @property
    def tokens(self) -> list[bytes]:
        """A leading 0xFF marks one that no text matches."""
        pieces = enumerate(self._vocabulary.pieces)
        shown = [b"\xff" + piece if at in self._hidden else piece for at, piece in pieces]
        return [*shown, b"\xff<end>"]

    def __call__(self, text: str) -> list[int]:
        """The usual ids of text that continues other text."""
        tokens = []
        for at, part in enumerate(self._marker.split(text)):
            if at % 2:
                tokens.append(self._markers[part])
            elif part:
                tokens += self._encode(part)
        return tokens

    def spell(self, data: bytes) -> list[int]:
        if not self._by_byte:
            pieces = enumerate(self._vocabulary.pieces)
            self._by_byte = {p: at for at, p in pieces if len(p) == 1 and at not in self._hidden}
        return [self._by_byte.get(bytes([byte]), self.eos_token_id) for byte in data]

    def _encode(self, text: str) -> list[int]:
        tokens = self._tokenizer.encode_literal(text, midway=True)
        data = b"".join(self._vocabulary.pieces[token] for token in tokens)
        # Some tokenizers change their text, or match a hidden token in it.
        exact = data == text.encode() and self._hidden.isdisjoint(tokens)
        return tokens if exact else self.spell(text.encode())
