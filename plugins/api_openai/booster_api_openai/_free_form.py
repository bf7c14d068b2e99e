"""OpenAI's custom tools take one text. The Engine has it as the string `input` of a JSON object."""

import json
import re

from pydantic_core import from_json

_OPENING = re.compile(r'\{\s*"input"\s*:\s*"')
# A character that is written as two escapes is whole only with both.
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})*+'
)


def as_arguments(text: str) -> str:
    return json.dumps({"input": text}, ensure_ascii=False)


class InputReader:
    """Takes the text out of one call's arguments, however those are split."""

    def __init__(self) -> None:
        self._unread = ""
        self._is_in_text = False

    def feed(self, arguments: str) -> str:
        self._unread += arguments
        if not self._is_in_text:
            if not (opening := _OPENING.match(self._unread)):
                return ""
            self._unread = self._unread[opening.end() :]
            self._is_in_text = True
        found = _WHOLE_CHARACTERS.match(self._unread)  # it never goes past the closing quote
        assert found
        self._unread = self._unread[found.end() :]
        return str(from_json(f'"{found[0]}"'))
