"""Generates one answer: samples a token from each row of logits, and emits the events."""

import logging
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from .._contracts.backend import Logits
from .._contracts.errors import BoosterError
from .._contracts.events import Event, Finished, Logprob, Reason, Started, Usage
from .._contracts.prefix_store import Origin
from .._contracts.request import GenerateRequest
from .._contracts.sampler import Bias, Picker, ShortlistPicker
from .._text.output_parser import OutputParser, OutputSpec
from .._text.structured_output import RequestGrammars, StructuredOutputParser
from .._text.tokenizer import TokenizedPrompt
from .answer_writer import AnswerWriter
from .prompt_logprobs import PromptScorer, logprob_of
from .sequence import DeviceRow

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PreparedRequest:
    """A request that has been tokenized and has passed every check. Its choices share it."""

    request: GenerateRequest
    model: str
    prompt: TokenizedPrompt
    context: int
    max_tokens: int
    spec: OutputSpec
    grammars: RequestGrammars | None
    bias: Bias
    pickers: Sequence[Picker]
    arrived: float


class Generation:
    """One choice of a request, as a job for the scheduler."""

    def __init__(
        self,
        request: Hashable,
        origin: Origin,
        prepared: PreparedRequest,
        choice: int,
        emit: Callable[[Event | BoosterError], None],
        scorer: PromptScorer | None = None,
    ) -> None:
        self.request = request
        self.origin = origin
        self.scorer = scorer
        self.tenant = prepared.request.tenant
        self.tokens = list(prepared.prompt.tokens)
        self.max_length = len(self.tokens) + prepared.max_tokens
        self.media = prepared.prompt.media
        self.uses_cache = prepared.request.use_cache
        self.repeatable = prepared.request.sampling.seed is not None or not self.uses_cache
        self._prepared, self._choice, self._emit = prepared, choice, emit
        self._picker = prepared.pickers[choice]
        self.shortlist_temperature: float | None = None
        if isinstance(self._picker, ShortlistPicker) and prepared.request.logprobs is None:
            self.shortlist_temperature = self._picker.shortlist_temperature
        self._pieces = prepared.spec.format.vocabulary.pieces
        self._output: list[int] = []
        self._writer = writer = AnswerWriter(prepared.request, emit)
        self._parser: OutputParser
        if prepared.grammars:
            self._parser = StructuredOutputParser(prepared.grammars, choice, writer.write)
        else:
            self._parser = OutputParser(prepared.spec, choice, writer.write)
        self._cached_tokens = 0
        self._started_at = self._first_token_at = 0.0

    def start(self, cached_tokens: int) -> None:
        self._cached_tokens = cached_tokens
        self._started_at = time.perf_counter()
        prepared, prompt = self._prepared, self._prepared.prompt
        started = Started(
            model=prepared.model,
            prompt_tokens=prompt.count,
            dropped_messages=prompt.dropped_messages,
            context=prepared.context,
            truncated=prompt.truncated,
        )
        self._emit(started)

    def needs_whole_row(self) -> bool:
        return self.shortlist_temperature is None or self._parser.is_masking()

    def advance(self, row: Logits | DeviceRow) -> bool:
        """Append the next tokens. Returns whether the answer goes on."""
        try:
            return self._advance(row)
        except BoosterError as error:
            self.fail(error)
        except Exception as error:  # a faulty sampler costs its own request only
            logger.exception("sampling failed")
            self.fail(BoosterError(f"the sampler failed: {type(error).__name__}: {error}"))
        return False

    def fail(self, error: BoosterError) -> None:
        self._emit(error)

    def _pick(self, row: Logits | DeviceRow) -> tuple[int, Logits | None]:
        """The next token, and the model's own logits if a logprob is wanted."""
        picker, bias = self._picker, self._prepared.bias
        if isinstance(row, DeviceRow) and row.shortlist and not self.needs_whole_row():
            assert isinstance(picker, ShortlistPicker)
            token = picker.pick_from(
                row.shortlist, bias, self._output, lambda: self._steer(row.fetch())
            )
            return token, None
        logits = row.fetch() if isinstance(row, DeviceRow) else row
        raw_logits = None if self._prepared.request.logprobs is None else logits.copy()
        return int(picker(self._steer(logits), self._output)), raw_logits

    def _steer(self, logits: Logits) -> Logits:
        self._prepared.bias.apply(logits)
        self._parser.mask_logits(logits)
        return logits

    def _advance(self, row: Logits | DeviceRow) -> bool:
        if self._prepared.request.prefill_only:
            self._first_token_at = time.perf_counter()
            self._finish("length")
            return False
        token, raw_logits = self._pick(row)
        if not 0 <= token < len(self._pieces):
            raise BoosterError(f"the sampler chose {token}, which is not a token of this model")
        if not self._output:
            self._first_token_at = time.perf_counter()
        logprob = None if raw_logits is None else self._logprob(raw_logits, token)
        reason = self._append(token, logprob)
        # Forced tokens are computed together in the next step. Only a logprob needs their logits.
        if not reason and logprob is None:
            for token in self._parser.forced_tokens():
                if reason := self._append(token, None):
                    break
        if reason:
            self._finish(reason)
        return reason is None

    def _append(self, token: int, logprob: Logprob | None) -> Reason | None:
        """Parse and append a token. Returns why the answer ends with it, if it does."""
        room = self._prepared.max_tokens - len(self._output)
        self._writer.note_token(logprob)
        tokens = self._parser.feed(token, logprob)[:room]
        self._output += tokens
        self.tokens += tokens
        is_cut = len(tokens) == room or self._writer.is_cut
        return self._parser.finish_reason() or ("length" if is_cut else None)

    def _logprob(self, logits: Logits, token: int) -> Logprob:
        logprob = logprob_of(token, logits, self._prepared.request.logprobs or 0, self._pieces)
        if self._prepared.spec.drops_first_space and not self._output:
            return replace(logprob, piece=logprob.piece.removeprefix(b" "))
        return logprob

    def _finish(self, reason: Reason) -> None:
        prepared, request = self._prepared, self._prepared.request
        self._parser.flush()
        stop = self._parser.stop if self._parser.stop in request.stop else None
        if self._writer.is_cut:  # before any stop string of the same token
            reason, stop = "length", None
        usage = Usage(
            prompt_tokens=prepared.prompt.count,
            cached_tokens=self._cached_tokens,
            output_tokens=len(self._output),
            queue_s=self._started_at - prepared.arrived,
            prompt_s=self._first_token_at - self._started_at,
            output_s=time.perf_counter() - self._first_token_at,
            reasoning_tokens=self._parser.reasoning_tokens,
        )
        logger.info(
            "%s, request %s: %d prompt tokens (%d cached) in %.3f s, after %.3f s in the queue; "
            "%d tokens by %s in %.3f s; %s",
            *(prepared.model, self.request, usage.prompt_tokens, usage.cached_tokens),
            *(usage.prompt_s, usage.queue_s, usage.output_tokens, request.sampling.sampler),
            *(usage.output_s, reason),
        )
        end = Finished(
            choice=self._choice,
            reason=reason,
            usage=usage,
            stop=stop,
            tokens=tuple(self.tokens) if request.return_tokens else (),
            logprobs=tuple(self._writer.unwritten_logprobs),
        )
        self._emit(end)
