"""`keep_alive`: a number of seconds, or a duration as Go writes it, such as `1h30m`."""

import re
import reprlib

from booster_core import InvalidRequest

_FOREVER = -1.0
_LONGEST_S = 2**63 / 1e9  # Go's largest duration, by which clients mean for ever
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS_S)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")


def keep_alive_s(value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, str) and len(value) < 100 and _DURATION.fullmatch(value):
        seconds = sum(float(count) * _UNITS_S[unit] for count, unit in _PART.findall(value))
        value = -seconds if value.startswith("-") else seconds
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidRequest(
            'keep_alive: should be a number of seconds or a duration such as "5m", '
            f"not {reprlib.repr(value)}",
            "keep_alive",
        )
    return float(value) if 0 <= value < _LONGEST_S else _FOREVER
