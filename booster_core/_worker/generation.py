"""One answer: takes logits from the scheduler and emits events."""

import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._contracts.backend import Logits, Vocabulary
from .._contracts.events import Event, Finished, Logprob, Started, Text, Usage
from .._contracts.request import GenerateRequest
from .._contracts.sampler import Picker
from .._errors import BoosterError
from .text_stream import TextStream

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
    stops: Sequence[str]
    end_tokens: frozenset[int]
    bias_tokens: NDArray[np.intp]
    bias: Logits
    drops_first_space: bool
    pickers: Sequence[Picker]
    seeded: bool
    arrived: float


class Generation:
    """The scheduler's Job."""

    def __init__(
        self,
        request: Hashable,
        plan: Plan,
        choice: int,
        emit: Callable[[Event | BoosterError], None],
    ) -> None:
        self.request = request
        self.tenant = plan.request.tenant
        self.tokens = list(plan.prompt)
        self.max_length = len(plan.prompt) + plan.max_tokens
        self.repeatable = plan.seeded
        self._plan = plan
        self._choice = choice
        self._emit = emit
        self._output: list[int] = []
        self._stream = TextStream(plan.stops)
        # Each waits, with the offset of its first character, until that character is released.
        self._logprobs: deque[tuple[int, Logprob]] = deque()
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
        plan, vocabulary = self._plan, self._plan.vocabulary
        raw = None if plan.request.logprobs is None else logits.copy()
        if plan.bias.size:
            logits[plan.bias_tokens] += plan.bias
        token = int(plan.pickers[self._choice](logits, self._output))
        if not 0 <= token < len(vocabulary.pieces):
            raise BoosterError(f"the sampler chose {token}, which is not a token of this model")
        if not self._output:
            self._first_token = time.perf_counter()
        self._output.append(token)
        self.tokens.append(token)

        ended = token in plan.end_tokens
        full = len(self._output) >= plan.max_tokens
        piece = b"" if ended or token in vocabulary.control_tokens else vocabulary.pieces[token]
        if plan.drops_first_space and len(self._output) == 1:
            piece = piece.removeprefix(b" ")
        if raw is not None and piece:
            self._logprobs.append((self._stream.decoded, self._logprob(raw, token, piece)))
        if text := self._stream.feed(piece, last=ended or full):
            logprobs = []
            while self._logprobs and self._logprobs[0][0] < self._stream.released:
                logprobs.append(self._logprobs.popleft()[1])
            self._emit(Text(choice=self._choice, text=text, logprobs=tuple(logprobs)))
        if ended or self._stream.stop is not None:
            self._finish(
                "stop", self._stream.stop or vocabulary.pieces[token].decode(errors="replace")
            )
        elif full:
            self._finish("length", None)
        else:
            return True
        return False

    def _logprob(self, logits: Logits, token: int, piece: bytes) -> Logprob:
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

    def _finish(self, reason: Literal["stop", "length"], stop: str | None) -> None:
        usage = Usage(
            prompt_tokens=len(self._plan.prompt),
            cached_tokens=self._cached_tokens,
            output_tokens=len(self._output),
            queue_s=self._started - self._plan.arrived,
            prompt_s=self._first_token - self._started,
            output_s=time.perf_counter() - self._first_token,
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
