"""A repository on the Hugging Face hub, at one commit.

huggingface_hub supplies the endpoint, the token and the HTTP session. Its own downloader is not
used: it starts afresh in each process and does not check digests.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx2
from huggingface_hub import constants, get_session, get_token

from booster_core import Forbidden, ModelNotFound, Unavailable

from .disk import Report
from .download import Backoff, Busy, download, request
from .source import Reference, Source, SourceFile, stays_inside

# A `.bin` file without `ggml` in its name is PyTorch's.
_MODEL_FILE = re.compile(r"(?i).*(\.gguf|ggml.*\.bin)")


class HubSource(Source):
    """Making one lists the repository's files. `progress` is told of any wait for the hub."""

    def __init__(self, reference: Reference, progress: Report = lambda _: None) -> None:
        self._progress = progress
        self.name = reference.repository
        self._revision = reference.revision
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
            self.chosen = filename if _MODEL_FILE.fullmatch(filename) else None
        self._prefix = f"{inside}/" if inside else ""
        self.files = {}
        for file in files:
            relative = file.path.removeprefix(self._prefix)
            if file.path.startswith(self._prefix) and stays_inside(relative):
                self.files[relative] = SourceFile(relative, file.size_bytes, file.version)
        if inside and not self.files:
            raise ModelNotFound(
                f"not found: {self.name} has no file or folder {reference.inside!r}"
            )

    def fetch(self, file: SourceFile, target: Path, progress: Report) -> str:
        path = f"{self.name}/resolve/{self._commit}/{quote(self._prefix + file.path)}"
        return download(file, target, partial(self._get, path), progress)

    def _list_files(self) -> Iterator[SourceFile]:
        # The revision has a list of files too, but on mirrors that can lack sizes and checksums.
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
        backoff = Backoff(self._progress, "pull again")
        while True:
            try:
                with self._get(f"api/models/{self.name}/{path}") as response:
                    response.read()
                return response
            except Busy as error:  # a hub that cannot be reached at all is reported at once
                backoff.wait(error)

    def _get(self, path: str, start: int = 0) -> AbstractContextManager[httpx2.Response]:
        if constants.is_offline_mode():
            raise Unavailable(f"cannot pull {self.name} while HF_HUB_OFFLINE is set")
        headers = {}
        if token := get_token():  # the session drops it on a redirect to another origin
            if not re.fullmatch("[!-~]+", token):
                raise Forbidden("the Hugging Face token has characters that no token has")
            headers["Authorization"] = f"Bearer {token}"
        url = f"{constants.ENDPOINT}/{path}"
        timeout_s = constants.HF_HUB_DOWNLOAD_TIMEOUT
        return request(get_session(), url, headers, timeout_s, self._explain, start)

    def _explain(self, response: httpx2.Response) -> None:
        status = response.status_code
        code = response.headers.get("X-Error-Code")
        if code == "GatedRepo":
            raise Forbidden(
                f"{self.name} is gated: accept its terms at {constants.ENDPOINT}/{self.name} "
                "and set HF_TOKEN to a token of that account"
            )
        if code == "RevisionNotFound":
            raise ModelNotFound(f"not found: {self.name} has no revision {self._revision!r}")
        if code == "EntryNotFound":
            raise Unavailable(f"the hub lists a file of {self.name} that it does not serve")
        if status == 429 and not get_token():
            raise Busy(
                f"{constants.ENDPOINT} answered HTTP 429 Too Many Requests (its limit is higher "
                "with a token in HF_TOKEN)",
                response,
            )
        if status in (401, 403, 404):  # the hub answers alike for a private and a missing one
            fix = "check that HF_TOKEN is valid and may read it" if get_token() else "set HF_TOKEN"
            raise ModelNotFound(
                f"{self.name} was not found on {constants.ENDPOINT} (HTTP {status}); "
                f"check the spelling, or if it is private, {fix}"
            )
