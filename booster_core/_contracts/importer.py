"""Importers turn other weight formats into GGUF; quantizers shrink a GGUF."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far one stage of a long task has come. `total` is None when it is unknown."""

    stage: str
    done: int = 0
    total: int | None = None
    digest: str | None = None
    """The SHA-256 of the file that is being downloaded, where that is known."""
    counts_bytes: bool = False
    """`done` and `total` are bytes, so a display may show them as a size."""
    is_brief: bool = False
    """The stage is over in a moment, so a log may leave it out."""
    is_notice: bool = False
    """`stage` is a message for the user, which should stay visible when the next stage begins."""
    model: str | None = None
    """The name that a pull has chosen for its model. See `Library.pull`."""


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """Read `source` and write one GGUF file of type `quant` (upper case) at `target`."""

    source: Path
    target: Path
    quant: str
    progress: Callable[[Progress], None]
    projector: Path | None = None
    """Where an importer writes a second GGUF file, the projector, if the model sees images."""


class Importer(ABC):
    """Converts a folder that holds a model in some other format."""

    quants: Sequence[str]
    """The types that the importer writes. If F16 is among them, quantizers supply the rest."""

    @abstractmethod
    def select(self, files: Sequence[str]) -> Sequence[str]:
        """The paths to fetch, or none for another format. Paths are relative, and use `/`."""

    def usual_quant(self, files: Sequence[str]) -> str:
        """The type for a pull that names none. It is chosen before any file is downloaded."""
        return "Q8_0"

    def check(self, folder: Path) -> None:  # noqa: B027 (optional)
        """Raise InvalidModel if the model is unsupported, before its weights are downloaded.

        Only the selected files of at most 1 MB are sure to be in `folder`.
        """

    @abstractmethod
    def convert(self, conversion: Conversion) -> None:
        """Convert the folder `conversion.source`, or raise InvalidModel."""


class Quantizer(ABC):
    """Rewrites an F16 GGUF file with smaller types."""

    quants: Sequence[str]

    @abstractmethod
    def quantize(self, conversion: Conversion) -> None:
        """Quantize the file `conversion.source`, or raise InvalidModel."""
