"""The record that makes a set of weights a named model. docs/models.md describes the format."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_type_hints

from .._errors import InvalidModel

VERSION = 1
DIGEST = re.compile(r"[0-9a-f]{64}")


class NewerManifest(InvalidModel):
    """A later Booster wrote it, so this one must not change it."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    name: str
    digest: str
    parts: int
    size_bytes: int
    quant: str
    created: int
    source: str
    fingerprint: str

    def encode(self) -> bytes:
        fields = {key: value for key, value in asdict(self).items() if key in _FIELDS}
        return json.dumps({"version": VERSION, **fields}, indent=2).encode() + b"\n"


_FIELDS = get_type_hints(Manifest)


def read_manifest(path: Path) -> Manifest:
    """Raises FileNotFoundError, or InvalidModel with advice."""
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > VERSION:
            raise NewerManifest(
                f"{path} is in store format {data['version']} and this Booster reads {VERSION}; "
                "upgrade Booster to use that model"
            )
        if all(type(data[key]) is kind for key, kind in _FIELDS.items()):
            manifest = Manifest(**{key: data[key] for key in _FIELDS})
            in_range = 0 < manifest.parts < 100_000 and 0 <= manifest.created < 1 << 34
            if in_range and DIGEST.fullmatch(manifest.digest):  # the digest becomes a path
                return manifest
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InvalidModel(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise InvalidModel(f"{path} is damaged; pull that model again, or delete this file")
