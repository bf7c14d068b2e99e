"""Guesses with a smaller model of the same vocabulary, which runs in the same process."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
from pydantic import Field

from booster_core._contracts.backend import CacheFull, Logits, Span
from booster_core._contracts.data import Data
from booster_core._contracts.drafter import Drafter, DrafterSetup, Guesser, GuesserSetup
from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.prefix_store import Origin
from booster_core._contracts.settings import ModelSettings
from booster_core._worker.prefix_cache import PrefixCache
from booster_core._worker.slot import Slot, common_prefix

# It reads a long prompt over several steps, so that no stream waits for all of it.
_CATCH_UP_TOKENS = 128


class ModelOptions(Data):
    model: str = Field(min_length=1)


class ModelDrafter(Drafter):
    def __init__(self, setup: DrafterSetup) -> None:
        file = setup.draft_file
        assert file  # the core has read the one that the options name
        name = file.path.stem
        trained = file.trained_context or setup.limits.context
        context = min(setup.settings.context or setup.limits.context, trained)
        shared = {"backend", "threads", "gpus", "sequences"}
        self.backend = setup.load_backend(
            ModelSettings(
                model=str(file.path),
                cache_tokens=min(setup.limits.cache_tokens, 2 * context),
                batch_tokens=_CATCH_UP_TOKENS,
                **setup.settings.model_dump(include=shared),
            )
        )
        ours, theirs = self.backend.vocabulary, setup.vocabulary
        # Models of one family differ in their padding and their spare tokens.
        self.size = min(len(ours.pieces), len(theirs.pieces))
        unlike = sum(a != b for a, b in zip(ours.pieces, theirs.pieces, strict=False))
        if max(unlike, abs(len(ours.pieces) - len(theirs.pieces))) > self.size / 100:
            raise InvalidSettings(
                f"the draft model {name} has another vocabulary; choose a smaller model of the "
                "same family, or leave out --draft-model"
            )
        if not self.backend.limits.draft_tokens:
            raise InvalidSettings(
                f"the draft model {name} cannot take back a wrong guess, as recurrent models "
                "cannot; choose another, or leave out --draft-model"
            )
        self.cache = PrefixCache(self.backend)

    def start(self, setup: GuesserSetup) -> Guesser | None:
        # What it has cached, and so its guess at a near-tie, depends on earlier work.
        return None if setup.repeatable else _ModelGuesser(self, setup)

    def forget(self, labels: Set[str]) -> None:
        self.cache.forget(labels)


class _ModelGuesser(Guesser):
    def __init__(self, drafter: ModelDrafter, setup: GuesserSetup) -> None:
        self._backend, self._cache, self._size = drafter.backend, drafter.cache, drafter.size
        self._tenant, self._origin = setup.tenant, Origin(setup.labels)
        self._slot: Slot | None = None
        self._sure = 0  # how many of the slot's tokens are not guesses

    def guess(self, tokens: Sequence[int]) -> Iterator[tuple[int, float]]:
        if self._slot is None:
            if not self._cache.has_idle:
                return
            self._slot = self._cache.claim(list(tokens), self._tenant, self._origin)
            self._sure = len(self._slot.tokens)
        slot, sure = self._slot, min(self._sure, len(tokens) - 1)
        sure += common_prefix(slot.tokens[sure:], tokens[sure:-1])
        self._cache.cut(slot, self._backend.reusable(slot.seq, sure))
        fresh = tokens[len(slot.tokens) :][: self._backend.limits.batch_tokens]
        logits = self._feed(slot, fresh)
        self._sure = len(slot.tokens)
        while logits is not None and len(slot.tokens) >= len(tokens):
            best = int(logits.argmax())
            likely = logits[logits > logits[best] - 8]
            if not len(likely):  # not a number
                return
            yield best, min(1 / float(np.exp(likely - logits[best]).sum()), 1)
            logits = self._feed(slot, [best])

    def finish(self, tokens: Sequence[int]) -> None:
        if self._slot:
            self._cache.release(self._slot)

    def _feed(self, slot: Slot, tokens: Sequence[int]) -> Logits | None:
        """None if the draft model has no room for them, or lacks one of them."""
        if (
            len(slot.tokens) + len(tokens) > self._backend.limits.context
            or max(tokens) >= self._size
        ):
            return None
        while True:
            try:
                span = Span(seq=slot.seq, start=len(slot.tokens), tokens=tokens, logits=1)
                logits: Logits = self._backend.forward([span])[0, : self._size]
            except CacheFull:
                if not self._cache.evict():
                    return None
            else:
                slot.tokens += tokens
                return logits
