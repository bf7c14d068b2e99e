"""A Hugging Face hub on loopback that misbehaves on request, and small GGUF files to put on it."""

import hashlib
import json
import re
import time
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote, urlsplit

import gguf
import numpy as np

from support.loopback import Handler, Site


def write_gguf(
    path,
    *,
    seed=0,
    parts=1,
    rows=4,
    architecture="llama",
    file_type=1,
    strings=None,
    mtp_layers=0,
    tensor_prefix="",
):
    """Write six F16 tensors of `rows` x 32 with llama.cpp's own writer. Returns the files."""
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=6 // parts if parts > 1 else 0)
    writer.add_context_length(2048)
    if file_type is not None:
        writer.add_file_type(file_type)
    if mtp_layers:
        writer.add_nextn_predict_layers(mtp_layers)
    writer.add_token_list(["a", "b", "c"])
    writer.add_array("llama.per_layer", [1, 2, 3])
    for key, value in (strings or {}).items():
        (writer.add_bool if isinstance(value, bool) else writer.add_string)(key, value)
    random = np.random.default_rng(seed)
    for index in range(6):
        writer.add_tensor(
            f"{tensor_prefix}t{index}", random.normal(size=(rows, 32)).astype(np.float16)
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(path)


def write_projector(path, *, seed=0, sees=True):
    """A file that says it is an image projector, or one for sound. Returns its bytes."""
    strings = {"general.type": "mmproj", "clip.has_vision_encoder": sees}
    return write_gguf(path, seed=seed, architecture="clip", strings=strings)[0].read_bytes()


@dataclass
class Download:
    """One request for a file, as the hub saw it."""

    path: str
    start: int
    authorization: str | None


class Hub(Site):
    """Serves what `publish` was given. Use it in a `with` block."""

    def __init__(self):
        super().__init__(_Handler)
        self.downloads = []
        self.hosts = set()  # the Host header of every request
        self.cuts = []  # for the next downloads, the bytes to send before hanging up
        self.statuses = []  # for the next downloads, an error to answer with
        self.api_statuses = []  # the same for the next API calls; None lets one through
        self.error_headers = {}  # sent with those errors, such as Retry-After
        self.request_times = []  # of every request, by time.monotonic()
        self.corrupt = set()  # paths served with their last byte changed
        self.padding = b""  # sent after a file's real end
        self.ignore_range = False
        self.stall_after = None  # bytes to send before waiting for `release`
        self.token = None  # when set, files are gated behind it
        self.redirect_to = None  # another hub, standing in for the storage host
        self.page = None  # sent in place of every answer, as a network's sign-in page is
        self._commits = {}

    def publish(self, repository, files, revision="main"):
        """Point `revision` at a commit that holds `files` (path to bytes). Returns its id."""
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self._commits[repository, revision] = self._commits[repository, commit] = (commit, files)
        return commit

    def paths(self):
        return [download.path for download in self.downloads]


class _Handler(Handler):
    def do_GET(self):
        hub, path = self.server.site, urlsplit(self.path).path
        hub.hosts.add(self.headers["Host"])
        hub.request_times.append(time.monotonic())
        if path.startswith("/api/") and hub.api_statuses and (status := hub.api_statuses.pop(0)):
            return self.answer(status, headers=hub.error_headers)
        if hub.page:
            return self.answer(200, hub.page)
        found = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(?:revision|tree)/([^/]+)()", path)
        found = found or re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        repository, revision, file = map(unquote, found.groups()) if found else ("", "", "")
        if (repository, "main") not in hub._commits:
            return self.answer(401)  # as the real hub does, to hide which private ones exist
        if (repository, revision) not in hub._commits:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = hub._commits[repository, revision]
        if not file and "/tree/" in path:
            return self.list_files(path, files)
        if not file:
            return self.answer(200, json.dumps({"sha": commit}).encode())
        if file not in files:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        return self.download(hub, file, files[file])

    def list_files(self, path, files):
        """Two entries a page. The link names another origin, as it can through a mirror."""
        start = int(parse_qs(urlsplit(self.path).query).get("cursor", ["0"])[0])
        folders = sorted({name.rpartition("/")[0] for name in files} - {""})
        entries = [{"type": "directory", "path": name} for name in folders]
        entries += [_describe(name, data) for name, data in files.items()]
        origin = f"http://localhost:{self.server.server_port}"
        link = f'<{origin}{path}?recursive=true&cursor={start + 2}>; rel="next"'
        headers = {"Link": link} if entries[start + 2 :] else {}
        self.answer(200, json.dumps(entries[start : start + 2]).encode(), headers)

    def download(self, hub, file, data):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        authorization = self.headers.get("Authorization")
        hub.downloads.append(Download(file, start, authorization))
        if hub.token and authorization != f"Bearer {hub.token}":
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        if hub.statuses:
            return self.answer(hub.statuses.pop(0), headers=hub.error_headers)
        if hub.redirect_to:
            return self.answer(302, headers={"Location": hub.redirect_to.url + self.path})
        if file in hub.corrupt:
            data = data[:-1] + bytes([data[-1] ^ 1])
        data += hub.padding
        limit = hub.cuts.pop(0) if hub.cuts else hub.stall_after
        if start and not hub.ignore_range:
            span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            self.answer(206, data[start:], span, limit)
        else:
            self.answer(200, data, limit=limit)
        if hub.stall_after is not None:
            hub.release.wait()
        return None


def _describe(name, data):
    entry = {"type": "file", "path": name, "size": len(data)}
    if name.endswith((".json", ".md")):
        return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}
    large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
    return entry | {"oid": "0" * 40, "lfs": large}
