"""A queue and a thread pool in which tenants take turns."""

import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")

_THREADS_FOR_OTHER_TENANTS = 3


class FairQueue(Generic[Item]):
    """Round robin over tenants, and within a tenant over its requests, one item at a time."""

    def __init__(self) -> None:
        self.tenants: OrderedDict[str, OrderedDict[Hashable, deque[Item]]] = OrderedDict()
        """The items by tenant and by request, each in the order of their turns."""
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, tenant: str, request: Hashable, item: Item) -> None:
        self.tenants.setdefault(tenant, OrderedDict()).setdefault(request, deque()).append(item)
        self._length += 1

    def peek(self) -> Item:
        return next(self.heads(next(iter(self.tenants))))

    def heads(self, tenant: str) -> Iterator[Item]:
        """The next item of each of a tenant's requests."""
        return (items[0] for items in self.tenants.get(tenant, {}).values())

    def pop(self, tenant: str, request: Hashable) -> Item:
        """Take a request's next item. That counts as its turn, and as its tenant's."""
        requests = self.tenants.pop(tenant)
        items = requests.pop(request)
        item = items.popleft()
        if items:
            requests[request] = items
        if requests:
            self.tenants[tenant] = requests
        self._length -= 1
        return item

    def remove(self, request: Hashable) -> None:
        for tenant, requests in list(self.tenants.items()):
            self._length -= len(requests.pop(request, ()))
            if not requests:
                del self.tenants[tenant]


class FairPool:
    """A thread pool in which no tenant has more than `per_tenant` threads at a time.

    An executor holds even cancelled work until its turn, so it is given only what can run now.
    """

    def __init__(self, per_tenant: int, initializer: Callable[[], None] | None = None) -> None:
        self._per_tenant = per_tenant
        self._size = per_tenant + _THREADS_FOR_OTHER_TENANTS
        self._threads = ThreadPoolExecutor(self._size, initializer=initializer)
        self._waiting: FairQueue[Callable[[], None]] = FairQueue()
        self._running: Counter[str] = Counter()
        self._lock = threading.Lock()

    def submit(self, tenant: str, call_id: int, work: Callable[[], None]) -> None:
        with self._lock:
            self._waiting.add(tenant, call_id, work)
            self._start_next()

    def cancel(self, call_id: int) -> None:
        """Drop a call's work, unless it has begun."""
        with self._lock:
            self._waiting.remove(call_id)

    def _start_next(self) -> None:
        for tenant, call_ids in self._waiting.tenants.items():
            if self._running[tenant] < self._per_tenant and self._running.total() < self._size:
                work = self._waiting.pop(tenant, next(iter(call_ids)))
                self._running[tenant] += 1
                self._threads.submit(self._run, tenant, work)
                return

    def _run(self, tenant: str, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            with self._lock:
                self._running -= Counter([tenant])  # this also drops a count of zero
                self._start_next()
