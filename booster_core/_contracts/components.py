"""The parts of the product that the core calls but does not contain.

The plugins in Booster's own wheel supply each of these once, through `register_components`. These
contracts are private, so they may change with any release.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from .backend_setup import Gpu
from .model_file import ModelFile


class InstallAdviser(ABC):
    """The component `install_adviser`, which knows this machine and Booster's own plugins.

    Each `for_` method returns a clause for the end of an error message, or None if no install
    would help. `installed` holds the names of the installed backends.
    """

    @abstractmethod
    def for_offer(self, kind: str, name: str | None = None) -> str | None:
        """How to get a backend, sampler or the like that is missing, or any one of that kind."""

    @abstractmethod
    def for_model(self, file: ModelFile, installed: Collection[str]) -> str | None:
        """How to get a backend for a model that no installed backend runs."""

    @abstractmethod
    def for_backend_options(self, installed: Collection[str]) -> str | None:
        """How to get a backend that takes options which no installed backend takes."""

    @abstractmethod
    def for_unknown_file(self, start: bytes) -> str | None:
        """What a file that begins with these bytes is, and how to get its file format."""

    @abstractmethod
    def for_unused_gpu(self, file: ModelFile) -> str | None:
        """How to run a model on a GPU that this machine has and its backend does not see."""

    @abstractmethod
    def suggest_models(self, command: str) -> list[str]:
        """Lines that offer a few models which fit this machine, each as a `booster COMMAND`."""

    @abstractmethod
    def useful_gpus(self) -> list[Gpu]:
        """The GPUs that a fitting backend would use, found without loading any driver."""


@dataclass(frozen=True)
class TemplateAbilities:
    """What a chat template shows of its model's output."""

    tool_format: str | None = None
    """The name of the syntax in which the model calls tools. None if the template is unusable."""
    knows_tools: bool = False
    reasoning_tags: tuple[str, str] | None = None
    """None if the template knows nothing of reasoning."""


class TemplateInspector(ABC):
    """The component `template_inspector`, which examines the template of an unloaded model."""

    @abstractmethod
    def abilities(
        self, metadata: Mapping[str, object], given: object = None, pieces: Iterable[bytes] = ()
    ) -> TemplateAbilities:
        """`given` replaces the file's own template. `pieces` are the vocabulary, if at hand."""
