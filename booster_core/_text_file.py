"""Reads text files as people really save them."""

import json
from pathlib import Path

from ._errors import InvalidSettings


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a BOM; any line endings become newlines."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidSettings(f"{path}, line {line}: this is not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
