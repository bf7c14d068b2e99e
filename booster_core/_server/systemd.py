"""Tells systemd how the server is, in the protocol of sd_notify(3)."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import AsyncIterator


def notify(state: str) -> None:
    if sys.platform == "linux" and (address := os.environ.get("NOTIFY_SOCKET")):
        address = "\0" + address[1:] if address.startswith("@") else address
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(state.encode(), socket.MSG_DONTWAIT, address)


@contextlib.asynccontextmanager
async def watched() -> AsyncIterator[None]:
    """Shows a unit with WatchdogSec that the event loop still turns."""

    async def beat(period_s: float) -> None:
        while period_s:
            notify("WATCHDOG=1")
            await asyncio.sleep(period_s)

    microseconds = os.environ.get("WATCHDOG_USEC", "")
    task = asyncio.create_task(beat(int(microseconds) / 4e6 if microseconds.isdecimal() else 0))
    try:
        yield
    finally:
        task.cancel()
