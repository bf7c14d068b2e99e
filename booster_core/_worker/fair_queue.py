"""The order in which waiting work starts."""

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class FairQueue(Generic[Item]):
    """Tenants take turns. So do a tenant's requests, by arrival, one item each at a time."""

    def __init__(self) -> None:
        self._tenants: OrderedDict[str, OrderedDict[Hashable, deque[Item]]] = OrderedDict()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, tenant: str, request: Hashable, item: Item) -> None:
        self._tenants.setdefault(tenant, OrderedDict()).setdefault(request, deque()).append(item)
        self._length += 1

    def peek(self) -> Item:
        return next(iter(next(iter(self._tenants.values())).values()))[0]

    def pop(self) -> Item:
        tenant, requests = self._tenants.popitem(last=False)
        request, items = requests.popitem(last=False)
        item = items.popleft()
        if items:
            requests[request] = items
        if requests:
            self._tenants[tenant] = requests
        self._length -= 1
        return item

    def remove(self, tenant: str, request: Hashable) -> None:
        if requests := self._tenants.get(tenant):
            self._length -= len(requests.pop(request, ()))
            if not requests:
                del self._tenants[tenant]
