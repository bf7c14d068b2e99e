"""The order in which waiting work starts."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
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

    def tenants(self) -> Iterator[str]:
        """Those with something waiting, in the order of their turns."""
        return iter(self._tenants)

    def heads(self, tenant: str) -> Iterator[Item]:
        """The next item of each of a tenant's requests."""
        return (items[0] for items in self._tenants.get(tenant, {}).values())

    def pop(self) -> Item:
        tenant, requests = next(iter(self._tenants.items()))
        return self.pop_from(tenant, next(iter(requests)))

    def pop_from(self, tenant: str, request: Hashable) -> Item:
        """Take a request's next item. That counts as its turn, and its tenant's."""
        requests = self._tenants.pop(tenant)
        items = requests.pop(request)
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
