"""A model's manifest and metadata layers are fetched from an Ollama registry here.

The registry speaks Docker's protocol. The core downloads the large layers from the URLs given.
"""

import json
import os
import re
from contextlib import closing, suppress

import httpx2

from booster_core import (
    CatalogFile,
    CatalogModel,
    Forbidden,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    ModelNotFound,
    Unavailable,
)

from .manifest import MAX_METADATA_BYTES, MAX_METADATA_MB, Layer, read_model
from .names import DEFAULT_HOST, Name

MIRROR_VARIABLE = "BOOSTER_OLLAMA_REGISTRY"

_MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
_TIMEOUT_S = 30
_MAX_REDIRECTS = 10


def published_model(name: Name, *, insecure: bool) -> CatalogModel:
    origin = _origin(name, insecure)
    headers = {"User-Agent": "booster", "Accept-Encoding": "identity"}
    try:
        with httpx2.Client(headers=headers, timeout=_TIMEOUT_S) as client:
            return _Repository(client, origin, name).model()
    except InvalidModel as error:
        raise InvalidModel(f"{name} cannot be pulled from {origin}: {error}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, OverflowError) as error:
        reason = str(error) or type(error).__name__
        if isinstance(error, httpx2.ConnectError) and not (insecure or name.has_default_host):
            reason += "; if the registry has no TLS, pull with `insecure` or from ollama+http://"
        raise Unavailable(f"the connection to {origin} failed: {reason}") from None


def _origin(name: Name, insecure: bool) -> str:
    if not name.has_default_host:
        if int(name.host.partition(":")[2] or 0) > 65535:
            raise InvalidRequest(f"{name.host} has no such port; ports end at 65535", "model")
        return f"{'http' if insecure else 'https'}://{name.host}"
    mirror = os.environ.get(MIRROR_VARIABLE, "").strip().rstrip("/")
    if mirror and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", mirror):
        raise InvalidSettings(
            f"{MIRROR_VARIABLE} should be a URL with no password, such as https://mirror.example"
        )
    return mirror or f"https://{DEFAULT_HOST}"


class _Repository:
    """One model's manifests and blobs in a registry."""

    def __init__(self, client: httpx2.Client, origin: str, name: Name) -> None:
        self._client = client
        self._origin = origin
        self._name = name
        self._url = f"{origin}/v2/{name.namespace}/{name.model}"
        self._authorization: dict[str, str] = {}

    def model(self) -> CatalogModel:
        url = f"{self._url}/manifests/{self._name.tag}"
        if (manifest := self._fetch(url, _MANIFEST_TYPE)) is None:
            raise ModelNotFound(
                f"{self._name} was not found on {self._origin}; check its name and tag. "
                "A Hugging Face model is named hf.co/OWNER/REPO"
            )
        if not manifest.lstrip().startswith(b"{"):
            raise Unavailable(
                f"{self._origin} did not answer like a registry; "
                "check its address, and any proxy or network sign-in page"
            )
        return read_model(str(self._name), url, manifest, self._locate, self._read)

    def _read(self, file: CatalogFile) -> bytes:
        if (data := self._fetch(str(file.location), "*/*")) is None:
            raise InvalidModel(f"the registry lacks its layer {file.digest[:12]}")
        return data

    def _locate(self, layer: Layer) -> CatalogFile:
        return CatalogFile(
            location=f"{self._url}/blobs/sha256:{layer.sha256}",
            digest=layer.sha256,
            size_bytes=layer.size,
            headers=self._authorization,
        )

    def _fetch(self, url: str, accept: str) -> bytes | None:
        """Return the body, or None for a 404. On a 401, try again with an anonymous token."""
        response, body = self._get(url, {"Accept": accept, **self._authorization})
        if response.status_code == 401 and (token := self._anonymous_token(response)):
            self._authorization = {"Authorization": f"Bearer {token}"}
            response, body = self._get(url, {"Accept": accept, **self._authorization})
        status = response.status_code
        if status in (401, 403):
            raise Forbidden(
                f"{self._name} was not found on {self._origin}, or is private "
                f"(HTTP {status}). Booster does not sign in: pull a private model with "
                "`ollama`, and Booster runs it from Ollama's folder"
            )
        if status not in (200, 404):
            raise Unavailable(f"{self._origin} answered HTTP {status} for {self._name}")
        return body if status == 200 else None

    def _anonymous_token(self, refusal: httpx2.Response) -> str | None:
        scheme, _, rest = refusal.headers.get("WWW-Authenticate", "").partition(" ")
        fields = {key.lower(): value for key, value in re.findall(r'(\w{1,20})="([^"]*)"', rest)}
        if scheme.lower() != "bearer" or "realm" not in fields:
            return None
        realm = httpx2.URL(fields["realm"])
        origin = httpx2.URL(self._origin)
        # The token is sent to the registry, which must not read other hosts through this server.
        if (realm.scheme, realm.netloc) != (origin.scheme, origin.netloc):
            raise Forbidden(f"{self._origin} asks for a token from another host, which is not done")
        query = {key: fields[key] for key in ("service", "scope") if key in fields}
        _, body = self._get(str(realm.copy_merge_params(query)), {}, redirects=0)
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            grant = json.loads(body)
            if found := re.fullmatch("[!-~]+", grant.get("token") or grant.get("access_token")):
                return found[0]
        return None

    def _get(
        self, url: str, headers: dict[str, str], redirects: int = _MAX_REDIRECTS
    ) -> tuple[httpx2.Response, bytes]:
        """Redirects are followed here, so that no body is read without a limit."""
        request = self._client.build_request("GET", url, headers=headers)
        while True:
            with closing(self._client.send(request, stream=True)) as response:
                if not (response.next_request and redirects):
                    return response, _read_body(response) if response.status_code == 200 else b""
            if request.url.scheme == "https" and response.next_request.url.scheme != "https":
                raise Unavailable(f"{self._origin} redirects to an address without TLS")
            request = response.next_request
            redirects -= 1


def _read_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_METADATA_BYTES:
            raise InvalidModel(f"its manifest or a metadata layer is over {MAX_METADATA_MB} MB")
    return bytes(body)
