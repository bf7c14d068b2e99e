"""Reads `keep_alive`, which clients send in several protocols."""

import re

from .errors import InvalidRequest
from .validation import brief

_FOREVER = -1.0
_MAX_DURATION_S = 2**63 / 1e9  # Go's largest duration, which clients send to mean "for ever"
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_UNITS_S)})")
_DURATION = re.compile(rf"[-+]?(?:{_DURATION_PART.pattern})+")


def parse_keep_alive(value: object) -> float | None:
    """A request's `keep_alive_s`, from a number of seconds or a duration such as `1h30m`."""
    if value is None:
        return None
    if isinstance(value, str) and len(value) < 100:
        if re.fullmatch(f"[-+]?(?:{_NUMBER})", value):
            value = float(value)
        elif _DURATION.fullmatch(value):
            seconds = sum(float(n) * _UNITS_S[unit] for n, unit in _DURATION_PART.findall(value))
            value = -seconds if value.startswith("-") else seconds
    if isinstance(value, bool) or not isinstance(value, int | float):
        problem = 'should be a number of seconds or a duration such as "5m"'
        raise InvalidRequest(f"keep_alive: {problem}, not {brief(value)}", "keep_alive")
    return float(value) if 0 <= value < _MAX_DURATION_S else _FOREVER
