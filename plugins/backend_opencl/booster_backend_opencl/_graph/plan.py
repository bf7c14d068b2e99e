"""What each device has to hold and do, and when the devices must meet."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .scratch import Region, Scratch
from .steps import Matrix, Step


@dataclass(eq=False)
class Work:
    """One device's."""

    steps: list[Step] = field(default_factory=list)
    vectors: list[NDArray[np.float32]] = field(default_factory=lambda: [np.zeros(16, np.float32)])
    vector_floats: int = 16
    cached: dict[int, range] = field(default_factory=dict)
    """The KV heads that it keeps of each layer."""
    tokens: range = range(0)
    """Those whose logits it gives. There may be padding at the end."""
    outputs_from: int = 0
    """The first of the steps that give logits."""

    @property
    def matrices(self) -> list[Matrix]:
        return list(dict.fromkeys(step.weights for step in self.steps if step.weights))

    @property
    def weight_bytes(self) -> int:
        return sum(matrix.size_bytes for matrix in self.matrices) + 4 * self.vector_floats

    def keep(self, vector: NDArray[np.float32] | None) -> int:
        """Where the kernels will find a vector."""
        if vector is None:
            return 0
        at = self.vector_floats
        self.vectors += [vector, np.zeros(-len(vector) % 16, np.float32)]
        self.vector_floats += len(vector) + len(self.vectors[-1])
        return at


@dataclass(frozen=True)
class Exchange:
    """Once each device has done the steps before its `stop`, the targets get the sum of the
    sources' columns."""

    stops: list[int]
    region: Region
    sources: dict[int, range]
    targets: list[int]


@dataclass(frozen=True)
class Plan:
    scratch: Scratch
    works: list[Work]
    exchanges: list[Exchange]
