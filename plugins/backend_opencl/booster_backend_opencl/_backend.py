"""The backend contract, over the devices that hold a model."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core import Backend, Limits, Logits, Span, Vocabulary

from ._device.cache import Page
from ._device.shard import Shard
from ._graph.batch import Batch
from ._graph.plan import Exchange, Plan
from ._graph.scratch import OUTPUT_ROWS, Region
from ._graph.steps import PAGE, token_bytes
from ._model.model import Model
from ._pages import Pages

Halves = NDArray[np.uint16]


class OpenCLBackend(Backend):
    saves_parts = True

    def __init__(
        self,
        model: Model,
        plan: Plan,
        shards: Sequence[Shard],
        pages: int,
        limits: Limits,
        vocabulary: Vocabulary,
    ) -> None:
        self.limits, self.vocabulary = limits, vocabulary
        self.device = " + ".join(shard.description for shard in shards)
        self.on_gpu = any(shard.device.is_gpu for shard in shards)
        # Other kernels could use the state, but round otherwise, and seeded answers must repeat.
        self.state_format = f"opencl 1 {sorted({shard.variant.name for shard in shards})}"
        self._model, self._plan, self._shards = model, plan, shards
        self._pages = Pages(pages, limits.sequences, self._copy_page)
        self._token_bytes = model.layers * model.kv_heads * token_bytes(model.head)

    def forward(self, spans: Sequence[Span]) -> Logits:
        self._check(spans)
        self._pages.grow([(span.seq, len(span.tokens)) for span in spans])
        pages = [self._pages.of[span.seq] for span in spans]
        batch = Batch(spans, pages, self._plan.scratch.partial_rows)
        self._begin(batch, 0)
        done = [0] * len(self._shards)
        for exchange in self._plan.exchanges:
            self._run(batch, done, exchange.stops)
            self._exchange(exchange, batch.rows)
            done = exchange.stops
        ends = [len(shard.work.steps) for shard in self._shards]
        self._run(batch, done, ends)
        logits = self._read_logits(batch.outputs)
        if len(batch.wanted) > OUTPUT_ROWS:
            head, logits = logits, np.empty((len(batch.wanted), logits.shape[1]), np.float32)
            logits[:OUTPUT_ROWS] = head
            for first in range(OUTPUT_ROWS, len(logits), OUTPUT_ROWS):
                self._begin(batch, first)
                self._run(batch, [shard.work.outputs_from for shard in self._shards], ends)
                logits[first : first + OUTPUT_ROWS] = self._read_logits(batch.outputs)
        for shard in self._shards:
            shard.finish()
        return logits

    def reusable(self, seq: int, n: int) -> int:
        return n

    def truncate(self, seq: int, n: int) -> None:
        self._pages.truncate(seq, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._pages.fork(source, target, n)

    def state_bytes(self, seq: int) -> int:
        return self._pages.lengths[seq] * self._token_bytes

    def save(self, seq: int, start: int, end: int) -> memoryview:
        state = np.empty((end - start) * self._token_bytes // 2, np.uint16)
        page = self._blank_page()
        for number, views in self._walk(seq, start, state, page):
            self._read_page(number, page)
            for saved, cached in views:
                saved[:] = cached
        return state.view(np.uint8).data

    def load(self, seq: int, start: int, state: memoryview) -> None:
        count, rest = divmod(state.nbytes, self._token_bytes)
        if rest or not count or start != self._pages.lengths[seq]:
            raise ValueError("it does not hold whole tokens that continue this sequence")
        self._pages.grow([(seq, count)])
        page = self._blank_page()
        if start % PAGE:
            self._read_page(self._pages.of[seq][start // PAGE], page)
        for number, views in self._walk(seq, start, np.frombuffer(state, np.uint16), page):
            for saved, cached in views:
                cached[:] = saved
            for shard in self._shards:
                shard.cache.write(number, page)

    def _check(self, spans: Sequence[Span]) -> None:
        """The kernels trust what they are given."""
        limits, lengths = self.limits, self._pages.lengths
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
            if min(span.tokens) < 0 or max(span.tokens) >= self._model.vocabulary:
                raise ValueError(f"token ids must be from 0 to {self._model.vocabulary - 1}")

    def _begin(self, batch: Batch, first_output: int) -> None:
        batch.choose_outputs(first_output, OUTPUT_ROWS)
        for shard in self._shards:
            shard.begin(batch)

    def _run(self, batch: Batch, starts: Sequence[int], stops: Sequence[int]) -> None:
        for shard, start, stop in zip(self._shards, starts, stops, strict=True):
            shard.run(batch, start, stop)

    def _exchange(self, exchange: Exchange, rows: int) -> None:
        whole = np.zeros((rows, exchange.region.stride), np.float32)
        for source, columns in exchange.sources.items():
            own = slice(columns.start, columns.stop)
            whole[:, own] += self._shards[source].read(exchange.region, rows)[:, own]
        for target in exchange.targets:
            self._shards[target].write(exchange.region, whole)

    def _read_logits(self, rows: int) -> Logits:
        at, size = self._plan.scratch.logits_at, self._model.vocabulary
        if not rows:
            return np.empty((0, size), np.float32)
        holders = [shard for shard in self._shards if shard.work.tokens]
        parts = [shard.read(Region(at, len(shard.work.tokens)), rows) for shard in holders]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))[:, :size]

    def _blank_page(self) -> Page:
        model = self._model
        return np.zeros((model.layers, model.kv_heads, 2, PAGE * model.head), np.uint16)

    def _read_page(self, number: int, into: Page) -> None:
        for shard in self._shards:
            shard.cache.read(number, into)

    def _copy_page(self, source: int, target: int) -> None:
        for shard in self._shards:
            shard.cache.copy(source, target)

    def _walk(
        self, seq: int, start: int, state: Halves, page: Page
    ) -> Iterator[tuple[int, list[tuple[Halves, Halves]]]]:
        """Each page that saved state touches, with its keys and values there and in `page`.

        State is, for each such page, the keys and then the values of its tokens alone. It is the
        same on any device and under any split.
        """
        heads, size = page.shape[0] * page.shape[1], self._model.head
        keys = page[:, :, 0].reshape(heads, size, PAGE)
        values = page[:, :, 1].reshape(heads, PAGE, size)
        while len(state):
            first = start % PAGE
            count = min(PAGE - first, len(state) // (2 * heads * size))
            both, state = np.split(state, [2 * heads * size * count])
            saved_keys, saved_values = np.split(both, 2)
            views = [
                (saved_keys.reshape(heads, size, count), keys[:, :, first : first + count]),
                (saved_values.reshape(heads, count, size), values[:, first : first + count]),
            ]
            yield self._pages.of[seq][start // PAGE], views
            start += count
