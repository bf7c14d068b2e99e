"""A job, and how far the scheduler has got with it."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from .._contracts.backend import Logits, Media
from .._contracts.errors import BoosterError
from .._contracts.prefix_store import Origin
from .slot import Slot
from .speculator import Stream

_NEAR_TOKENS = 16
_FORCED_TOKENS = 64


class Job(Protocol):
    """One answer in the making. None of its methods raises."""

    request: Hashable
    tenant: str
    origin: Origin
    tokens: list[int]
    """The prompt, then the output so far."""
    media: Mapping[int, Media]
    """By where each begins in `tokens`."""
    max_length: int
    """The most that `tokens` can come to."""
    repeatable: bool
    """Alone, it must get the same batches each time, whatever the timing and earlier work."""

    def start(self, cached_tokens: int) -> None:
        """It has a sequence for the first time."""

    def advance(self, logits: Logits) -> bool:
        """Append one token or more and return True, or end and return False."""

    def fail(self, error: BoosterError) -> None: ...


@dataclass(eq=False)
class Run:
    job: Job
    prompt_length: int
    slot: Slot | None = None
    stream: Stream | None = None
    started: bool = False
    leader: "Run | None" = None
    """An older run with which it shares its first `shared` tokens."""
    shared: int = 0
    checkpoints: set[int] = field(default_factory=set)
    """The lengths at which to take one."""
    rope: Literal["short", "long"] | None = None
    """Which of a LongRoPE model's two sets of factors it is computed with."""
    admitted_at: float = 0.0
    admitted_step: int = 0
    paused_at: float = 0.0
    computed_before_pause: int = 0
    catch_up_s: float | None = 0.0
    """How long it took to get past that again, once it was admitted. None until it has."""

    @property
    def cache_scope(self) -> str:
        """Cached prefixes are shared only within one tenant and one set of RoPE factors."""
        return f"{self.rope} {self.job.tenant}" if self.rope else self.job.tenant

    @property
    def computed(self) -> int:
        return len(self.slot.tokens) if self.slot else 0

    @property
    def gap(self) -> int:
        return len(self.job.tokens) - self.computed

    @property
    def is_answering(self) -> bool:
        """Whether its gap is its last token, or a few that a grammar forced."""
        return self.gap <= (_FORCED_TOKENS if self.stream else 1)

    @property
    def next_media(self) -> Media | None:
        return self.job.media.get(self.computed)

    @property
    def whole_length(self) -> int:
        """What is computed, less any piece of media that it ends in the middle of."""
        n = self.computed
        return next((at for at, piece in self.job.media.items() if at < n < at + piece.cells), n)

    @property
    def stride(self) -> int:
        """The most tokens that its next span may have."""
        stops = [len(self.job.tokens), *self.checkpoints, *self.job.media]
        if self.job.repeatable:
            # A repeat finds its prompt cached and computes the last token alone. So must this.
            stops.append(self.prompt_length - 1)
        return min(stop for stop in stops if stop > self.computed) - self.computed


def turn_ends(prompt: list[int], end_tokens: Collection[int]) -> set[int]:
    """Where a later prompt is likely to part from this one.

    That is after the system text, the last answer and the last question. What a template adds
    after those, it may word differently once the answer is history.
    """
    ends = [at for at, token in enumerate(prompt[:-1], 1) if token in end_tokens]
    if not ends or len(prompt) - ends[-1] > _NEAR_TOKENS:
        ends.append(len(prompt) - 1)
    return {ends[0], *ends[-2:]}
