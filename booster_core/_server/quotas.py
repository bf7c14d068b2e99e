"""How much of the server one key may take."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._contracts.errors import TooManyRequests
from .._contracts.limits import ServerLimits


class Quotas:
    def __init__(self, limits: ServerLimits, clock: Callable[[], float] = time.monotonic) -> None:
        self._limits, self._clock = limits, clock
        self.open: Counter[str] = Counter()
        self.waiting: Counter[str] = Counter()
        self._paid_until: dict[str, float] = {}

    @contextmanager
    def request(self, tenant: str) -> Iterator[None]:
        if self.open[tenant] >= (most := self._limits.key_requests):
            raise TooManyRequests(
                f"this key has {most} requests open, which is the most; "
                "wait for one to end, or raise the server's --limit key_requests"
            )
        # Each request costs its share of a minute, and a key may be one minute in debt.
        now, rate = self._clock(), self._limits.key_requests_per_minute
        paid_until = max(self._paid_until.get(tenant, now), now) + 60 / rate
        if (early_s := paid_until - now - 60) > 1e-6:
            raise TooManyRequests(
                f"this key may make {rate} requests a minute; "
                "slow down, or raise the server's --limit key_requests_per_minute",
                math.ceil(early_s),
            )
        self._paid_until[tenant] = paid_until
        with _counted(self.open, tenant):
            yield

    @contextmanager
    def place_in_queue(self, tenant: str, *, is_owed: bool) -> Iterator[None]:
        is_full = self.waiting[tenant] and self.waiting.total() >= self._limits.queue
        if is_full and not is_owed:
            raise TooManyRequests(
                f"the queue is full, with {self._limits.queue} requests; "
                "try again shortly, or raise the server's --limit queue"
            )
        with _counted(self.waiting, tenant):
            yield


@contextmanager
def _counted(counts: Counter[str], tenant: str) -> Iterator[None]:
    counts[tenant] += 1
    try:
        yield
    finally:
        counts[tenant] -= 1
        if not counts[tenant]:
            del counts[tenant]
