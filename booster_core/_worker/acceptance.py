"""How often a drafter's guesses turn out right, by the chance that it gave them."""

import math

_GRADES = 12
_MEMORY = 200  # guesses of one grade


def _grade(chance: float) -> int:
    """Finer towards certainty, where a little more makes a much longer draft pay."""
    return min(int(-2 * math.log2(max(1 - chance, 1e-3))), _GRADES - 1)


class Acceptance:
    """A drafter has one for all answers. Each answer has its own, which leans on that."""

    def __init__(self, overall: "Acceptance | None" = None) -> None:
        self._overall = overall
        self._right = [0.0] * _GRADES
        self._tried = [0.0] * _GRADES

    def chance(self, stated: float) -> float:
        grade = _grade(stated)
        expected = self._overall.chance(stated) if self._overall else stated
        # A high chance is expected to hold for long, so one miss says little against it.
        weight = 3 / (1.02 - expected)
        return (self._right[grade] + weight * expected) / (self._tried[grade] + weight)

    def record(self, stated: float, *, right: bool) -> None:
        grade = _grade(stated)
        fade = 1 - 1 / _MEMORY
        self._right[grade] = self._right[grade] * fade + right
        self._tried[grade] = self._tried[grade] * fade + 1
        if self._overall:
            self._overall.record(stated, right=right)
