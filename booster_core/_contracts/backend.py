"""What hardware plugins supply: a forward pass over tokens, and a cache of sequences.

Batching, prefix reuse, sampling and stops live above this contract. The scheduler calls a backend
from one thread; only `Vocabulary.encode` is called from others.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidSettings
from .._fit.costs import Costs
from .._fit.fit import Fit, find_fit
from .._fit.footprint import read_footprint
from .._fit.tally import PYTHON_BYTES, Tally
from .._hardware.machine import Gpu
from .._home import home
from .._models.model_file import ModelFile, read_model_file
from .settings import ModelSettings

Logits = NDArray[np.float32]


class CacheFull(Exception):
    """The batch does not fit in the cache, and nothing was changed."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Media:
    """A piece of an image, which is computed whole and takes the place of `cells` tokens."""

    cells: int
    content: Any
    """Whatever the backend needs to compute it."""


@dataclass(frozen=True, kw_only=True)
class Span:
    """Tokens to append to the sequence `seq`. A batch has at most one span for each sequence."""

    seq: int
    start: int
    """How many tokens the sequence holds already."""
    tokens: Sequence[int]
    logits: int
    """For how many of the last tokens to return logits."""
    media: Media | None = None
    """If given, `tokens` only stand in for its cells, and are not ids. No logits are asked for."""
    long_rope: bool = False
    """Whether the sequence, with all its known tokens, is past `Limits.short_rope_tokens`."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    context: int
    """The most tokens that one sequence can hold, which may be more than the settings ask."""
    cache_tokens: int
    """Tokens in all sequences together."""
    sequences: int = 1
    """Sequences are numbered from 0 up to this."""
    batch_tokens: int = 512
    draft_tokens: int = 0
    """The longest draft: `truncate` can take back this many tokens of the span just run."""
    draft_cost: float = 0.35
    """A cautious guess at what each drafted token adds to one stream's step, as a share of it."""
    short_rope_tokens: int = 0
    """For a LongRoPE model, such as Phi-3: the longest sequence that takes the short RoPE factors.

    A longer one takes the long factors from its first token on. So the scheduler shares no prefix
    between the two kinds, and computes a sequence again when it grows past this length.
    """


@dataclass(frozen=True, kw_only=True, eq=False)
class Vocabulary:
    pieces: Sequence[bytes]
    """Each token's text, with real spaces. It may be part of a UTF-8 character."""
    encode: Callable[[str], list[int]]
    """Text to ids, matching control and added tokens and adding no BOS. Thread-safe."""
    end_tokens: frozenset[int] = frozenset()
    """Those that end an answer."""
    control_tokens: frozenset[int] = frozenset()
    """Those that structure a prompt and are never shown."""
    added_tokens: frozenset[int] = frozenset()
    """Others that `encode` matches whole, such as `<tool_call>`."""
    banned_tokens: frozenset[int] = frozenset()
    """Those that the model's makers say never to generate."""
    scores: Sequence[float] = ()
    """Higher for more frequent tokens. Empty where ids follow frequency, as in byte-level BPE."""
    bos: int | None = None
    eos: int | None = None
    wants_bos: bool = False
    """Whether prompts must begin with `bos`."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a model fits this machine, as `booster fit` shows it."""

    owners: Sequence[int | None]
    """Each layer's place in `BackendSetup.gpus`, or None for the CPU. The output is the last."""
    pages: bool
    """Whether the weights are larger than memory, and so must be read from the file as needed."""
    token_bytes: int
    """One cached token in all layers."""
    spare_bytes: int
    """The main memory that a backend may take besides, for speed."""

    @property
    def gpu_layers(self) -> int:
        return sum(owner is not None for owner in self.owners)


@dataclass(frozen=True, kw_only=True)
class BackendSetup:
    """What a backend is loaded with. It honours each setting or raises InvalidSettings."""

    file: ModelFile
    settings: ModelSettings
    threads: int
    """`settings.threads`, else the cores that this process may use."""
    free_bytes: int
    """The main memory that this process may still use, before the weights are loaded."""
    options: Any
    """`settings.backend_options`, as the model that the backend registered."""
    least_context: int = 0
    """What a waiting request needs of `limits.context`. `plan_cache` sees to it."""
    costs: Costs = field(default_factory=Costs)
    """What the backend's own `costs` returned."""
    gpus: Sequence[Gpu] = ()
    """What its own `gpus` returned."""

    @property
    def cache_folder(self) -> Path:
        """For what can be made again, such as compiled kernels. It may not exist yet."""
        return home() / "cache"

    @cached_property
    def projector_file(self) -> ModelFile | None:
        """What the header of `settings.projector` says."""
        return read_model_file(self.settings.projector) if self.settings.projector else None

    @cached_property
    def adapter_files(self) -> Sequence[ModelFile]:
        """What the headers of `settings.adapters` say."""
        return [read_model_file(path) for path in self.settings.adapters]

    @cached_property
    def layout(self) -> Layout:
        fit = self._fit
        return Layout(
            owners=fit.owners,
            pages=fit.pages,
            token_bytes=fit.tally.token_bytes,
            spare_bytes=fit.spare_bytes,
        )

    @cached_property
    def _fit(self) -> Fit:
        tally = Tally(read_footprint(self.file, self.settings), self.costs, self.settings)
        return find_fit(tally, self.free_bytes + PYTHON_BYTES, self.gpus, self.least_context)

    def plan_cache(
        self,
        *,
        trained_context: int | None = None,
        token_bytes: int | None = None,
        most_tokens: int = 1 << 30,
    ) -> Limits:
        """The limits that the settings ask for, with free memory deciding what they leave open.

        The header tells the longest context and a cached token's size, unless they are given.
        `most_tokens` is what a driver allows. Raises InvalidSettings if the model does not fit.
        """
        fit, costs = self._fit, self.costs
        costs = replace(
            costs,
            longest_context=trained_context or costs.longest_context,
            token_bytes=costs.token_bytes if token_bytes is None else token_bytes,
        )
        if costs != self.costs or most_tokens < fit.cache_tokens:
            tally = replace(fit.tally, costs=costs)
            fit = find_fit(tally, fit.free_bytes, self.gpus, self.least_context, most_tokens)
        if fit.problem:
            raise InvalidSettings(fit.problem)
        return Limits(
            context=fit.context,
            cache_tokens=fit.cache_tokens,
            sequences=self.settings.sequences,
            batch_tokens=min(self.settings.batch_tokens, fit.cache_tokens),
        )


