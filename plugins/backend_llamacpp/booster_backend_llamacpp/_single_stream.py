"""Decodes a single long stream on a CPU without flash attention, and everything else with it.

On x86 CPUs, llama.cpp's flash attention is faster for prefill and for several sequences, but much
slower for decoding one long sequence. A context cannot switch it off. So such a sequence is copied
to a second context without flash attention, the decode context, and the KV cache entry of each new
token is copied back. The main context stays complete, so the copy can be dropped at any time.
"""

import logging
import struct
from collections.abc import Sequence

import numpy as np

from booster_core import InvalidSettings, Logits, Span

from ._backend import LlamaBackend
from ._context import Context
from ._loading import MAX_DRAFT_TOKENS, LoadedModel

logger = logging.getLogger(__name__)

# The switch depends on neither a clock nor what was copied before, so seeded answers repeat.
_MIN_DEPTH_TOKENS = 448  # in a shorter sequence, copying a token back costs all that is saved
_MIN_DEPTH_TOKENS_WITH_DRAFT = 256
_MIN_LONE_STEPS = 5  # a shorter answer would not repay the copy of its prompt
_COPY_TOKENS = 256

# The pinned llama.cpp saves a sequence as a header, an entry for each token, a _LAYOUT, the keys of
# each layer, and then the values of each layer. It checks each layer's header again on loading.
_HEADER_BYTES, _TOKEN_ENTRY_BYTES = 16, 12
_LAYOUT = struct.Struct("<IIII")  # whether values are transposed, the layer count, two rotations
_ROW_HEADER = struct.Struct("<iQ")  # a layer's ggml type, and its bytes per token
_COLUMN_HEADER = struct.Struct("<iII")  # its ggml type, bytes per value, and values per token
_F16 = 1


