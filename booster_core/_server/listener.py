"""Opens the server's ports. That comes before any model loads, so a taken port fails at once."""

import contextlib
import errno
import ipaddress
import socket
import sys

from .._contracts.errors import InvalidSettings


def listen(host: str, port: int, flag: str = "--port") -> list[socket.socket]:
    """One listening socket for each address of `host`, or InvalidSettings that names `flag`.

    Port 0 picks a free one.
    """
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InvalidSettings(
            f"the host {host!r} is not a known name or address; try 127.0.0.1, or 0.0.0.0 for all"
        ) from None
    addresses = list(dict.fromkeys((entry[0], entry[4]) for entry in found))
    sockets: list[socket.socket] = []
    for family, address in addresses:
        try:
            server = socket.create_server(
                (address[0], port, *address[2:]), family=family, backlog=2048
            )
        except OSError as error:
            # `localhost` names ::1 even where IPv6 is off, so one address that works is enough.
            is_absent = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
            if is_absent and (sockets or (family, address) != addresses[-1]):
                continue
            for opened in sockets:
                opened.close()
            raise InvalidSettings(_explain(error, host, port, flag)) from None
        # Connections inherit this. Without it, a stream's chunks wait for the last one's ACK.
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sockets.append(server)
        port = server.getsockname()[1]
    return sockets


def _explain(error: OSError, host: str, port: int, flag: str) -> str:
    if error.errno == errno.EADDRINUSE:
        return f"port {port} on {host} is taken; stop what uses it, or pick another with {flag}"
    if error.errno == errno.EACCES:
        return f"you may not listen on port {port}; pick one above 1023 with {flag}"
    return f"{host} is not an address of this machine ({error.strerror}); try --host 127.0.0.1"


def local_address(host: str, port: int) -> str:
    """The `host:port` at which a client on this machine finds a server that listens there."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def url(host: str, port: int, *, tls: bool) -> str:
    return f"{'https' if tls else 'http'}://{local_address(host, port)}"


def is_loopback(sockets: list[socket.socket]) -> bool:
    return all(ipaddress.ip_address(each.getsockname()[0]).is_loopback for each in sockets)


def files_needed(connections: int) -> int:
    return 2 * connections + 1024  # the connections of two ports, and the server's own files


def allow_open_files(connections: int) -> None:
    """Raise the limit on open files, whose usual 1024 is below the limit on connections."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = files_needed(connections)
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        if 0 <= soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
