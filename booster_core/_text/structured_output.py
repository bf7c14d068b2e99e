"""Steers an answer with grammars: for output constraints, tool calls and answer headers.

Reasoning is always free, up to its token budget. If the request has a constraint or requires a
call, a grammar holds all that follows the reasoning. Otherwise the text is free too, and a grammar
takes over where a call or a header begins. While several parts may still come, the model may write
any token that one of their grammars allows, and the grammars that do not allow it drop out.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal

import numpy as np

from .._contracts.backend import Logits
from .._contracts.conversation import Tool
from .._contracts.errors import BoosterError, InvalidRequest
from .._contracts.events import Event, Logprob, Reason
from .._contracts.grammar import CompiledTools, GrammarEngine, Matcher
from .._contracts.request import GenerateRequest
from .._contracts.validation import brief, suggest
from .detokenizer import StopChecker
from .output_format import PartStart
from .output_parser import OutputParser, OutputSpec, Phase

_Part = Literal["answer", "calls", "header", "reasoning tag"]  # what a matcher is the grammar of


def needs_grammars(request: GenerateRequest, spec: OutputSpec) -> bool:
    mentions_tools = request.tools or request.allowed_tools or request.tool_choice != "auto"
    is_limited = request.constraint or request.max_reasoning_tokens
    return bool(mentions_tools or is_limited or _has_headers(spec))


class RequestGrammars:
    """The compiled grammars of one request. Raises InvalidRequest for what cannot be enforced."""

    def __init__(
        self, engine: GrammarEngine, request: GenerateRequest, spec: OutputSpec, strict_tools: bool
    ) -> None:
        """Without `strict_tools`, no tool is strict, whatever it says."""
        self.engine, self.spec = engine, spec
        self.max_reasoning_tokens = request.max_reasoning_tokens or np.inf
        self.must_call = request.tool_choice == "required"
        tenant, space = request.tenant, spec.drops_first_space
        self.answer: Matcher | None = None
        if constraint := request.constraint:
            begun = spec.turn_start.text
            whole = engine.compile_constraint(constraint, tenant, leading_space=space)
            self.answer = whole.after(begun)
            if self.answer is None:
                field = f"constraint.{constraint.kind}"
                problem = f"no answer that begins with {brief(begun)} fits"
                raise InvalidRequest(f"{field}: {problem}; prefill less, or nothing", field)
        self.tools: CompiledTools | None = None
        if tools := _callable_tools(request, strict_tools):
            parallel = request.parallel_tool_calls
            self.tools = engine.compile_tools(tools, tenant, parallel=parallel, leading_space=space)
        self.are_mandatory = bool(self.answer or self.must_call)
        """Whether the turn must have a part that a grammar holds, and no free text."""
        self.header = engine.compile_headers() if _has_headers(spec) else None
        has_choice = self.are_mandatory or self.header
        self.reasoning_tag = engine.compile_reasoning_tags() if has_choice else None
        ids = spec.format.markup_tokens
        forbidden = spec.format.calls.triggers if request.tool_choice == "none" else ()
        self.banned_tokens = [ids[trigger] for trigger in forbidden if trigger in ids]


class StructuredOutputParser(OutputParser):
    """An OutputParser that masks logits, inserts forced tokens and emits tool calls."""

    def __init__(
        self, grammars: RequestGrammars, choice: int, emit: Callable[[Event], None]
    ) -> None:
        self._grammars = grammars
        self._end_tokens = list(grammars.spec.end_tokens)
        self._call_parser = grammars.tools.new_parser(choice) if grammars.tools else None
        self._has_called = False
        self._matchers: dict[_Part, Matcher] = {}
        self._triggers = grammars.tools.triggers if grammars.tools else ()
        # These texts begin a call in the middle of a part. The line breaks before a trigger belong
        # to the call, as templates write them again. Where parts have headers, a trigger that
        # begins with a word counts only between two parts.
        self._inline_triggers = {
            line_breaks + trigger: trigger
            for trigger in self._triggers
            if not (grammars.spec.format.headers and trigger.lstrip()[0].isalnum())
            for line_breaks in ("", "\n", "\n\n")
        }
        super().__init__(grammars.spec, choice, emit)
        if grammars.are_mandatory and self._phase is Phase.BETWEEN:
            self._begin_choosing(self._possible_parts())
        elif grammars.are_mandatory and self._phase is Phase.TEXT:
            self._begin_choosing(self._answer_or_calls())

    def finish_reason(self) -> Reason | None:
        matchers = self._matchers.values()
        if self.stop is None and not (matchers and all(one.must_end() for one in matchers)):
            return None
        return "tool_calls" if self._has_called else "stop"

    def is_masking(self) -> bool:
        return bool(self._matchers or self._grammars.are_mandatory or self._grammars.banned_tokens)

    def mask_logits(self, logits: Logits) -> None:
        if self._matchers:
            masks = (one.token_mask(self._end_tokens) for one in self._matchers.values())
            np.putmask(logits, reduce(np.logical_and, masks), -np.inf)
        elif self._grammars.are_mandatory:  # the turn may not end during its reasoning
            logits[self._end_tokens] = -np.inf
        elif self._grammars.banned_tokens:
            logits[self._grammars.banned_tokens] = -np.inf

    def forced_tokens(self) -> list[int]:
        matchers = list(self._matchers.values())
        return matchers[0].forced_tokens() if len(matchers) == 1 else []

    def flush(self) -> None:
        if self._phase is Phase.CALLS:
            self._read_calls("", last=self.finish_reason() is not None)
        elif self._phase is Phase.CHOOSING:
            if "answer" in self._matchers:
                self._flush_text(self._undecided.removeprefix(self._header))
        elif self._phase is Phase.REASONING and self._undecided:
            self._write(self._undecided)
        else:
            super().flush()

    def _detokenize(self, token: int, logprob: Logprob | None) -> str:
        if not self._matchers:
            return super()._detokenize(token, logprob)
        fitting = {part: one for part, one in self._matchers.items() if one.accept(token)}
        if not fitting:
            raise next(iter(self._matchers.values())).error()
        if token in self._format.markup_control_ids and len(fitting) > 1:
            fitting.pop("answer", None)
        self._matchers = fitting
        # A constraint may dictate a control token's text, which is then part of the answer.
        is_control = token in self._vocabulary.control_tokens and "answer" not in fitting
        piece = self._vocabulary.pieces[token]
        return self._detokenizer.decode(piece, logprob, is_control=is_control)

    def _enter(self, phase: Phase, ends: Sequence[str] = ()) -> None:
        super()._enter(phase, [*ends, *self._inline_triggers])
        self._matchers = {}
        self._header = ""  # the answer's header, if the undecided text begins with it

    def _read(self, text: str) -> None:
        if self._phase is Phase.CALLS:
            self._read_calls(text)
        elif self._phase is Phase.CHOOSING:
            self._read_choosing(text)
        else:
            super()._read(text)

    # Choosing the next part

    def _begin_part(self, part: PartStart) -> None:
        if part.kind == "calls":
            self._begin_calls_at(part.markup, part.rest)
            return
        super()._begin_part(part)
        if part.kind == "unknown" and self._grammars.header:
            self._hold_to_headers(part.rest.lstrip())

    def _hold_to_headers(self, begun: str) -> None:
        """Once a special token has begun a header, hold the model to the headers that exist."""
        may_be_skipped = any(text.startswith(begun) for text in self._format.skipped)
        if may_be_skipped or not self._format.markup_token_pattern.search(begun):
            return
        continued = {part: one.after(begun) for part, one in self._possible_parts().items()}
        if matchers := {part: one for part, one in continued.items() if one}:
            self._enter(Phase.CHOOSING)
            self._matchers = matchers
            self._undecided = begun

    def _possible_parts(self) -> dict[_Part, Matcher]:
        grammars = self._grammars
        matchers = self._answer_or_calls()
        if grammars.header and not grammars.must_call:
            matchers.pop("answer", None)
            matchers["header"] = grammars.header.copy()
        if grammars.reasoning_tag and self._may_reason:
            matchers["reasoning tag"] = grammars.reasoning_tag.copy()
        return matchers

    def _answer_or_calls(self) -> dict[_Part, Matcher]:
        grammars = self._grammars
        matchers: dict[_Part, Matcher] = {}
        if grammars.answer and not grammars.must_call:
            matchers["answer"] = grammars.answer.copy()
        if grammars.tools and (grammars.must_call or not self._spec.turn_start.text):
            matchers["calls"] = grammars.tools.matcher.copy()
        return matchers

    def _begin_choosing(self, matchers: dict[_Part, Matcher]) -> None:
        self._enter(Phase.CHOOSING)
        self._matchers = matchers
        self._skips_space = False

    def _read_choosing(self, text: str) -> None:
        matchers, tools = self._matchers, self._grammars.tools
        self._undecided += text
        names_a_tool = tools and tools.head.match(self._undecided)
        complete = {part for part, matcher in matchers.items() if matcher.can_end()}
        if "reasoning tag" in complete:
            self._finish_reasoning_tag()
        elif "header" in complete:
            self._finish_header()
        elif "calls" in matchers and (len(matchers) == 1 or names_a_tool):
            self._begin_calls(matchers["calls"], self._undecided)
        elif matchers.keys() == {"answer"}:
            self._phase = Phase.TEXT
            self._checker = StopChecker(self._spec.stops)  # markup means nothing in this text
            self._read_text(self._undecided.removeprefix(self._header))

    def _finish_reasoning_tag(self) -> None:
        part = self._format.find_part(self._undecided, self._triggers, may_reason=True, last=True)
        if part.kind == "reasoning":
            self._begin_reasoning(self._format.tags_of(part.markup))
            self.reasoning_tokens += 1
        else:  # some models write the closing tag alone, to say that they will not reason
            self._may_reason = False
            self._begin_choosing(self._possible_parts())

    def _finish_header(self) -> None:
        # A tokenizer that puts a space before the first token does so after a header too.
        self._detokenizer.drops_space = self._spec.drops_first_space
        if not self._grammars.answer:
            self._begin_text()
            self._skips_space = False
            return
        header = self._undecided
        matchers: dict[_Part, Matcher] = {"answer": self._grammars.answer.copy()}
        if "calls" in self._matchers:  # some formats write an empty answer before calls
            matchers["calls"] = self._matchers["calls"]
        self._begin_choosing(matchers)
        self._undecided = self._header = header

    # Reasoning, which a call or the token budget may end too

    def _read_reasoning(self, text: str) -> None:
        self.reasoning_tokens += 1
        while True:
            checker = self._checker
            if checker.found is None:
                self._write(checker.feed(text), checker.unreleased_characters)
                if checker.found is None or checker.found in self._closing_tags:
                    break
                text = checker.found + checker.rest
            # A trigger has come. Its text is held until it shows whether a call follows.
            self._undecided += text
            text = self._undecided.removeprefix(checker.found)
            if self._try_call(self._inline_triggers[checker.found] + text):
                return
            self._write(checker.found, len(text))  # the model only spoke of a call
            self._checker = StopChecker(checker.stops)
            self._undecided = ""
        is_spent = self.reasoning_tokens >= self._grammars.max_reasoning_tokens
        if not (checker.found or is_spent):
            return
        if not checker.found:
            self._insert_closing_tag()
        if self._grammars.are_mandatory or (is_spent and self._grammars.header):
            if checker.found:
                gap = self._tags.written_end.partition(self._tags.end)[2] + self._tags.gap
                self._cut_token(checker.rest)
                self._appended += self._grammars.engine.encode(gap)
            self._may_reason = False
            self._begin_choosing(self._possible_parts())
        else:
            self._end_reasoning(checker.rest)

    def _try_call(self, text: str) -> bool:
        """Whether reasoning that goes on with `text` may be a call. Begins it once that is sure."""
        assert self._grammars.tools
        matcher = self._grammars.tools.matcher.after(text)
        opening = re.match(f" ?(?:{self._format.calls.opening})", text)
        is_past_opening = opening and opening.end() < len(text)
        if matcher and is_past_opening and not self._detokenizer.pending_bytes:
            self._begin_calls(matcher, text)
        return matcher is not None

    def _insert_closing_tag(self) -> None:
        tags, held = self._tags, self._checker.held
        closing = tags.written_end
        if self._format.markup_token_pattern.search(held) and tags.end.startswith(held.lstrip()):
            closing = closing.lstrip().removeprefix(held.lstrip())  # the model began the tag
        else:
            self._write(self._checker.feed("", last=True))
        self._detokenizer.decoder.reset()
        self._appended += self._grammars.engine.encode(closing + tags.gap)

    # Tool calls

    def _end_text(self, markup: str, rest: str) -> None:
        if markup in self._inline_triggers:
            self._begin_calls_at(self._inline_triggers[markup], rest)
        else:
            super()._end_text(markup, rest)

    def _begin_calls_at(self, trigger: str, rest: str) -> None:
        """`rest` is what the last token has after the trigger. It is cut if no call allows it."""
        assert self._grammars.tools
        grammar = self._grammars.tools.matcher
        matcher = None if self._detokenizer.pending_bytes else grammar.after(trigger + rest)
        if matcher:
            self._begin_calls(matcher, trigger + rest)
        elif matcher := grammar.after(trigger):
            self._cut_token(rest)
            self._begin_calls(matcher, trigger)
        else:
            raise BoosterError(f"the prompt format's trigger {trigger!r} cannot begin a call")

    def _begin_calls(self, matcher: Matcher, text: str) -> None:
        self._enter(Phase.CALLS)
        self._matchers = {"calls": matcher}
        self._read_calls(text)

    def _read_calls(self, text: str, *, last: bool = False) -> None:
        assert self._call_parser
        self._detokenizer.release("", 0)  # calls have no logprobs
        for event in self._call_parser.feed(text, last=last):
            self._has_called = True
            self._emit(event)

    def _cut_token(self, rest: str) -> None:
        """Replace the last token by its text without `rest`, which no grammar has checked."""
        excess = len(rest.encode()) + self._detokenizer.pending_bytes
        self._detokenizer.decoder.reset()
        if excess:
            kept = self._vocabulary.pieces[self._appended[0]][:-excess].decode(errors="ignore")
            self._appended = self._grammars.engine.encode(kept) or self._appended


def _has_headers(spec: OutputSpec) -> bool:
    return bool(spec.format.headers) and spec.turn_start.place != "raw"


def _callable_tools(request: GenerateRequest, strict_tools: bool) -> dict[int, Tool]:
    """The tools that the model may call, by their index in the request."""
    indexes: dict[str, int] = {}
    for index, tool in enumerate(request.tools):
        if tool.name in indexes:
            field = f"tools.{index}.name"
            raise InvalidRequest(f"{field}: two tools are named {tool.name!r}; rename one", field)
        indexes[tool.name] = index
    for name in request.allowed_tools:
        if name not in indexes:
            problem = f"there is no tool {brief(name)}; {suggest(name, indexes)}"
            raise InvalidRequest(f"allowed_tools: {problem}", "allowed_tools")
    if request.tool_choice == "required" and not indexes:
        raise InvalidRequest("tool_choice: a call is required, so give tools", "tool_choice")
    return {
        index: tool.model_copy(update={"strict": bool(tool.strict and strict_tools)})
        for index, tool in enumerate(request.tools)
        if request.tool_choice != "none" and tool.name in (request.allowed_tools or indexes)
    }
