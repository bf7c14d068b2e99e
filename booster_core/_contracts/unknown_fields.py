"""What happens to the parts of a request that the server does not use.

People cannot edit what their client sends, so a field that nobody here knows is accepted. It is
never dropped in silence, though: the response names it in a header, and the log does so once.
"""

import difflib
import logging
import re
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from urllib.parse import quote

from .errors import InvalidRequest
from .validation import fold

IGNORED_FIELDS: ContextVar[list[str]] = ContextVar("ignored_fields")
"""The names for the header of the HTTP request that the running task serves."""

_MAX_UNKNOWN_FIELDS = 64  # each one costs a fuzzy search
_MAX_NAMES_IN_HEADER = 16
_MAX_NAMES_IN_LOG = 256
_MAX_NAME_CHARACTERS = 80

logger = logging.getLogger(__name__)
_logged: set[str] = set()


def ignore_unknown(given: Collection[str], known: Collection[str], where: str = "") -> None:
    """Report the fields that are not known as ignored, but raise InvalidRequest for a misspelling.

    A field is no misspelling if the request also has the field that it resembles.
    """
    unknown = [key for key in given if key not in known]
    if not unknown:
        return
    paths = [f"{where}.{key[:100]}".removeprefix(".") for key in unknown[: _MAX_UNKNOWN_FIELDS + 1]]
    if len(paths) > _MAX_UNKNOWN_FIELDS:
        problem = f"more than {_MAX_UNKNOWN_FIELDS} fields are unknown, such as {paths[0]!r}"
        raise InvalidRequest(f"{problem}; leave them out", paths[0])
    for key, path in zip(unknown, paths, strict=True):
        meant = _misspelt_name(key[:100], known)
        if meant and meant not in given:
            problem = f"this server does not know the field {path!r}"
            raise InvalidRequest(f"{problem}; did you mean {meant!r}?", path)
    report_ignored(paths)


def report_ignored(fields: Iterable[str]) -> None:
    """Name these dotted paths in the response's `x-ignored-fields` header, and once in the log."""
    in_header = IGNORED_FIELDS.get([])
    for field in fields:
        name = quote(field[:_MAX_NAME_CHARACTERS], safe="", errors="replace")[:_MAX_NAME_CHARACTERS]
        name = name or '""'  # a header's value may not end with a space
        if name not in in_header and len(in_header) < _MAX_NAMES_IN_HEADER:
            in_header.append(name)
        at_any_index = re.sub(r"\.[0-9]+\b", ".N", name)
        if at_any_index not in _logged and len(_logged) < _MAX_NAMES_IN_LOG:
            _logged.add(at_any_index)
            logger.warning("A request has %s, which this server ignores.", at_any_index)


def _misspelt_name(key: str, known: Collection[str]) -> str | None:
    """The known name that differs in style, in the order of its letters, or in very few of them."""
    names = {fold(name): name for name in known}
    letters = sorted(fold(key))
    close = difflib.get_close_matches(fold(key), names, n=1, cutoff=0.87)
    close += [folded for folded in names if sorted(folded) == letters and folded[0] == key[0]]
    return names[close[0]] if close else None
