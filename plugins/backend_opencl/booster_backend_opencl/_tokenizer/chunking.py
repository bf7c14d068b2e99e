"""Runs a tokenizer of the `tokenizers` library without holding up the thread that runs the model.

The library needs a few hundred bytes for each character that it is given at once. So a long text
goes to it in chunks, cut where that changes no id. Short texts go together, because each call
gives up the GIL and must then wait to get it back.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from tokenizers import Tokenizer

from booster_core import BoosterError

from .base import TokenizerModel

# Only the batch calls release the GIL, and they would start a thread for every core. The library
# has no other switch for that.
os.environ["TOKENIZERS_PARALLELISM"] = "false"

_CHUNK_CHARACTERS = 1 << 15
# Text with no safe cut for this long is cut anyway, which may change the tokens at that place.
_MAX_CHUNK_CHARACTERS = 1 << 19
# An empty text still costs the library about as much memory as this many characters.
_OVERHEAD_CHARACTERS = 8


class LibraryModel(TokenizerModel):
    """A tokenizer model that the library runs, in calls of a bounded size."""

    def __init__(self, tokenizer: Tokenizer, safe_cut: str) -> None:
        """Text can be cut at the end of each match of `safe_cut`, with no change to its ids."""
        self._tokenizer = tokenizer
        self._safe_cut = re.compile(safe_cut)

    def encode(self, texts: Sequence[bytes]) -> list[list[int]]:
        encoded: list[list[int]] = [[] for _ in texts]
        for owners, chunks in self._batches(texts):
            for owner, ids in zip(owners, self._encode_batch(chunks), strict=True):
                encoded[owner] += ids
        return encoded

    def _batches(self, texts: Iterable[bytes]) -> Iterator[tuple[list[int], list[str]]]:
        """Lists of chunks, each with the indexes of the texts that they come from."""
        owners, chunks, size = [], [], 0
        for owner, text in enumerate(texts):
            for chunk in self._chunks(text.decode()):
                owners.append(owner)
                chunks.append(chunk)
                size += len(chunk) + _OVERHEAD_CHARACTERS
                if size >= _CHUNK_CHARACTERS:
                    yield owners, chunks
                    owners, chunks, size = [], [], 0
        if chunks:
            yield owners, chunks

    def _chunks(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            limit = start + _MAX_CHUNK_CHARACTERS
            cut = self._safe_cut.search(text, start + _CHUNK_CHARACTERS, limit)
            end = cut.end() if cut else limit
            yield text[start:end]
            start = end

    def _encode_batch(self, chunks: list[str]) -> list[list[int]]:
        try:
            encodings = self._tokenizer.encode_batch_fast(chunks, add_special_tokens=False)
        except BaseException as error:
            # A Rust panic is not an Exception, so no caller would answer the request. Its class
            # cannot be imported.
            if type(error).__name__ != "PanicException":
                raise
            raise BoosterError(
                f"this model's tokenizer failed ({error}); download or convert the model again"
            ) from None
        return [encoding.ids for encoding in encodings]
