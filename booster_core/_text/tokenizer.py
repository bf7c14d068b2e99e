"""Tokenizes a rendered prompt so that special tokens typed by a user stay text.

`escape` puts an invisible mark after each character of a message that could begin a special token.
The marks ride through the template, and `encode_rendered` removes them. Where a special token does
begin at a marked character, the text is cut there and the pieces are encoded apart, so the token
cannot form. It cannot be assembled across messages either, or by a template that deletes text from
inside it. Every other prompt is encoded whole, and gets the ids that it would have had unmarked.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby, islice, pairwise

from .._contracts.backend import Media, Vocabulary
from .._contracts.errors import InvalidRequest
from .normalization import normalized_parts
from .output_format import TurnStart

# Noncharacters, which Unicode sets aside for such use. Any that a user types are escaped.
_MARK, _ESCAPE = "\ufdd0", "\ufdd1"
IMAGE = "\ufdd2"
"""The placeholder for an image in a message's content."""
BOOKMARK = _ESCAPE + "p"
"""No escaped text holds this, so a prompt format can find it again in what it has rendered."""

_BRACKETED = re.compile(r"[<\[].+[>\]]")
# Some vocabularies add HTML tags as whole tokens. They are ordinary text to the model.
_HTML = re.compile(
    r"</?(a|b|i|u|s|em|strong|su[bp]|code|h[1-6]|blockquote|t[rhd]|t(head|body|foot)|table"
    r"|caption|html|body|img|span|bbox|[uo]l|li|div|iframe|footer)>"
)
# A backend's time may grow with the square of the control and added tokens in one text.
_WHOLE_TOKENS_AT_ONCE = 1024
_ESTIMATE_STEP_CHARACTERS = 16384


@dataclass(frozen=True)
class TokenizedPrompt:
    """A prompt's tokens, with what the answer needs to know about them."""

    text: str
    tokens: list[int]
    estimated_tokens: int = 0
    """Given in place of the tokens, for a prompt that is far too long."""
    media: Mapping[int, Media] = field(default_factory=dict)
    """The pieces of images, by the index of their first image token."""
    stop: Sequence[str] = ()
    turn_start: TurnStart = field(default_factory=TurnStart)
    dropped_messages: int = 0
    truncated: bool = False

    @property
    def count(self) -> int:
        return self.estimated_tokens or len(self.tokens)


