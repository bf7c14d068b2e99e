"""The passes of a check. They have one row, a few and many, of one sequence and of two."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyopencl as cl

from booster_core import Limits, Span

from .._device.gpu_shard import GpuShard
from .._device.model import DeviceModel
from .._device.shard import Shard
from .._graph.sizes import PAGE_TOKENS
from .._plan.batch import Batch, SpanPages
from .._plan.pools import Pool, pages_for
from .._rollback import RecurrentStates
from . import WrongResult
from .reference import Token
from .steps import StepChecker

# In each pass, the tokens that each sequence gets, and how many of them need logits.
_DECODER_PASSES = (
    [(512, 1)],
    [(40, 36), (37, 0)],
    [(9, 2), (1, 1)],
    [(1, 1), (1, 1)],
    [(1, 1)],
)
_ENCODER_PASSES = ([(384, 384), (128, 128)], [(70, 70)], [(9, 9), (3, 3)], [(1, 1)])
_SECOND_PAGES = 2  # the pages at the back of the pool that are kept for the second sequence
_SECOND_TOKENS = _SECOND_PAGES * PAGE_TOKENS
_TEMPERATURE = 0.8


def check_model(
    model: DeviceModel, shards: Sequence[Shard], limits: Limits, vocabulary: int, is_encoder: bool
) -> None:
    """Run the passes, and check the steps of the given shards. Raises WrongResult."""
    checkers = {shard: StepChecker(shard) for shard in shards if isinstance(shard, GpuShard)}
    tokens: list[Token] = []
    states = RecurrentStates(model, limits.sequences)

    def run_steps(shard: Shard, batch: Batch, start: int, stop: int) -> None:
        if isinstance(shard, GpuShard) and shard in checkers:
            try:
                checkers[shard].run(batch, tokens, start, stop)
            except (cl.LogicError, cl.RuntimeError) as error:
                raise WrongResult(shard, f"launch fails ({error})") from None
        else:
            shard.run(batch, start, stop)

    pool_pages = model.pages[Pool.WINDOW_POOL if model.layout.window else Pool.FULL_POOL]
    for spans in _passes(limits, model.plan.max_rows, pool_pages, vocabulary, is_encoder):
        # The first sequence takes the pool's pages from the front, and the second from the back.
        tables = []
        for span in spans:
            pages = range(pool_pages)[:: -1 if span.seq else 1]
            own = pages[: pages_for(span.start + len(span.tokens))]
            tables.append((own, own))
        segments = [len(span.tokens) for span in spans] if is_encoder else None
        batch = Batch(
            spans, tables, segments, [_TEMPERATURE] * len(spans), states.begin_pass(spans)
        )
        tokens[:] = _rows(spans, tables, is_encoder)
        model.run(batch, run_steps)
    if model.shortlister and model.shortlister.shard in checkers:
        _check_shortlist(model, batch)


def _passes(
    limits: Limits, max_rows: int, pages: int, vocabulary: int, is_encoder: bool
) -> Iterator[list[Span]]:
    """The passes above, cut down to the limits, with room kept for the later ones."""
    rng = np.random.default_rng(0)
    room = min(limits.context, PAGE_TOKENS * pages)
    sequences = 2 if limits.sequences > 1 and room >= 256 else 1
    room = min(room, PAGE_TOKENS * (pages - _SECOND_PAGES)) if sequences > 1 else room
    passes = _ENCODER_PASSES if is_encoder else _DECODER_PASSES
    lengths = [0, 0]
    for number, sizes in enumerate(passes):
        if is_encoder:
            lengths, kept = [0, 0], _SECOND_TOKENS * (sequences - 1)
        else:
            kept = min(sum(later[0][0] for later in passes[number + 1 :]), room - 1)
        spans, rows = [], max_rows
        for seq, (count, logits) in enumerate(sizes[:sequences]):
            count = min(count, rows, _SECOND_TOKENS if seq else room - kept - lengths[0])
            if count > 0:
                ids = rng.integers(vocabulary, size=count).tolist()
                spans.append(
                    Span(seq=seq, start=lengths[seq], tokens=ids, logits=min(logits, count))
                )
                lengths[seq] += count
                rows -= count
        if spans:
            yield spans


def _rows(spans: Sequence[Span], tables: Sequence[SpanPages], is_encoder: bool) -> list[Token]:
    """The tokens in the order of a batch's rows, in which those that need logits come first."""
    outputs: list[Token] = []
    others: list[Token] = []
    for span, (pages, _) in zip(spans, tables, strict=True):
        end = span.start + len(span.tokens)
        for position, token in enumerate(span.tokens, span.start):
            rows = outputs if position >= end - span.logits else others
            last_visible = end - 1 if is_encoder else position
            rows.append(
                Token(token, span.seq, position, last_visible, pages[position // PAGE_TOKENS])
            )
    return outputs + others


def _check_shortlist(model: DeviceModel, batch: Batch) -> None:
    """Check the first row of the logits that the batch has left on the device."""
    assert model.shortlister
    logits = model.read_logits(batch, 0)[: model.shortlister.vocabulary_size]
    (shortlist,) = model.shortlister.find([_TEMPERATURE])
    if shortlist is None:
        return
    best = np.flatnonzero(logits >= shortlist.logits.min())
    total = np.exp((logits.astype(np.float64) - logits.max()) / _TEMPERATURE).sum()
    order = np.argsort(shortlist.tokens)
    is_right = (
        np.array_equal(shortlist.tokens[order], best)
        and np.array_equal(shortlist.logits[order], logits[best])
        and abs(shortlist.total_weight / total - 1) < 1e-3
    )
    if not is_right:
        raise WrongResult(model.shortlister.shard, "shortlist does not pick the best logits")
