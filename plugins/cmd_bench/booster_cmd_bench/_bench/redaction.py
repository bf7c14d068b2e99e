"""Keeps keys and passwords out of reports, which are made to be shared.

A secret is recognized in a command by the name of its flag or variable. Its value is then hidden
wherever else it appears, as a server that fails may print its arguments.
"""

import os
import re
import shlex
from collections.abc import Sequence

from .specs import ServerSpec, split_command, split_name

_HIDDEN = "REDACTED"
_SECRET_WORD = r"(?:(?:api)?keys?|token|secret|password|passwd|passphrase)"
_SECRET_NAME = rf"(?:[\w.-]*[_.-])?{_SECRET_WORD}"
_SECRET_VARIABLE = re.compile(_SECRET_NAME, re.IGNORECASE)
# `-hft` is llama-server's short form of `--hf-token`.
_SECRET_FLAG = re.compile(rf"-{_SECRET_NAME}|-hft", re.IGNORECASE)
# Each of these has a secret as its last group: NAME=VALUE, a header, and a URL's password.
_SECRETS_IN_A_WORD = (
    re.compile(rf"((?:^|[=?&,]){_SECRET_NAME}=)(.+)", re.IGNORECASE | re.DOTALL),
    re.compile(rf"((?:^|=)(?:authorization|{_SECRET_NAME}): +(?:\w+ )?)(.+)", re.IGNORECASE),
    re.compile(r"(://[^\s/:@]*:)([^\s/]+)(?=@)"),
)
_MIN_SECRET_LENGTH = 6  # a shorter value, such as 1, would be found inside ordinary text


class Redactor:
    """The secrets seen so far in this run, and the means to hide them."""

    def __init__(self, specs: Sequence[ServerSpec]) -> None:
        self._secrets: set[str] = set()
        # A shell may have put a variable's value anywhere in a command.
        for name, value in os.environ.items():
            if _SECRET_VARIABLE.fullmatch(name):
                self._hide(value)
        for spec in specs:
            self._hide(spec.api_key or "")
            self._hide_by_name(spec.command)  # learns the values before any text is shown

    def text(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_LENGTH:
                text = text.replace(secret, _HIDDEN)
        return text

    def command(self, words: Sequence[str]) -> list[str]:
        return [self.text(word) for word in self._hide_by_name(words)]

    def server(self, argument: str) -> str:
        """Redact a NAME=SERVER argument. A NAME such as `with-key` does not mark a secret."""
        name, server = split_name(argument)
        shown = self.text(self._hide_in_line(server))
        return f"{name}={shown}" if name else shown

    def _hide_by_name(self, words: Sequence[str]) -> list[str]:
        shown: list[str] = []
        flag_at = None
        for at, word in enumerate(words):
            # Some servers take several keys after one flag.
            ends_values = word.startswith("-") or "port}" in word
            if flag_at is not None and (at == flag_at + 1 or not ends_values):
                shown.append(self._hide(word))
            else:
                shown.append(self._hide_in_word(word))
                flag_at = None
            if _SECRET_FLAG.fullmatch(word):
                flag_at = at
        return shown

    def _hide_in_word(self, word: str) -> str:
        for pattern in _SECRETS_IN_A_WORD:
            word = pattern.sub(lambda found: found[1] + self._hide(found[2]), word)
        # A word with spaces may be a command itself, as after `sh -c`.
        return self._hide_in_line(word) if len(word.split()) > 1 else word

    def _hide_in_line(self, line: str) -> str:
        try:
            words = split_command(line)
        except ValueError:
            words = line.split()
        if words == [line]:
            words = line.split()  # shlex knows fewer kinds of space, and the recursion must end
        shown = self._hide_by_name(words)
        return line if shown == words else shlex.join(shown)

    def _hide(self, secret: str) -> str:
        """Remember a secret, and each key in it if it is a list such as `NAME:KEY,NAME:KEY`."""
        self._secrets.update([secret, *(part.rpartition(":")[2] for part in secret.split(","))])
        return _HIDDEN
