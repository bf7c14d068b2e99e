"""What the scheduler runs: a completion, and the scheduler's own state for it."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Literal, NamedTuple, Protocol

from .._contracts.backend import Logits, Media, Shortlist, Span
from .._contracts.errors import BoosterError
from .._contracts.prefix_store import Origin, Slot
from .prompt_logprobs import PromptScorer
from .speculator import DecodeState

_MOST_FORCED_TOKENS = 64  # that still count as a decode, where a grammar forced them
_MOST_TOKENS_AFTER_TURN = 16  # with which a chat template opens the next answer


class DeviceRow(NamedTuple):
    """A row of logits that is still on the device. It can be fetched until the next pass."""

    shortlist: Shortlist | None
    fetch: Callable[[], Logits]


class Completion(Protocol):
    """One choice of a request, as the scheduler sees it. None of its methods raises."""

    request: Hashable
    tenant: str
    origin: Origin
    tokens: list[int]
    """The prompt, then the output so far. The list grows in place."""
    media: Mapping[int, Media]
    """The pieces of images, by where each begins in `tokens`."""
    max_length: int
    """The most that `tokens` can grow to."""
    repeatable: bool
    """When it runs alone it must get the same batches each time, whatever happened before."""
    uses_cache: bool
    """Whether it may reuse the prefixes of other requests, and leave its own for them."""
    shortlist_temperature: float | None
    """The temperature for its shortlists, or None if it never uses one."""
    scorer: PromptScorer | None
    """What takes the rows of its prompt, if their logprobs are wanted."""

    def needs_whole_row(self) -> bool:
        """Whether a shortlist would be of no use for the next token."""

    def start(self, cached_tokens: int) -> None:
        """Called once, when the completion first has a slot."""

    def advance(self, row: Logits | DeviceRow) -> bool:
        """Append one token or more and return True, or end and return False."""

    def fail(self, error: BoosterError) -> None: ...


class SequenceState:
    """How far the scheduler has got with one completion."""

    def __init__(self, completion: Completion) -> None:
        self.completion = completion
        self.tokens = completion.tokens
        self.tenant = completion.tenant
        self.request = completion.request
        self.scorer = completion.scorer
        self.prompt_length = len(completion.tokens)
        self.started = False
        self.slot: Slot | None = None
        self.decoding: DecodeState | None = None  # set by its first token after each admission
        self.prefix_source: SequenceState | None = None  # an older sequence that begins alike
        self.num_shared = 0  # the tokens in common with the prefix source
        self.checkpoints: set[int] = set()  # the lengths at which to take a checkpoint
        self.rope: Literal["short", "long"] | None = None  # the factors of a LongRoPE model
        self.admitted_at = 0.0
        self.admitted_step = 0
        self.preempted_at = 0.0
        self.num_computed_before_preemption = 0
        self.catch_up_s: float | None = 0.0  # the time to recompute those; None until that is done

    @property
    def cache_scope(self) -> str:
        """Cached prefixes are shared only within one tenant and one set of RoPE factors."""
        scope = f"{self.rope} {self.tenant}" if self.rope else self.tenant
        if self.completion.uses_cache:
            return scope
        return f"{scope}\0{self.request}"  # only the choices of this request have this scope

    @property
    def num_computed(self) -> int:
        return len(self.slot.tokens) if self.slot else 0

    @property
    def num_uncomputed(self) -> int:
        return len(self.tokens) - self.num_computed

    @property
    def is_scoring(self) -> bool:
        """Whether some logprobs of its prompt are still to be computed."""
        return self.scorer is not None and not self.scorer.is_done

    @property
    def first_needed_row(self) -> int:
        """The first position whose logits are needed. Only the tokens before it may be cached."""
        if self.scorer and self.is_scoring:
            return self.scorer.num_scored - 1
        return len(self.tokens) - 1

    def shareable_with(self, other: "SequenceState", num_common: int) -> int:
        """How many of the tokens in common this one need not compute, once the other has."""
        last = self.first_needed_row
        if self.scorer and self.is_scoring:
            last = max(last, min(num_common, self.scorer.will_learn_from(other.scorer)) - 1)
        return min(num_common, last)

    @property
    def is_decode(self) -> bool:
        """Whether only the last token is uncomputed, or a few tokens that a grammar forced."""
        return self.num_uncomputed <= (_MOST_FORCED_TOKENS if self.decoding else 1)

    @property
    def next_media(self) -> Media | None:
        return self.completion.media.get(self.num_computed)

    def start_of_split_media(self) -> int | None:
        """Where a piece of media begins, if the computed tokens end in the middle of it."""
        for start, piece in self.completion.media.items():
            if start < self.num_computed < start + piece.cells:
                return start
        return None

    def longest_chunk(self, most_rows: int) -> int:
        """The most tokens that the next prefill chunk may have, with that many rows of logits."""
        stops = [len(self.tokens), self.first_needed_row + most_rows]
        stops += [*self.checkpoints, *self.completion.media]
        if self.completion.repeatable:
            # A repeat finds its prompt cached and computes the last token alone, so do that now.
            stops.append(self.prompt_length - 1)
        return min(stop for stop in stops if stop > self.num_computed) - self.num_computed

    def span(self, count: int) -> Span:
        """The next `count` uncomputed tokens, followed by any draft tokens."""
        assert self.slot
        start = self.num_computed
        draft = self.decoding.draft if self.decoding else None
        drafted = draft.tokens[: draft.num_scheduled] if draft else []
        return Span(
            seq=self.slot.id,
            start=start,
            tokens=self.tokens[start : start + count] + drafted,
            logits=max(start + count + len(drafted) - self.first_needed_row, 0),
            media=self.next_media,
            long_rope=self.rope == "long",
        )


def turn_ends(prompt: list[int], end_tokens: Collection[int]) -> set[int]:
    """The lengths at which a later prompt is likely to diverge from this one.

    They are the ends of the system text, the last answer and the last question. A template may
    word what it adds after those differently once the answer is history.
    """
    ends = [at for at, token in enumerate(prompt[:-1], 1) if token in end_tokens]
    if not ends or len(prompt) - ends[-1] > _MOST_TOKENS_AFTER_TURN:
        ends.append(len(prompt) - 1)
    return {ends[0], *ends[-2:]}
