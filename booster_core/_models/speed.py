"""A backend's measured speed, which chooses among backends that would all use a GPU.

The component `backend_timer` gives the Speed of a loaded Backend. In the Engine, the component
`backend_measurer` starts the workers for that, and keeps the results.
"""

import math
from dataclasses import dataclass

# A typical request.
_PROMPT_TOKENS = 512
_ANSWER_TOKENS = 256


@dataclass(frozen=True)
class Speed:
    """One backend's tokens a second with one model, or the problem that ended its measurement."""

    prefill_rate: float = 0
    decode_rate: float = 0
    problem: str | None = None

    @property
    def request_s(self) -> float:
        if self.problem:
            return math.inf
        return _PROMPT_TOKENS / self.prefill_rate + _ANSWER_TOKENS / self.decode_rate

    def __str__(self) -> str:
        rates = f"prefill {self.prefill_rate:.0f}, decode {self.decode_rate:.1f} tokens/s"
        return f"{self.request_s:.2f} s ({rates})"
