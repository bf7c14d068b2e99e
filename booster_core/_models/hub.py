"""A repository on the Hugging Face hub, at one commit.

huggingface_hub supplies the endpoint, the token and the HTTP session. Its own downloader is not
used: it starts afresh in each process and does not check digests.
"""

import hashlib
import posixpath
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, urlsplit

import httpx2
from huggingface_hub import constants, get_session, get_token

from .._contracts.importer import Progress
from .._errors import Forbidden, ModelNotFound, Unavailable
from .reference import Reference
from .source import Report, Source, SourceFile, hash_file

RETRY_DELAYS_S = (0.5, 2.0, 5.0)


class _Interrupted(Unavailable):
    """Trouble that may pass by itself."""


class HubSource(Source):
    def __init__(self, reference: Reference) -> None:
        self.name, self._revision = reference.repository, reference.revision
        try:
            info = self._api(f"revision/{quote(self._revision, safe='')}").json()
            self._commit = quote(info["sha"], safe="")
            files = list(self._list_files())
        except (ValueError, TypeError, KeyError):
            raise Unavailable(
                f"{constants.ENDPOINT} did not answer like a model hub; check HF_ENDPOINT and any "
                "proxy or network sign-in page"
            ) from None
        self.origin = f"{constants.ENDPOINT}/{self.name}/tree/{self._commit}"
        inside = reference.inside
        if any(file.path == inside for file in files):
            inside, filename = posixpath.split(inside)
            self.chosen = filename if filename.lower().endswith(".gguf") else None
        self._prefix = inside and inside + "/"
        self.files = {
            relative: SourceFile(relative, file.size, file.version)
            for file in files
            if file.path.startswith(self._prefix)
            and _stays_inside(relative := file.path.removeprefix(self._prefix))
        }
        if inside and not self.files:
            raise ModelNotFound(f"{self.name} has no file or folder {reference.inside!r}")

    def fetch(self, file: SourceFile, target: Path, progress: Report) -> str:
        partial = target.with_name(target.name + ".part")
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():  # finished by an earlier run: check it again, but do not download it
            target.replace(partial)
        with partial.open("ab") as writer:
            self._complete(file, writer, progress)
        # What is on the disk is hashed, so bytes from earlier runs are checked like the rest.
        sha256 = hashlib.sha256()
        blob_id = hashlib.sha1(b"blob %d\0" % file.size, usedforsecurity=False)
        digests = [sha256, blob_id] if len(file.version) == 40 else [sha256]
        hash_file(partial, f"verifying {file.path}", progress, *digests)
        if digests[-1].hexdigest() != file.version:
            partial.unlink()
            raise Unavailable(
                f"{file.path} does not match the hub's checksum and was discarded; pull again"
            )
        partial.replace(target)
        return sha256.hexdigest()

    def _list_files(self) -> Iterator[SourceFile]:
        # Not the revision's own list of files: on mirrors it can lack sizes and checksums.
        query = "recursive=true"
        while query:
            response = self._api(f"tree/{self._commit}?{query}")
            for entry in response.json():
                if entry["type"] == "file":
                    # SHA-256 for a large file; for a small one the hub has only git's blob id.
                    checksum = (entry.get("lfs") or entry)["oid"]
                    yield SourceFile(str(entry["path"]), int(entry["size"]), str(checksum))
            # Only the link's query is used, so that the token stays with our endpoint.
            query = urlsplit(response.links.get("next", {}).get("url", "")).query

    def _api(self, path: str) -> httpx2.Response:
        with self._get(f"api/models/{self.name}/{path}") as response:
            response.read()
        return response

    def _complete(self, file: SourceFile, writer: BinaryIO, progress: Report) -> None:
        """Download what is missing, for as long as the attempts get further."""

        def report() -> None:
            done = min(writer.tell(), file.size)
            progress(Progress(stage=f"downloading {file.path}", done=done, total=file.size))

        furthest, delays = writer.tell(), list(RETRY_DELAYS_S)
        while writer.tell() < file.size:
            report()
            try:
                self._append(file, writer, report)
            except _Interrupted as error:
                if writer.tell() > furthest:
                    furthest, delays = writer.tell(), list(RETRY_DELAYS_S)
                elif delays:
                    time.sleep(delays.pop(0))
                else:
                    raise Unavailable(f"{error}; pull again to resume") from None

    def _append(self, file: SourceFile, writer: BinaryIO, report: Callable[[], None]) -> None:
        path = f"{self.name}/resolve/{self._commit}/{quote(self._prefix + file.path)}"
        with self._get(path, start=writer.tell()) as response:
            if response.status_code != 206:  # the server ignored Range
                writer.seek(0)
                writer.truncate()
            for chunk in response.iter_bytes():
                writer.write(chunk)
                report()
                if writer.tell() > file.size:  # it cannot pass verification; spare the disk
                    return
        if writer.tell() < file.size:
            raise _Interrupted(f"the hub sent only part of {file.path}")

    @contextmanager
    def _get(self, path: str, start: int = 0) -> Iterator[httpx2.Response]:
        if constants.is_offline_mode():
            raise Unavailable(f"cannot pull {self.name} while HF_HUB_OFFLINE is set")
        headers = {"User-Agent": "booster", "Accept-Encoding": "identity"}
        if start:
            headers["Range"] = f"bytes={start}-"
        if token := get_token():  # the session drops it on a redirect to another origin
            if not re.fullmatch("[!-~]+", token):
                raise Forbidden("the Hugging Face token has characters that no token has")
            headers["Authorization"] = f"Bearer {token}"
        url, timeout_s = f"{constants.ENDPOINT}/{path}", constants.HF_HUB_DOWNLOAD_TIMEOUT
        try:
            with get_session().stream("GET", url, headers=headers, timeout=timeout_s) as response:
                self._check(response)
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            reason = str(error) or type(error).__name__
            raise _Interrupted(f"the connection to {constants.ENDPOINT} failed: {reason}") from None

    def _check(self, response: httpx2.Response) -> None:
        status, code = response.status_code, response.headers.get("X-Error-Code")
        if response.is_success:
            return
        if code == "GatedRepo":
            raise Forbidden(
                f"{self.name} is gated: accept its terms at {constants.ENDPOINT}/{self.name} "
                "and set HF_TOKEN to a token of that account"
            )
        if code == "RevisionNotFound":
            raise ModelNotFound(f"{self.name} has no revision {self._revision!r}")
        if code == "EntryNotFound":
            raise Unavailable(f"the hub lists a file of {self.name} that it does not serve")
        if status in (401, 403, 404):  # to strangers the hub shows private and missing alike
            advice = (
                "check that HF_TOKEN is valid and may read it" if get_token() else "set HF_TOKEN"
            )
            raise ModelNotFound(
                f"{self.name} was not found on {constants.ENDPOINT} (HTTP {status}); "
                f"check the spelling, or if it is private, {advice}"
            )
        kind = _Interrupted if status in (408, 429) or status >= 500 else Unavailable
        raise kind(f"{constants.ENDPOINT} answered HTTP {status} {response.reason_phrase}")


def _stays_inside(path: str) -> bool:
    """Whether the hub's name for a file is safe to join to a folder, on any system."""
    return path.isprintable() and all(
        part.strip(". ") and not re.search(r"[\\:]", part) for part in path.split("/")
    )
