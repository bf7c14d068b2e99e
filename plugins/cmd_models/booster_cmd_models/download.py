"""One file over HTTP: resumed, tried again, and checked."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import httpx2

from booster_core._contracts.errors import Unavailable
from booster_core._contracts.importer import Progress
from booster_core._models.manifest import DIGEST

from .retries import Backoff, Busy, Interrupted
from .source import Report, SourceFile, hash_file

_RESUME_ADVICE = "pull again to resume"

Get = Callable[[int], AbstractContextManager[httpx2.Response]]
"""Asks for a file from this byte on."""


def download(file: SourceFile, target: Path, get: Get, progress: Report) -> str:
    """Returns the SHA-256. The file's `version` is that or its git blob id, and must match."""
    partial = partial_path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():  # finished by an earlier run: check it again, but do not download it
        target.replace(partial)
    with partial.open("ab") as writer:
        _complete(file, writer, get, progress)
    # What is on the disk is hashed, so bytes from earlier runs are checked like the rest.
    sha256 = hashlib.sha256()
    blob_id = hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
    digests = [sha256, blob_id] if len(file.version) == 40 else [sha256]
    hash_file(partial, f"verifying {file.path}", progress, *digests)
    if digests[-1].hexdigest() != file.version or partial.stat().st_size != file.size:
        partial.unlink()
        raise Unavailable(
            f"{file.path} does not match its listed size and checksum and was discarded; pull again"
        )
    partial.replace(target)
    return sha256.hexdigest()


def partial_path(target: Path) -> Path:
    """Where the bytes of an unfinished download are."""
    return target.with_name(target.name + ".part")


@contextmanager
def request(
    client: httpx2.Client,
    url: str,
    headers: Mapping[str, str],
    start: int,
    timeout_s: float,
    explain: Callable[[httpx2.Response], None],
) -> Iterator[httpx2.Response]:
    """A successful answer. `explain` sees any other, and raises if it knows the cause.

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
    digest = file.version if DIGEST.fullmatch(file.version) else None

    def report() -> None:
        done = min(writer.tell(), file.size)
        progress(Progress(stage=stage, done=done, total=file.size, digest=digest))

    furthest, backoff = writer.tell(), Backoff(progress, _RESUME_ADVICE)
    while writer.tell() < file.size:
        report()
        try:
            _append(file, writer, get, report)
        except Interrupted as error:
            if writer.tell() > furthest:
                furthest, backoff = writer.tell(), Backoff(progress, _RESUME_ADVICE)
            else:
                backoff.wait(error, report)


def _append(file: SourceFile, writer: BinaryIO, get: Get, report: Callable[[], None]) -> None:
    with get(writer.tell()) as response:
        if response.status_code != 206:  # the server ignored Range
            writer.seek(0)
            writer.truncate()
        for chunk in response.iter_bytes():
            writer.write(chunk)
            report()
            if writer.tell() > file.size:  # it cannot pass verification; spare the disk
                return
    if writer.tell() < file.size:
        raise Interrupted(f"the server sent only part of {file.path}")
