"""Where to cut a conversation that has outgrown its context."""

from collections.abc import Sequence
from itertools import pairwise

from .._contracts.conversation import Message


def split_turns(messages: Sequence[Message]) -> list[range]:
    """A turn is what the user said, with all that answered it. Leading system text is in none."""
    starts, last_role = [], None
    for at, message in enumerate(messages):
        if message.role != "system":
            if last_role is None or message.role == "user":
                starts.append(at)
            last_role = message.role
    return [range(start, end) for start, end in pairwise([*starts, len(messages)])]


def first_kept_turn(costs: Sequence[tuple[int, int]], budget: int) -> int:
    """Each time that the turns so far pass `budget`, the oldest go until half of it is left.

    A turn's costs are those of its question and its answer, which comes after the cut is made.
    A client sends the whole conversation each time, and this replays it from the start. So the
    cut stays where it is for many turns, and the cached prompt stays useful, with no state kept.
    """
    first = total = 0
    for last, (question, answer) in enumerate(costs):
        total += question
        if total > budget:
            while total > budget // 2 and first < last:
                total -= sum(costs[first])
                first += 1
        total += answer
    return first
