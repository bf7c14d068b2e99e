"""Has a GPU pick the best logits of each row, so that whole rows need not cross the bus."""

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from booster_core import Shortlist

from .._graph.sizes import MAX_LOGIT_ROWS, SHORTLIST_TOKENS
from .._graph.values import Value
from .gpu_launcher import GpuLauncher, Launch

if TYPE_CHECKING:
    from .gpu_shard import GpuShard

_RESULT = np.dtype(
    [
        ("count", "<i4"),
        ("total_weight", "<f4"),
        ("tokens", "<i4", (SHORTLIST_TOKENS,)),
        ("logits", "<f4", (SHORTLIST_TOKENS,)),
    ]
)
"""The `Shortlist` of `kernels/gpu/shortlist.cl`."""


class Shortlister:
    """Works on the logits that a shard's last step has left on its device."""

    def __init__(self, shard: "GpuShard", logits: Value, vocabulary_size: int) -> None:
        self.shard, self.logits, self.vocabulary_size = shard, logits, vocabulary_size
        self._results = shard.context.allocate(MAX_LOGIT_ROWS * _RESULT.itemsize)
        self._launch = cache(self._make_launch)

    def find(self, temperatures: list[float]) -> list[Shortlist | None]:
        """A shortlist for each row of logits. The device's batch has the same temperatures."""
        self._launch(self.shard.launcher, len(temperatures)).enqueue()
        results = np.empty(len(temperatures), _RESULT)
        self.shard.context.read(self._results, 0, results)
        tokens, logits = results["tokens"], results["logits"]
        heads = zip(results["count"].tolist(), results["total_weight"].tolist(), strict=True)
        shortlists: list[Shortlist | None] = []
        for row, (count, total_weight) in enumerate(heads):
            if not (0 < count <= SHORTLIST_TOKENS and math.isfinite(total_weight)):
                shortlists.append(None)
                continue
            shortlist = Shortlist(
                tokens=tokens[row, :count],
                logits=logits[row, :count],
                temperature=temperatures[row],
                total_weight=total_weight,
            )
            shortlists.append(shortlist)
        return shortlists

    def _make_launch(self, launcher: GpuLauncher, rows: int) -> Launch:
        return launcher.shortlist_launch(self.logits, self.vocabulary_size, self._results, rows)
