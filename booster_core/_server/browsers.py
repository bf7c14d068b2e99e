"""Keeps web pages from using a visitor's browser to reach the server."""

import ipaddress
import re
import socket
from collections.abc import Collection, Mapping

from .._contracts.errors import Forbidden
from .._contracts.validation import brief

# Nobody can register a name under these. Containers reach their machine as host.docker.internal.
_RESERVED_DOMAINS = (".localhost", ".internal")


class BrowserRules:
    """Checks `Host` against DNS rebinding, and `Origin` against cross-site requests."""

    def __init__(self, origins: Collection[str], hosts: Collection[str] | None) -> None:
        """`hosts` are the server's names beside the usual ones. None allows any name."""
        self.origins = [origin.rstrip("/").lower() for origin in origins]
        self._hosts = None
        if hosts is not None and "*" not in hosts:
            self._hosts = set(map(_host_name, [*hosts, "localhost", socket.gethostname()]))

    def check(self, headers: Mapping[str, str]) -> None:
        host = headers.get("host", "")
        if self._hosts is not None:
            name = _host_name(host)
            if name not in self._hosts and _can_be_registered(name):
                raise Forbidden(
                    f"this server does not answer to the name {brief(name)}; "
                    "if it is yours, start the server with --allow-host"
                )
        # CORS is not enough: bodies need no JSON Content-Type, so a POST needs no preflight.
        origin = headers.get("origin")
        if origin is None or "*" in self.origins or origin in self.origins:
            return
        if not host or origin.partition("://")[2].lower() != host.lower():
            raise Forbidden(
                f"requests from the web page {brief(origin)} are not allowed; "
                "to allow them, start the server with --allow-origin"
            )


def _host_name(host: str) -> str:
    """The name without a port, brackets or a final dot. An operator may give a whole URL."""
    host = re.sub(r"\Ahttps?://|/\Z", "", host.strip().lower())
    return re.sub(r":\d*\Z", "", host).strip("[]").removesuffix(".")


def _can_be_registered(name: str) -> bool:
    """Whether a web page's owner could hold this name, and point it at this machine."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return bool(name) and not name.endswith(_RESERVED_DOMAINS)
    return False
