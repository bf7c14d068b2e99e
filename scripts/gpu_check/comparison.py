"""Runs the batches that reach each kind of GPU kernel, and compares their results with a CPU's."""

import numpy as np
from numpy.typing import NDArray

from booster_core import Backend, Encoder, Span

Rows = dict[str, NDArray[np.float32]]
"""The rows of logits, or of embeddings, that each stage gave."""

SEQUENCES = 16

_TOKENS = np.random.default_rng(0).integers(3, 260, 2048).tolist()
_ONE_EACH = dict.fromkeys(range(SEQUENCES), 1)
_PROMPTS = "the ends of prompts"
# Each batch gives the number of tokens that it adds to each sequence.
_STAGES: dict[str, list[dict[int, int]]] = {
    # If rounding makes a router choose another expert early in a sequence, that sequence's next
    # rows all differ. So half of this stage's rows come from other sequences.
    "1 row": [{0: 1}] * 7 + [{seq: 1} for seq in range(3, 10)],
    "2 to 48 rows": [{0: 2}, {0: 7}, {0: 16}, {0: 48}],
    "49 to 127 rows": [{0: 49}, {0: 100}],
    "128 rows or more": [{1: 128}, {0: 371}],
    "1 row after 600 keys": [{0: 1}] * 7,
    "a few rows after 600 keys": [{0: 5}, {0: 20}],
    _PROMPTS: [{2: 290}, {seq: 2 * seq for seq in range(3, SEQUENCES)}],
    "several sequences": [_ONE_EACH, _ONE_EACH, {0: 1, 2: 1, 5: 1}],
    "a prompt among other sequences": [{0: 1, 1: 60, 2: 3}, _ONE_EACH | {4: 150}],
}


def run_stages(model: Backend | Encoder) -> Rows:
    if isinstance(model, Encoder):
        return _embed(model)
    held = [0] * SEQUENCES
    found = {}
    for stage, batches in _STAGES.items():
        rows = []
        for batch in batches:
            spans = []
            for seq, count in batch.items():
                tokens = _TOKENS[64 * seq + held[seq] :][:count]
                logits = 1 if stage == _PROMPTS else count
                spans.append(Span(seq=seq, start=held[seq], tokens=tokens, logits=logits))
                held[seq] += count
            rows.append(model.forward(spans).copy())
        found[stage] = np.concatenate(rows)
    return found


def _embed(model: Encoder) -> Rows:
    found = {}
    for lengths in ([1], [30], [90], [400], [3, 50, 20, 120]):
        passages = [model.frame(_TOKENS[at : at + n]) for at, n in enumerate(lengths)]
        found[f"texts of {lengths} tokens"] = model.encode(passages).copy()
    return found


def stage_errors(found: Rows, exact: Rows, *, routed: bool = False) -> dict[str, float]:
    """Each stage's error, which is the RMS error of its worst row as a share of the spread.

    Where a router chooses among experts, rounding may swap two that nearly tie, which spoils a row
    on any device. So with `routed` the best third of the rows counts.
    """
    errors = {}
    for stage, truth in exact.items():
        if found[stage].shape != truth.shape or not np.isfinite(found[stage]).all():
            errors[stage] = np.inf
            continue
        rows = np.sqrt(((found[stage] - truth) ** 2).mean(axis=1)) / truth.std()
        errors[stage] = float(np.quantile(rows, 1 / 3 if routed else 1))
    return errors
