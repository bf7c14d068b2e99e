"""What hardware plugins supply: a forward pass over tokens, and a KV cache of sequences.

Batching, prefix reuse, sampling and stops live above this contract. The scheduler calls a backend
from one thread; only `Vocabulary.encode` is called from others.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]


class CacheFull(Exception):
    """The batch does not fit in the KV cache, and nothing was changed."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Media:
    """A chunk of an image, which is computed whole and takes `cells` positions in a sequence."""

    cells: int
    content: Any
    """Whatever the backend's vision encoder needs to compute the chunk."""


@dataclass(frozen=True, kw_only=True)
class Span:
    """Tokens to append to the sequence `seq`. A batch has at most one span for each sequence."""

    seq: int
    start: int
    """How many tokens the sequence holds already."""
    tokens: Sequence[int]
    logits: int
    """For how many of the last tokens to return logits. To score a prompt, it may be for all."""
    media: Media | None = None
    """If given, `tokens` are placeholders for this chunk, and not ids. No logits are asked for."""
    long_rope: bool = False
    """Whether the sequence, with all its known tokens, is past `Limits.short_rope_tokens`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Shortlist:
    """The highest logits of one row. Every token that is left out has a strictly lower logit."""

    tokens: NDArray[np.integer[Any]]
    """At least one, and in any order, which may vary from run to run."""
    logits: Logits
    temperature: float
    total_weight: float
    """The sum of `exp((logit - best logit) / temperature)` over the whole row, to within 0.01%."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a loaded backend can hold and run at once."""

    context: int
    """The most tokens that one sequence can hold, which may be more than the settings ask."""
    cache_tokens: int
    """The size of the KV cache, for all sequences together."""
    sequences: int = 1
    """Sequences are numbered from 0 up to this."""
    batch_tokens: int = 512
    """The most tokens in one forward pass."""
    draft_tokens: int = 0
    """The longest draft: `truncate` can take back this many tokens of the span just run.

    That span asked for the logits of each of them, and of the token before them.
    """
    draft_cost: float = 0.35
    """A cautious guess at what each drafted token adds to a decode step, as a share of it."""
    short_rope_tokens: int = 0
    """For a LongRoPE model, such as Phi-3: the longest sequence that takes the short RoPE factors.

    A longer sequence takes the long factors from its first token on. So the scheduler shares no
    prefix between the two kinds, and computes a sequence again when it grows past this length.
    """


@dataclass(frozen=True, kw_only=True, eq=False)
class Vocabulary:
    """A model's tokens, and its tokenizer."""

    pieces: Sequence[bytes]
    """Each token's text, with real spaces. It may be part of a UTF-8 character."""
    encode: Callable[[str], list[int]]
    """Text to ids, matching control and added tokens and adding no BOS. Thread-safe."""
    end_tokens: frozenset[int] = frozenset()
    """The tokens that end an answer."""
    control_tokens: frozenset[int] = frozenset()
    """The tokens that structure a prompt and are never shown."""
    added_tokens: frozenset[int] = frozenset()
    """Other tokens that `encode` matches whole, such as `<tool_call>`."""
    banned_tokens: frozenset[int] = frozenset()
    """The tokens that the model's makers say never to generate."""
    scores: Sequence[float] = ()
    """Higher for more frequent tokens. Empty where ids follow frequency, as in byte-level BPE."""
    bos: int | None = None
    eos: int | None = None
    wants_bos: bool = False
    """Whether prompts must begin with `bos`."""


class Backend(ABC):
    """A loaded model, which lives as long as its process.

    A backend that holds a single sequence and cannot rewind is legal.
    """

    limits: Limits
    vocabulary: Vocabulary
    device: str = "CPU"
    """Where the model runs, in a few words for people."""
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

        This changes nothing. Recurrent and sliding-window models cannot go back to every point.
        """
        return 0


@runtime_checkable
class Seeing(Protocol):
    """A backend that has loaded `settings.projector`, and so takes images.

    A batch has at most one span of media, which may be longer than `batch_tokens`. Lengths are
    counted in `Media.cells`, whatever positions the model gives them. If `truncate`, `fork` or
    `load` leave a sequence ending inside a chunk, the core cuts that chunk off before going on.
    """

    def read_image(self, pixels: NDArray[np.uint8]) -> Sequence[int | Media]:
        """The tokens and media that stand for an image of shape (height, width, 3), in RGB.

        It is called from other threads, also for images that turn out to be cached, so it leaves
        running the projector to `forward`. It raises InvalidRequest for an image it cannot take.
        """


@runtime_checkable
class Shortlisting(Protocol):
    """A backend that can keep its logits on the device, and hand over only the highest."""

    def forward_shortlists(
        self, spans: Sequence[Span], temperatures: Sequence[float]
    ) -> Sequence[Shortlist | None]:
        """Like `forward`, with a positive temperature for each span and a result for each row.

        A row that has no shortlist, as with NaNs or thousands of ties, gets None.
        """

    def whole_logits(self, row: int) -> Logits:
        """One row of the last `forward_shortlists`, which the caller may change.

        Other methods may have been called since that pass, but no other pass has run.
        """


@runtime_checkable
class Drafting(Protocol):
    """A backend that drafts by itself, with the model's multi-token-prediction (MTP) head."""

    def guess(self, seq: int, token: int) -> Iterator[tuple[int, float]]:
        """Yield what may follow the sequence and then `token`, as `Guesser.guess` does.

        This changes no sequence, and may yield nothing. The caller is done with the logits of the
        last pass, and drops the iterator before it calls any other method.
        """


@runtime_checkable
class Forking(Protocol):
    """A backend that can share a prefix between sequences."""

    def fork(self, source: int, target: int, n: int) -> None:
        """Give the empty `target` the first `n` tokens of `source`, as a rule without copying.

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
    """A backend whose cached tokens can leave the KV cache and come back, even after a restart."""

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
