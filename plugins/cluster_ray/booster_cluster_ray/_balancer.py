"""Prefix-aware load balancing: a request goes where its prefix is cached, unless that is too busy.

The ingress has no tokenizer, so it identifies a prefix by a chained hash of blocks of text, and
remembers which target last served each hash. A target is a replica, or one of a model's pods.
"""

import itertools
import threading
from collections import Counter, OrderedDict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

from booster_core import GenerateRequest

Target = TypeVar("Target", bound=Hashable)

_BLOCK_LENGTH = 256  # characters, or tokens if the prompt is given as tokens
_RECENT_BLOCKS = 64
_REMEMBERED_PREFIXES = 100_000
_MIN_SHARED_LENGTH = 1024  # a shorter prefix of another conversation is not worth following
_LOAD_SLACK = 4  # a conversation stays on its target up to twice the lowest load, plus this


@dataclass(frozen=True)
class Prefix:
    """The hash of a prefix of a request, and that prefix's rough length in characters."""

    digest: int
    length: int


def prefixes_of(request: GenerateRequest) -> list[Prefix]:
    """Return the prefixes to look up and to remember, longest first.

    They end at the last 64 blocks, at the last 64 messages (where the conversation's earlier
    requests ended), and at blocks 1, 2, 4, 8 and so on (where a shared system text may end).
    """
    tools = tuple(tool.name for tool in request.tools)
    chained, length = hash((request.tenant, tools, request.history_tokens)), 0
    ends: list[tuple[int, int]] = []
    message_ends = []
    for block, size, ends_message in _blocks(request):
        chained = hash((chained, block))
        length += size
        ends.append((chained, length))
        if ends_message:
            message_ends.append(len(ends))
    last_blocks = range(1, len(ends) + 1)[-_RECENT_BLOCKS:]
    powers_of_two = [2**power for power in range(len(ends).bit_length())]
    chosen = {*last_blocks, *message_ends[-_RECENT_BLOCKS:], *powers_of_two}
    return [Prefix(*ends[number - 1]) for number in sorted(chosen, reverse=True)]


def _blocks(request: GenerateRequest) -> Iterator[tuple[object, int, bool]]:
    """Yield each block of the input, with its rough length and whether it ends a message."""

    def split(text: str | tuple[int, ...]) -> Iterator[tuple[object, int, bool]]:
        for start in range(0, len(text), _BLOCK_LENGTH):
            block = text[start : start + _BLOCK_LENGTH]
            yield block, len(block), False

    for file in request.files or ():
        yield from split(file.text)
    yield from split(request.prompt or request.prompt_tokens or "")
    for message in request.messages or ():
        yield from split(message.content)
        images = tuple(image.data or image.url for image in message.images)
        yield (message.role, images), 8 + _BLOCK_LENGTH * len(images), True


@dataclass(eq=False)
class Placement:
    """The routing state of one attempt at a call. Its load counts until the `with` block ends.

    It is passed as an argument of the call, which is how it reaches Serve's request router in this
    process. It pickles to None, so the replica never sees it.
    """

    balancer: "Balancer"
    prefixes: Sequence[Prefix] = ()
    load: int = 1
    """The number of sequences that the call takes."""
    avoid: set[Hashable] = field(default_factory=set)
    """The targets on which this call has failed. All its attempts share the set."""
    replica_sequences: int = 0
    """The capacity of each replica, which the request router has no other way to know."""
    target: Hashable | None = None
    is_released: bool = False
    tries: int = 0
    """How often Serve has asked the router for a replica."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.avoid.add(self.target)
        self.balancer.release(self)

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()


class Balancer:
    """The load of each target, and the target that has each prefix cached.

    It has a lock because the Engine's event loop and Serve's router run on different threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loads: Counter[Hashable] = Counter()
        self._cached: OrderedDict[int, tuple[Hashable, bool]] = OrderedDict()
        """For each prefix's hash: its last target, and whether it was a whole request."""
        self._last_new_conversation: dict[Any, int] = {}
        self._clock = itertools.count()

    def choose(self, placement: Placement, capacity: Mapping[Target, int]) -> Target:
        """Pick a target, given each one's number of sequences, and count the call's load there."""
        with self._lock:
            self._assign(placement, None)
            targets = [each for each in capacity if each not in placement.avoid] or list(capacity)
            loads = {target: self._loads[target] for target in targets}
            last_new = {each: self._last_new_conversation.get(each, -1) for each in capacity}
            self._last_new_conversation = last_new
            # Ties go round robin, so that conversations which begin on an idle cluster spread too.
            chosen = min(targets, key=lambda each: (loads[each] / capacity[each], last_new[each]))
            cached, same_conversation = self._find_cached(placement.prefixes, targets)
            if cached is not None:
                even_load = loads[chosen] * capacity[cached] / capacity[chosen]
                max_load = 2 * even_load + _LOAD_SLACK if same_conversation else even_load + 1
                would_wait = loads[cached] >= capacity[cached] and loads[chosen] < capacity[chosen]
                if not would_wait and loads[cached] <= max_load:
                    chosen = cached
            if placement.prefixes and not (same_conversation and chosen == cached):
                last_new[chosen] = next(self._clock)
            self._assign(placement, chosen)
            self._remember(placement.prefixes, chosen)
            return chosen

    def release(self, placement: Placement) -> None:
        with self._lock:
            placement.is_released = True
            self._assign(placement, None)

    def _find_cached(
        self, prefixes: Sequence[Prefix], targets: Collection[Target]
    ) -> tuple[Target | None, bool]:
        """Return the target with the longest prefix, and whether it served this conversation."""
        hits = []
        for prefix in prefixes:
            target, was_request = self._cached.get(prefix.digest, (None, False))
            if target in targets:
                hits.append((prefix.length, target, was_request))
        if not hits:
            return None, False
        length, best, _ = hits[0]
        same_conversation = any(was_request and target == best for _, target, was_request in hits)
        if same_conversation or length >= _MIN_SHARED_LENGTH:
            return cast(Target, best), same_conversation
        return None, False

    def _remember(self, prefixes: Sequence[Prefix], target: Hashable) -> None:
        for prefix in prefixes:
            _, was_request = self._cached.pop(prefix.digest, (None, False))
            self._cached[prefix.digest] = target, was_request or prefix is prefixes[0]
        while len(self._cached) > _REMEMBERED_PREFIXES:
            self._cached.popitem(last=False)

    def _assign(self, placement: Placement, target: Hashable | None) -> None:
        """Move the call's load to `target`. Serve may still route a call that has been released."""
        if placement.target is not None:
            self._loads[placement.target] -= placement.load
            if not self._loads[placement.target]:
                del self._loads[placement.target]
        placement.target = None if placement.is_released else target
        if placement.target is not None:
            self._loads[target] += placement.load
