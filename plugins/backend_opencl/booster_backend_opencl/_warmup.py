"""Runs a model's first passes while it loads, and checks their results.

Drivers finish compiling, and allocate memory, only when a kernel runs. A failure then would
otherwise reach the first request.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core import Backend, Encoder, InvalidSettings, Logits, Passage, Span

from ._graph.sizes import FEW_ROWS, MANY_ROWS


def warm_up_backend(backend: Backend, *, compare: bool) -> None:
    """With `compare`, the kernels for one row, a few and many must agree on the same tokens."""
    tokens = _arbitrary_tokens(backend, MANY_ROWS if compare else 1)

    def last_logits(last_batch_rows: int) -> Logits:
        start = max(len(tokens) - last_batch_rows, 0)
        if start:
            backend.forward([Span(seq=0, start=0, tokens=tokens[:start], logits=0)])
        own = tokens[start:]
        logits = backend.forward([Span(seq=0, start=start, tokens=own, logits=len(own))])
        backend.truncate(0, 0)
        return logits[-1:]

    others = [last_logits(FEW_ROWS), last_logits(1)] if compare else []
    expected = last_logits(len(tokens))
    _check(backend.device, expected, others, float(expected.std()))


def warm_up_encoder(encoder: Encoder, *, compare: bool) -> None:
    """With `compare`, a short passage must give the same result alone and beside a longer one."""
    tokens = _arbitrary_tokens(encoder, MANY_ROWS)
    short, rest = (Passage(own, len(own)) for own in (tokens[:FEW_ROWS], tokens[FEW_ROWS:]))
    expected = encoder.encode([short])[0]
    has_room = rest.tokens and encoder.limits.sequences > 1
    others = [encoder.encode([short, rest])[0]] if compare and has_room else []
    _check(encoder.device, expected, others, float(np.abs(expected).mean()))


def _arbitrary_tokens(model: Backend | Encoder, limit: int) -> list[int]:
    count = min(limit, model.limits.batch_tokens, model.limits.context)
    return [n * 7919 % len(model.vocabulary.pieces) for n in range(1, count + 1)]


def _check(
    device: str, expected: NDArray[np.float32], others: Sequence[NDArray[np.float32]], scale: float
) -> None:
    if not np.isfinite(expected).all():
        raise InvalidSettings(
            f"the results from {device} are not numbers: the model's file is damaged, or the "
            "driver is at fault; try --backend llamacpp"
        )
    if not all(np.abs(other - expected).mean() <= 0.05 * scale for other in others):
        raise InvalidSettings(
            f"the kernels disagree on {device}, so its driver compiled them wrongly; "
            "update it, or use --gpus 0 or --backend llamacpp"
        )
