"""Looks a reference up in the plugins' catalogs, and downloads the files that a catalog names."""

import re
from functools import partial
from pathlib import Path

import httpx2

from booster_core import (
    BoosterError,
    CatalogFile,
    CatalogModel,
    Forbidden,
    InvalidModel,
    ModelNotFound,
    Progress,
    Unavailable,
)
from booster_core._hooks.registry import Plugins
from booster_core._models.catalogs import check_catalog_model, reason

from .disk import Report, check_space, folder_bytes
from .download import HeaderWatch, download, origin, request
from .source import SourceFile
from .staging import HashedFile
from .store import WritableStore

_TIMEOUT_S = 30.0


def look_up(plugins: Plugins, reference: str) -> CatalogModel | None:
    """The first catalog's answer. A catalog's failure is raised only if no other has an answer."""
    failures: list[BoosterError] = []
    for name, offer in plugins.offers("catalog").items():
        try:
            model: CatalogModel | None = offer.factory().look_up(reference)
            if model is not None:
                check_catalog_model(model)
                return model
        except BoosterError as error:
            failures.append(error)
        except Exception as error:
            message = f"the {name} catalog failed to look up {reference!r}: {reason(error)}"
            failures.append(Unavailable(message))
    if failures:
        raise failures[0]
    return None


def fetch_files(
    model: CatalogModel, store: WritableStore, workspace: Path, progress: Report
) -> dict[str, HashedFile]:
    """Each file by its digest: in the store if it is there already, and else in `workspace`."""
    files = {file.digest: file for file in model.files}
    paths = {file.digest: store.adapter_path(file.digest) for file in model.adapters}
    if model.projector:
        paths[model.projector.digest] = store.projector_path(model.projector.digest)
    paths[model.weights.digest] = store.weight_paths(model.weights.digest, 1)[0]
    missing = [f for f in files.values() if not store.is_intact(paths[f.digest], f.size_bytes)]
    for file in missing:
        _check_address(model, file)
    check_space(workspace, sum(file.size_bytes for file in missing) - folder_bytes(workspace))

    # The hub's session is not used, so that nothing of that account can reach another service.
    with httpx2.Client(follow_redirects=True) as client:
        for digest, file in files.items():
            label, size = digest[:12], file.size_bytes
            if file not in missing:
                progress(Progress(stage=f"reusing {label}", done=size, total=size, digest=digest))
                continue
            target = paths[digest] = workspace / digest[:32]
            explain = partial(_explain, model, file)
            get = partial(request, client, str(file.location), file.headers, _TIMEOUT_S, explain)
            report = progress
            if digest == model.weights.digest:
                cause = model.template_elsewhere
                report = HeaderWatch(target, model.name, store.plugins, progress, cause)
            download(SourceFile(label, size, digest), target, get, report)
    return {digest: HashedFile(path, digest) for digest, path in paths.items()}


def _check_address(model: CatalogModel, file: CatalogFile) -> None:
    try:
        url = httpx2.URL(file.location) if isinstance(file.location, str) else None
    except httpx2.InvalidURL:
        url = None
    if not (url and url.scheme in ("http", "https") and url.host):
        raise InvalidModel(
            f"{model.name} cannot be pulled: its catalog gave no HTTP URL for a file"
        )
    # The HTTP client's own error for a bad header would quote the token.
    if not all(re.fullmatch("[ -~]*", key + value) for key, value in file.headers.items()):
        raise InvalidModel(f"{model.name} cannot be pulled: its catalog gave an invalid header")


def _explain(model: CatalogModel, file: CatalogFile, response: httpx2.Response) -> None:
    server = origin(str(file.location))
    what = f"file {file.digest[:12]} of {model.name}"
    if response.status_code == 404:
        raise ModelNotFound(f"{what} was not found on {server}, which lists it")
    if response.status_code in (401, 403):
        raise Forbidden(
            f"{server} refused {what} (HTTP {response.status_code}); if a token expired on the "
            "way, pull again to resume"
        )
