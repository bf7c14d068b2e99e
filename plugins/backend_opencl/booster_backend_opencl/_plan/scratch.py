"""Gives each activation a place in a device's scratch memory, which others take when it is dead."""

from collections.abc import Callable
from dataclasses import dataclass

from .._graph.operations import Activate, Operation
from .._graph.values import Activation

_FOREVER = 1 << 62


@dataclass
class _Life:
    first_step: int
    last_step: int
    writer: Operation | None
    last_user: Operation | None


class Scratch:
    """Lives are counted in whole steps, as one row may be ahead of another within a step."""

    def __init__(self) -> None:
        self._lives: dict[Activation, _Life] = {}

    def use(self, activation: Activation, step: int, operation: Operation | None = None) -> None:
        """Call it in the order of the uses. Without `operation`, the use is an exchange."""
        life = self._lives.setdefault(activation, _Life(step, step, operation, operation))
        life.last_step, life.last_user = max(life.last_step, step), operation
        if activation.lasts:
            self.keep(activation)

    def keep(self, activation: Activation) -> None:
        self._lives[activation].last_step = _FOREVER

    def allocate(self, floats: Callable[[Activation], int]) -> tuple[dict[Activation, int], int]:
        """Each activation's place, and the floats that all of them need."""
        places: dict[Activation, int] = {}
        alive: list[Activation] = []
        end = 16  # 0 stands for no activation
        for activation, life in self._lives.items():
            alive = [other for other in alive if self._lives[other].last_step >= life.first_step]
            if overwritten := self._overwritten_by(activation):
                place = places[overwritten]
            else:
                place = 16
                for other in sorted(alive, key=places.__getitem__):
                    if place + floats(activation) > places[other]:
                        place = max(place, places[other] + floats(other))
            places[activation] = place
            alive.append(activation)
            end = max(end, place + floats(activation))
        return places, end

    def _overwritten_by(self, target: Activation) -> Activation | None:
        """The input whose memory it takes, if nothing else needs that."""
        writer = self._lives[target].writer
        if not (writer and writer.in_place) or (isinstance(writer, Activate) and writer.broadcasts):
            return None
        source = writer.inputs["source"].activation
        life = self._lives[source]
        is_dead = life.last_user is writer and life.last_step != _FOREVER
        return source if is_dead and source.width == target.width else None
