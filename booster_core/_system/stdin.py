"""Reads the text that is piped or redirected into a command.

The input is read to its end, however long that takes. A slow program at the other end of a pipe
looks just like a pipe that nobody will write to, so giving up after a while would lose text.
"""

import errno
import io
import os
import sys
import threading
from collections.abc import Iterator

import click

from .._contracts.errors import InvalidRequest
from .text_file import decoded

_MAX_CHARACTERS = 16_000_000  # more than any context holds; it stops an endless input
_NOTE_AFTER_S = 3
_WAITING = "Waiting for the piped input to end. If there is none, run this with < /dev/null."
_NOT_TEXT = "the piped input is not UTF-8 or UTF-16 text; convert it to UTF-8 first"
_TOO_LONG = f"the piped input has more than {_MAX_CHARACTERS:,} characters; send a part of it"


def stdin_is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def with_piped_text(prompt: str, *, silent: bool = False) -> str:
    """Any text on standard input, a blank line, and then `prompt`. A terminal is not read.

    Raises InvalidRequest if the input is not text. Unless `silent`, a long wait gets a note.
    """
    if stdin_is_terminal():
        return prompt
    note = threading.Timer(_NOTE_AFTER_S, click.echo, [_WAITING], {"err": True})
    if not silent:
        note.start()
    text = io.StringIO()
    try:
        for line in piped_lines():
            text.write(line)
            if text.tell() > _MAX_CHARACTERS:
                raise InvalidRequest(_TOO_LONG)
    finally:
        note.cancel()
    piped = text.getvalue().rstrip()
    return "\n\n".join(part for part in (piped, prompt) if part)


def piped_lines() -> Iterator[str]:
    """Each line of standard input as it arrives. Raises InvalidRequest if it is not text."""
    if sys.stdin is None:  # standard input is closed
        return
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) as data:
            if sys.platform != "win32":
                os.set_blocking(data.fileno(), True)  # or a pause would look like the end
            lines = decoded(data)
            while line := lines.readline(_MAX_CHARACTERS + 1):
                if "\0" in line:
                    raise InvalidRequest(_NOT_TEXT)
                if len(line) > _MAX_CHARACTERS:
                    raise InvalidRequest(_TOO_LONG)
                yield line
    except UnicodeError:
        raise InvalidRequest(_NOT_TEXT) from None
    except OSError as error:
        if error.errno != errno.EBADF:  # nohup leaves standard input open for writing only
            raise InvalidRequest(f"the piped input cannot be read: {error.strerror}") from None
