"""Lays out activations in a device's scratch memory, reusing the memory of dead ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._graph.operations import Activate, Operation, Select
from .._graph.values import Activation
from .plan import Step

_FOREVER = 1 << 62


@dataclass
class _Lifetime:
    """The steps during which an activation needs its memory."""

    first_step: int
    last_step: int
    writer: Operation | None
    last_user: Operation | None


def lay_out_scratch(
    steps: Sequence[Step],
    exchanged: Sequence[tuple[int, Activation]],
    floats: Callable[[Activation], int],
) -> tuple[dict[Activation, int], int]:
    """Return each activation's offset, and the total size. Both are counted in floats.

    `exchanged` has the activations that the host reads or writes, each with the step after that.
    """
    uses: list[tuple[int, Activation, Operation | None]] = [(*each, None) for each in exchanged]
    for number, step in enumerate(steps):
        if step.fused:  # its kernel has an order of its own, so nothing works in place
            uses += [(number, value.activation, None) for value in step.operands]
            continue
        for operation in step.operations:
            values = (*operation.inputs.values(), operation.target)
            uses += [(number, value.activation, operation) for value in values if value]
    scratch = _Scratch()
    for number, activation, user in sorted(uses, key=lambda use: use[0]):
        scratch.use(activation, number, user)
        # Each group of logit rows reads the source of the `Select` again.
        if isinstance(user, Select) and activation is user.source.activation:
            scratch.pin(activation)
    return scratch.allocate(floats)


class _Scratch:
    """A first-fit allocator. Lifetimes are whole steps, as a step's rows run in any order."""

    def __init__(self) -> None:
        self._lifetimes: dict[Activation, _Lifetime] = {}

    def use(self, activation: Activation, step: int, operation: Operation | None) -> None:
        """Record a use, in execution order."""
        life = self._lifetimes.setdefault(activation, _Lifetime(step, step, operation, operation))
        life.last_step, life.last_user = max(life.last_step, step), operation

    def pin(self, activation: Activation) -> None:
        self._lifetimes[activation].last_step = _FOREVER

    def allocate(self, floats: Callable[[Activation], int]) -> tuple[dict[Activation, int], int]:
        offsets: dict[Activation, int] = {}
        alive: list[Activation] = []
        end = 16  # the kernels read an offset of 0 as None
        for activation, life in self._lifetimes.items():
            alive = [
                other for other in alive if self._lifetimes[other].last_step >= life.first_step
            ]
            if overwritten := self._overwritten_by(activation):
                offset = offsets[overwritten]
            else:
                offset = 16
                for other in sorted(alive, key=offsets.__getitem__):
                    if offset + floats(activation) > offsets[other]:
                        offset = max(offset, offsets[other] + floats(other))
            offsets[activation] = offset
            alive.append(activation)
            end = max(end, offset + floats(activation))
        return offsets, end

    def _overwritten_by(self, target: Activation) -> Activation | None:
        """The input that `target` can overwrite in place, if nothing reads that input later."""
        writer = self._lifetimes[target].writer
        if not (writer and writer.in_place) or (isinstance(writer, Activate) and writer.broadcasts):
            return None
        source = writer.inputs["source"].activation
        life = self._lifetimes[source]
        is_dead = life.last_user is writer and life.last_step != _FOREVER
        return source if is_dead and source.width == target.width else None
