"""The limits on how much of the server one key name may take."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from .._contracts.errors import TooManyRequests
from .._contracts.limits import ServerLimits
from .request_context import RequestContext


class Quotas:
    """Counts each tenant's `open` and `waiting` requests, and limits its rate."""

    def __init__(self, limits: ServerLimits, clock: Callable[[], float] = time.monotonic) -> None:
        self._limits, self._clock = limits, clock
        self.open: Counter[str] = Counter()
        self.waiting: Counter[str] = Counter()
        self._bucket_empty_at: dict[str, float] = {}

    def request(self, tenant: str) -> AbstractContextManager[None]:
        """Count a request as open during the block, or raise TooManyRequests."""
        if self.open[tenant] >= self._limits.key_requests:
            raise TooManyRequests(
                f"this key has {self._limits.key_requests} requests open, which is the most; "
                "wait for one to end, or raise the server's --limit key_requests"
            )
        # A leaky bucket that holds one minute. Each request adds its share of that minute.
        now = self._clock()
        rate = self._limits.key_requests_per_minute
        empty_at = max(self._bucket_empty_at.get(tenant, now), now) + 60 / rate
        overflow_s = empty_at - now - 60
        if overflow_s > 1e-6:
            raise TooManyRequests(
                f"this key may make {rate} requests a minute; "
                "slow down, or raise the server's --limit key_requests_per_minute",
                retry_after_s=math.ceil(overflow_s),
            )
        self._bucket_empty_at[tenant] = empty_at
        return _counted(self.open, tenant)

    def place_in_queue(self, context: RequestContext) -> AbstractContextManager[None]:
        """Background work always gets a place, and so does a tenant with nothing waiting."""
        may_refuse = self.waiting[context.tenant] and not context.is_background
        if may_refuse and self.waiting.total() >= self._limits.queue:
            raise TooManyRequests(
                f"the queue is full, with {self._limits.queue} requests; "
                "try again shortly, or raise the server's --limit queue"
            )
        return _counted(self.waiting, context.tenant)


@contextmanager
def _counted(counts: Counter[str], tenant: str) -> Iterator[None]:
    counts[tenant] += 1
    try:
        yield
    finally:
        counts[tenant] -= 1
        if not counts[tenant]:
            del counts[tenant]
