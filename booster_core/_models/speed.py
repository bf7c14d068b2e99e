"""A backend's measured speed, which chooses among backends that would all use a GPU.

Two components serve this. `backend_timer` takes a loaded Backend and gives its Speed, and
`speed_records` keeps the results.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from .locate import ModelFiles
from .memory_plan import MemoryPlan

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


class SpeedRecords(ABC):
    """Keeps each Speed until something changes that it depends on. No method raises."""

    @abstractmethod
    def get(self, backend: str, files: ModelFiles, memory: MemoryPlan) -> Speed | None: ...

    @abstractmethod
    def put(
        self, backend: str, files: ModelFiles, memory: MemoryPlan, speed: Speed, gpu_was_busy: bool
    ) -> None: ...
