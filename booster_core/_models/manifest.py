"""A manifest is the record that makes a set of files a named model. See docs/models.md."""

import json
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from .._contracts.errors import InvalidModel, InvalidRequest
from .._contracts.request import Preset

VERSION = 4
# Only a model that is used in place, or whose preset has options for logit processors, needs
# format 4. Earlier releases can still read the others.
_OLDEST_WRITTEN_VERSION = 3
DIGEST = re.compile(r"[0-9a-f]{64}")
MAX_TIMESTAMP_S = (1 << 34) - 1  # later times overflow some systems' calendars

# The fields that every version has, with their types in JSON.
_REQUIRED = {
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
    """A later release of Booster wrote the manifest, so this release must not change it."""


class UnreadableManifest(InvalidModel):
    """The system refused to read a manifest, so nothing is known of the files that it needs."""

    @classmethod
    def from_os_error(cls, path: Path, error: OSError) -> Self:
        message = f"{path} cannot be read: {error.strerror}"
        if isinstance(error, PermissionError):
            message += "; a store is private to one account, so run Booster as its owner"
        return cls(message)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A model's name and preset, and the SHA-256 digests of its files."""

    name: str
    digest: str
    parts: int
    size_bytes: int
    quant: str
    created: int = 0
    source: str = ""
    fingerprint: str = ""
    """Identifies what was pulled, so that a later pull can tell that nothing has changed."""
    part_digests: tuple[str, ...] = ()
    adapters: tuple[str, ...] = ()
    projector: str | None = None
    mtp_head: str | None = None
    owner: str = ""
    """The name of the API key that stored the model, or empty for the operator's models."""
    preset: Preset = field(default_factory=Preset)
    location: str = ""
    """The absolute path of weights that are used in place. `digest` then only stands for that."""

    @property
    def digests(self) -> tuple[str, ...]:
        """The digests of the weights, the adapters, the projector and the MTP head, in order."""
        optional = [each for each in (self.projector, self.mtp_head) if each is not None]
        return (self.digest, *self.adapters, *optional)

    def encode(self) -> bytes:
        values = {each.name: getattr(self, each.name) for each in fields(Manifest)}
        record = {"version": VERSION, **values, "preset": preset_record(self.preset)}
        if not self.location:
            del record["location"]
        if not self.location and self.preset.sampling.processor_options is None:
            record["version"] = _OLDEST_WRITTEN_VERSION
        return json.dumps(record, indent=2).encode() + b"\n"


@dataclass(frozen=True, kw_only=True)
class StoredModel(Manifest):
    """A manifest together with the paths of its files."""

    path: Path
    adapter_paths: tuple[Path, ...] = ()
    projector_path: Path | None = None
    mtp_head_path: Path | None = None
    read_only: bool = False
    """The model is used in place. Its digests are then true only if it has a `fingerprint`."""

    @property
    def companions(self) -> tuple[Path, ...]:
        """The paths of the adapters, the projector and the MTP head."""
        return (*self.adapter_paths, *filter(None, (self.projector_path, self.mtp_head_path)))


def checked_digest(digest: str) -> str:
    """Every digest passes this check before it becomes part of a path."""
    if not DIGEST.fullmatch(digest.lower()):
        raise InvalidRequest(
            f"{digest[:80]!r} is not a digest; give the 64 hex digits of a SHA-256"
        )
    return digest.lower()


def preset_record(preset: Preset) -> Any:
    """The fields that are set in a preset, as they read back from JSON."""
    try:
        return json.loads(json.dumps(preset.model_dump(exclude_defaults=True), allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"a preset's notes and options must be plain JSON: {error}") from None


def read_manifest(path: Path) -> Manifest:
    """Read any version of the format. Raises FileNotFoundError or InvalidModel."""
    try:
        record = json.loads(path.read_bytes())
        version = record["version"]
        if version > VERSION:
            raise NewerManifest(
                f"{path} is in store format {version} and this Booster reads {VERSION}; "
                "upgrade Booster to use that model"
            )
        since_version_2 = record if version > 1 else {}
        manifest = Manifest(
            **{key: record[key] for key in _REQUIRED},
            part_digests=tuple(since_version_2.get("part_digests", ())),
            adapters=tuple(since_version_2.get("adapters", ())),
            preset=Preset.model_validate(since_version_2.get("preset", {})),
            projector=record.get("projector") if version > 2 else None,
            mtp_head=record.get("mtp_head"),
            owner=record.get("owner", ""),
            location=record.get("location", "") if version > 3 else "",
        )
        if _is_valid(manifest):
            return manifest
    except FileNotFoundError:
        raise
    except OSError as error:
        raise UnreadableManifest.from_os_error(path, error) from None
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise InvalidModel(f"{path} is damaged; pull that model again, or delete this file")


def _is_valid(manifest: Manifest) -> bool:
    return (
        all(type(getattr(manifest, key)) is kind for key, kind in _REQUIRED.items())
        and 0 < manifest.parts < 100_000
        and len(manifest.part_digests) in (0, manifest.parts)
        and isinstance(manifest.owner, str)
        and (manifest.location == "" or _is_absolute_path(manifest.location))
        and 0 <= manifest.created <= MAX_TIMESTAMP_S
        and all(map(DIGEST.fullmatch, manifest.digests))
    )


def _is_absolute_path(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value and Path(value).is_absolute()
