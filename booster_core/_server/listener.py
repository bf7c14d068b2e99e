"""Takes the port before any model loads, so that a taken one is an error at once."""

import errno
import socket

from .._errors import InvalidSettings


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


def url(host: str, sockets: list[socket.socket]) -> str:
    """Where a client on this machine finds the server."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}"
