"""Takes one answer through the parts of the model's turn: reasoning, text and tool calls.

Reasoning is always free. A grammar holds what follows it, if the request has a constraint or
requires a call. Otherwise the text is free too, and a grammar takes over where a call begins.
"""

import codecs
from collections.abc import Callable
from enum import Enum, auto

import numpy as np
from llguidance import LLMatcher

from booster_grammar_llguidance.calls import CallReader
from booster_grammar_llguidance.guide import ANSWER, Guide

from .._contracts.backend import Logits, Vocabulary
from .._contracts.errors import BoosterError
from .._contracts.events import Event, Logprob, Reasoning, Text
from .form import Form
from .output_format import ReasoningTags
from .spans import Spans
from .text_stream import TextStream

# The names of the other grammars that a Guide may follow.
_REASONING_TAG, _HEADER, _CALLS = "reasoning tag", "header", "calls"


class _Phase(Enum):
    BETWEEN = auto()  # which part comes next is not known yet
    CHOICE = auto()  # the same, but the model is held to the grammars of the possible parts
    REASONING = auto()
    TEXT = auto()
    CALLS = auto()


class Composer:
    def __init__(
        self, form: Form, vocabulary: Vocabulary, choice: int, emit: Callable[[Event], None]
    ) -> None:
        self._form, self._vocabulary, self._choice, self._emit = form, vocabulary, choice, emit
        # A character that the token limit cuts short stays in the decoder, and is dropped.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._spans = Spans()
        self._guide: Guide | None = None
        self._calls = form.toolbox and CallReader(form.toolbox, choice)
        self._triggers = form.framing.inline_triggers()
        # Whether a grammar must hold the answer, which the model then cannot leave out.
        self._is_bound = bool(form.answer or form.must_call)
        self._next_token_is_first = True
        self._may_reason = form.opening.may_reason
        self._undecided = ""
        self._answer_at = 0  # where the answer begins in the undecided text, after its header
        self._skips_space = False
        # A blank line goes between two parts of the same kind, once the second has text.
        self._earlier_parts: set[_Phase] = set()
        self._is_new_part = True
        self.reasoning_tokens = 0
        self.stop: str | None = None
        """The stop string, or the end token's text, once one has come."""
        if form.opening.open_tags:
            self._begin_reasoning(form.opening.open_tags)
            self._skips_space = not form.opening.has_reasoned
        elif form.opening.place == "between":
            self._begin_between(is_guided=self._is_bound)
        elif self._is_bound:
            self._begin_choice(self._answer_or_calls())
        else:
            self._begin_text()

    @property
    def has_called(self) -> bool:
        return bool(self._calls and self._calls.count)

    @property
    def complete(self) -> bool:
        return self.stop is not None or bool(self._guide and self._guide.complete)

    def restrict(self, logits: Logits) -> None:
        """Rule out the tokens that may not come next."""
        form = self._form
        if self._guide:
            self._guide.restrict(logits)
        elif self._is_bound:  # the answer is still to come
            logits[list(form.end_tokens)] = -np.inf
        elif form.banned:
            logits[form.banned] = -np.inf

    def forced(self) -> list[int]:
        """The tokens that the grammar leaves no choice in. Each must still be taken."""
        return self._guide.forced() if self._guide else []

    def take(self, token: int, logprob: Logprob | None = None) -> list[int]:
        """Read a token. Returns those to append for it, which differ where a part ends."""
        form, piece = self._form, self._vocabulary.pieces[token]
        is_first, self._next_token_is_first = self._next_token_is_first, False
        if token in form.end_tokens:
            self.stop = piece.decode(errors="replace")
            return [token]
        is_control = token in self._vocabulary.control_tokens
        if self._guide:
            self._guide.take(token, piece)
            # A constraint may dictate a control token's text, which is then part of the answer.
            is_control = is_control and ANSWER not in self._guide.matchers
        elif is_control and token not in form.markers:
            piece = b""
        if is_first and form.drops_first_space:
            piece = piece.removeprefix(b" ")
        text = self._decoder.decode(piece)
        self._spans.add(text, logprob if piece else None, is_control=is_control)
        match self._phase:
            case _Phase.BETWEEN:
                return self._read_between(text, token)
            case _Phase.CHOICE:
                self._read_choice(text, token)
            case _Phase.REASONING:
                return self._read_reasoning(text, token)
            case _Phase.TEXT:
                return self._read_text(text, token)
            case _Phase.CALLS:
                self._read_calls(text)
        return [token]

    def close(self) -> None:
        """Release what was held back, unless it is markup that was cut short."""
        text, self._undecided = self._undecided, ""
        if self._phase is _Phase.CALLS:
            self._read_calls("", last=self.complete)
        elif self._phase is _Phase.REASONING:
            self._write(text or self._stream.feed("", last=True), 0)
        elif self._phase is _Phase.TEXT:
            if self._stream.stop is None:
                self._write(self._stream.feed("", last=True), 0)
        elif self._guide is None or ANSWER in self._guide.matchers:
            if self._phase is _Phase.BETWEEN:
                text = self._form.framing.read(text, may_reason=False, last=True).rest
            text = text[self._answer_at :]
            if not self._form.special_token.search(text):
                self._enter(_Phase.TEXT)
                self._write(TextStream(self._form.stops).feed(text, last=True), 0)

    def _enter(self, phase: _Phase, matchers: dict[str, LLMatcher] | None = None) -> None:
        form = self._form
        self._phase, self._guide, self._undecided, self._is_new_part = phase, None, "", True
        if matchers:
            is_json = form.answer_is_json or ANSWER not in matchers
            self._guide = Guide(
                form.grammars, matchers, form.end_tokens, form.markers, is_json=is_json
            )

    def _begin_between(self, *, is_guided: bool) -> None:
        if is_guided:
            self._begin_choice(self._possible_parts())
        else:
            self._enter(_Phase.BETWEEN)

    def _read_between(self, text: str, token: int) -> list[int]:
        form = self._form
        may_reason = self._may_reason or form.framing.reasons_again
        start = form.framing.read(self._undecided + self._unspaced(text), may_reason=may_reason)
        self._skips_space = self._skips_space or (start.has_skipped and not start.rest)
        match start.part:
            case "unknown":
                self._undecided = start.rest
                self._steer(start.rest.lstrip())
                return [token]
            case "reasoning":
                self._begin_reasoning(form.framing.tags_of(start.markup))
                return self._read_reasoning(start.rest, token)
            case "calls":
                return self._begin_calls(start.markup, start.rest, token)
        self._begin_text()
        self._skips_space = self._skips_space and start.part == "unmarked"
        return self._read_text(start.rest, token)

    def _steer(self, begun: str) -> None:
        """Once a special token has begun a header, hold the model to the headers that exist."""
        form = self._form
        if not form.header or not form.special_token.search(begun):
            return
        if form.framing.may_be_skipped(begun):
            return
        parts = self._possible_parts().items()
        continued = {name: form.grammars.after(matcher, begun) for name, matcher in parts}
        if matchers := {name: matcher for name, matcher in continued.items() if matcher}:
            self._enter(_Phase.CHOICE, matchers)
            self._undecided = begun

    def _possible_parts(self) -> dict[str, LLMatcher]:
        form = self._form
        matchers = self._answer_or_calls()
        if form.header and not form.must_call:
            matchers.pop(ANSWER, None)
            matchers[_HEADER] = form.header.deep_copy()
        if form.reasoning_tag and self._may_reason:
            matchers[_REASONING_TAG] = form.reasoning_tag.deep_copy()
        return matchers

    def _answer_or_calls(self) -> dict[str, LLMatcher]:
        form, matchers = self._form, {}
        if form.answer and not form.must_call:
            matchers[ANSWER] = form.answer.deep_copy()
        if form.calls and (form.must_call or not form.opening.text):
            matchers[_CALLS] = form.calls.deep_copy()
        return matchers

    def _begin_choice(self, matchers: dict[str, LLMatcher]) -> None:
        self._enter(_Phase.CHOICE, matchers)
        self._answer_at = 0
        self._skips_space = False

    def _read_choice(self, text: str, token: int) -> None:
        assert self._guide
        form, matchers = self._form, self._guide.matchers
        self._undecided += text
        finished = {name for name, matcher in matchers.items() if matcher.is_accepting()}
        if _REASONING_TAG in finished:
            self._finish_reasoning_tag()
        elif _HEADER in finished:
            self._finish_header(matchers)
        elif _CALLS in matchers and (len(matchers) == 1 or self._has_named_a_tool()):
            text = self._undecided
            self._enter(_Phase.CALLS, {_CALLS: matchers[_CALLS]})
            self._read_calls(text)
        elif matchers.keys() == {ANSWER}:
            text = self._undecided[self._answer_at :]
            self._phase, self._undecided = _Phase.TEXT, ""
            self._stream = TextStream(form.stops)
            self._read_text(text, token)

    def _has_named_a_tool(self) -> bool:
        return bool(self._form.toolbox and self._form.toolbox.first_head.match(self._undecided))

    def _finish_reasoning_tag(self) -> None:
        framing = self._form.framing
        start = framing.read(self._undecided, may_reason=True, last=True)
        if start.part == "reasoning":
            self._begin_reasoning(framing.tags_of(start.markup))
            self.reasoning_tokens += 1
        else:  # some models write the closing tag alone, to say that they will not reason
            self._may_reason = False
            self._begin_between(is_guided=True)

    def _finish_header(self, matchers: dict[str, LLMatcher]) -> None:
        # A tokenizer that puts a space before the first token does so after a header too.
        self._next_token_is_first = True
        if not self._form.answer:
            self._begin_text()
            self._skips_space = False
            return
        # Some formats write an empty answer before calls, so those may still come.
        header = self._undecided
        calls = {name: matcher for name, matcher in matchers.items() if name == _CALLS}
        self._begin_choice({ANSWER: self._form.answer.deep_copy(), **calls})
        self._undecided, self._answer_at = header, len(header)

    def _begin_reasoning(self, tags: ReasoningTags) -> None:
        self._enter(_Phase.REASONING)
        self._tags, self._skips_space = tags, True
        self._ends = {tags.end, f"\n{tags.end}", tags.written_end.rstrip()}
        self._stream = TextStream([*self._ends, *self._triggers])

    def _read_reasoning(self, text: str, token: int) -> list[int]:
        self.reasoning_tokens += 1
        while True:
            stream = self._stream
            if stream.stop is None:
                self._write(stream.feed(text), stream.unreleased)
                if stream.stop is None or stream.stop in self._ends:
                    return self._end_reasoning(token)
                text = stream.stop + stream.rest
            # A call's trigger has come. The text is held until it shows whether a call follows.
            self._undecided += text
            after = self._undecided.removeprefix(stream.stop)
            if self._try_call(self._triggers[stream.stop] + after):
                return [token]
            # The model only spoke of a call.
            self._write(stream.stop, len(after))
            self._stream = TextStream([*self._ends, *self._triggers])
            self._undecided, text = "", after

    def _try_call(self, text: str) -> bool:
        """Whether reasoning that goes on with `text` may be a call. Begins it once that is sure."""
        form = self._form
        assert form.calls
        assert form.toolbox
        if (matcher := form.grammars.after(form.calls, text)) is None:
            return False
        opening = form.toolbox.opening.match(text)
        if opening and opening.end() < len(text) and not self._pending_bytes():
            self._enter(_Phase.CALLS, {_CALLS: matcher})
            self._read_calls(text)
        return True

    def _end_reasoning(self, token: int) -> list[int]:
        """Go on to the next part, if the closing tag has come or the budget is spent."""
        form, stream, tags = self._form, self._stream, self._tags
        is_spent = self.reasoning_tokens >= (form.max_reasoning_tokens or np.inf)
        if stream.stop is None and not is_spent:
            return [token]
        has_headers = bool(form.framing.headers)
        self._may_reason = has_headers and not is_spent and not self._is_bound
        is_guided = self._is_bound or (has_headers and is_spent)
        if stream.stop is None:
            closing = tags.written_end
            if form.special_token.search(stream.held) and tags.end.startswith(stream.held.lstrip()):
                closing = closing.lstrip().removeprefix(stream.held.lstrip())
            else:
                self._write(stream.feed("", last=True), 0)
            self._decoder.reset()
            tokens = [token, *form.grammars.encode(closing + tags.gap)]
        elif is_guided:
            gap = tags.written_end.partition(tags.end)[2] + tags.gap
            tokens = self._cut(token, stream.rest) + form.grammars.encode(gap)
        else:
            tokens = [token]
        self._skips_space = True
        self._begin_between(is_guided=is_guided)
        return tokens if is_guided or not stream.rest else self._read_between(stream.rest, token)

    def _begin_text(self) -> None:
        self._enter(_Phase.TEXT)
        form = self._form
        self._stream = TextStream([*form.stops, *self._triggers, *form.framing.separators])

    def _read_text(self, text: str, token: int) -> list[int]:
        stream = self._stream
        self._write(stream.feed(self._unspaced(text)), stream.unreleased)
        if stream.stop is None or stream.stop in self._form.stops:
            self.stop = stream.stop
            return [token]
        if stream.stop in self._triggers:
            return self._begin_calls(self._triggers[stream.stop], stream.rest, token)
        self._begin_between(is_guided=False)
        self._skips_space = True
        return self._read_between(stream.stop + stream.rest, token)

    def _begin_calls(self, trigger: str, rest: str, token: int) -> list[int]:
        """`rest` is what the token has after the trigger. It is cut off if no call goes on so."""
        form, tokens = self._form, [token]
        assert form.calls
        matcher = None if self._pending_bytes() else form.grammars.after(form.calls, trigger + rest)
        if matcher is None:
            matcher = form.grammars.after(form.calls, trigger)
            tokens, rest = self._cut(token, rest), ""
        if matcher is None:
            raise BoosterError(f"the prompt format's trigger {trigger!r} cannot begin a call")
        self._enter(_Phase.CALLS, {_CALLS: matcher})
        self._read_calls(trigger + rest)
        return tokens

    def _read_calls(self, text: str, *, last: bool = False) -> None:
        assert self._calls
        self._spans.release("", 0)
        for part in self._calls.feed(text, last=last):
            self._emit(part)

    def _write(self, text: str, later: int) -> None:
        """Pass on reasoning or text, after which `later` more characters have been read."""
        text, logprobs = self._spans.release(text, later) if text else ("", ())
        is_reasoning = self._phase is _Phase.REASONING
        if not (text := self._unspaced(text) if is_reasoning else text):
            return
        if self._is_new_part and self._phase in self._earlier_parts:
            would_stop = not is_reasoning and any(stop in "\n\n" for stop in self._form.stops)
            text = text if would_stop else f"\n\n{text}"
        self._is_new_part = False
        self._earlier_parts.add(self._phase)
        if is_reasoning:
            self._emit(Reasoning(choice=self._choice, text=text))
        else:
            self._emit(Text(choice=self._choice, text=text, logprobs=logprobs))

    def _unspaced(self, text: str) -> str:
        if self._skips_space:
            text = text.lstrip()
            self._skips_space = not text
        return text

    def _pending_bytes(self) -> int:
        return len(self._decoder.getstate()[0])

    def _cut(self, token: int, rest: str) -> list[int]:
        """The token without `rest`, which follows some markup and which no grammar has seen."""
        piece, excess = self._vocabulary.pieces[token], len(rest.encode()) + self._pending_bytes()
        self._decoder.reset()
        if not excess:
            return [token]
        return self._form.grammars.encode(piece[:-excess].decode(errors="ignore")) or [token]
