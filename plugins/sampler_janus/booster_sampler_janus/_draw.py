"""Draws among the tokens that Janus keeps, with temperature and top-p."""

import numpy as np

from booster_core import Logits

_COLDEST = 1e-5  # below it, dividing overflows, and the result is the best token anyway


def draw(logits: Logits, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    """An index into `logits`."""
    best = int(logits.argmax())
    if len(logits) == 1 or temperature < _COLDEST:
        return best
    weights = np.exp((logits - logits[best]) / temperature, dtype=np.float64)
    running = np.add.accumulate(weights)
    mass = top_p * running[-1]
    while True:
        at = int(running.searchsorted((1 - rng.random()) * running[-1]))
        if top_p == 1:
            return at
        # If a draw is outside the nucleus, so is all that is no heavier. Drawing again from the
        # rest keeps the proportions and halves the weight on average, so nothing need be sorted.
        weights = weights * (weights > weights[at])
        running = np.add.accumulate(weights)
        if running[-1] < mass or not running[-1]:
            return at
