"""The Backend contract, for a model whose KV cache keeps every token."""

from collections.abc import Sequence

import numpy as np

from booster_core import Backend, Limits, Logits, Span, Vocabulary

from ._device.model import DeviceModel
from ._kv_cache import KvPool
from ._plan.batch import Batch, SpanPages
from ._plan.pools import Pool


class OpenCLBackend(Backend):
    """Runs forward passes over a paged KV cache. A sequence can be rewound to any length."""

    saves_parts = True

    def __init__(self, model: DeviceModel, limits: Limits, vocabulary: Vocabulary) -> None:
        self.limits, self.vocabulary = limits, vocabulary
        self.device, self.on_gpu = model.device, model.on_gpu
        # Other kernels could use the state, but round differently, and seeded answers must repeat.
        kernels = sorted({shard.variant.name for shard in model.shards})
        self.state_format = f"opencl 2 {model.layout.cache_type} {model.layout.window} {kernels}"
        self._model = model
        self._full_pool = KvPool(model, Pool.FULL_POOL, limits.sequences)

    def forward(self, spans: Sequence[Span]) -> Logits:
        self._check(spans)
        batch = Batch(spans, self._make_room(spans))
        return self._model.run(batch)[:, : len(self.vocabulary.pieces)]

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        self._full_pool.truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._full_pool.fork(source, target, n)

    def state_bytes(self, seq: int) -> int:
        return self._full_pool.lengths[seq] * self._full_pool.token_bytes

    def save(self, seq: int, start: int, end: int) -> memoryview:
        return self._full_pool.save(seq, start, end).data

    def load(self, seq: int, start: int, state: memoryview) -> None:
        count, rest = divmod(state.nbytes, self._full_pool.token_bytes)
        if rest or not count or start != self._full_pool.lengths[seq]:
            raise ValueError("it does not hold whole tokens that continue this sequence")
        self._full_pool.load(seq, count, np.frombuffer(state, np.uint8))

    def _make_room(self, spans: Sequence[Span]) -> list[SpanPages]:
        """Allocate pages for the spans' tokens, and return each span's page tables."""
        self._full_pool.grow([(span.seq, len(span.tokens)) for span in spans])
        return [(self._full_pool.pages_of[span.seq], ()) for span in spans]

    def _check(self, spans: Sequence[Span]) -> None:
        """The kernels check no bounds, so a bad span would corrupt memory."""
        limits, lengths = self.limits, self._full_pool.lengths
        vocab_size = len(self.vocabulary.pieces)
        if not 0 < sum(len(span.tokens) for span in spans) <= limits.batch_tokens:
            raise ValueError(f"a batch must have 1 to {limits.batch_tokens} tokens")
        if len({span.seq for span in spans}) < len(spans):
            raise ValueError("a batch has two spans of one sequence")
        for span in spans:
            if not 0 <= span.seq < limits.sequences or span.start != lengths[span.seq]:
                raise ValueError(f"there is no sequence {span.seq} of {span.start} tokens")
            if not span.tokens or not 0 <= span.logits <= len(span.tokens):
                raise ValueError("a span must have tokens, and no more logits than tokens")
            if span.start + len(span.tokens) > limits.context:
                raise ValueError(f"a sequence cannot hold more than {limits.context} tokens")
            if min(span.tokens) < 0 or max(span.tokens) >= vocab_size:
                raise ValueError(f"token ids must be from 0 to {vocab_size - 1}")
