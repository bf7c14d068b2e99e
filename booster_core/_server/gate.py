"""The gate admits each request by its API key and that key's quotas, and then logs and counts it.

`admit` is `record` and `authorize` together. HTTP routes call the two apart, so that they can send
a refusal while the request is still being recorded.
"""

import asyncio
import re
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from .._contracts.errors import Unavailable
from .._contracts.gate import CALLER, Caller, Gate, Tls
from .._contracts.limits import ServerLimits
from .keys import Keys
from .metrics import Metrics
from .quotas import Quotas
from .request_context import REQUEST_CONTEXT, RequestContext, status_of

_SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie")
_PLAIN_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)


class ServerGate(Gate):
    """The Gate of a real server. It is closed while the first models load, and after shutdown."""

    def __init__(self, keys: Keys, limits: ServerLimits, tls: Tls | None = None) -> None:
        self.keys, self.limits, self.tls = keys, limits, tls
        self.has_keys = keys.are_needed
        self.has_started = asyncio.Event()
        self.quotas = Quotas(limits)
        self.metrics = Metrics(self.quotas)
        self._why_closed: str | None = "the server is loading its models; try again shortly"

    def open(self) -> None:
        self._why_closed = None
        self.has_started.set()

    def close(self) -> None:
        self._why_closed = "the server is shutting down"
        self.has_started.set()

    def check_open(self) -> None:
        if self._why_closed:
            raise Unavailable(self._why_closed)

    def has_key(self, tenant: str) -> bool:
        return not self.has_keys or self.keys.has_name(tenant)

    @contextmanager
    def admit(
        self,
        operation: str,
        headers: Mapping[str, str],
        *,
        client: str = "",
        key_headers: Sequence[str] = (),
    ) -> Iterator[Caller]:
        with (
            self.record(operation, headers, client) as context,
            self.authorize(context, headers, key_headers),
        ):
            self.check_open()
            yield CALLER.get()

    @contextmanager
    def acting_for(self, tenant: str, operation: str) -> Iterator[Caller]:
        with self.record(operation, {}) as context:
            context.is_background = True
            self._identify(context, tenant, has_admin_key=False)
            yield CALLER.get()

    @contextmanager
    def record(
        self, operation: str, headers: Mapping[str, str], client: str = ""
    ) -> Iterator[RequestContext]:
        """Give the block a request context, and log and count the request when the block ends."""
        request_id = headers.get("x-request-id", "")
        if not _PLAIN_ID.fullmatch(request_id):
            request_id = secrets.token_hex(8)
        context = RequestContext(id=request_id, operation=operation, client=client)
        context_token = REQUEST_CONTEXT.set(context)
        caller_token = CALLER.set(
            Caller(request_id=request_id, operation=operation, limits=self.limits)
        )
        try:
            yield context
        except BaseException as error:
            context.note_error(error)
            context.status = status_of(type(error))
            raise
        finally:
            CALLER.reset(caller_token)
            REQUEST_CONTEXT.reset(context_token)
            took_s = time.perf_counter() - context.started_at
            if context.has_failed and context.status == 200:  # a stream failed after its headers
                context.status = status_of(context.error_types[-1])
            if not context.is_background:
                self.metrics.count_request(context, took_s)
            if not context.is_background or context.model:
                context.log(took_s)

    def authorize(
        self, context: RequestContext, headers: Mapping[str, str], key_headers: Sequence[str]
    ) -> AbstractContextManager[None]:
        """Check the request's API key. The block holds a place in that key's quotas."""
        key_headers = ["x-api-key", *(name.lower() for name in key_headers)]
        hidden = {*_SECRET_HEADERS, *key_headers}
        shown = {name: value for name, value in headers.items() if name not in hidden}
        CALLER.set(replace(CALLER.get(), headers=shown))
        if self.has_keys:
            key = self.keys.find(headers, key_headers)
            self._identify(context, key.tenant, has_admin_key=key.is_admin)
        else:
            self._identify(context, "", has_admin_key=False)
        return self.quotas.request(context.tenant)

    def _identify(self, context: RequestContext, tenant: str, *, has_admin_key: bool) -> None:
        """Without admin keys, each key may change models, though not those of another name."""
        context.is_admitted = True
        context.tenant = tenant
        context.is_admin = has_admin_key or not self.keys.has_admin
        context.changes_only_own = self.keys.has_several_names and not self.keys.has_admin
        CALLER.set(replace(CALLER.get(), tenant=tenant))
