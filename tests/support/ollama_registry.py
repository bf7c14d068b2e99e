"""A registry of Ollama's on loopback that misbehaves on request, and folders in Ollama's layout."""

import hashlib
import json
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from support.loopback import Handler, Site

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def pack(config=None, **layers):
    """A manifest, and its blobs by digest. A layer is bytes, text, or anything else as JSON."""
    blobs = {}

    def entry(media_type, content):
        content = content if isinstance(content, bytes | str) else json.dumps(content)
        data = content.encode() if isinstance(content, str) else content
        blobs[digest_of(data)] = data
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": entry("application/vnd.docker.container.image.v1+json", config or {}),
        "layers": [entry(f"application/vnd.ollama.image.{k}", v) for k, v in layers.items()],
    }
    return manifest, blobs


def install(folder, path, **layers):
    """Write a model as Ollama would. `path` is HOST/NAMESPACE/MODEL/TAG. Returns its manifest."""
    manifest, blobs = pack(**layers)
    (folder / "blobs").mkdir(parents=True, exist_ok=True)
    for digest, data in blobs.items():
        (folder / "blobs" / digest.replace(":", "-")).write_bytes(data)
    file = folder / "manifests" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(manifest))
    return file


@dataclass
class Download:
    """One request for a blob, as the registry saw it."""

    digest: str
    start: int
    authorization: str | None


class Registry(Site):
    """Serves what `publish` was given. Use it in a `with` block."""

    def __init__(self):
        super().__init__(_Handler)
        self.manifests = {}  # by NAMESPACE/MODEL:TAG
        self.blobs = {}
        self.downloads = []
        self.cuts = {}  # by digest: for its next downloads, the bytes to send before hanging up
        self.stalls = {}  # by digest: the bytes to send before waiting for `release`
        self.status = None  # an error to answer everything with
        self.token = None  # when set, requests need it
        self.grants_token = True
        self.token_queries = []
        self.redirect_to = None  # another registry, standing in for the storage host
        self.realm = f"{self.url}/token"

    def publish(self, name, **layers):
        """`name` is NAMESPACE/MODEL:TAG. Returns the manifest, which a test may still change."""
        self.manifests[name], blobs = pack(**layers)
        self.blobs |= blobs
        return self.manifests[name]

    def starts(self, digest):
        return [download.start for download in self.downloads if download.digest == digest]


class _Handler(Handler):
    def do_GET(self):
        registry, url = self.server.site, urlsplit(self.path)
        if registry.status:
            return self.answer(registry.status)
        if url.path == "/token":
            registry.token_queries.append(parse_qs(url.query))
            grant = json.dumps({"token": registry.token}).encode()
            return self.answer(200, grant) if registry.grants_token else self.answer(401)
        if not (found := re.fullmatch(r"/v2/([^/]+/[^/]+)/(manifests|blobs)/([^/]+)", url.path)):
            return self.answer(404)
        repository, kind, key = found.groups()
        if registry.token and self.headers["Authorization"] != f"Bearer {registry.token}":
            scope = f"repository:{repository}:pull"
            challenge = f'Bearer realm="{registry.realm}",service="tests",scope="{scope}"'
            return self.answer(401, headers={"WWW-Authenticate": challenge})
        if kind == "blobs":
            return self.send_blob(registry, key)
        manifest = registry.manifests.get(f"{repository}:{key}")
        if manifest is None or MANIFEST_TYPE not in self.headers.get("Accept", ""):
            return self.answer(404, b'{"errors": [{"code": "MANIFEST_UNKNOWN"}]}')
        body = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
        return self.answer(200, body, {"Content-Type": MANIFEST_TYPE})

    def send_blob(self, registry, digest):
        start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
        registry.downloads.append(Download(digest, start, self.headers["Authorization"]))
        if registry.redirect_to:
            return self.answer(307, headers={"Location": registry.redirect_to.url + self.path})
        if (data := registry.blobs.get(digest)) is None:
            return self.answer(404)
        cuts, stall = registry.cuts.get(digest), registry.stalls.get(digest)
        span = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        self.answer(206 if start else 200, data[start:], span, cuts.pop(0) if cuts else stall)
        if stall is not None:
            registry.release.wait()
        return None
