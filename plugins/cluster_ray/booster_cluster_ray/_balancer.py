"""Chooses where a request goes: where its prefix is cached, unless that place is overloaded.

A place is a replica, or one of a model's pods. The Engine's loop and Serve's router, which both
call it, are two threads.
"""

import itertools
import threading
from collections import Counter, OrderedDict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ._marks import Mark

Place = TypeVar("Place", bound=Hashable)

_REMEMBERED_MARKS = 100_000
_WORTH_SHARING = 1024  # the length of a prefix that other conversations have too
_SLACK = 4  # answers beyond twice the freest place's, before a conversation leaves its own


class Placer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loads: Counter[Hashable] = Counter()
        self._holders: OrderedDict[int, tuple[Hashable, bool]] = OrderedDict()
        """For each mark, its last place, and whether a request ended there."""
        self._last_newcomer: dict[Hashable, int] = {}
        self._turns = itertools.count()

    def choose(self, ticket: "Ticket", seats: Mapping[Place, int]) -> Place:
        """`seats` has how many answers each place writes at once. The ticket counts there now."""
        with self._lock:
            self._move(ticket, None)
            places = [place for place in seats if place not in ticket.avoid] or list(seats)
            loads = {place: self._loads[place] for place in places}
            self._last_newcomer = {place: self._last_newcomer.get(place, -1) for place in seats}
            # Equals take turns, so that conversations which begin in a quiet hour are spread too.
            chosen = min(places, key=lambda p: (loads[p] / seats[p], self._last_newcomer[p]))
            home, is_own = self._home(ticket.marks, places)
            if home is not None:
                even = loads[chosen] * seats[home] / seats[chosen]
                must_wait = loads[home] >= seats[home] and loads[chosen] < seats[chosen]
                if not must_wait and loads[home] <= (2 * even + _SLACK if is_own else even + 1):
                    chosen = home
            if ticket.marks and not (is_own and chosen == home):
                self._last_newcomer[chosen] = next(self._turns)
            self._move(ticket, chosen)
            self._remember(ticket.marks, chosen)
            return chosen

    def release(self, ticket: "Ticket") -> None:
        with self._lock:
            ticket.is_over = True
            self._move(ticket, None)

    def _home(self, marks: Sequence[Mark], places: Collection[Place]) -> tuple[Place | None, bool]:
        """The place with its longest prefix, and whether that holds this very conversation."""
        known = ((mark, self._holders.get(mark.key, (None, False))) for mark in marks)
        found = [(mark, place, ended) for mark, (place, ended) in known if place in places]
        if not found:
            return None, False
        longest, holder, _ = found[0]
        is_own = any(ended and place == holder for _, place, ended in found)
        if is_own or longest.length >= _WORTH_SHARING:
            return next(place for place in places if place == holder), is_own
        return None, False

    def _remember(self, marks: Sequence[Mark], place: Hashable) -> None:
        for at, mark in enumerate(marks):
            _, ended = self._holders.pop(mark.key, (None, False))
            self._holders[mark.key] = place, ended or at == 0
        while len(self._holders) > _REMEMBERED_MARKS:
            self._holders.popitem(last=False)

    def _move(self, ticket: "Ticket", place: Hashable | None) -> None:
        if ticket.counted_at is not None:
            self._loads[ticket.counted_at] -= ticket.answers
            if not self._loads[ticket.counted_at]:
                del self._loads[ticket.counted_at]
        ticket.counted_at = None if ticket.is_over else place
        if ticket.counted_at is not None:
            self._loads[place] += ticket.answers


@dataclass(eq=False)
class Ticket:
    """One call. As an argument it reaches Serve's router, in this process, and no further."""

    placer: Placer
    seats: int
    marks: Sequence[Mark] = ()
    answers: int = 1
    avoid: set[Hashable] = field(default_factory=set)
    """The places that have failed this call. All its attempts share the set."""
    counted_at: Hashable | None = None
    is_over: bool = False
    tries: int = 0

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.avoid.add(self.counted_at)
        self.placer.release(self)

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()
