"""Reads text as people save it: UTF-8 or UTF-16, with or without a BOM, with any line endings."""

import io
import json
from pathlib import Path

from .._contracts.errors import InvalidSettings


def decoded(data: io.BufferedReader) -> io.TextIOWrapper:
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
        return decoded(io.BufferedReader(io.BytesIO(data))).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidSettings(f"{path}, line {line}: this is not UTF-8; save it as UTF-8") from None
