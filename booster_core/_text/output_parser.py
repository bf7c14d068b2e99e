"""Sorts the tokens of one answer into reasoning and text, and ends it at a stop string.

The parser is a state machine over the parts of the model's turn. Between two parts it holds text
back until the markup shows which part begins. Inside a part it emits text as soon as that cannot
be the start of a stop string or of markup. This parser only reads. A request with tools or an
output constraint gets its subclass in `structured_output.py`, which also steers the model.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from .._contracts.backend import Logits
from .._contracts.events import Event, Logprob, Reason, Reasoning, Text
from .._contracts.request import Constraint, GenerateRequest
from .detokenizer import Detokenizer, StopChecker
from .output_format import OutputFormat, PartStart, ReasoningTags
from .tokenizer import TokenizedPrompt


class Phase(Enum):
    """The part of the turn that is being read. Only the subclass uses the last two."""

    BETWEEN = auto()  # the next part is not known yet
    REASONING = auto()
    TEXT = auto()
    CHOOSING = auto()  # like BETWEEN, but the model is held to the grammars of the possible parts
    CALLS = auto()


class OutputSpec:
    """How to read the answers to one request. All its choices share one spec."""

    def __init__(
        self, output_format: OutputFormat, request: GenerateRequest, prompt: TokenizedPrompt
    ) -> None:
        self.format = output_format
        self.turn_start = prompt.turn_start
        stops = [*request.stop, *prompt.stop]
        # The prompt format's stop strings would cut a constrained answer, which ends by itself.
        self.stops = request.stop if request.constraint else stops
        # Control tokens never reach the text, so a stop string that names one is found by its id.
        controls = output_format.control_tokens
        named_controls = {controls[stop] for stop in stops if stop in controls}
        self.end_tokens = output_format.vocabulary.end_tokens | named_controls
        needs_space = request.constraint and _may_begin_with_space(request.constraint)
        self.drops_first_space = self.turn_start.adds_space and not needs_space


class OutputParser:
    """Turns the tokens of one choice into Reasoning and Text events."""

    _triggers: Sequence[str] = ()  # the texts that begin a tool call, which the subclass sets

    def __init__(self, spec: OutputSpec, choice: int, emit: Callable[[Event], None]) -> None:
        self._spec, self._format, self._choice, self._emit = spec, spec.format, choice, emit
        self._vocabulary = spec.format.vocabulary
        self._detokenizer = Detokenizer(drops_space=spec.drops_first_space)
        self._may_reason = spec.turn_start.may_reason
        self._skips_space = False
        self._earlier_parts: set[Phase] = set()
        self.reasoning_tokens = 0
        self.stop: str | None = None
        """The stop string, or the text of the end token, once one has come."""
        if spec.turn_start.open_tags:
            self._begin_reasoning(spec.turn_start.open_tags)
            self._skips_space = not spec.turn_start.has_reasoned
        elif spec.turn_start.place == "between":
            self._enter(Phase.BETWEEN)
        else:
            self._begin_text()

    def finish_reason(self) -> Reason | None:
        return None if self.stop is None else "stop"

    def is_masking(self) -> bool:
        """Whether `mask_logits` would change anything now."""
        return False

    def mask_logits(self, logits: Logits) -> None:
        """Rule out the tokens that may not come next."""

    def forced_tokens(self) -> list[int]:
        """The next tokens, as far as there is no choice. Each must still be fed."""
        return []

    def feed(self, token: int, logprob: Logprob | None = None) -> list[int]:
        """Read a token. Returns the tokens to append for it, which the subclass may change."""
        self._appended = [token]
        if token in self._spec.end_tokens:
            self.stop = self._vocabulary.pieces[token].decode(errors="replace")
        else:
            self._read(self._detokenize(token, logprob))
        return self._appended

    def flush(self) -> None:
        """At the end of the answer, emit the text that was held back."""
        if self._phase is Phase.BETWEEN:
            part = self._format.find_part(self._undecided, self._triggers, last=True)
            self._flush_text(part.rest)
        elif self._checker.found is None:
            self._write(self._checker.feed("", last=True))

    def _flush_text(self, text: str) -> None:
        if not self._format.markup_token_pattern.search(text):  # else it is markup, cut short
            self._enter(Phase.TEXT)
            self._write(StopChecker(self._spec.stops).feed(text, last=True))

    def _detokenize(self, token: int, logprob: Logprob | None) -> str:
        is_control = token in self._vocabulary.control_tokens
        is_ignored = is_control and token not in self._format.markup_control_ids
        piece = b"" if is_ignored else self._vocabulary.pieces[token]
        return self._detokenizer.decode(piece, logprob, is_control=is_control)

    def _enter(self, phase: Phase, ends: Sequence[str] = ()) -> None:
        """Begin a part, which goes on until one of the texts in `ends` comes."""
        self._phase = phase
        self._checker = StopChecker(ends)
        self._undecided = ""
        self._is_new_part = True

    def _read(self, text: str) -> None:
        if self._phase is Phase.TEXT:
            self._read_text(text)
        elif self._phase is Phase.REASONING:
            self._read_reasoning(text)
        else:
            self._read_between(text)

    def _read_between(self, text: str) -> None:
        may_reason = self._may_reason or self._format.reasons_again
        text = self._undecided + self._skip_space(text)
        part = self._format.find_part(text, self._triggers, may_reason=may_reason)
        if part.has_skipped and not part.rest:
            self._skips_space = True
        self._begin_part(part)

    def _begin_part(self, part: PartStart) -> None:
        if part.kind == "unknown":
            self._undecided = part.rest
        elif part.kind == "reasoning":
            self._begin_reasoning(self._format.tags_of(part.markup))
            self._read_reasoning(part.rest)
        else:
            self._begin_text()
            if part.kind == "answer":  # white space after a header belongs to the answer
                self._skips_space = False
            self._read_text(part.rest)

    def _begin_reasoning(self, tags: ReasoningTags) -> None:
        self._tags = tags
        self._closing_tags = [tags.end, f"\n{tags.end}", tags.written_end.rstrip()]
        self._enter(Phase.REASONING, self._closing_tags)
        self._skips_space = True

    def _read_reasoning(self, text: str) -> None:
        self.reasoning_tokens += 1
        self._write(self._checker.feed(text), self._checker.unreleased_characters)
        if self._checker.found:
            self._end_reasoning(self._checker.rest)

    def _end_reasoning(self, rest: str) -> None:
        self._may_reason = bool(self._format.headers)
        self._skips_space = True
        self._enter(Phase.BETWEEN)
        if rest:
            self._read_between(rest)

    def _begin_text(self) -> None:
        separators = [] if self._spec.turn_start.place == "raw" else self._format.separators
        self._enter(Phase.TEXT, [*self._spec.stops, *separators])

    def _read_text(self, text: str) -> None:
        checker = self._checker
        self._write(checker.feed(self._skip_space(text)), checker.unreleased_characters)
        if checker.found is None:
            return
        if checker.found in self._spec.stops:
            self.stop = checker.found
        else:
            self._end_text(checker.found, checker.rest)

    def _end_text(self, markup: str, rest: str) -> None:
        self._skips_space = True
        self._enter(Phase.BETWEEN)
        self._read_between(markup + rest)

    def _write(self, text: str, later_characters: int = 0) -> None:
        """Emit reasoning or text, after which `later_characters` have been decoded."""
        if not text:
            return
        text, logprobs = self._detokenizer.release(text, later_characters)
        is_reasoning = self._phase is Phase.REASONING
        if is_reasoning:
            text = self._skip_space(text)
        if not text:
            return
        if self._is_new_part:
            # A blank line separates two parts of the same kind, unless it is a stop string.
            would_stop = not is_reasoning and any(stop in "\n\n" for stop in self._spec.stops)
            if self._phase in self._earlier_parts and not would_stop:
                text = f"\n\n{text}"
            self._is_new_part = False
            self._earlier_parts.add(self._phase)
        if is_reasoning:
            self._emit(Reasoning(choice=self._choice, text=text))
        else:
            self._emit(Text(choice=self._choice, text=text, logprobs=logprobs))

    def _skip_space(self, text: str) -> str:
        """Drop the white space that follows markup, which may span several tokens."""
        if self._skips_space:
            text = text.lstrip()
            self._skips_space = not text
        return text


def _may_begin_with_space(constraint: Constraint) -> bool:
    if constraint.choice is not None:
        return any(choice.startswith(" ") for choice in constraint.choice)
    return constraint.json_schema is None
