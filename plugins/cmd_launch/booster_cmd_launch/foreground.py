"""Runs the agent on the launcher's terminal, passes signals on to it, and gets its exit status."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from booster_core import Unavailable

_KILL_AFTER_S = 10

if sys.platform == "win32":
    _FROM_KEYBOARD = (signal.SIGINT, signal.SIGBREAK)
    _ENDING: tuple[signal.Signals, ...] = (signal.SIGTERM,)
else:
    _FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
    _ENDING: tuple[signal.Signals, ...] = (signal.SIGTERM, signal.SIGHUP)


def run_in_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the status as a shell would: 128 plus the signal's number if one ended it."""
    try:
        agent = subprocess.Popen(command, env=environment)
    except OSError as error:
        cause = f"{command[0]} cannot be started: {error.strerror}"
        raise Unavailable(cause, fix="install it again") from None

    def pass_on(number: int, frame: object) -> None:
        # The agent decides what Ctrl-C means. At a terminal it has had the signal already.
        if number in _FROM_KEYBOARD and _has_the_keyboard():
            return
        agent.send_signal(number)
        if number in _ENDING:
            last_resort = threading.Timer(_KILL_AFTER_S, agent.kill)
            last_resort.daemon = True
            last_resort.start()

    # A signal that is ignored, as under nohup, stays so.
    numbers = [n for n in (*_FROM_KEYBOARD, *_ENDING) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        status = agent.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 128 - status if status < 0 else status


def _has_the_keyboard() -> bool:
    """Whether this process is in its terminal's foreground group, which Ctrl-C goes to."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
