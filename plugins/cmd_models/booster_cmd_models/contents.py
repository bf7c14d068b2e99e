"""The store's weights, adapters and projectors, kept by digest so that names can share them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from booster_core._contracts.errors import InvalidRequest, Unavailable
from booster_core._models.manifest import DIGEST, Manifest, StoredModel
from booster_core._models.names import part_names

from .disk import move_durably
from .source import Parts


class Contents:
    """Whoever changes it holds the store's lock."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def model(self, manifest: Manifest) -> StoredModel:
        paths = {
            "path": self.weights(manifest)[0],
            "adapter_paths": tuple(map(self.adapter, manifest.adapters)),
            "projector_path": self.projector(manifest.projector) if manifest.projector else None,
        }
        return StoredModel(**{**vars(manifest), **paths, "read_only": False})

    def weights(self, manifest: Manifest) -> list[Path]:
        folder = self._root / "weights" / checked_digest(manifest.digest)
        return [folder / name for name in part_names("model", manifest.parts)]

    def adapter(self, digest: str) -> Path:
        return self._root / "adapters" / f"{checked_digest(digest)}.gguf"

    def projector(self, digest: str) -> Path:
        return self._root / "projectors" / f"{checked_digest(digest)}.gguf"

    def put(
        self, model: StoredModel, weights: Sequence[Path], adapters: Parts, projector: Path | None
    ) -> None:
        """Move verified files in. The rest of the model's must be here already."""
        moves = {self.adapter(digest): file for file, digest in adapters.items()}
        if weights:
            moves.update(zip(self.weights(model), weights, strict=True))
        if projector and model.projector_path:
            moves[model.projector_path] = projector
        if not all(path in moves or path.exists() for path in (model.path, *model.companions)):
            raise Unavailable(f"the files for {model.name} were just removed; try again")
        for target, file in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                move_durably(file, target)
            except PermissionError:
                # Windows cannot replace a loaded model, but the same bytes are there.
                if not target.exists():
                    raise

    def sweep(self, unused: Callable[[str], bool]) -> None:
        """Delete by digest. What is a stranger's, or in use on Windows, stays."""
        for folder in self._root.glob("weights/*"):
            if DIGEST.fullmatch(folder.name) and not folder.is_symlink() and unused(folder.name):
                with suppress(OSError):
                    for file in folder.iterdir():
                        if re.fullmatch(r"model(-\d{5}-of-\d{5})?\.gguf", file.name):
                            file.unlink()
                    folder.rmdir()
        for file in (*self._root.glob("adapters/*.gguf"), *self._root.glob("projectors/*.gguf")):
            if DIGEST.fullmatch(file.stem) and unused(file.stem):
                with suppress(OSError):
                    file.unlink()


def checked_digest(digest: str) -> str:
    """Every digest passes here before it becomes part of a path."""
    if not DIGEST.fullmatch(digest.lower()):
        raise InvalidRequest(
            f"{digest[:80]!r} is not a digest; give the 64 hex digits of a SHA-256"
        )
    return digest.lower()
