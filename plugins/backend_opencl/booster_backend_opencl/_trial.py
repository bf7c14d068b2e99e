"""A model's first passes. Drivers finish compiling, and find memory, only when a kernel runs."""

import numpy as np

from booster_core import Backend, InvalidSettings, Logits, Span

from ._device.source import FEW_ROWS, MANY_ROWS


def try_out(backend: Backend, *, compare: bool) -> None:
    """With `compare`, the kernels for one row, a few and many must agree on the same tokens."""
    count = min(MANY_ROWS, backend.limits.batch_tokens, backend.limits.context) if compare else 1
    tokens = [n * 7919 % len(backend.vocabulary.pieces) for n in range(1, count + 1)]

    def again(last: int) -> Logits:
        backend.truncate(0, start := max(count - last, 0))
        return backend.forward([Span(seq=0, start=start, tokens=tokens[start:], logits=1)])

    expected = again(count)
    others = [again(FEW_ROWS), again(1)] if compare else []
    backend.truncate(0, 0)
    if not np.isfinite(expected).all():
        raise InvalidSettings(
            f"the logits from {backend.device} are not numbers: the model's file is damaged, or "
            "the driver is at fault; try --backend llamacpp"
        )
    if not all(np.abs(other - expected).mean() < 0.05 * expected.std() for other in others):
        raise InvalidSettings(
            f"the kernels disagree on {backend.device}, so its driver compiled them wrongly; "
            "update it, or use --gpus 0 or --backend llamacpp"
        )
