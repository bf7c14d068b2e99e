"""Turns a request to embed or rerank into passages, which are the inputs of an Encoder."""

from collections.abc import Sequence
from itertools import chain

from .._contracts.embedding import EmbedRequest, Encoder, EncodeRequest, Passage, RerankRequest
from .._contracts.errors import ContextExceeded, InvalidRequest
from .tokenizer import Tokenizer

_GUESSED_CHARACTERS_PER_TOKEN = 8


class PassageBuilder:
    """Tokenizes the inputs for one embedding or reranking model, and fits them to its context.

    `truncate` is the default for requests that do not say whether a long input is cut.
    """

    def __init__(
        self, encoder: Encoder, context: int, *, nfc: bool = False, truncate: bool = False
    ) -> None:
        self.tokenizer = Tokenizer(encoder.vocabulary, nfc=nfc)
        self._encoder = encoder
        self._context = context
        self._truncate = truncate

    def read(self, request: EmbedRequest | RerankRequest) -> list[Passage]:
        if isinstance(request, RerankRequest):
            return self._read_documents(request)
        if (request.dimensions or 0) > self._encoder.dimensions:
            problem = f"this model's vectors have {self._encoder.dimensions}; ask for no more"
            raise InvalidRequest(f"dimensions: {problem}", "dimensions")
        passages, taken = [], len(self.frame([]))
        texts = (self._encode(text, request) for text in request.texts)
        for at, given in enumerate(chain(texts, map(self._unframed, request.tokens))):
            field = f"texts.{at}" if request.texts else f"tokens.{at}"
            tokens = self._fit(given, taken, field, request)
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

    def _read_documents(self, request: RerankRequest) -> list[Passage]:
        query = _cut(self._encode(request.query, request), request.max_query_tokens, request)
        taken = len(self._encoder.frame(query, []).tokens)
        if taken >= self._context:  # no token of a document would fit
            raise self._too_long("query", len(query), taken + 1, "shorten it")
        passages = []
        for at, text in enumerate(request.documents):
            document = _cut(self._encode(text, request), request.max_document_tokens, request)
            document = self._fit(document, taken, f"documents.{at}", request)
            passages.append(self._encoder.frame(query, document))
        return passages

    def _encode(self, text: str, request: EncodeRequest) -> list[int]:
        """Tokenize a text. If it is far too long, tokenize only the side that a cut would keep."""
        length = _GUESSED_CHARACTERS_PER_TOKEN * 2 * self._context
        while True:
            part = text[-length:] if request.truncate_side == "start" else text[:length]
            tokens = self.tokenizer.encode_literal(part)
            if length >= len(text) or len(tokens) > 2 * self._context:
                return tokens
            length *= 4

    def _fit(
        self, tokens: Sequence[int], taken: int, field: str, request: EncodeRequest
    ) -> Sequence[int]:
        """Fit `tokens` beside the `taken` tokens that the passage has already."""
        if request.max_input_tokens:
            if request.max_input_tokens <= taken:
                raise InvalidRequest(
                    "max_input_tokens: leaves no room for a text, as special tokens and any query "
                    f"take {taken}; allow more",
                    "max_input_tokens",
                )
            tokens = _cut(tokens, request.max_input_tokens - taken, request)
        room = max(self._context - taken, 0)
        truncate = self._truncate if request.truncate is None else request.truncate
        if len(tokens) <= room or truncate:
            return _cut(tokens, room, request)
        advice = "split it, or set truncate to true"
        if request.truncate is None:
            advice += " in the request, or start Booster with --truncate-inputs"
        raise self._too_long(field, len(tokens), len(tokens) + taken, advice)

    def _too_long(self, field: str, text_tokens: int, total: int, advice: str) -> ContextExceeded:
        at_least = "at least " if text_tokens > 2 * self._context else ""
        return ContextExceeded(
            f"{field}: makes an input of {at_least}{total} tokens, but this model "
            f"takes at most {self._context}; {advice}",
            field,
        )


def _cut(tokens: Sequence[int], limit: int | None, request: EncodeRequest) -> Sequence[int]:
    """Remove what is past `limit`, from the side that the request names."""
    if limit is None or len(tokens) <= limit:
        return tokens
    return tokens[len(tokens) - limit :] if request.truncate_side == "start" else tokens[:limit]
