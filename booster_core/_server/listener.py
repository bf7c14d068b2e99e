"""Takes the port before any model loads, so that a taken one is an error at once."""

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
    sockets: list[socket.socket] = []
    failure = None
    for family, address in dict.fromkeys((entry[0], entry[4]) for entry in found):
        try:
            server = socket.create_server(
                (address[0], port, *address[2:]), family=family, backlog=2048
            )
        except OSError as error:
            failure = error
            if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                continue  # `localhost` names ::1 even where IPv6 is off
            for opened in sockets:
                opened.close()
            sockets = []
            break
        # Connections inherit this. Without it, a stream's chunks wait for the last one's ACK.
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sockets.append(server)
        port = server.getsockname()[1]
    if sockets or failure is None:
        return sockets
    if failure.errno == errno.EADDRINUSE:
        raise InvalidSettings(
            f"port {port} on {host} is taken; stop what uses it, or pick another with {flag}"
        )
    if failure.errno == errno.EACCES:
        raise InvalidSettings(f"you may not listen on port {port}; pick one above 1023 with {flag}")
    raise InvalidSettings(
        f"{host} is not an address of this machine ({failure.strerror}); try --host 127.0.0.1"
    )


def local_address(host: str, port: int) -> str:
    """The `host:port` at which a client on this machine finds a server that listens there."""
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def url(host: str, port: int, *, tls: bool) -> str:
    return f"http{'s' * tls}://{local_address(host, port)}"


def is_loopback(sockets: list[socket.socket]) -> bool:
    return all(ipaddress.ip_address(each.getsockname()[0]).is_loopback for each in sockets)


def files_needed(connections: int) -> int:
    return 2 * connections + 1024  # on two ports, and the server's own


def allow_open_files(connections: int) -> None:
    """The usual 1024 would run out before the limit on connections is reached."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = files_needed(connections)
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if 0 <= soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
