"""Reads text files as people really save them."""

import json
from pathlib import Path

from .._contracts.errors import InvalidSettings


def read_text(path: Path, max_bytes: int = 1024 * 1024) -> str:
    """UTF-8 or UTF-16, with or without a BOM; any line endings become newlines."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise InvalidSettings(
                f"{path} is larger than {max_bytes >> 10} KB; is it the right file?"
            )
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidSettings(f"{path}, line {line}: this is not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
