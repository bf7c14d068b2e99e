"""One answer: takes logits from the scheduler and emits events."""

import logging
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._contracts.backend import Logits, Media, Vocabulary
from .._contracts.errors import BoosterError
from .._contracts.events import Event, Finished, Logprob, Reason, Started, Usage
from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest
from .._contracts.sampler import Picker
from .._text.composer import Composer
from .._text.form import Form

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A request that passed every check, as all its choices need it."""

    request: GenerateRequest
    model: str
    vocabulary: Vocabulary
    prompt: list[int]
    text: str
    dropped_messages: int
    sampler: str | None
    max_tokens: int
    form: Form
    media: Mapping[int, Media]
    bias_tokens: NDArray[np.intp]
    bias: Logits
    pickers: Sequence[Picker]
    seeded: bool
    arrived: float


class Generation:
    """The scheduler's Job."""

    def __init__(
        self,
        request: Hashable,
        origin: Origin,
        plan: Plan,
        choice: int,
        emit: Callable[[Event | BoosterError], None],
    ) -> None:
        self.request = request
        self.origin = origin
        self.tenant = plan.request.tenant
        self.tokens = list(plan.prompt)
        self.max_length = len(plan.prompt) + plan.max_tokens
        self.media = plan.media
        self.repeatable = plan.seeded
        self._plan = plan
        self._choice = choice
        self._emit = emit
        self._output: list[int] = []
        self._composer = Composer(plan.form, plan.vocabulary, choice, emit)
        self._cached_tokens = 0
        self._started = self._first_token = 0.0

    def start(self, cached_tokens: int) -> None:
        self._cached_tokens = cached_tokens
        self._started = time.perf_counter()
        plan = self._plan
        self._emit(
            Started(
                model=plan.model,
                prompt_tokens=len(plan.prompt),
                dropped_messages=plan.dropped_messages,
            )
        )

    def advance(self, logits: Logits) -> bool:
        try:
            return self._advance(logits)
        except BoosterError as error:
            self.fail(error)
        except Exception as error:  # a faulty sampler costs its own request only
            logger.exception("sampling failed")
            self.fail(BoosterError(f"the sampler failed: {type(error).__name__}: {error}"))
        return False

    def fail(self, error: BoosterError) -> None:
        self._emit(error)

    def _advance(self, logits: Logits) -> bool:
        plan, composer = self._plan, self._composer
        raw = None if plan.request.logprobs is None else logits.copy()
        if plan.bias.size:
            logits[plan.bias_tokens] += plan.bias
        composer.restrict(logits)
        token = int(plan.pickers[self._choice](logits, self._output))
        if not 0 <= token < len(plan.vocabulary.pieces):
            raise BoosterError(f"the sampler chose {token}, which is not a token of this model")
        if not self._output:
            self._first_token = time.perf_counter()
        self._append(composer.take(token, None if raw is None else self._logprob(raw, token)))
        # Forced tokens are computed together in the next step. Only a logprob needs their logits.
        if raw is None and not composer.complete:
            for token in composer.forced():
                if len(self._output) < plan.max_tokens and not composer.complete:
                    self._append(composer.take(token))
        if not composer.complete and len(self._output) < plan.max_tokens:
            return True
        ending: Reason = "tool_calls" if composer.has_called else "stop"
        composer.close()
        self._finish(ending if composer.complete else "length", composer.stop)
        return False

    def _append(self, tokens: list[int]) -> None:
        tokens = tokens[: self._plan.max_tokens - len(self._output)]
        self._output += tokens
        self.tokens += tokens

    def _logprob(self, logits: Logits, token: int) -> Logprob:
        piece = self._plan.vocabulary.pieces[token]
        if self._plan.form.drops_first_space and not self._output:
            piece = piece.removeprefix(b" ")
        logits -= logits.max()
        logits -= np.log(np.exp(logits).sum())
        count = min(self._plan.request.logprobs or 0, len(logits))
        likeliest = np.argpartition(logits, -count)[-count:].tolist() if count else []
        top = tuple(
            Logprob(
                token=other, piece=self._plan.vocabulary.pieces[other], logprob=float(logits[other])
            )
            for other in sorted(likeliest, key=lambda other: (-logits[other], other))
        )
        return Logprob(token=token, piece=piece, logprob=float(logits[token]), top=top)

    def _finish(self, reason: Reason, stop: str | None) -> None:
        usage = Usage(
            prompt_tokens=len(self._plan.prompt),
            cached_tokens=self._cached_tokens,
            output_tokens=len(self._output),
            queue_s=self._started - self._plan.arrived,
            prompt_s=self._first_token - self._started,
            output_s=time.perf_counter() - self._first_token,
            reasoning_tokens=self._composer.reasoning_tokens,
        )
        logger.info(
            "%s, request %s: %d prompt tokens (%d cached) in %.3f s, after %.3f s in the queue; "
            "%d tokens by %s in %.3f s; %s",
            *(self._plan.model, self.request, usage.prompt_tokens, usage.cached_tokens),
            *(usage.prompt_s, usage.queue_s, usage.output_tokens, self._plan.sampler),
            *(usage.output_s, reason),
        )
        stop = stop if stop in self._plan.request.stop else None
        tokens = tuple(self.tokens) if self._plan.request.return_tokens else ()
        self._emit(
            Finished(choice=self._choice, reason=reason, usage=usage, stop=stop, tokens=tokens)
        )
