"""When to repeat a failed HTTP request, and how long to wait before that."""

import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from booster_core._contracts.errors import Unavailable
from booster_core._contracts.importer import Progress

from .source import Report

RETRY_DELAYS_S = (0.5, 2.0, 5.0)
# The hub counts requests in windows of five minutes, so none of its waits is longer than this.
_LONGEST_WAIT_S = 360
_NAP_S = 0.1


class Interrupted(Unavailable):
    """Trouble that may pass by itself."""


class Busy(Interrupted):
    """The server answered that it cannot serve the request now."""

    def __init__(self, message: str, response: httpx2.Response) -> None:
        super().__init__(message)
        self.retry_after_s = _retry_after_s(response)


class Backoff:
    """The waits between the attempts at one request. It gives up after the last of them."""

    def __init__(self, progress: Report, advice: str) -> None:
        self._progress = progress
        self._advice = advice
        self._delays_s = list(RETRY_DELAYS_S)

    def wait(self, error: Interrupted, report: Callable[[], None] | None = None) -> None:
        """Wait until the next attempt is due, or raise Unavailable if there is to be none.

        `report` repeats the caller's own progress during a wait that is too short to announce.
        """
        asked_s = error.retry_after_s if isinstance(error, Busy) else 0
        if asked_s > _LONGEST_WAIT_S or not self._delays_s:
            when = f"wait {_duration(asked_s)}, as the server asks, and " if asked_s else ""
            raise Unavailable(f"{error}; {when}{self._advice}") from None
        delay_s = max(self._delays_s.pop(0), asked_s)
        waiting = Progress(stage=f"waiting {_duration(delay_s)} for a busy server")
        deadline = time.monotonic() + delay_s
        while time.monotonic() < deadline:
            # Each report is the caller's chance to cancel.
            if report and not asked_s:
                report()
            else:
                self._progress(waiting)
            time.sleep(_NAP_S)


def _retry_after_s(response: httpx2.Response) -> int:
    """How long the server asks its client to wait, or 0 if it does not say."""
    value = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", value):
        return math.ceil(float(value))
    if moment := _parse_date(value):
        # The server's own clock is the reference, as this machine's may be wrong.
        now = _parse_date(response.headers.get("Date", "")) or datetime.now(UTC)
        return max(math.ceil((moment - now).total_seconds()), 0)
    # The hub also tells, in a RateLimit header, when a used-up quota is renewed.
    limit = parse_ratelimit_headers(response.headers)
    if limit and limit.remaining == 0:
        return limit.reset_in_seconds + 1  # its count of seconds is rounded
    return 0


def _parse_date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{math.ceil(seconds)} s"
    return f"{math.ceil(seconds / 60)} minutes"
