"""The record that makes a set of weights a named model. docs/models.md describes the format."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._contracts.errors import InvalidModel, InvalidRequest
from .._contracts.request import Preset

VERSION = 3
DIGEST = re.compile(r"[0-9a-f]{64}")
LAST_TIME = (1 << 34) - 1  # later ones overflow some systems' calendars
CREATED_FROM = "created from"  # how the `source` of a model that was not pulled begins

_SCALARS = {
    "name": str,
    "digest": str,
    "parts": int,
    "size_bytes": int,
    "quant": str,
    "created": int,
    "source": str,
    "fingerprint": str,
}


class NewerManifest(InvalidModel):
    """A later Booster wrote it, so this one must not change it."""


class UnreadableManifest(InvalidModel):
    """The system would not read it, so nothing is known of the files that it needs."""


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
    part_digests: tuple[str, ...] = ()
    """Only for a split model."""
    adapters: tuple[str, ...] = ()
    """The digests of its LoRA files."""
    projector: str | None = None
    """The digest of its image projector."""
    preset: Preset = field(default_factory=Preset)
    owner: str = ""
    """The name of the key that stored it. It is empty for the operator's models."""

    @property
    def digests(self) -> tuple[str, ...]:
        """All that the store keeps for it."""
        return (self.digest, *self.adapters, *([] if self.projector is None else [self.projector]))

    def encode(self) -> bytes:
        keys = (*_SCALARS, "part_digests", "adapters", "projector", "owner")
        fields = {key: getattr(self, key) for key in keys}
        record = {"version": VERSION, **fields, "preset": preset_record(self.preset)}
        return json.dumps(record, indent=2).encode() + b"\n"


@dataclass(frozen=True, kw_only=True)
class StoredModel(Manifest):
    path: Path
    adapter_paths: tuple[Path, ...] = ()
    projector_path: Path | None = None
    read_only: bool = False
    """Booster did not store it, and uses it in place.

    Its digests are then those of its files only if it has a `fingerprint`.
    """

    @property
    def companions(self) -> tuple[Path, ...]:
        """Its files other than the weights."""
        return (*self.adapter_paths, *([self.projector_path] if self.projector_path else []))


def preset_record(preset: Preset) -> Any:
    """What is set in a preset, as it reads back from JSON."""
    try:
        return json.loads(json.dumps(preset.model_dump(exclude_defaults=True), allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"a preset's notes and options must be plain JSON: {error}") from None


def read_manifest(path: Path) -> Manifest:
    """Raises FileNotFoundError, or InvalidModel with advice."""
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > VERSION:
            raise NewerManifest(
                f"{path} is in store format {data['version']} and this Booster reads {VERSION}; "
                "upgrade Booster to use that model"
            )
        if all(type(data[key]) is kind for key, kind in _SCALARS.items()):
            added = data if data["version"] > 1 else {}
            manifest = Manifest(
                **{key: data[key] for key in _SCALARS},
                part_digests=tuple(added.get("part_digests", ())),
                adapters=tuple(added.get("adapters", ())),
                projector=data.get("projector") if data["version"] > 2 else None,
                preset=Preset.model_validate(added.get("preset", {})),
                owner=data.get("owner", ""),
            )
            if _is_sound(manifest):
                return manifest
    except FileNotFoundError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise InvalidModel(f"{path} is damaged; pull that model again, or delete this file")


def unreadable(path: Path, error: OSError) -> UnreadableManifest:
    message = f"{path} cannot be read: {error.strerror}"
    if isinstance(error, PermissionError):
        message += "; a store is private to one account, so run Booster as its owner"
    return UnreadableManifest(message)


def _is_sound(manifest: Manifest) -> bool:
    return (
        0 < manifest.parts < 100_000
        and len(manifest.part_digests) in (0, manifest.parts)
        and isinstance(manifest.owner, str)
        and 0 <= manifest.created <= LAST_TIME
        and all(map(DIGEST.fullmatch, manifest.digests))  # they become paths
    )
