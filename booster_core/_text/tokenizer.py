"""Tokenizes a rendered prompt so that control tokens typed by a user stay text.

`quote` puts an invisible mark after each character of a message that could begin a marker. The
marks ride through the template, and `encode` removes them. Where a marker does begin at a marked
character, the text is cut there and the pieces are encoded apart, so the marker cannot form. It
cannot be assembled across messages either, or by a template that deletes text from inside it.
Every other prompt is encoded whole, and gets exactly the ids that it would have had unmarked.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, groupby, islice, pairwise

from .._contracts.backend import Vocabulary
from .._contracts.errors import InvalidRequest
from .normalization import to_nfc

# Noncharacters, which Unicode sets aside for such use. A user's own are escaped.
_MARK, _ESCAPE = "\ufdd0", "\ufdd1"
IMAGE = "\ufdd2"
"""Stands where an image goes."""
PLACE = _ESCAPE + "p"
"""No quoted text holds this, so a prompt format can use it to find a place in what it renders."""

_BRACKETED = re.compile(r"[<\[].+[>\]]")
# Some vocabularies add HTML tags as whole tokens. They are ordinary text to the model.
_HTML = re.compile(
    r"</?(a|b|i|u|s|em|strong|su[bp]|code|h[1-6]|blockquote|t[rhd]|t(head|body|foot)|table"
    r"|caption|html|body|img|span|bbox|[uo]l|li|div|iframe|footer)>"
)
# llama.cpp's time grows with the square of the control and added tokens in one text.
_WHOLE_TOKENS_AT_ONCE = 1024


class Tokenizer:
    def __init__(self, vocabulary: Vocabulary, markup: str = "", *, nfc: bool = False) -> None:
        """`markup` is the text of the model's output format, whose added tokens are markers too.

        With `nfc`, text is normalized as the model's original tokenizer would.
        """
        self.vocabulary = vocabulary
        self._nfc = nfc
        pieces = vocabulary.pieces
        added = (pieces[token].decode(errors="ignore") for token in vocabulary.added_tokens)
        markers = {
            text
            for text in added
            if (_BRACKETED.fullmatch(text) and not _HTML.fullmatch(text))
            or (text in markup and not text[:1].isalnum())
        }
        markers |= {pieces[token].decode(errors="ignore") for token in vocabulary.control_tokens}
        markers = {text for text in markers if len(text) > 1 and not text.isspace()}
        self._marker = re.compile(_any_of(markers))
        # Marking every letter or space would blind a template to the words in a message, so the
        # rare marker that begins with one is marked only where it stands whole.
        wordy = {text for text in markers if text[0].isalnum() or text[0].isspace()}
        self._wordy = re.compile(f"(?={_any_of(wordy)})(.)", re.DOTALL) if wordy else None
        self._openers = {text[0] for text in markers - wordy}
        self.adds_space = self._join(vocabulary.encode("a")) == b" a"
        """Whether `encode` puts a space before its text, as SentencePiece does."""

    def quote(self, text: str, *, keep: Iterable[str] = ()) -> str:
        """The markers in the texts to `keep` still count."""
        quoted = self._quote(text)
        for tag in keep:
            quoted = quoted.replace(self._quote(tag), tag)
        return quoted

    def encode(self, text: str) -> list[int]:
        """The ids of text in which all markers count."""
        try:
            if self._nfc and not unicodedata.is_normalized("NFC", text):
                return self._encode_normalized(text)
            return self._encode_in_parts(text)
        except UnicodeEncodeError as error:
            found = ascii(error.object[error.start])
            raise InvalidRequest(
                f"the text holds half a character, {found}; send it whole"
            ) from None

    def encode_rendered(self, text: str, *, midway: bool = False) -> list[int]:
        """The ids of a prompt made from quoted texts. `midway`, it continues other text."""
        parts = [unquote(part) for part in text.split(_MARK)]
        text = "".join(parts)
        marks = accumulate(map(len, parts[:-1]))
        cuts = [at for at in marks if at and self._marker.match(text, at - 1)]
        tokens: list[int] = []
        for start, end in pairwise([0, *cuts, len(text)]):
            tokens += (self._encode_midway if start or midway else self.encode)(text[start:end])
        return tokens

    def encode_literal(self, text: str, *, midway: bool = False) -> list[int]:
        """The ids of text in which no marker counts."""
        return self.encode_rendered(self._quote(text), midway=midway)

    def with_bos(self, tokens: list[int]) -> list[int]:
        """The one place that decides on BOS: once, if the model wants it or has nothing else."""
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

    def _quote(self, text: str) -> str:
        text = text.replace(_ESCAPE, _ESCAPE + "e").replace(_MARK, _ESCAPE + "m")
        text = text.replace(IMAGE, _ESCAPE + "i")
        if self._wordy:
            text = self._wordy.sub(rf"\1{_MARK}", text)
        for opener in self._openers:
            text = text.replace(opener, opener + _MARK)
        return text

    def _encode_normalized(self, text: str) -> list[int]:
        """Normalize only between whole tokens, so that no marker is lost or gained.

        NFC would lose one by joining its `>` to a combining slash that follows. It would gain one
        by turning a look-alike, such as the Kelvin sign, into a marker's own letter.
        """
        tokens: list[int] = []
        for at, part in enumerate(self._whole_token.split(text)):
            is_whole_token = at % 2 == 1
            normalized = part if is_whole_token else to_nfc(part)
            tokens += self._encode_in_parts(part if self._marker.search(normalized) else normalized)
        return tokens

    def _encode_in_parts(self, text: str) -> list[int]:
        """Neighbouring parts share a whole token, so that it strips or adds spaces as usual."""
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


def unquote(text: str) -> str:
    """The text as it was before quoting."""
    text = text.replace(_MARK, "").replace(_ESCAPE + "m", _MARK).replace(_ESCAPE + "i", IMAGE)
    return text.replace(_ESCAPE + "e", _ESCAPE)


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the longest word at a place. As a trie, it stays quick with thousands."""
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
