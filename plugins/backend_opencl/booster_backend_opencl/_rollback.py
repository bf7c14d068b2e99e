"""The recurrent states of a hybrid model's sequences, from which drafts can be taken back.

A token cannot be removed from a state, and a copy of the state for each draft token would cost more
than drafts save. So the tokens at the end of a span that may be a draft are tentative: the kernels
compute their results from a copy in the L1 cache or in registers, and write to a small log only
what each would add to the state. Taking tokens back just shortens the log. The sequence's next pass
replays what is left of it, with the same arithmetic, while it has the state at hand anyway.
"""

from collections.abc import Sequence

import numpy as np

from booster_core import Span

from ._device.model import DeviceModel
from ._graph import operations as ops
from ._graph.values import State
from ._model.types import Bytes
from ._plan.batch import Batch, LogUse
from ._plan.pools import Pool


class RecurrentStates:
    """The host's side of the state pool, where a sequence's number is that of its page."""

    def __init__(self, model: DeviceModel, sequences: int) -> None:
        self._model = model
        self._slices = model.layout.state_slices()
        self.size_bytes = sum(each.stop - each.start for each in self._slices)
        """The size of one sequence's states, without their logs."""
        self.logged = [0] * sequences
        """How many of each sequence's last tokens are in the log, and so can be taken back."""
        self._halves = [0] * sequences

    def begin_pass(self, spans: Sequence[Span]) -> list[LogUse]:
        """Any token after the first that needs logits may be a draft."""
        uses = []
        for span in spans:
            tentative = min(max(span.logits - 1, 0), State.LOGGED_TOKENS)
            uses.append(LogUse(self.logged[span.seq], tentative, self._halves[span.seq]))
            self.logged[span.seq] = tentative
            self._halves[span.seq] ^= 1
        return uses

    def take_back(self, seq: int, count: int) -> None:
        """If the log has fewer tokens, the sequence must next start anew or be restored."""
        self.logged[seq] = max(self.logged[seq] - count, 0)

    def fork(self, source: int, target: int) -> None:
        self._model.copy_page(Pool.STATE_POOL, source, target)
        self.logged[target], self._halves[target] = self.logged[source], self._halves[source]

    def save(self, seq: int, length: int) -> list[Bytes]:
        """The states after all of a sequence's `length` tokens.

        No log is saved, since it may still hold rejected tokens or another user's.
        """
        page = self._model.read_page(Pool.STATE_POOL, seq)
        if self.logged[seq] and self._slices:
            self._replay(seq, length)
            with_log, page = page, self._model.read_page(Pool.STATE_POOL, seq)
            self._model.write_page(Pool.STATE_POOL, seq, with_log)  # it may yet be taken back
        return [page[each] for each in self._slices]

    def load(self, seq: int, saved: Bytes) -> None:
        page = np.zeros(self._model.layout.page_bytes[Pool.STATE_POOL], np.uint8)
        for each in self._slices:
            page[each], saved = np.split(saved, [each.stop - each.start])
        self._model.write_page(Pool.STATE_POOL, seq, page)
        self.logged[seq] = 0

    def _replay(self, seq: int, length: int) -> None:
        """Run only the recurrent steps, which leaves the last pass's activations as they are."""
        batch = Batch.for_replay(seq, length, LogUse(self.logged[seq], 0, self._halves[seq]))
        for shard in self._model.shards:
            shard.begin(batch)
            for number, step in enumerate(shard.plan.steps):
                if isinstance(step.operations[0], ops.Convolve | ops.DeltaRule):
                    shard.run(batch, number, number + 1)
            shard.finish()
