"""The helper that keeps a backend's checkpoints."""

import pytest

from booster_core import Checkpoints


def test_the_first_and_the_latest_are_kept_within_their_memory():
    checkpoints = Checkpoints(max_bytes=55)
    for n in range(1, 8):
        checkpoints.add(0, n, memoryview(bytes(10)))
    assert list(checkpoints.of(0)) == [1, 5, 6, 7]
    checkpoints.add(1, 1, memoryview(bytes(30)))
    assert list(checkpoints.of(0)) == [6, 7]


def test_a_state_that_a_fork_shares_counts_once_and_is_cut_apart():
    checkpoints, state = Checkpoints(max_bytes=10), memoryview(bytes(10))
    checkpoints.add(0, 5, state)
    checkpoints.add(1, 5, state)
    checkpoints.cut(0, 5)
    checkpoints.cut(1, 4)
    assert (list(checkpoints.of(0)), list(checkpoints.of(1))) == ([5], [])


def test_packed_checkpoints_come_back_unless_they_are_cut_short():
    checkpoints = Checkpoints(max_bytes=100)
    checkpoints.add(0, 3, memoryview(b"abc"))
    checkpoints.add(0, 9, memoryview(b"defgh"))
    saved = memoryview(b"own" + checkpoints.pack(0))
    assert Checkpoints.unpack(saved) == (b"own", {3: b"abc", 9: b"defgh"})
    with pytest.raises(ValueError, match="cut short"):
        Checkpoints.unpack(saved[10:])
