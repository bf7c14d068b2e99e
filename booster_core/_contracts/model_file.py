"""A model on disk as its header describes it, and the file formats that plugins read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

Task = Literal["generate", "embed", "rerank"]
"""What a model is made for."""


class TensorInfo(NamedTuple):
    """Where a tensor lies in a model's files."""

    type: str
    """Such as `F32` or `Q4_K`."""
    shape: tuple[int, ...]
    """As NumPy has it: a row's length comes last."""
    path: Path
    offset: int
    size_bytes: int


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    """What a model's header says, with the known faults of its converter corrected.

    A file format may return a subclass that overrides the methods. It is pickled for the worker.
    """

    path: Path
    """The file or folder to open: the first part, if the model is split."""
    parts: tuple[Path, ...]
    """Every file that the model is made of. A change to one outdates its worker and prefixes."""
    metadata: Mapping[str, Any] = field(repr=False)
    """Scalars, strings and short arrays, by GGUF key. The vocabulary's arrays are left out."""
    size_bytes: int
    """The weights on disk. They take as much in memory, unless `Costs.weight_bytes` is given."""
    parameters: int
    quant: str
    task: Task = "generate"
    format: str = "gguf"
    """The name under which its file format is registered."""
    problem: str | None = None
    """Why no backend may run this model, and what to pull instead."""
    is_corrected: bool = False
    """Whether `metadata` differs from what is in the file."""

    @property
    def architecture(self) -> str:
        """The model's family, such as `llama`, with which most keys of `metadata` begin."""
        return str(self.metadata.get("general.architecture", ""))

    @property
    def trained_context(self) -> int | None:
        """The context length that the model was trained on, if the header says."""
        count = self.metadata.get(f"{self.architecture}.context_length")
        return count if isinstance(count, int) and count > 0 else None

    def read_tensors(self) -> dict[str, TensorInfo]:
        """The tensors of all parts, by name."""
        return {}

    def read_tokenizer(self) -> dict[str, Any]:
        """The `tokenizer.*` keys, long arrays too. Strings in an array are bytes."""
        return {}

    def read_corrections(self) -> dict[str, Any]:
        """The keys whose values in the file are missing or wrong, with their right values.

        `metadata` and `read_tokenizer` include them already. A backend whose native code reads the
        file itself must pass them on. A value of type `bytes` stands for an array of bytes.
        """
        return {}

    def replacement_advice(self) -> str:
        """A sentence that says what to pull if this file turns out to be unusable."""
        return "Pull another release of the model instead"


class FileFormat(ABC):
    """Reads the headers of one kind of model file or folder, in the server's process too."""

    def recognises(self, start: bytes) -> bool:
        """Whether a file that begins with these bytes, at most 512, is of this format."""
        return False

    def recognises_folder(self, folder: Path) -> bool:
        """Whether a folder is a model of this format, by a quick look at the files in it.

        Such a model is offered only to the backends that name this format in their `formats`.
        """
        return False

    @abstractmethod
    def read(self, path: Path) -> ModelFile:
        """Read and check the header, trusting none of its counts, or raise InvalidModel."""
