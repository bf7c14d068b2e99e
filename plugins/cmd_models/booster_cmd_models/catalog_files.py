"""Downloads the files that a catalog names."""

import re
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import httpx2

from booster_core._contracts.errors import Forbidden, InvalidModel, ModelNotFound
from booster_core._contracts.importer import Progress
from booster_core._contracts.library import CatalogFile, CatalogModel
from booster_core._models.store import Store

from .disk import check_space, folder_bytes
from .download import download, origin, request
from .header_watch import HeaderWatch
from .source import Report, SourceFile

_TIMEOUT_S = 30.0


def fetch_files(
    model: CatalogModel, store: Store, workspace: Path, progress: Report
) -> dict[str, Path]:
    """Each file's path by its digest: in the store if it is there already, else in `workspace`."""
    files = {file.digest: file for file in model.files}
    stored = {file.digest: store.adapter(file.digest) for file in model.adapters}
    if model.projector:
        stored[model.projector.digest] = store.projector(model.projector.digest)
    same = store.sharing(lambda other: (other.digest, other.parts) == (model.weights.digest, 1))
    stored[model.weights.digest] = same.path if same else None
    missing = [file for digest, file in files.items() if not stored[digest]]
    for file in missing:
        _check_address(model, file)
    check_space(workspace, sum(file.size_bytes for file in missing) - folder_bytes(workspace))
    paths = {}
    # Not the hub's session: nothing of the Hugging Face account may reach another service.
    with httpx2.Client(follow_redirects=True) as client:
        for digest, file in files.items():
            label, size = digest[:12], file.size_bytes
            paths[digest] = stored[digest] or workspace / digest[:32]
            if stored[digest]:
                progress(Progress(stage=f"reusing {label}", done=size, total=size, digest=digest))
            else:
                get = partial(_get, client, model, file)
                report = progress
                if digest == model.weights.digest:
                    cause = model.template_elsewhere
                    report = HeaderWatch(paths[digest], model.name, progress, cause)
                download(SourceFile(label, size, digest), paths[digest], get, report)
    return paths


def _check_address(model: CatalogModel, file: CatalogFile) -> None:
    try:
        url = httpx2.URL(file.location) if isinstance(file.location, str) else None
    except httpx2.InvalidURL:
        url = None
    if not (url and url.scheme in ("http", "https") and url.host):
        raise InvalidModel(
            f"{model.name} cannot be pulled: its catalog gave no HTTP URL for a file"
        )
    # The client's own complaint would quote the token.
    if not all(re.fullmatch("[ -~]*", key + value) for key, value in file.headers.items()):
        raise InvalidModel(f"{model.name} cannot be pulled: its catalog gave an invalid header")


def _get(
    client: httpx2.Client, model: CatalogModel, file: CatalogFile, start: int
) -> AbstractContextManager[httpx2.Response]:
    url = str(file.location)

    def explain(response: httpx2.Response) -> None:
        status, what = response.status_code, f"file {file.digest[:12]} of {model.name}"
        if status == 404:
            raise ModelNotFound(f"{what} was not found on {origin(url)}, which lists it")
        if status in (401, 403):
            raise Forbidden(
                f"{origin(url)} refused {what} (HTTP {status}); if a permit expired on the way, "
                "pull again to resume"
            )

    return request(client, url, file.headers, start, _TIMEOUT_S, explain)
