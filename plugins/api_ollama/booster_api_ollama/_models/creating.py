"""`booster create` makes the model that a Modelfile describes, from stored models and files.

Local files reach the store as uploads, just as those of `/api/create` do.
"""

import hashlib
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

import click

from booster_core import BoosterError, Engine, InvalidSettings, LocalEngine, ModelNotFound, Progress

from .modelfile import Instruction, Modelfile
from .names import pull_reference, short_name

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


async def create_model(name: str, path: Path, quant: str | None) -> None:
    modelfile = Modelfile(path)
    base_line, files = _sources(modelfile.all("FROM"), path.parent)
    adapters = [_adapter_file(each, path.parent) for each in modelfile.all("ADAPTER")]
    # No model is loaded. The Engine is needed because a Library cannot give the base's preset.
    async with LocalEngine() as engine:
        base = None
        if base_line:
            await _pull_base(engine, base_line)
            base = await engine.model(short_name(base_line.value))
        preset = modelfile.preset(base.preset if base else None)
        steps = engine.library.create(
            name,
            base=base.name if base else None,
            files={key: await _upload(engine, file) for key, file in files.items()} or None,
            adapters=[await _upload(engine, file) for file in adapters] or None,
            quant=quant,
            preset=preset,
        )
        await _report_progress(steps)
    for warning in preset.warnings:
        _report(f"Warning: {warning}")


async def pull_if_missing(engine: Engine, base: str) -> AsyncGenerator[Progress, None]:
    """Pull a base model if need be, so that the Engine then knows it as `short_name(base)`."""
    try:
        await engine.model(short_name(base))
    except ModelNotFound as error:
        if error.is_ambiguous:
            raise
        reference, name = pull_reference(base, insecure=False)
        async with aclosing(engine.library.pull(reference, name=name)) as steps:
            # The first step follows `pull`, so that a refusal still gets its HTTP status.
            yield Progress(stage=f"pulling {name}")
            async for step in steps:
                yield step


def _local_path(instruction: Instruction, folder: Path) -> Path | None:
    # pathlib would raise for text that cannot be a path, and os.path does not.
    path = folder / os.path.expanduser(instruction.value)  # noqa: PTH111
    return path if os.path.exists(path) else None  # noqa: PTH110


def _missing(instruction: Instruction, folder: Path) -> InvalidSettings:
    return instruction.error(
        f"{instruction.value[:200]} does not exist; relative paths start at {folder.absolute()}"
    )


def _sources(lines: list[Instruction], folder: Path) -> tuple[Instruction | None, dict[str, Path]]:
    """Return the FROM line that names a model, if one does, and the files of the other lines.

    The store tells an image projector from the weights by its header.
    """
    base_line: Instruction | None = None
    files: dict[str, Path] = {}
    for line in lines:
        if found := _weight_files(line, folder):
            files |= {f"second-{key}" if key in files else key: file for key, file in found.items()}
        elif base_line:
            raise line.error("a second FROM must name the file of an image projector")
        else:
            base_line = line
    return base_line, files


def _weight_files(base: Instruction, folder: Path) -> dict[str, Path]:
    """Map upload names to the files of one FROM line. A FROM that names a model has none."""
    if not (path := _local_path(base, folder)):
        if re.match(r"[./\\~]|\w:[/\\]|[^:]*\.gguf$", base.value):  # a path, by its looks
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
    is_plain_name = re.fullmatch(r"(?a)\w[\w.-]{,99}\.gguf", path.name)
    return {path.name if is_plain_name else "model.gguf": path}


def _adapter_file(adapter: Instruction, folder: Path) -> Path:
    if not (path := _local_path(adapter, folder)):
        raise _missing(adapter, folder)
    if path.is_dir() or path.suffix == ".safetensors":
        raise adapter.error("name a GGUF file; llama.cpp's convert_lora_to_gguf.py makes one")
    return path


async def _pull_base(engine: Engine, base: Instruction) -> None:
    try:
        await _report_progress(pull_if_missing(engine, base.value))
    except BoosterError as error:
        raise base.error(f"{base.value[:200]} is not a stored model, and {error}") from None


async def _upload(engine: Engine, path: Path) -> str:
    _report(f"copying {path.name}")
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()

            async def chunks() -> AsyncIterator[bytes]:
                file.seek(0)
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk

            if not await engine.library.has_upload(digest):
                await engine.library.upload(digest, chunks())
    except OSError as error:
        raise InvalidSettings(f"{path} cannot be read: {error.strerror}") from None
    return digest


async def _report_progress(steps: AsyncGenerator[Progress, None]) -> None:
    shown = ""
    async with aclosing(steps):
        async for step in steps:
            tenths = 10 * step.done // step.total if step.total and step.digest else 0
            line = f"{step.stage} {10 * tenths}%" if tenths else step.stage
            if line != shown:
                _report(line)
                shown = line


def _report(line: str) -> None:
    """Escape control characters, since a line may quote text from a file or a server."""
    click.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=True)
