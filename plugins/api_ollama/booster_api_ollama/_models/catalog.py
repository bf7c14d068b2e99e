"""The catalog offers Booster the models in an installed Ollama's folder, and those in registries.

Ollama's folder is only ever read. It holds `manifests/HOST/NAMESPACE/MODEL/TAG`, and the layers
that those manifests list as `blobs/sha256-DIGEST`.
"""

import glob
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from booster_core import Catalog, CatalogFile, CatalogModel, InvalidModel, InvalidRequest

from .manifest import MAX_METADATA_BYTES, Layer, read_model
from .names import canonical_name, parse_name

logger = logging.getLogger(__name__)

SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")


class OllamaCatalog(Catalog):
    """Ollama's models, on this machine and in registries."""

    def installed(self) -> Sequence[CatalogModel]:
        models: dict[str, CatalogModel] = {}
        for folder in _folders():
            for model in _models_in(folder):
                models.setdefault(model.name.lower(), model)
        return list(models.values())

    def look_up(self, reference: str) -> CatalogModel | None:
        if reference.startswith(("ollama://", "ollama+http://")):
            name = parse_name(reference.partition("://")[2])
        elif "/" in reference or reference.partition(":")[0].lower().endswith(".gguf"):
            return None  # a file, or Hugging Face's OWNER/REPO
        else:
            try:
                name = parse_name(reference)
            except InvalidRequest:
                return None
        from .registry import published_model  # listings should not wait for an HTTP library

        return published_model(name, insecure=reference.startswith("ollama+http://"))


def _folders() -> list[Path]:
    """Ollama's model folders. The user's comes first, and so wins if both hold one name."""
    # Ollama too drops the quotes that Windows' `set` leaves in a variable.
    chosen = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")
    folders = []
    with suppress(RuntimeError):  # the account has no home folder
        folders.append(Path(chosen or "~/.ollama/models").expanduser().absolute())
    if sys.platform == "linux" and not chosen:
        folders.append(SERVICE_FOLDER)
    return folders


def _models_in(folder: Path) -> Iterator[CatalogModel]:
    # Path.glob would raise for a folder that this user may not enter, such as the service's.
    names = glob.glob("manifests/*/*/*/*", root_dir=folder)  # noqa: PTH207
    for path in sorted(folder / name for name in names):
        try:
            stat = path.stat()
            model = _read_manifest(folder, path, (stat.st_mtime_ns, stat.st_size, stat.st_ino))
            for file in model.files:
                if Path(file.location).stat().st_size != file.size_bytes:
                    raise InvalidModel(f"{file.location} is incomplete")
        except (OSError, InvalidModel, InvalidRequest) as error:
            logger.info("the Ollama model at %s is left out: %s", path, error)
        else:
            yield model


@lru_cache(maxsize=4096)
def _read_manifest(folder: Path, path: Path, version: tuple[int, int, int]) -> CatalogModel:
    """Only the manifest has a `version` in the cache's key, since a blob never changes."""

    def locate(layer: Layer) -> CatalogFile:
        blob = folder / "blobs" / f"sha256-{layer.sha256}"
        return CatalogFile(location=blob, digest=layer.sha256, size_bytes=layer.size)

    host, namespace, model, tag = path.parts[-4:]
    found = read_model(
        canonical_name(f"{host}/{namespace}/{model}:{tag}"),
        f"Ollama's folder {folder}",
        _read_metadata(path),
        locate,
        lambda file: _read_metadata(Path(file.location)),
    )
    mtime_ns = version[0]
    return replace(found, created=mtime_ns // 10**9)


def _read_metadata(path: Path) -> bytes:
    if not path.is_file():  # opening a pipe would block for ever
        raise InvalidModel(f"{path} is missing")
    with path.open("rb") as file:
        return file.read(MAX_METADATA_BYTES)
