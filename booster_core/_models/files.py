"""Reads a model's header with the file format that recognises it, before native code sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._contracts.errors import InvalidModel, ModelNotFound
from .._contracts.model_file import FileFormat, ModelFile
from .._hooks.registry import Plugins

DOWNLOAD_AGAIN = "download or copy it again"


class FormatNotInstalled(InvalidModel):
    """The file is in a known format that no installed plugin reads. It need not be damaged."""


def read_model_file(path: str | Path, plugins: Plugins) -> ModelFile:
    """Read and check a model, given any of its parts. Raises ModelNotFound or InvalidModel."""
    path = Path(path).absolute()  # not resolved: the other parts lie beside a link, not its target
    file_format: FileFormat = plugins.get("file_format", find_format(path, plugins)).factory()
    with file_errors(path):
        return file_format.read(path)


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
