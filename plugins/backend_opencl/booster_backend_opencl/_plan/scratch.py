"""Lays out activations in a device's scratch memory, reusing the memory of dead ones."""

from collections.abc import Callable
from dataclasses import dataclass

from .._graph.operations import Activate, Operation
from .._graph.values import Activation

_FOREVER = 1 << 62


@dataclass
class _Lifetime:
    """The steps during which an activation needs its memory."""

    first_step: int
    last_step: int
    writer: Operation | None
    last_user: Operation | None


class Scratch:
    """A first-fit allocator. Lifetimes are whole steps, as a step's rows run in any order."""

    def __init__(self) -> None:
        self._lifetimes: dict[Activation, _Lifetime] = {}

    def use(self, activation: Activation, step: int, operation: Operation | None = None) -> None:
        """Record a use, in execution order. A use without an `operation` is an exchange."""
        life = self._lifetimes.setdefault(activation, _Lifetime(step, step, operation, operation))
        life.last_step, life.last_user = max(life.last_step, step), operation
        if activation.is_pinned:
            self.pin(activation)

    def pin(self, activation: Activation) -> None:
        self._lifetimes[activation].last_step = _FOREVER

    def allocate(self, floats: Callable[[Activation], int]) -> tuple[dict[Activation, int], int]:
        """Return each activation's offset, and the total size. Both are counted in floats."""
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