class SingleStreamBackend(LlamaBackend):
    """A LlamaBackend that moves a sequence to the decode context once it decodes alone."""

    def __init__(self, loaded: LoadedModel) -> None:
        super().__init__(loaded)
        self._max_tokens = min(loaded.spare_bytes // loaded.token_bytes, self.limits.context)
        self._decode_context: Context | None = None
        # For each sequence, the length of the prefix that it shares with the decode context.
        self._copied_tokens: dict[int, int] = {}
        # The sequence that has been decoding alone, for how many steps, and where the last began.
        self._lone_seq: int | None = None
        self._lone_steps = 0
        self._last_start = 0

    def forward(self, spans: Sequence[Span]) -> Logits:
        span = spans[0]
        is_decode = span.logits == len(span.tokens) and span.logits <= MAX_DRAFT_TOKENS + 1
        if len(spans) > 1 or not is_decode:
            self._lone_seq = None
            return super().forward(spans)
        self._lone_steps = self._lone_steps + 1 if span.seq == self._lone_seq else 1
        self._lone_seq = span.seq
        self._last_start = span.start
        min_depth = _MIN_DEPTH_TOKENS if span.logits < 4 else _MIN_DEPTH_TOKENS_WITH_DRAFT
        pays_off = self._lone_steps >= _MIN_LONE_STEPS and span.start >= min_depth
        if pays_off and span.start + span.logits <= self._max_tokens:
            try:
                return self._decode_without_flash(span)
            except (InvalidSettings, ValueError) as error:
                logger.info("this model will always use flash attention: %s", error)
                self._max_tokens = 0
                self._close_decode_context()
        return super().forward(spans)

    def truncate(self, seq: int, n: int) -> None:
        super().truncate(seq, n)
        self._copied_tokens[seq] = min(self._copied_tokens.get(seq, 0), n)
        if seq == self._lone_seq and n <= self._last_start:  # more than a draft is taken back
            self._lone_seq = None

    def fork(self, source: int, target: int, n: int) -> None:
        self._copied_tokens[target] = self._copied_tokens.get(source, 0)
        super().fork(source, target, n)

    def _decode_without_flash(self, span: Span) -> Logits:
        end = span.start + span.logits
        expected = None
        if self._decode_context is None or self._decode_context.cache_tokens < end:
            # Copying is untested for most architectures, so a new context's logits are checked.
            expected = self._context.forward([span])[-1].copy()
            self._context.truncate(span.seq, span.start)
            self._close_decode_context()
            self._decode_context = self._make_decode_context(end * 5 // 4 + 512)
        context = self._decode_context
        self._copy_prefix(context, span.seq, span.start)
        copied_span = Span(seq=0, start=span.start, tokens=span.tokens, logits=span.logits)
        logits = context.forward([copied_span])
        if expected is not None:
            agrees = np.std(logits[-1] - expected) <= 0.15 * np.std(expected)
            if not agrees:
                raise ValueError("the logits differ without it")
        state = context.save_part(0, span.start, end)
        self._context.append_part(span.seq, transpose_values(state, span.logits, to_flash=True))
        self._copied_tokens[span.seq] = end
        return logits

    def _copy_prefix(self, context: Context, seq: int, length: int) -> None:
        """Make the decode context hold the first `length` tokens of `seq`."""
        kept = self._copied_tokens.get(seq, 0)
        self._copied_tokens = {other: min(n, kept) for other, n in self._copied_tokens.items()}
        context.truncate(0, kept)
        for start in range(kept, length, _COPY_TOKENS):
            count = min(_COPY_TOKENS, length - start)
            state = self._context.save_part(seq, start, start + count)
            context.append_part(0, transpose_values(state, count, to_flash=False))
        self._copied_tokens[seq] = length

    def _make_decode_context(self, cache_tokens: int) -> Context:
        weights = self._loaded.weights
        handle = weights.make_context(
            cache_tokens=min(cache_tokens, self._max_tokens),
            sequences=2,  # the copy, and the scratch sequence
            batch_tokens=MAX_DRAFT_TOKENS + 1,
            allows_flash=False,
        )
        return Context(handle, weights.threads, weights.rope_factors)

    def _close_decode_context(self) -> None:
        if self._decode_context:
            self._decode_context.close()
        self._decode_context = None
        self._copied_tokens.clear()


def transpose_values(state: memoryview, tokens: int, *, to_flash: bool) -> memoryview:
    """Convert saved state, in place, for a context with or without flash attention.

    Flash attention stores the V cache token by token, and plain attention stores it transposed.
    Raises ValueError unless all layers have the same width and are fp16.
    """
    offset = _HEADER_BYTES + tokens * _TOKEN_ENTRY_BYTES
    try:
        is_transposed, layers, *rotations = _LAYOUT.unpack_from(state, offset)
        key_type, key_bytes = _ROW_HEADER.unpack_from(state, offset + _LAYOUT.size)
    except struct.error:
        raise ValueError("the saved state is too short") from None
    values_offset = offset + _LAYOUT.size + layers * (_ROW_HEADER.size + tokens * key_bytes)
    if is_transposed != to_flash or key_type != _F16 or values_offset >= len(state):
        raise ValueError("the KV cache does not hold fp16 keys and values")
    by_layer = np.frombuffer(state[values_offset:], np.uint16).reshape(layers, -1)
    headers = by_layer[:, : _ROW_HEADER.size // 2]
    values = by_layer[:, _ROW_HEADER.size // 2 :]
    width = values.shape[1] // tokens
    row_header = _ROW_HEADER.pack(_F16, 2 * width)
    column_header = _COLUMN_HEADER.pack(_F16, 2, width)
    if headers.tobytes() != (column_header if to_flash else row_header) * layers:
        raise ValueError("the layers of the KV cache differ")
    _LAYOUT.pack_into(state, offset, not is_transposed, layers, *rotations)
    headers[:] = np.frombuffer(row_header if to_flash else column_header, np.uint16)
    if tokens > 1:
        for layer in values:
            layer[:] = layer.reshape((width, tokens) if to_flash else (tokens, width)).T.ravel()
    return state
