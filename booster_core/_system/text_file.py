"""Reads a file or standard input as people save text: in UTF-8 or UTF-16, with any line endings.

Standard input is read to its end, however long that takes. A slow program at the other end of a
pipe looks just like a pipe that nobody will write to, so giving up after a while would lose text.
"""

import errno
import io
import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import click

from .._contracts.errors import InvalidRequest, InvalidSettings

_MAX_CHARACTERS = 16_000_000  # more than any context holds; it stops an endless input
_NOTE_AFTER_S = 3
_WAITING = "Waiting for the piped input to end. If there is none, run this with < /dev/null."
_NOT_TEXT = "the piped input is not UTF-8 or UTF-16 text; convert it to UTF-8 first"
_TOO_LONG = f"the piped input has more than {_MAX_CHARACTERS:,} characters; send a part of it"


def _decoded(data: io.BufferedReader) -> io.TextIOWrapper:
    """A stream of bytes as text, in which every line ends with a newline."""
    return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]))


def read_text(path: Path, max_bytes: int = 1024 * 1024) -> str:
    """The text of a UTF-8 or UTF-16 file, with Unix line endings. Raises InvalidSettings."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise InvalidSettings(f"{path} is larger than {max_bytes >> 10} KB; is it the right file?")
    try:
        return _decoded(io.BufferedReader(io.BytesIO(data))).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidSettings(f"{path}, line {line}: this is not UTF-8; save it as UTF-8") from None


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
            lines = _decoded(data)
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
