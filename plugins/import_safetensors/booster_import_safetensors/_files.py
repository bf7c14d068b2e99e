"""Reads a repository's files, and turns each failure into an error with its cause and fix."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from booster_core import InvalidModel, InvalidSettings, read_text

T = TypeVar("T")


class Schema(BaseModel):
    """The base of all JSON schemas here. Unknown keys are ignored, and numbers may be quoted."""

    model_config = ConfigDict(allow_inf_nan=False, protected_namespaces=())


def damaged(name: str, cause: str) -> InvalidModel:
    return InvalidModel(f"{name} {cause}; download it again")


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file, refusing one that is empty, a git-lfs pointer or a saved web page."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise InvalidModel(f"{path.name} is missing; add it to the model's folder") from None
    except OSError as error:
        raise InvalidModel(f"cannot read {path.name}: {error.strerror}") from None
    with file:
        start = file.read(64)
        if not start:
            raise damaged(path.name, "is empty")
        if start.startswith(b"version https://git-lfs"):
            raise InvalidModel(
                f"{path.name} is a git-lfs pointer, not the file itself; "
                "run `git lfs pull` in its folder"
            )
        if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise damaged(path.name, "is a web page, not the file that the page shows")
        file.seek(0)
        yield file


def read_text_file(path: Path) -> str:
    with open_file(path):  # which names a missing file, or one that only stands in for the real one
        try:
            return read_text(path, max_bytes=path.stat().st_size)
        except InvalidSettings as error:
            raise InvalidModel(str(error)) from None


def read_any_json(path: Path) -> object:
    try:
        with open_file(path) as file:
            return json.load(file)
    except (ValueError, RecursionError) as error:
        raise InvalidModel(
            f"{path.name} is not valid JSON ({error}); correct it or download it again"
        ) from None


def read_json(path: Path) -> dict[str, Any]:
    content = read_any_json(path)
    if not isinstance(content, dict):
        raise damaged(path.name, "does not hold a JSON object")
    return content


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def parse_optional(schema: type[T], path: Path) -> T:
    """Read and validate a JSON file. A missing file gives the schema's defaults."""
    return parse(schema, read_optional_json(path), path.name)


def parse(schema: type[T], content: object, name: str) -> T:
    """Validate the content of the file `name`, reporting the first key at fault."""
    try:
        return TypeAdapter(schema).validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
    # The location also holds pydantic's labels for the branches of a union, which are not keys.
    key = ".".join(str(part) for part in first["loc"] if not _is_union_label(str(part)))
    if first["type"] == "missing":
        raise InvalidModel(f"{name} lacks {key}; add it or download the file again")
    value = json.dumps(first["input"])[:60]
    reason = first["msg"].replace("Input should", "it should", 1)
    raise InvalidModel(f"{name}: {key or 'the content'} is {value}, but {reason}")


def _is_union_label(part: str) -> bool:
    return part in ("int", "str") or part.startswith(("constrained-", "list[", "dict[", "tuple["))
