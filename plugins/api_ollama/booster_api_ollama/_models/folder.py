"""The models in the folders of an installed Ollama, which are only ever read."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from booster_core import CatalogFile, CatalogModel, InvalidModel, InvalidRequest

from .manifest import MAX_SMALL_BYTES, Layer, read_model
from .names import parse_name

logger = logging.getLogger(__name__)

SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")


def installed_models() -> list[CatalogModel]:
    """Of two with one name, that of the user's own folder."""
    models: dict[str, CatalogModel] = {}
    for folder in _folders():
        for model in _models_in(folder):
            models.setdefault(model.name.lower(), model)
    return list(models.values())


def _folders() -> list[Path]:
    # Ollama too drops the quotes that Windows' `set` leaves in a variable.
    chosen = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")
    folders = [SERVICE_FOLDER] if sys.platform == "linux" and not chosen else []
    with suppress(RuntimeError):  # an account with no home
        folders.insert(0, Path(chosen or "~/.ollama/models").expanduser().absolute())
    return folders


def _models_in(folder: Path) -> Iterator[CatalogModel]:
    for path in _entries(folder / "manifests", depth=4):
        try:
            stat = path.stat()
            model = _read(folder, path, (stat.st_mtime_ns, stat.st_size, stat.st_ino))
            for file in model.files:
                if Path(file.location).stat().st_size != file.size_bytes:
                    raise InvalidModel(f"{file.location} is not whole")
        except (OSError, InvalidModel, InvalidRequest) as error:
            logger.info("the Ollama model at %s is left out: %s", path, error)
        else:
            yield model


def _entries(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        return
    for entry in entries:
        yield from _entries(entry, depth - 1) if depth > 1 else [entry]


@lru_cache(maxsize=4096)
def _read(folder: Path, path: Path, version: tuple[int, int, int]) -> CatalogModel:
    """Blobs are named by their content, so only a change of the manifest changes a model."""

    def blob(layer: Layer) -> Path:
        return folder / "blobs" / f"sha256-{layer.sha256}"

    host, namespace, model, tag = path.parts[-4:]
    found = read_model(
        str(parse_name(f"{host}/{namespace}/{model}:{tag}")),
        f"Ollama's folder {folder}",
        _read_small(path),
        lambda layer: _read_small(blob(layer)),
        lambda layer: CatalogFile(location=blob(layer), digest=layer.sha256, size_bytes=layer.size),
    )
    return replace(found, created=version[0] // 10**9)


def _read_small(path: Path) -> bytes:
    if not path.is_file():  # opening a pipe would wait for ever
        raise InvalidModel(f"{path} is missing")
    with path.open("rb") as file:
        return file.read(MAX_SMALL_BYTES)
