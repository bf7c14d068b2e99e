"""The server's Gate."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from .._contracts.errors import Unavailable
from .._contracts.gate import CALLER, Caller, Gate, Tls
from .._contracts.limits import ServerLimits
from .keys import Keys
from .metrics import Metrics
from .quotas import Quotas
from .request_context import VISIT, Visit, request_id, status_of


class ServerGate(Gate):
    def __init__(self, keys: Keys, limits: ServerLimits, tls: Tls | None = None) -> None:
        self.keys, self.limits, self.tls = keys, limits, tls
        self.has_keys = keys.are_needed
        self.quotas = Quotas(limits)
        self.metrics = Metrics(self.quotas)
        self.refusal: str | None = "the server is loading its models; try again shortly"
        self.has_started = asyncio.Event()

    def open(self) -> None:
        self.refusal = None
        self.has_started.set()

    def close(self) -> None:
        self.refusal = "the server is shutting down"
        self.has_started.set()

    def check_open(self) -> None:
        if self.refusal:
            raise Unavailable(self.refusal)

    @contextmanager
    def admit(
        self, operation: str, headers: Mapping[str, str], *, client: str = ""
    ) -> Iterator[Caller]:
        with self.record(operation, headers, client) as visit, self.let_in(visit, headers):
            self.check_open()
            yield CALLER.get()

    @contextmanager
    def acting_for(self, tenant: str, operation: str) -> Iterator[Caller]:
        with self.record(operation, {}) as visit:
            visit.standing, visit.tenant = "background", tenant
            visit.is_admin = not self.keys.has_admin
            visit.changes_only_own = self._keeps_owners_apart()
            with self._as_caller(visit):
                yield CALLER.get()

    def has_key(self, tenant: str) -> bool:
        return not self.has_keys or self.keys.has_name(tenant)

    @contextmanager
    def record(
        self, operation: str, headers: Mapping[str, str], client: str = ""
    ) -> Iterator[Visit]:
        """The first half of `admit`: whatever happens in the block is logged and counted."""
        visit = Visit(
            id=request_id(headers.get("x-request-id", "")), operation=operation, client=client
        )
        token = VISIT.set(visit)
        try:
            with self._as_caller(visit):
                yield visit
        except BaseException as error:
            visit.status, visit.error = status_of(error), error
            raise
        finally:
            VISIT.reset(token)
            took_s = time.perf_counter() - visit.began
            if visit.status in (None, 200):  # a stream can fail after its headers
                visit.status = status_of(visit.error) if visit.error else 200
            if visit.standing != "background":
                self.metrics.count_request(visit, took_s)
            if visit.standing != "background" or visit.model:
                visit.log(took_s)
            visit.error = None  # its traceback holds the request

    @contextmanager
    def let_in(self, visit: Visit, headers: Mapping[str, str]) -> Iterator[None]:
        """The second half: the key, and its quotas."""
        key = self.keys.find(headers) if self.has_keys else None
        visit.standing, visit.tenant = "admitted", key.tenant if key else ""
        visit.is_admin = key.is_admin if key and self.keys.has_admin else True
        visit.changes_only_own = self._keeps_owners_apart()
        with self.quotas.request(visit.tenant), self._as_caller(visit):
            yield

    def _keeps_owners_apart(self) -> bool:
        return self.keys.has_several_names and not self.keys.has_admin

    @contextmanager
    def _as_caller(self, visit: Visit) -> Iterator[None]:
        token = CALLER.set(Caller(tenant=visit.tenant, request_id=visit.id, limits=self.limits))
        try:
            yield
        finally:
            CALLER.reset(token)
