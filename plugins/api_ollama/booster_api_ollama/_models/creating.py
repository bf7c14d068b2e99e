"""Makes the model that a Modelfile describes, from stored models and local files."""

import hashlib
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from pathlib import Path

from booster_core import (
    BoosterError,
    Engine,
    InvalidSettings,
    Library,
    LocalEngine,
    ModelInfo,
    Preset,
    Progress,
)

from .bases import pull_if_missing
from .modelfile import Instruction, read_modelfile
from .names import without_defaults

Report = Callable[[str], None]

_CHUNK_BYTES = 4 * 1024 * 1024
_CHECKPOINT_FILES = (
    "*.safetensors",
    "*.json",
    "*.jinja",
    "*/*.jinja",
    "*_Pooling/config.json",
    "tokenizer.model",
    "vocab.txt",
)


async def create_model(name: str, path: Path, quant: str | None, report: Report) -> Preset:
    modelfile = read_modelfile(path)
    named, files = _sources(modelfile.all("FROM"), path.parent)
    adapters = [_adapter_file(each, path.parent) for each in modelfile.all("ADAPTER")]
    # It loads nothing. A Library alone cannot tell what the base's own Modelfile said.
    async with LocalEngine() as engine:
        library = engine.library
        base = await _find_or_pull(engine, named, report) if named else None
        preset = modelfile.preset(base.preset if base else None)
        steps = library.create(
            name,
            base=base.name if base else None,
            files={key: await _upload(library, file, report) for key, file in files.items()}
            or None,
            adapters=[await _upload(library, file, report) for file in adapters] or None,
            quant=quant,
            preset=preset,
        )
        await _follow(steps, report)
    return preset


def _local_path(instruction: Instruction, folder: Path) -> Path | None:
    # os.path answers, where pathlib raises, for text that cannot be a path.
    path = folder / os.path.expanduser(instruction.value)  # noqa: PTH111
    return path if os.path.exists(path) else None  # noqa: PTH110


def _missing(instruction: Instruction, folder: Path) -> InvalidSettings:
    return instruction.error(
        f"{instruction.value[:200]} does not exist; relative paths start at {folder.absolute()}"
    )


def _sources(lines: list[Instruction], folder: Path) -> tuple[Instruction | None, dict[str, Path]]:
    """The FROM that names a model, and the others' files. Their headers tell a projector."""
    named: Instruction | None = None
    files: dict[str, Path] = {}
    for line in lines:
        found = _weight_files(line, folder)
        if not found and named:
            raise line.error("a second FROM must name the file of an image projector")
        named = named if found else line
        files |= {f"second-{key}" if key in files else key: file for key, file in found.items()}
    return named, files


def _weight_files(base: Instruction, folder: Path) -> dict[str, Path]:
    """By the names that they are uploaded under. There are none if FROM names a model."""
    if not (path := _local_path(base, folder)):
        if re.match(r"[./\\~]|\w:[/\\]|[^:]*\.gguf$", base.value):
            raise _missing(base, folder)
        return {}
    if path.is_dir():
        patterns = _CHECKPOINT_FILES if any(path.glob("*.safetensors")) else ("*.gguf",)
        files = [file for pattern in patterns for file in sorted(path.glob(pattern))]
        if not files:
            raise base.error(f"{path} has no safetensors or GGUF files")
        named = {file.relative_to(path).as_posix(): file for file in files if file.is_file()}
        return {name: file for name, file in named.items() if not name.startswith(".")}
    if path.suffix == ".safetensors":
        raise base.error("name the folder that holds this file and its config.json")
    if split := re.fullmatch(r"(.+)-[0-9]{5}(-of-[0-9]{5}\.gguf)", path.name):
        part = re.compile(f"{re.escape(split[1])}-[0-9]{{5}}{split[2]}")
        return {
            file.name: file for file in sorted(path.parent.iterdir()) if part.fullmatch(file.name)
        }
    return {
        path.name if re.fullmatch(r"(?a)\w[\w.-]{,99}\.gguf", path.name) else "model.gguf": path
    }


def _adapter_file(adapter: Instruction, folder: Path) -> Path:
    if not (path := _local_path(adapter, folder)):
        raise _missing(adapter, folder)
    if path.is_dir() or path.suffix == ".safetensors":
        raise adapter.error("name a GGUF file; llama.cpp's convert_lora_to_gguf.py makes one")
    return path


async def _find_or_pull(engine: Engine, base: Instruction, report: Report) -> ModelInfo:
    try:
        await _follow(pull_if_missing(engine, base.value), report)
    except BoosterError as error:
        raise base.error(f"{base.value[:200]} is not a stored model, and {error}") from None
    return await engine.model(without_defaults(base.value))


async def _upload(library: Library, path: Path, report: Report) -> str:
    report(f"copying {path.name}")
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()

            async def chunks() -> AsyncIterator[bytes]:
                file.seek(0)
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk

            if not await library.has_upload(digest):
                await library.upload(digest, chunks())
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be read: {error.strerror}") from None
    return digest


async def _follow(steps: AsyncGenerator[Progress, None], report: Report) -> None:
    shown = ""
    async with aclosing(steps):
        async for step in steps:
            tenths = 10 * step.done // step.total if step.total and step.digest else 0
            if (line := f"{step.stage} {tenths}0%" if tenths else step.stage) != shown:
                report(shown := line)
