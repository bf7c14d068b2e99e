"""Where a pull's files come from: a reference names a source, on the hub or on this machine."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from booster_core import InvalidRequest, ModelNotFound, Unavailable
from booster_core._hooks.registry import Plugins
from booster_core._models.files import read_model_file
from booster_core._models.names import name_from_path

from .disk import Report, copy_file
from .staging import hash_lines

_HUB = r"(?i:(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co))"
_REPOSITORY = r"(?P<repository>(?a:\w[\w.-]*/\w[\w.-]*))"
_QUANT = r"(?::(?P<quant>[^:?#]+))?"
_INSIDE = r"/(?:tree|blob|resolve)/(?P<revision>refs/pr/\d+|[^/?#]+)(?P<inside>/[^?#]*)?"
# What Windows takes for a separator, a drive or a stream, or a device.
_NOT_A_FILE = re.compile(r"(?i)[\\:]|^(con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(\.|$)")


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The argument of `booster pull`: a `local` path, or a file or folder `inside` a repository."""

    quant: str | None = None
    local: Path | None = None
    repository: str = ""
    revision: str = "main"
    inside: str = ""


class UnknownReference(InvalidRequest):
    """The reference is neither a path nor on the hub, so a catalog may know it."""


def parse_reference(text: str, endpoint: str, *, local: bool = True) -> Reference:
    """A path that exists wins over a repository of the same name, if `local` allows paths."""
    if local:
        before_colon, _, after_colon = text.rpartition(":")
        for typed, tag in ((text, ""), (before_colon, after_colon)):
            # pathlib would raise for text that cannot be a path, and os.path does not.
            path = os.path.expanduser(typed)  # noqa: PTH111
            if os.path.exists(path) and "//" not in tag:  # noqa: PTH110
                return Reference(local=Path(os.path.abspath(path)), quant=_quant(tag))  # noqa: PTH100
    host = f"(?:{re.escape(endpoint)}|{_HUB})"
    if found := re.fullmatch(rf"{host}/{_REPOSITORY}(?:{_INSIDE}|{_QUANT})/?(?:[?#].*)?", text):
        return Reference(
            repository=found["repository"].removesuffix(".git"),
            quant=_quant(found["quant"]),
            revision=unquote(found["revision"] or "main"),
            inside=unquote(found["inside"] or "").strip("/"),
        )
    if "://" in text or re.match(f"{host}/", text):
        raise UnknownReference(
            f"{text} is not the URL of a model on {endpoint}; for another hub, set HF_ENDPOINT"
        )
    if found := re.fullmatch(_REPOSITORY + _QUANT, text):
        return Reference(repository=found["repository"], quant=_quant(found["quant"]))
    if re.match(r"[./\\~]|\w:[/\\]|.*\.(gguf|bin)$", text):  # a path, by its looks
        if local:
            raise ModelNotFound(f"{text} does not exist")
        raise InvalidRequest(
            f"cannot pull {text!r}: a server reads no local path for a client; upload the file, "
            "or run `booster pull` on its machine"
        )
    or_path = ", or a local folder or GGUF file" if local else ""
    raise UnknownReference(
        f"cannot pull {text!r}: give OWNER/REPO[:QUANT] or a huggingface.co URL{or_path}"
    )


def _quant(tag: str | None) -> str | None:
    return tag if tag and tag.casefold() != "latest" else None


def stays_inside(path: str) -> bool:
    """Whether an untrusted relative path is safe to join to a folder, on any system."""
    return path.isprintable() and all(
        part.strip(". ") and not _NOT_A_FILE.search(part) for part in path.split("/")
    )


@dataclass(frozen=True)
class SourceFile:
    """A file of a source. Its path is relative, and its `version` changes when its bytes do."""

    path: str
    size_bytes: int
    version: str


def fingerprint_of(files: Iterable[SourceFile], converted_to: str = "") -> str:
    """A fingerprint depends on the files and not the commit, so a new README changes nothing."""
    return hash_lines([converted_to, *sorted(file.version for file in files)])


class Source(ABC):
    """A listing of files, and a way to fetch them."""

    name: str
    """The model's name in the store, without its tag."""
    origin: str
    files: dict[str, SourceFile]
    chosen: str | None = None
    """The model file that the user pointed at, if any."""

    @abstractmethod
    def fetch(self, file: SourceFile, target: Path, progress: Report) -> str:
        """Put a whole, checked copy at `target`, and return its SHA-256."""


class LocalSource(Source):
    """A folder on this machine, or one model's files in it."""

    def __init__(self, path: Path, plugins: Plugins) -> None:
        self.origin = str(path)
        self.plugins = plugins
        self.folder = path if path.is_dir() else path.parent
        self.name = name_from_path(path)
        if path.is_dir():
            paths = [*path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]
        else:
            paths = list(read_model_file(path, plugins).parts)
            self.chosen = paths[0].name
        self.files = {}
        for file in sorted(filter(Path.is_file, paths)):
            relative = file.relative_to(self.folder).as_posix()
            stat = file.stat()
            self.files[relative] = SourceFile(relative, stat.st_size, f"{file} {stat.st_mtime_ns}")

    def fetch(self, file: SourceFile, target: Path, progress: Report) -> str:
        # A copy, not a link: editing or deleting the original must not change a stored model.
        digest = copy_file(self.folder / file.path, target, file.path, progress)
        if target.stat().st_size != file.size_bytes:
            raise Unavailable(f"{self.folder / file.path} changed while it was being copied")
        return digest
