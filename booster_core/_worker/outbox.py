"""Gathers what the stepping thread sends."""

import time

from .pipe import Pipe

# Each send wakes the server and its clients, who take a core from the forward pass. So a model
# that is faster than the eye sends a few tokens at a time.
_HOLD_S = 0.1


class Outbox:
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._replies: list[tuple[int, object]] = []
        self._due = 0.0

    def add(self, call_id: int, reply: object, *, urgent: bool) -> None:
        if urgent:
            self._due = 0.0
        elif not self._replies:
            self._due = time.perf_counter() + _HOLD_S
        self._replies.append((call_id, reply))

    def send_unless_it_can_wait(self, wait_s: float) -> None:
        if time.perf_counter() + wait_s >= self._due:
            self.send()

    def send(self) -> None:
        if self._replies:
            self._pipe.send(self._replies)
            self._replies = []
