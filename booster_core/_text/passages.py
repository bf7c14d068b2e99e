"""Turns a request to embed or rerank into passages, which are the inputs of an Encoder."""

from collections.abc import Sequence
from itertools import chain

from .._contracts.embedding import EmbedRequest, Encoder, Passage, RerankRequest
from .._contracts.errors import ContextExceeded, InvalidRequest
from .tokenizer import Tokenizer

_GUESSED_CHARACTERS_PER_TOKEN = 8


class PassageBuilder:
    """Tokenizes the inputs for one embedding or reranking model, and fits them to its context."""

    def __init__(self, encoder: Encoder, context: int, *, nfc: bool = False) -> None:
        self.tokenizer = Tokenizer(encoder.vocabulary, nfc=nfc)
        self._encoder = encoder
        self._context = context

    def read(self, request: EmbedRequest | RerankRequest) -> list[Passage]:
        if isinstance(request, RerankRequest):
            query = self._encode(request.query)
            self._fit(query, len(self._encoder.frame([], []).tokens) + 1, "query", truncate=False)
            taken = len(self._encoder.frame(query, []).tokens)
            documents = (
                self._fit(self._encode(text), taken, f"documents.{at}", truncate=request.truncate)
                for at, text in enumerate(request.documents)
            )
            return [self._encoder.frame(query, document) for document in documents]
        if (request.dimensions or 0) > self._encoder.dimensions:
            problem = f"this model's vectors have {self._encoder.dimensions}; ask for no more"
            raise InvalidRequest(f"dimensions: {problem}", "dimensions")
        passages, taken = [], len(self.frame([]))
        inputs = chain(map(self._encode, request.texts), map(self._unframed, request.tokens))
        for at, given in enumerate(inputs):
            field = f"texts.{at}" if request.texts else f"tokens.{at}"
            tokens = self._fit(given, taken, field, truncate=request.truncate)
            self.tokenizer.check(tokens, field)
            if not (tokens or taken):
                raise InvalidRequest(f"{field}: is empty, and this model needs some text", field)
            passages.append(self._encoder.frame(tokens))
        return passages

    def frame(self, tokens: Sequence[int]) -> list[int]:
        """Add the model's own special tokens, such as CLS and SEP."""
        return list(self._encoder.frame(tokens).tokens)

    def _unframed(self, tokens: Sequence[int]) -> Sequence[int]:
        """Remove the special tokens of `frame`, if the caller has added them."""
        frame = self.frame([])
        for before in range(len(frame) + 1):
            inner = tokens[before : len(tokens) - len(frame) + before]
            if self.frame(inner) == list(tokens):
                return inner
        return tokens

    def _encode(self, text: str) -> list[int]:
        """Tokenize a text, or as much of it as shows that it is far too long."""
        end = _GUESSED_CHARACTERS_PER_TOKEN * 2 * self._context
        while True:
            tokens = self.tokenizer.encode_literal(text[:end])
            if end >= len(text) or len(tokens) > 2 * self._context:
                return tokens
            end *= 4

    def _fit(
        self, tokens: Sequence[int], taken: int, field: str, *, truncate: bool
    ) -> Sequence[int]:
        """Fit `tokens` beside the `taken` tokens that the passage has already."""
        room = max(self._context - taken, 0)
        if len(tokens) <= room or truncate:
            return tokens[:room]
        at_least = "at least " if len(tokens) > 2 * self._context else ""
        advice = "shorten it" if field == "query" else "split it, or set truncate"
        raise ContextExceeded(
            f"{field}: makes an input of {at_least}{len(tokens) + taken} tokens, but this model "
            f"takes at most {self._context}; {advice}",
            field,
        )
