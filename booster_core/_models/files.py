"""Reads a model's header with the file format that recognises it, before native code sees it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._contracts.errors import BoosterError, InvalidModel, ModelNotFound
from .._contracts.model_file import FileFormat, ModelFile
from .._hooks.registry import Offer, Plugins

logger = logging.getLogger(__name__)

DOWNLOAD_AGAIN = "download or copy it again"


class FormatNotInstalled(InvalidModel):
    """No installed plugin reads this folder, or this file's format. It need not be damaged."""


def read_model_file(path: str | Path, plugins: Plugins) -> ModelFile:
    """Read and check a model, by its folder or any part. Raises ModelNotFound or InvalidModel."""
    path = Path(path).absolute()  # not resolved: the other parts lie beside a link, not its target
    if os.path.isdir(path):  # noqa: PTH112 (pathlib raises for a very long name)
        return _read_folder(path, plugins)
    file_format: FileFormat = plugins.get("file_format", find_format(path, plugins)).factory()
    with file_errors(path):
        return file_format.read(path)


def find_folder_format(folder: Path, plugins: Plugins) -> Offer | None:
    """The file format that takes a folder for a model. One that fails hides no other."""
    for offer in plugins.offers("file_format").values():
        try:
            if offer.factory().recognises_folder(folder):
                return offer
        except Exception as error:
            logger.warning("the file format %s cannot look at %s: %r", offer.name, folder, error)
    return None


def _read_folder(folder: Path, plugins: Plugins) -> ModelFile:
    offer = find_folder_format(folder, plugins)
    if not offer:
        problem = f"{folder} is a folder, not a GGUF file, and no installed plugin reads it"
        advice = "install or enable the plugin for its format"
        raise FormatNotInstalled("; ".join([problem, advice, *plugins.gaps()]))
    try:
        file: ModelFile = offer.factory().read(folder)
    except BoosterError:
        raise
    except Exception as error:  # one bad folder must not end a listing of all models
        cause = f"{folder} cannot be read as {offer.name}: {type(error).__name__}: {error}"
        raise InvalidModel(cause, fix=f"if it is damaged, {DOWNLOAD_AGAIN}") from error

    # A wrong format would send the folder to other backends, and wrong parts would hide changes.
    has_parts = bool(file.parts) and all(part.is_file() for part in file.parts)
    if file.format != offer.name or file.path != folder or not has_parts:
        raise InvalidModel(
            f"the plugin {offer.plugin} describes {folder} wrongly",
            fix=f"its ModelFile must have format={offer.name!r}, the folder as its path, and "
            "files that exist as its parts",
        )
    return file


def find_format(path: Path, plugins: Plugins) -> str:
    """The name of the file format that recognises a file's first bytes."""
    start = read_start(path)
    for name, offer in plugins.offers("file_format").items():
        if offer.factory().recognises(start):
            return name
    if advice := plugins.adviser.for_unknown_file(start):
        raise FormatNotInstalled(f"{path} {advice}")
    raise InvalidModel(f"{path} {describe_other_file(start)}")


def part_names(stem: str, count: int) -> list[str]:
    """The file names of a GGUF model that is in `count` parts."""
    if count == 1:
        return [f"{stem}.gguf"]
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


def read_start(path: Path) -> bytes:
    """The first bytes of a regular file that is not empty."""
    with file_errors(path):
        if path.is_dir():
            raise InvalidModel(f"{path} is a folder, not a GGUF file")
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise InvalidModel(f"{path} is not a regular file")
        with path.open("rb") as file:
            start = file.read(512)
    if not start:
        raise InvalidModel(f"{path} is empty; {DOWNLOAD_AGAIN}")
    return start


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    """Turn the system's errors in reading a model's file into Booster's."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise ModelNotFound(f"{path} does not exist") from None
    except OSError as error:
        raise InvalidModel(f"{path} cannot be read: {error.strerror or error}") from None


def describe_other_file(start: bytes) -> str:
    """What a file is that people mistake for a model, as a clause to follow its path."""
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!", b"<html", b"<head", b"<?")):
        return "is a web page, not a model; give the page's URL to `booster pull` instead"
    if start.startswith(b"version https://git-lfs"):
        return "is a git-lfs pointer, not the model itself; run `git lfs pull` in its repository"
    if start[5:9] == b"\0\0\0{":  # a 64-bit length, and then JSON
        return "is a safetensors file, not GGUF; give its folder to `booster pull` to convert it"
    return f"is not a GGUF file: it starts with {start[:16]!r}"
