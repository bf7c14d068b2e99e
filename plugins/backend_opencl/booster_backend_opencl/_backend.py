"""The backend contract, for a model that keeps every token and so can go back to any."""

from collections.abc import Sequence

import numpy as np

from booster_core import Backend, Limits, Logits, Span, Vocabulary

from ._device.model import Model
from ._plan.batch import Batch
from ._plan.pools import Pool
from ._token_pool import TokenPool


class OpenCLBackend(Backend):
    saves_parts = True

    def __init__(self, model: Model, limits: Limits, vocabulary: Vocabulary) -> None:
        self.limits, self.vocabulary = limits, vocabulary
        self.device, self.on_gpu = model.device, model.on_gpu
        # Other kernels could use the state, but round otherwise, and seeded answers must repeat.
        kernels = sorted({shard.variant.name for shard in model.shards})
        self.state_format = f"opencl 2 {model.layout.cache_type} {model.layout.window} {kernels}"
        self._model = model
        self._tokens = TokenPool(model, Pool.FULL_POOL, limits.sequences)

    def forward(self, spans: Sequence[Span]) -> Logits:
        self._check(spans)
        batch = Batch(spans, self._make_room(spans))
        return self._model.run(batch)[:, : len(self.vocabulary.pieces)]

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        self._tokens.truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._tokens.fork(source, target, n)

    def state_bytes(self, seq: int) -> int:
        return self._tokens.lengths[seq] * self._tokens.token_bytes

    def save(self, seq: int, start: int, end: int) -> memoryview:
        return self._tokens.save(seq, start, end).data

    def load(self, seq: int, start: int, state: memoryview) -> None:
        count, rest = divmod(state.nbytes, self._tokens.token_bytes)
        if rest or not count or start != self._tokens.lengths[seq]:
            raise ValueError("it does not hold whole tokens that continue this sequence")
        self._tokens.load(seq, count, np.frombuffer(state, np.uint8))

    def _make_room(self, spans: Sequence[Span]) -> list[tuple[Sequence[int], Sequence[int]]]:
        """Returns each span's pages, in the full pool and in the window pool."""
        self._tokens.grow([(span.seq, len(span.tokens)) for span in spans])
        return [(self._tokens.of[span.seq], ()) for span in spans]

    def _check(self, spans: Sequence[Span]) -> None:
        """The kernels trust what they are given."""
        limits, lengths, size = self.limits, self._tokens.lengths, len(self.vocabulary.pieces)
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
            if min(span.tokens) < 0 or max(span.tokens) >= size:
                raise ValueError(f"token ids must be from 0 to {size - 1}")
