"""Checks the files that a pull or a create has staged in its workspace, before they are stored."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from booster_core import InvalidModel, ModelFile
from booster_core._hooks.registry import Plugins
from booster_core._models.files import read_model_file
from booster_core._models.manifest import Manifest
from booster_core._models.projectors import is_projector, not_a_model, sees_images

_LORA_ADVICE = "llama.cpp's convert_lora_to_gguf.py makes one"


class HashedFile(NamedTuple):
    """A file with its SHA-256."""

    path: Path
    digest: str


class Staged(NamedTuple):
    """The files that a download or a conversion gave: the weights, in order, and companions."""

    weights: Sequence[HashedFile]
    projector: HashedFile | None = None
    mtp_head: HashedFile | None = None


def new_manifest(weights: Sequence[HashedFile], name: str, plugins: Plugins) -> Manifest:
    """Check that the weights are a model, and describe them. The caller adds the other fields."""
    file = read_model_file(weights[0].path, plugins)
    check_runs_alone(file, name)
    digests = tuple(part.digest for part in weights)
    is_split = len(weights) > 1
    return Manifest(
        name=name,
        digest=hash_lines(digests) if is_split else digests[0],
        parts=len(weights),
        part_digests=digests if is_split else (),
        size_bytes=sum(part.path.stat().st_size for part in weights),
        quant=file.quant,
    )


def check_runs_alone(file: ModelFile, name: str) -> None:
    if is_projector(file.metadata):
        raise not_a_model(name)
    if file.metadata.get("general.type") in ("adapter", "imatrix") or not file.parameters:
        raise InvalidModel(f"{name} is a companion file, not a model that can run alone")
    if file.problem:
        raise InvalidModel(f"{name} cannot run: {file.problem}")


def check_adapter(adapter: HashedFile, architecture: str, plugins: Plugins) -> None:
    label = f"adapter {adapter.digest[:12]}"
    if not has_gguf_magic(adapter.path):
        raise InvalidModel(f"{label} is not a GGUF LoRA file; {_LORA_ADVICE}")
    with errors_naming(label, adapter.path):
        file = read_model_file(adapter.path, plugins)
    kind = file.metadata.get("general.type"), file.metadata.get("adapter.type")
    if kind != ("adapter", "lora") or not file.parameters:
        raise InvalidModel(f"{label} is a GGUF file but not a LoRA adapter; {_LORA_ADVICE}")
    if file.architecture != architecture:
        raise InvalidModel(
            f"{label} is for {file.architecture} models and this one is {architecture}; "
            "use the base model that the adapter was trained on"
        )


def check_projector(path: Path, label: str, plugins: Plugins) -> None:
    with errors_naming(label, path):
        file = read_model_file(path, plugins)
    if not sees_images(file):
        raise InvalidModel(
            f"{label} is not an image projector that llama.cpp reads; "
            "use the mmproj file that was published with the model"
        )


def has_gguf_magic(path: Path) -> bool:
    with path.open("rb") as reader:
        return reader.read(4) == b"GGUF"


@contextmanager
def errors_naming(label: str, *paths: Path) -> Iterator[None]:
    """Have errors show `label` in place of paths that mean nothing to the user.

    File formats and importers are plugins that get only a path, and quote it in their messages.
    """
    try:
        yield
    except InvalidModel as error:
        message = str(error)
        for path in paths:
            message = message.replace(str(path), label)
        raise InvalidModel(message) from None


def hash_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()
