"""Checks the files that are about to be stored, and describes them."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from booster_core._contracts.errors import BoosterError, InvalidModel
from booster_core._contracts.model_file import ModelFile
from booster_core._hooks.registry import Plugins
from booster_core._models.files import read_model_file
from booster_core._models.manifest import Manifest
from booster_core._models.projectors import is_projector, not_a_model

from .source import Parts, SourceFile

_LORA_ADVICE = "llama.cpp's convert_lora_to_gguf.py makes one"


def describe(parts: Parts, name: str, source: str, fingerprint: str, plugins: Plugins) -> Manifest:
    file, digests = read_model_file(next(iter(parts)), plugins), tuple(parts.values())
    check_runs_alone(file, name)
    return Manifest(
        name=name,
        digest=digests[0] if len(digests) == 1 else _sha256(digests),
        parts=len(parts),
        part_digests=digests if len(digests) > 1 else (),
        size_bytes=sum(path.stat().st_size for path in parts),
        quant=file.quant,
        created=now(),
        source=source,
        fingerprint=fingerprint,
    )


def check_runs_alone(file: ModelFile, name: str) -> None:
    if is_projector(file.metadata):
        raise not_a_model(name)
    if file.metadata.get("general.type") in ("adapter", "imatrix") or not file.parameters:
        raise InvalidModel(f"{name} is a companion file, not a model that can run alone")
    if file.problem:
        raise InvalidModel(f"{name} cannot run: {file.problem}")


def check_adapter(path: Path, digest: str, architecture: str, plugins: Plugins) -> None:
    label = f"adapter {digest[:12]}"
    with path.open("rb") as reader:
        if reader.read(4) != b"GGUF":
            raise InvalidModel(f"{label} is not a GGUF LoRA file; {_LORA_ADVICE}")
    with naming({path: label}):
        file = read_model_file(path, plugins)
    kind = file.metadata.get("general.type"), file.metadata.get("adapter.type")
    if kind != ("adapter", "lora") or not file.parameters:
        raise InvalidModel(f"{label} is a GGUF file but not a LoRA adapter; {_LORA_ADVICE}")
    if file.architecture != architecture:
        raise InvalidModel(
            f"{label} is for {file.architecture} models and this one is {architecture}; "
            "use the base model that the adapter was trained on"
        )


def intact(path: Path, plugins: Plugins, size_bytes: int | None = None) -> bool:
    with suppress(BoosterError):
        return size_bytes in (read_model_file(path, plugins).size_bytes, None)
    return False


def fingerprint_of(files: Iterable[SourceFile], converted_to: str = "") -> str:
    # From the files and not the commit, so that an edit to a README changes nothing.
    return _sha256([converted_to, *sorted(file.version for file in files)])


@contextmanager
def naming(labels: Mapping[Path, str]) -> Iterator[None]:
    """Have errors name files as the user knows them, not by scratch paths that are about to go."""
    try:
        yield
    except InvalidModel as error:
        message = str(error)
        for path, label in labels.items():
            message = message.replace(str(path), label)
        raise InvalidModel(message) from None


def now() -> int:
    return int(time.time())


def _sha256(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()
