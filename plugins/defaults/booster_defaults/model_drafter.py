"""Speculative decoding with a draft model: a smaller model of the same vocabulary."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
from pydantic import Field

from booster_core import (
    Backend,
    CacheFull,
    Checkpointing,
    Drafter,
    DrafterSetup,
    Guesser,
    GuesserSetup,
    InvalidSettings,
    ModelSettings,
    Shortlisting,
    Span,
)
from booster_core._contracts.prefix_store import Origin, Slot
from booster_core._contracts.validation import Data
from booster_core._worker.prefix_cache import PrefixCache, common_prefix

# The draft model prefills a long prompt over several steps, so that no stream waits for all of it.
_PREFILL_CHUNK_TOKENS = 128


class ModelOptions(Data):
    """The path or the stored name of the draft model."""

    model: str = Field(min_length=1)


class ModelDrafter(Drafter):
    """Runs the draft model in the target model's process, with a prefix cache of its own."""

    def __init__(self, setup: DrafterSetup) -> None:
        file = setup.draft_file
        assert file  # the core has read the header that the options name
        name = file.path.stem
        trained = file.trained_context or setup.limits.context
        context = min(setup.settings.context or setup.limits.context, trained)
        shared = {"backend", "threads", "gpus", "sequences"}
        self.backend = setup.load_backend(
            ModelSettings(
                model=str(file.path),
                cache_tokens=min(setup.limits.cache_tokens, 2 * context),
                drafters={},  # so that it loads no MTP head
                batch_tokens=_PREFILL_CHUNK_TOKENS,
                **setup.settings.model_dump(include=shared),
            )
        )
        draft, target = self.backend.vocabulary.pieces, setup.vocabulary.pieces
        # Models of one family differ in their padding and their spare tokens.
        self.vocabulary_size = min(len(draft), len(target))
        unlike = sum(a != b for a, b in zip(draft, target, strict=False))
        if max(unlike, abs(len(draft) - len(target))) > self.vocabulary_size / 100:
            raise InvalidSettings(
                f"the draft model {name} has another vocabulary; choose a smaller model of the "
                "same family, or leave out --draft-model"
            )
        if not _takes_back_guesses(self.backend):
            raise InvalidSettings(
                f"the draft model {name} cannot take back a wrong guess, as recurrent models "
                "cannot; choose another, or leave out --draft-model"
            )
        self.cache = PrefixCache(self.backend)

    def start(self, setup: GuesserSetup) -> Guesser | None:
        # The draft model's KV cache, and so its guess at a near-tie, depends on earlier work.
        return None if setup.repeatable else _ModelGuesser(self, setup)

    def forget(self, labels: Set[str]) -> None:
        self.cache.forget(labels)


def _takes_back_guesses(backend: Backend) -> bool:
    """Each guess is a pass of its own, and a recurrent model can undo only part of its last."""
    if not backend.limits.draft_tokens:
        return False
    if not isinstance(backend, Checkpointing):
        return True
    backend.forward([Span(seq=0, start=0, tokens=[0, 0], logits=1)])
    can_rewind = backend.reusable(0, 1) == 1
    backend.truncate(0, 0)
    return can_rewind


class _ModelGuesser(Guesser):
    """Decodes greedily in one of the draft model's slots."""

    def __init__(self, drafter: ModelDrafter, setup: GuesserSetup) -> None:
        self._backend, self._cache = drafter.backend, drafter.cache
        self._shortlisting = self._backend if isinstance(self._backend, Shortlisting) else None
        self._vocabulary_size = drafter.vocabulary_size
        self._tenant, self._origin = setup.tenant, Origin(setup.labels)
        self._slot: Slot | None = None
        self._num_verified = 0  # how many of the slot's tokens are not guesses

    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        if self._slot is None:
            if not self._cache.idle:
                return
            self._slot = self._cache.claim(list(tokens), self._tenant, self._origin)
            self._num_verified = len(self._slot.tokens)
        # Keep the accepted guesses, drop the rest, and compute the tokens that are new.
        slot = self._slot
        kept = min(self._num_verified, len(tokens) - 1)
        kept += common_prefix(slot.tokens[kept:], tokens[kept:-1])
        self._cache.truncate(slot, self._backend.reusable(slot.id, kept))
        chunk = tokens[len(slot.tokens) :][: self._backend.limits.batch_tokens]
        guess = self._forward(slot, chunk)
        self._num_verified = len(slot.tokens)
        while guess and len(slot.tokens) >= len(tokens):
            yield guess
            guess = self._forward(slot, [guess[0]])

    def finish(self, tokens: Sequence[int]) -> None:
        if self._slot:
            self._cache.release(self._slot)

    def _forward(self, slot: Slot, tokens: Sequence[int]) -> tuple[int, float] | None:
        """The next guess. None if the draft model has no room for the tokens, or lacks one."""
        is_too_long = len(slot.tokens) + len(tokens) > self._backend.limits.context
        if is_too_long or max(tokens) >= self._vocabulary_size:
            return None
        span = Span(seq=slot.id, start=len(slot.tokens), tokens=tokens, logits=1)
        while True:
            try:
                guess = self._best_after(span)
            except CacheFull:
                if not self._cache.evict():
                    return None
            else:
                slot.tokens += tokens
                return guess

    def _best_after(self, span: Span) -> tuple[int, float] | None:
        """The likeliest token that the target model has too, and its probability."""
        if self._shortlisting:
            (shortlist,) = self._shortlisting.forward_shortlists([span], [1.0])
            if shortlist and shortlist.total_weight >= 1:  # which NaN is not
                best = int(shortlist.tokens[shortlist.logits.argmax()])
                if best < self._vocabulary_size:
                    return best, 1 / shortlist.total_weight
            row = self._shortlisting.whole_logits(0)
        else:
            row = self._backend.forward([span])[0]
        logits = row[: self._vocabulary_size]
        best = int(logits.argmax())
        likely = logits[logits > logits[best] - 8]  # the others add little to the softmax
        if not len(likely):  # the logits are not numbers
            return None
        return best, min(1 / float(np.exp(likely - logits[best]).sum()), 1)
