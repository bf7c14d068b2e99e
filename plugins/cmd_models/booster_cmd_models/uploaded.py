"""From the files that a client uploaded to a model's weights."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from booster_core._contracts.errors import InvalidModel, InvalidRequest
from booster_core._models.names import part_names, stays_inside
from booster_core._models.projectors import check_projector, is_projector
from booster_core._models.store import Store
from booster_format_gguf.drafts import is_draft_file
from booster_format_gguf.gguf_file import read_gguf
from booster_format_gguf.header import read_header

from .contents import checked_digest
from .convert import find_recipe
from .describe import naming
from .source import LocalSource, Made, Report, link_file

_MOST_FILES = 4096


def find_upload(store: Store, digest: str, label: str) -> Path:
    if path := store.file(digest):
        return path
    raise InvalidRequest(f"the upload of {label} (SHA-256 {digest}) was not found; upload it first")


def find_projector(store: Store, files: Mapping[str, str]) -> str | None:
    """The name of the file that is an image projector, as its header says."""
    _check_names(files)
    found = []
    for label, digest in files.items():
        path = find_upload(store, digest, label)
        with naming({path: label}):
            if _is_gguf(label, path) and is_projector(read_header(path).metadata):
                check_projector(read_gguf(path), label)
                found.append(label)
    if len(found) > 1:
        raise InvalidModel(f"{', '.join(found)} are all projectors; send only one of them")
    return found[0] if found else None


def uploaded_weights(
    store: Store,
    name: str,
    files: Mapping[str, str],
    quant: str | None,
    workspace: Path,
    progress: Report,
) -> Made:
    """GGUF files as they are, or else the folder that the files make, converted to `quant`."""
    paths = {label: find_upload(store, digest, label) for label, digest in files.items()}
    if ggufs := {label: path for label, path in paths.items() if _is_gguf(label, path)}:
        # A folder may hold draft files beside its model. One sent alone is refused further on.
        ggufs = {label: path for label, path in ggufs.items() if not is_draft_file(path)} or ggufs
        parts = {}
        for label, part in zip(_in_order(ggufs), part_names("model", len(ggufs)), strict=True):
            link_file(paths[label], workspace / part, label, progress)
            parts[workspace / part] = checked_digest(files[label])
        return Made(parts)
    # Importers may name the model after its folder.
    folder = workspace / "source" / (re.sub(r"(?a)\W+", "-", name)[-64:].strip("-") or "model")
    for label, path in paths.items():
        link_file(path, folder / label, label, progress)
    with naming({folder: name}):
        recipe = find_recipe(
            LocalSource(folder, store.plugins), quant, store.plugins, [], usual="F16"
        )
        return recipe.run(workspace, progress)


def _check_names(files: Mapping[str, str]) -> None:
    if len(files) > _MOST_FILES:
        raise InvalidRequest(f"a model may have {_MOST_FILES} files, not {len(files)}")
    for label in files:
        if not stays_inside(label) or len(label.encode()) > 255:
            raise InvalidRequest(
                f"{label[:300]!r} cannot be a file's name; give a short relative path without `..`"
            )
    # Some file systems tell neither letter case nor a last dot or space.
    seen = [PurePosixPath(re.sub(r"[. ]+(?=/|$)", "", label.casefold())) for label in files]
    taken = {folder for path in seen for folder in path.parents}
    for label, path in zip(files, seen, strict=True):
        if path in taken:
            raise InvalidRequest(f"{label!r} is also the name of another file or folder; rename it")
        taken.add(path)


def _is_gguf(label: str, path: Path) -> bool:
    with path.open("rb") as reader:  # a file from a content-addressed folder has no suffix
        return reader.read(4) == b"GGUF" or label.lower().endswith(".gguf")


def _in_order(ggufs: Mapping[str, Path]) -> list[str]:
    """The parts of one model, as their headers number them."""
    with naming({path: label for label, path in ggufs.items()}):
        headers = {label: read_header(path).metadata for label, path in ggufs.items()}
    counts = [metadata.get("split.count") or 1 for metadata in headers.values()]
    if len(ggufs) > 1 and (1 in counts or counts.count(counts[0]) < len(counts)):
        raise InvalidModel(
            f"{', '.join(ggufs)} are not parts of one model; send one, and one projector at most"
        )
    numbers = [metadata.get("split.no", 0) for metadata in headers.values()]
    if counts[0] != len(ggufs) or any(number not in numbers for number in range(len(ggufs))):
        raise InvalidModel(
            f"{next(iter(ggufs))} is one of {counts[0]} parts; send each of them, once"
        )
    return [list(ggufs)[numbers.index(number)] for number in range(len(ggufs))]
