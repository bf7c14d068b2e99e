"""What `booster pull` accepts: a repository, a hub URL, or a local folder or file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from booster_core._contracts.errors import InvalidRequest, ModelNotFound

_HUB = r"(?i:(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co))"
_REPOSITORY = r"(?P<repository>(?a:\w[\w.-]*/\w[\w.-]*))"
_QUANT = r"(?::(?P<quant>[^:?#]+))?"
_INSIDE = r"/(?:tree|blob|resolve)/(?P<revision>refs/pr/\d+|[^/?#]+)(?P<inside>/[^?#]*)?"


@dataclass(frozen=True, kw_only=True)
class Reference:
    quant: str | None = None
    local: Path | None = None
    repository: str = ""
    revision: str = "main"
    inside: str = ""
    """A file or folder of the repository."""


class UnknownReference(InvalidRequest):
    """It is neither a path nor on the hub, so a catalog may know it."""


def parse_reference(text: str, endpoint: str, *, local: bool = True) -> Reference:
    """A path that exists wins over a repository of the same name, if `local` allows paths."""
    before, _, after = text.rpartition(":")
    for path, quant in ((text, None), (before, after)) if local else ():
        # os.path answers, where pathlib raises, for text that cannot be a path.
        if os.path.exists(path := os.path.expanduser(path)) and "//" not in (quant or ""):  # noqa: PTH110, PTH111
            return Reference(local=Path(os.path.abspath(path)), quant=_type(quant))  # noqa: PTH100
    host = f"(?:{re.escape(endpoint)}|{_HUB})"
    if found := re.fullmatch(rf"{host}/{_REPOSITORY}(?:{_INSIDE}|{_QUANT})/?(?:[?#].*)?", text):
        return Reference(
            repository=found["repository"].removesuffix(".git"),
            quant=_type(found["quant"]),
            revision=unquote(found["revision"] or "main"),
            inside=unquote(found["inside"] or "").strip("/"),
        )
    is_url = "://" in text or re.match(f"{host}/", text)
    if not is_url and (found := re.fullmatch(_REPOSITORY + _QUANT, text)):
        return Reference(repository=found["repository"], quant=_type(found["quant"]))
    if is_url:
        raise UnknownReference(
            f"{text} is not the URL of a model on {endpoint}; for another hub, set HF_ENDPOINT"
        )
    if re.match(r"[./\\~]|\w:[/\\]|.*\.(gguf|bin)$", text):
        if local:
            raise ModelNotFound(f"{text} does not exist")
        raise InvalidRequest(
            f"cannot pull {text!r}: a server reads no local path for a client; upload the file, "
            "or run `booster pull` on its machine"
        )
    raise UnknownReference(
        f"cannot pull {text!r}: give OWNER/REPO[:QUANT] or a huggingface.co URL"
        + (", or a local folder or GGUF file" if local else "")
    )


def _type(tag: str | None) -> str | None:
    return tag if tag and tag.casefold() != "latest" else None