class Tokenizer:
    """Wraps a backend's vocabulary. With `nfc`, it normalizes text as the model's makers did.

    Special tokens are the control tokens, and the added tokens that look like tags or occur in
    `markup`, which is that of the model's OutputFormat.
    """

    def __init__(self, vocabulary: Vocabulary, markup: str = "", *, nfc: bool = False) -> None:
        self.vocabulary = vocabulary
        self._nfc = nfc
        pieces = vocabulary.pieces
        added = (pieces[token].decode(errors="ignore") for token in vocabulary.added_tokens)
        specials = {
            text
            for text in added
            if (_BRACKETED.fullmatch(text) and not _HTML.fullmatch(text))
            or (text in markup and not text[:1].isalnum())
        }
        specials |= {pieces[token].decode(errors="ignore") for token in vocabulary.control_tokens}
        specials = {text for text in specials if len(text) > 1 and not text.isspace()}
        self._special = re.compile(_any_of(specials))
        # Marking every letter or space would blind a template to the words in a message, so the
        # rare special token that begins with one is marked only where it stands whole.
        wordlike = {text for text in specials if text[0].isalnum() or text[0].isspace()}
        self._wordlike = re.compile(f"(?={_any_of(wordlike)})(.)", re.DOTALL) if wordlike else None
        self._first_characters = {text[0] for text in specials - wordlike}
        self.adds_space = self._join(vocabulary.encode("a")) == b" a"
        """Whether `encode` puts a space before its text, as SentencePiece does."""

    def escape(self, text: str, *, keep: Iterable[str] = ()) -> str:
        """Mark the special tokens in a user's text, except for those in the tags to `keep`."""
        text = text.replace(_ESCAPE, _ESCAPE + "e").replace(_MARK, _ESCAPE + "m")
        text = text.replace(IMAGE, _ESCAPE + "i")
        if self._wordlike:
            text = self._wordlike.sub(rf"\1{_MARK}", text)
        for character in self._first_characters:
            text = text.replace(character, character + _MARK)
        for tag in keep:
            text = text.replace(self.escape(tag), tag)
        return text

    def encode_prompt(
        self, text: str, encode: Callable[[str], list[int]], limit: int
    ) -> TokenizedPrompt:
        """Tokenize a whole prompt with one of the `encode` methods, unless it is far too long."""
        if estimate := self.estimate_overflow(text, encode, limit):
            return TokenizedPrompt(text, [], estimate)
        return TokenizedPrompt(text, self.with_bos(encode(text)))

    def estimate_overflow(self, text: str, encode: Callable[[str], list[int]], limit: int) -> int:
        """The approximate tokens of a text whose start is well past `limit` already, or else 0."""
        step, count = _ESTIMATE_STEP_CHARACTERS, 0
        if len(text) > 4 * step:
            for end in range(step, len(text), step):
                count += len(encode(text[end - step : end]))
                if count > limit * 9 // 8:
                    return count * len(text) // end
        return 0

    def encode(self, text: str) -> list[int]:
        """The ids of text in which all special tokens count."""
        try:
            if self._nfc and not unicodedata.is_normalized("NFC", text):
                parts = normalized_parts(text, self._whole_token, self._special)
                return [token for part in parts for token in self._encode_in_parts(part)]
            return self._encode_in_parts(text)
        except UnicodeEncodeError as error:
            problem = f"the text holds half a character, {error.object[error.start]!a}"
            raise InvalidRequest(f"{problem}; send it whole") from None

    def encode_rendered(self, text: str, *, midway: bool = False) -> list[int]:
        """The ids of a prompt made from escaped texts. With `midway`, it continues other text."""
        parts = [unescape(part) for part in text.split(_MARK)]
        text = "".join(parts)
        marks = accumulate(map(len, parts[:-1]))
        cuts = [at for at in marks if at and self._special.match(text, at - 1)]
        tokens: list[int] = []
        for start, end in pairwise([0, *cuts, len(text)]):
            encode = self._encode_midway if start or midway else self.encode
            tokens += encode(text[start:end])
        return tokens

    def encode_literal(self, text: str, *, midway: bool = False) -> list[int]:
        """The ids of text in which no special token counts."""
        return self.encode_rendered(self.escape(text), midway=midway)

    def with_bos(self, tokens: list[int]) -> list[int]:
        """Begin with one BOS, if the model wants it or the prompt has nothing else."""
        bos = self.vocabulary.bos
        if bos is not None and (self.vocabulary.wants_bos or not tokens) and tokens[:1] != [bos]:
            return [bos, *tokens]
        return tokens

    def pieces(self, tokens: Sequence[int]) -> list[bytes]:
        self.check(tokens, "tokens")
        return [self.vocabulary.pieces[token] for token in tokens]

    def decode(self, tokens: Sequence[int]) -> str:
        text = b"".join(self.pieces(tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self.adds_space else text

    def check(self, tokens: Iterable[int], field: str) -> None:
        """Native code must never see an id that the vocabulary lacks."""
        size = len(self.vocabulary.pieces)
        for token in tokens:
            if not 0 <= token < size:
                message = f"there is no token {token}; this model's ids go from 0 to {size - 1}"
                raise InvalidRequest(f"{field}: {message}", field)

    def _encode_in_parts(self, text: str) -> list[int]:
        """Encode a long text in parts. They overlap by a whole token, which may strip spaces."""
        encode, most = self.vocabulary.encode, _WHOLE_TOKENS_AT_ONCE
        if len(text) <= 4 * most:
            return encode(text)
        tokens, start = [], 0
        for found in islice(self._whole_token.finditer(text), most, None, most):
            tokens += encode(text[start : found.end()])
            start = found.end()
            if self._join(tokens[-1:]) == found[0].encode():  # unless its neighbour swallowed it
                start = found.start()
                tokens.pop()
        return tokens + encode(text[start:])

    @cached_property
    def _whole_token(self) -> re.Pattern[str]:
        vocabulary = self.vocabulary
        whole = vocabulary.control_tokens | vocabulary.added_tokens
        texts = {vocabulary.pieces[token].decode(errors="ignore") for token in whole}
        return re.compile(f"({_any_of(texts - {''})})")

    def _encode_midway(self, text: str) -> list[int]:
        """Encode text that continues other text, so must not gain a space."""
        if self.adds_space:
            # The space goes to a character that merges with nothing, and both are dropped.
            lead, tokens = self.encode(_MARK), self.encode(_MARK + text)
            if tokens[: len(lead)] == lead:
                return tokens[len(lead) :]
        return self.encode(text)

    def _join(self, tokens: Iterable[int]) -> bytes:
        return b"".join(self.vocabulary.pieces[token] for token in tokens)


def unescape(text: str) -> str:
    """The text as it was before `Tokenizer.escape`."""
    text = text.replace(_MARK, "").replace(_ESCAPE + "m", _MARK).replace(_ESCAPE + "i", IMAGE)
    return text.replace(_ESCAPE + "e", _ESCAPE)


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of the words. It is a trie, to stay quick with thousands."""
    words = sorted(words)
    if not any(words):
        return "" if words else "(?!)"
    if not words[0]:
        return f"(?:{_any_of(words[1:])})?"
    branches = [
        re.escape(first) + _any_of(word[1:] for word in group)
        for first, group in groupby(words, key=lambda word: word[0])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"
