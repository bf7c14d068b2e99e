"""Downloads one file over HTTP: it resumes, waits for a busy server, and verifies the result."""

import hashlib
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import httpx2
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from booster_core import InvalidModel, ModelNotFound, Progress, Unavailable
from booster_core._hooks.registry import Plugins
from booster_core._models.catalogs import find_template_problem
from booster_core._models.files import FormatNotInstalled, find_format
from booster_core._models.manifest import DIGEST
from booster_format_gguf.dialects import correct_keys
from booster_format_gguf.header import count_parameters, read_header
from booster_format_gguf.problems import find_problem, pull_advice

from .disk import Report, hash_file
from .source import SourceFile
from .staging import errors_naming

RETRY_DELAYS_S = (0.5, 2.0, 5.0)
_MAX_WAIT_S = 360  # the hub counts requests in windows of five minutes
_POLL_S = 0.1
_MAX_HEADER_BYTES = 256 << 20  # real headers take up to about 16 MB, nearly all for the vocabulary
_RESUME_ADVICE = "pull again to resume"

Get = Callable[[int], AbstractContextManager[httpx2.Response]]
"""Requests a file from the given byte on."""


def download(file: SourceFile, target: Path, get: Get, progress: Report) -> str:
    """Return the file's SHA-256. Its `version` is that or its git blob id, and must match."""
    partial = _partial_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():  # finished by an earlier run: check it again, but do not download it
        target.replace(partial)
    with partial.open("ab") as writer:
        _complete(file, writer, get, progress)
    # What is on the disk is hashed, so bytes from earlier runs are checked like the rest.
    stage = f"verifying {file.path}"
    if len(file.version) == 40:
        blob_id = hashlib.sha1(b"blob %d\0" % file.size_bytes, usedforsecurity=False)
        sha256 = hash_file(partial, stage, progress, blob_id.update)
        checksum = blob_id.hexdigest()
    else:
        checksum = sha256 = hash_file(partial, stage, progress)
    if checksum != file.version or partial.stat().st_size != file.size_bytes:
        partial.unlink()
        raise Unavailable(
            f"{file.path} does not match its listed size and checksum and was discarded; pull again"
        )
    partial.replace(target)
    return sha256


def _partial_path(target: Path) -> Path:
    return target.with_name(target.name + ".part")


@contextmanager
def request(
    client: httpx2.Client,
    url: str,
    headers: Mapping[str, str],
    timeout_s: float,
    explain: Callable[[httpx2.Response], None],
    start: int,
) -> Iterator[httpx2.Response]:
    """GET a URL from byte `start`. `explain` sees a failed response, and may raise its cause.

    The client drops `Authorization` on a redirect to another origin.
    """
    sent = {"User-Agent": "booster", **headers, "Accept-Encoding": "identity"}
    if start:
        sent["Range"] = f"bytes={start}-"
    try:
        with client.stream("GET", url, headers=sent, timeout=timeout_s) as response:
            if not response.is_success:
                explain(response)
                status = response.status_code
                message = f"{origin(url)} answered HTTP {status} {response.reason_phrase}"
                if status in (408, 429) or status >= 500:
                    raise Busy(message, response)
                raise Unavailable(message)
            yield response
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        reason = str(error) or type(error).__name__
        raise Interrupted(f"the connection to {origin(url)} failed: {reason}") from None


def origin(url: str) -> str:
    """The part of a URL that a message may show: the rest can hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _complete(file: SourceFile, writer: BinaryIO, get: Get, progress: Report) -> None:
    """Download what is missing, for as long as the attempts get further."""
    stage = f"downloading {file.path}"
    size = file.size_bytes
    digest = file.version if DIGEST.fullmatch(file.version) else None

    def report() -> None:
        done = min(writer.tell(), size)
        progress(Progress(stage=stage, done=done, total=size, digest=digest, counts_bytes=True))

    furthest = writer.tell()
    backoff = Backoff(progress, _RESUME_ADVICE)
    while writer.tell() < size:
        report()
        try:
            with get(writer.tell()) as response:
                if response.status_code != 206:  # the server ignored Range
                    writer.seek(0)
                    writer.truncate()
                for chunk in response.iter_bytes():
                    writer.write(chunk)
                    report()
                    if writer.tell() > size:  # the file cannot pass verification; spare the disk
                        return
            if writer.tell() < size:
                raise Interrupted(f"the server sent only part of {file.path}")
        except Interrupted as error:
            if writer.tell() > furthest:
                furthest = writer.tell()
                backoff = Backoff(progress, _RESUME_ADVICE)
            else:
                backoff.wait(error, report)


@dataclass
class HeaderWatch:
    """Wraps the `progress` of one download, and ends it if its header shows a model to refuse.

    The watch reads the download's own partial file, so it costs no request. A damaged header or
    one part of a split model is left to the checks of the whole file.
    """

    target: Path
    name: str
    plugins: Plugins
    progress: Report
    template_elsewhere: str = ""
    _next_try_bytes: float = 1

    def __call__(self, step: Progress) -> None:
        self.progress(step)
        if step.done >= self._next_try_bytes:
            # Each try parses from the start, so the tries come at growing distances.
            self._next_try_bytes = step.done * 1.5
            with errors_naming(self.name, _partial_path(self.target)):
                has_header = self._check(_partial_path(self.target))
            if has_header or self._next_try_bytes > _MAX_HEADER_BYTES:
                self._next_try_bytes = math.inf

    def _check(self, path: Path) -> bool:
        """Return whether the whole header has arrived, or raise InvalidModel."""
        try:
            find_format(path, self.plugins)
            header = read_header(path, has_weights=False)
        except FormatNotInstalled:
            raise
        except (InvalidModel, ModelNotFound):
            return False
        metadata = header.metadata | correct_keys(header.metadata)
        architecture = metadata.get("general.architecture")
        if isinstance(architecture, str) and not header.is_split:
            advice = pull_advice(architecture, count_parameters(header.tensors))
            no_template = find_template_problem(self.template_elsewhere, metadata, advice)
            if problem := find_problem(metadata, header.tensors) or no_template:
                raise InvalidModel(f"{self.name} cannot run: {problem}")
        return True


class Interrupted(Unavailable):
    """A request failed in a way that may pass by itself."""


class Busy(Interrupted):
    """The server answered that it cannot serve the request now."""

    def __init__(self, message: str, response: httpx2.Response) -> None:
        super().__init__(message)
        self.retry_after_s = _retry_after_s(response)


class Backoff:
    """The waits between the attempts at one request. After the last wait, it gives up."""

    def __init__(self, progress: Report, advice: str) -> None:
        self._progress = progress
        self._advice = advice
        self._delays_s = list(RETRY_DELAYS_S)

    def wait(self, error: Interrupted, report: Callable[[], None] | None = None) -> None:
        """Wait until the next attempt is due, or raise Unavailable if there is to be none.

        `report` repeats the caller's own progress during a wait that is too short to announce.
        """
        asked_s = error.retry_after_s if isinstance(error, Busy) else 0
        if asked_s > _MAX_WAIT_S or not self._delays_s:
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
            time.sleep(_POLL_S)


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