class Backend(ABC):
    """A loaded model, which lives as long as its process.

    One that holds a single sequence and cannot rewind is legal.
    """

    limits: Limits
    vocabulary: Vocabulary
    device: str = "CPU"
    """Where it runs, in a few words for people."""
    on_gpu: bool = False

    @abstractmethod
    def forward(self, spans: Sequence[Span]) -> Logits:
        """Run all spans as one batch, or raise CacheFull.

        Returns the logits asked for, one row each, in the order of the spans. The caller may
        change them, and is done with them by the next call. Any other exception ends the worker.
        """

    @abstractmethod
    def truncate(self, seq: int, n: int) -> None:
        """Keep the first `n` tokens of a sequence.

        `n` is 0, came from `reusable`, or takes back part of a draft.
        """

    def reusable(self, seq: int, n: int) -> int:
        """The longest prefix, of at most `n` tokens, that a sequence can be continued from.

        It changes nothing. Recurrent and sliding-window models cannot go back to every point.
        """
        return 0


@dataclass(frozen=True)
class Passage:
    """One input of an Encoder, with the tokens that frame it."""

    tokens: Sequence[int]
    first_segment: int
    """How many of them belong to the first text of a pair. All, if there is no pair."""


class Encoder(ABC):
    """A loaded model whose `task` is to embed or rerank. A backend's factory returns one for it."""

    limits: Limits
    """`context` is the longest passage. A batch has up to `sequences` and `batch_tokens`."""
    vocabulary: Vocabulary
    device: str = "CPU"
    on_gpu: bool = False
    dimensions: int
    """The width of a row: 1 for a reranker."""

    @abstractmethod
    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        """Add the model's own tokens to a text, or to a query and a document. Thread-safe."""

    @abstractmethod
    def encode(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        """A row for each: its pooled vector, not normalized, or a reranker's score from 0 to 1.

        A passage longer than `batch_tokens` comes alone. An exception ends the worker.
        """


@runtime_checkable
class Seeing(Protocol):
    """A backend that has loaded `settings.projector`, and so takes images.

    A batch has at most one span of media, which may be longer than `batch_tokens`. Lengths are
    counted in cells, whatever positions the model gives them. A sequence that `truncate`, `fork`
    or `load` leaves ending inside a piece of media is cut back to before it, if it is continued.
    """

    def read_image(self, pixels: NDArray[np.uint8]) -> Sequence[int | Media]:
        """The tokens and media that stand for an image of shape (height, width, 3), in RGB.

        It is called from other threads, also for images that turn out to be cached, so it leaves
        running the projector to `forward`. It raises InvalidRequest for an image it cannot take.
        """


@runtime_checkable
class Forking(Protocol):
    """A backend that can share a prefix between sequences."""

    def fork(self, source: int, target: int, n: int) -> None:
        """Give the empty `target` the first `n` tokens of `source`, at no cost in cache as a rule.

        `n` came from `reusable`.
        """


@runtime_checkable
class Checkpointing(Protocol):
    """A backend that can go back only to points that were marked as it passed them."""

    def checkpoint(self, seq: int) -> None:
        """Let `reusable` return the sequence's present length later on, as memory allows.

        Going back to it may take room in the cache. Without that room `truncate` and `fork` leave
        the sequence that they were to change empty, and raise CacheFull.
        """


@runtime_checkable
class Saving(Protocol):
    """A backend whose cached tokens can leave the cache and come back, in a later process too."""

    state_format: str
    """All that saved state depends on besides the model's file: the build, the cache type."""
    saves_parts: bool
    """Whether any range can be saved, and cut once loaded. If not, only whole sequences are."""

    def save(self, seq: int, start: int, end: int) -> memoryview:
        """A copy of the state of those tokens. A whole sequence includes its checkpoints."""

    def state_bytes(self, seq: int) -> int:
        """About what `save` would take for the whole sequence."""

    def load(self, seq: int, start: int, state: memoryview) -> None:
        """Append a saved part to a sequence that holds the `start` tokens before it.

        Raises CacheFull, or ValueError for state that it cannot use, having changed nothing.
        """
