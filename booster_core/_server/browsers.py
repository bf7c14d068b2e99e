"""Keeps web pages from using a visitor's browser to reach the server."""

import ipaddress
import re
import socket
from collections.abc import Collection, Mapping

from .._contracts.errors import Forbidden
from .._contracts.validation import brief

# Nobody can register these. Containers reach their machine as host.docker.internal.
_PRIVATE_ENDINGS = (".localhost", ".internal")


class BrowserRules:
    def __init__(self, origins: Collection[str], hosts: Collection[str] | None) -> None:
        """`hosts` are names of the server beside the usual ones. With None, any will do."""
        self.origins = [origin.rstrip("/").lower() for origin in origins]
        self._hosts = None
        if hosts is not None and "*" not in hosts:
            self._hosts = set(map(_name, [*hosts, "localhost", socket.gethostname()]))

    def check(self, headers: Mapping[str, str]) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # A page can point its own name at this machine, and is then its own origin.
        if self._hosts is not None and not (
            _is_unclaimable(name := _name(host)) or name in self._hosts
        ):
            raise Forbidden(
                f"this server does not answer to the name {brief(name)}; "
                "if it is yours, start the server with --allow-host"
            )
        # Any page can make a browser post here, since bodies need no JSON Content-Type.
        if origin is None or "*" in self.origins or origin in self.origins:
            return
        if origin.partition("://")[2].lower() != (host.lower() or "?"):
            raise Forbidden(
                f"requests from the web page {brief(origin)} are not allowed; "
                "to allow them, start the server with --allow-origin"
            )


def _name(host: str) -> str:
    """Without a port, brackets or the last dot. An operator may have given a whole URL."""
    host = re.sub(r"\Ahttps?://|/\Z", "", host.strip().lower())
    return re.sub(r":\d*\Z", "", host).strip("[]").removesuffix(".")


def _is_unclaimable(name: str) -> bool:
    if not name or name.endswith(_PRIVATE_ENDINGS):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
