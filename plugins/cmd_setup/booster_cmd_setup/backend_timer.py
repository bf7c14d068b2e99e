"""Times a loaded backend on a short prompt and a few decode steps, in the worker's process."""

import time
from collections.abc import Sequence

import numpy as np

from booster_core import Backend, BoosterError, Shortlisting, Span
from booster_core._models.speed import Speed

_PROMPT_TOKENS = 256
_DECODE_STEPS = 16
_MAX_ROUNDS = 5
_ENOUGH_S = 1.0  # no further round or decode step begins after this long


def time_backend(backend: Backend) -> Speed:
    """The best of a few rounds, since a disturbance can only make a round slower."""
    context = backend.limits.context
    steps = min(_DECODE_STEPS, context // 2)
    prompt_tokens = min(_PROMPT_TOKENS, context - steps)
    # Varied tokens reach all of a model's experts, as text does.
    rng = np.random.default_rng(0)
    tokens = rng.integers(len(backend.vocabulary.pieces), size=prompt_tokens + steps).tolist()

    _round(backend, tokens, prompt_tokens)  # a driver may compile each kernel on its first use
    rounds: list[Speed] = []
    deadline = time.perf_counter() + _ENOUGH_S
    while len(rounds) < _MAX_ROUNDS and (not rounds or time.perf_counter() < deadline):
        rounds.append(_round(backend, tokens, prompt_tokens))
    return Speed(
        prefill_rate=max(each.prefill_rate for each in rounds),
        decode_rate=max(each.decode_rate for each in rounds),
    )


def _round(backend: Backend, tokens: Sequence[int], prompt_tokens: int) -> Speed:
    began = time.perf_counter()
    for start in range(0, prompt_tokens, backend.limits.batch_tokens):
        end = min(start + backend.limits.batch_tokens, prompt_tokens)
        logits = int(end == prompt_tokens)
        rows = backend.forward([Span(seq=0, start=start, tokens=tokens[start:end], logits=logits)])
    prefilled = time.perf_counter()
    if np.isnan(rows).any():
        raise BoosterError("its logits are not numbers")

    steps = 0
    for start in range(prompt_tokens, len(tokens)):
        _decode(backend, Span(seq=0, start=start, tokens=[tokens[start]], logits=1))
        steps += 1
        if time.perf_counter() - prefilled > _ENOUGH_S:
            break
    decoded = time.perf_counter()
    backend.truncate(0, 0)
    return Speed(prompt_tokens / (prefilled - began), steps / (decoded - prefilled))


def _decode(backend: Backend, span: Span) -> None:
    """One step, in the way that the scheduler takes for a request with the usual sampling."""
    if isinstance(backend, Shortlisting):
        backend.forward_shortlists([span], [1.0])
    else:
        backend.forward([span])
