"""A Library lets frontends change the stored models, and a Catalog offers another program's."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .errors import NotFound
from .importer import Progress
from .request import Preset


@dataclass(frozen=True, kw_only=True)
class UnfinishedPull:
    """A pull that is running or was interrupted, in this process or in another."""

    name: str
    reference: str | None
    """With `name`, what `Library.pull` takes to resume it. None if the store has no record."""
    size_bytes: int
    """What its partial files take on disk."""
    is_running: bool


class Library(ABC):
    """Changes the store for a server's clients, so nothing given to it is read as a local path.

    A digest is 64 hex digits of SHA-256. Closing a generator stops its work, and a model is listed
    only once it is whole.

    A preset's template, here or in a catalog, may begin with `{# omits: tools, reasoning #}` or
    with one of the two. The file's own template is then used instead, if it has what is omitted.
    """

    @abstractmethod
    def pull(self, reference: str, *, name: str | None = None) -> AsyncGenerator[Progress, None]:
        """Download a model, as `booster pull` does.

        Without `name`, an early step has the name that the model will get, as its `model`.
        """

    async def unfinished(self) -> Sequence[UnfinishedPull]:
        """The pulls that have partial files, of those that the caller may change."""
        return ()

    async def discard(self, name: str) -> None:
        """Delete an interrupted pull's partial files. A stored model of that name stays."""
        raise NotFound(f"{name} has no unfinished pull")

    @abstractmethod
    def create(
        self,
        name: str,
        *,
        base: str | None = None,
        files: Mapping[str, str] | None = None,
        quant: str | None = None,
        adapters: Sequence[str] | None = None,
        preset: Preset | None = None,
    ) -> AsyncGenerator[Progress, None]:
        """Store a model that shares the weights of `base`, or is made of uploaded `files`.

        `files` gives each file name's digest, and `adapters` are digests of GGUF LoRA files.
        One of `files` may be an image projector, and beside `base` only that is taken. Without a
        projector, `adapters` or `preset`, the base's is kept. `quant` is a type to convert to.
        """

    @abstractmethod
    async def remove(self, name: str) -> None:
        """Remove a model by its full name. Raises Forbidden if Booster did not store it."""

    @abstractmethod
    async def has_upload(self, digest: str) -> bool:
        """Whether `create` can use this digest."""

    @abstractmethod
    async def upload(self, digest: str, chunks: AsyncIterable[bytes]) -> None:
        """Keep a file for `create`, or raise InvalidRequest if it has another digest."""

    def for_owner(self, owner: str, *, only_own: bool) -> "Library":
        """This library, with the key name `owner` as the owner of each model that it stores.

        With `only_own`, deleting, replacing or hiding another owner's model is Forbidden. A server
        calls this for each change, so frontends need not. A library that records no owners, or
        that is already bound to a caller, returns itself.
        """
        return self


@dataclass(frozen=True, kw_only=True)
class CatalogFile:
    """A GGUF file, at a URL or on this machine."""

    location: str | Path
    digest: str
    size_bytes: int
    headers: Mapping[str, str] = field(default_factory=dict)
    """HTTP headers for the URL. `Authorization` does not follow a redirect to another host."""


@dataclass(frozen=True, kw_only=True)
class CatalogModel:
    """A model of a catalog: its name, its files and its preset."""

    name: str
    source: str
    """Where the model comes from, in words for the user."""
    weights: CatalogFile
    adapters: Sequence[CatalogFile] = ()
    projector: CatalogFile | None = None
    preset: Preset = field(default_factory=Preset)
    created: int = 0
    template_elsewhere: str = ""
    """Set if the other program writes this model's prompts in code, to a clause that says so.

    Booster then needs a chat template in the file. If there is none, the clause is the cause given.
    """

    @property
    def files(self) -> Sequence[CatalogFile]:
        projectors = [self.projector] if self.projector else []
        return (self.weights, *self.adapters, *projectors)


class Catalog:
    """Models that another program keeps or publishes. Its methods block."""

    def installed(self) -> Sequence[CatalogModel]:
        """The models on this machine. Booster lists them, runs them in place and changes none."""
        return ()

    def look_up(self, reference: str) -> CatalogModel | None:
        """What to download for `booster pull`, or None if the reference is not of this catalog."""
        return None
