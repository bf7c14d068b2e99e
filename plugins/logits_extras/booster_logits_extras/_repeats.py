"""Finds the tokens that would continue a repeat of earlier text.

For each distance, a counter says how many of the latest tokens equal those that far before them.
A new token raises or resets every counter, in a few array operations whose time depends only on
the size of the window, and not on how much the text repeats.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Listing this many repeats takes about as long as one more pass over a long window.
_MANY_REPEATS = 3000


class Repeats:
    """The repeats within the last `window` of `capacity` tokens, counted up to `longest` tokens."""

    def __init__(self, window: int, capacity: int, longest: int) -> None:
        self._window, self._longest = window, longest
        # The tokens are stored from the end backwards, so an index from `_newest` is an age.
        self._tokens = np.empty(capacity, np.int32)
        self._newest = capacity
        # Index i stands for the distance i + 1. A repeat cannot begin before the window does.
        counter = np.min_scalar_type(longest + 1)
        self._limits = np.minimum(np.arange(window - 1, 0, -1), longest).astype(counter)
        self._lengths = np.zeros_like(self._limits)

    def extend(self, tokens: Sequence[int]) -> None:
        end = self._newest
        self._newest -= len(tokens)
        self._tokens[self._newest : end] = tokens[::-1]
        if len(tokens) > self._longest:  # the earlier ones can no longer show in any counter
            self._lengths[:] = 0
            end = self._newest + self._longest
        for at in reversed(range(self._newest, end)):
            earlier = self._tokens[at + 1 : at + self._window]
            lengths = self._lengths[: len(earlier)]
            lengths += 1
            lengths *= (earlier == self._tokens[at]).view(np.uint8)
            np.minimum(lengths, self._limits[: len(earlier)], out=lengths)

    def continuations(self, shortest: int) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """The tokens that followed a repeat of at least `shortest` tokens, and the lengths.

        A token may be listed several times. Its longest repeat is always among them.
        """
        followers = self._tokens[self._newest : self._newest + self._window][:-1]
        lengths = self._lengths[: len(followers)]
        scores = lengths + 1  # so that 0 can stand for a token that is listed already
        is_repeat = scores > shortest
        count = np.count_nonzero(is_repeat)
        # Text that loops has very many repeats, which few tokens follow. List only their longest.
        listed = [np.zeros(0, np.intp)]
        while count > _MANY_REPEATS:
            longest = scores.argmax(keepdims=True)
            listed.append(longest)
            scores *= (followers != followers[longest[0]]).view(np.uint8)
            is_repeat = scores > shortest
            before, count = count, np.count_nonzero(is_repeat)
            if before - count < _MANY_REPEATS // 2:
                break
        if count:
            listed.append(is_repeat.nonzero()[0])
        ages = np.concatenate(listed)
        return followers.take(ages).astype(np.intp), lengths.take(ages)
