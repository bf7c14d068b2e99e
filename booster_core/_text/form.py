"""What a request's answers must look like, worked out once for all its choices."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from llguidance import LLMatcher

from booster_grammar_llguidance.calls import Toolbox
from booster_grammar_llguidance.grammars import GrammarError, Grammars, check_size
from booster_grammar_llguidance.lark import answer_grammar, literal
from booster_grammar_llguidance.schemas import explain

from .._contracts.conversation import Tool
from .._contracts.errors import InvalidRequest
from .._contracts.request import Constraint, GenerateRequest
from .._contracts.validation import brief, suggest
from .conversation import Opening
from .framing import Framing
from .output_format import OutputFormat
from .tokenizer import Tokenizer

_KEPT_TOOLBOXES = 8
_FAULTS = (GrammarError, InvalidRequest, ValueError, TypeError)
_LOOSEN = 'To only show it to the model, give the tool "strict": false, or start with --loose-tools'


@dataclass(frozen=True, kw_only=True)
class Form:
    grammars: Grammars
    opening: Opening
    framing: Framing
    stops: Sequence[str]
    end_tokens: frozenset[int]
    drops_first_space: bool
    max_reasoning_tokens: int | None
    markers: frozenset[int]
    """The control tokens in the model's markup."""
    special_token: re.Pattern[str]
    """It finds the text of any control or added token in that markup."""
    banned: Sequence[int]
    """Tokens that would begin a call, where the request says that there may be none."""
    reasoning_tag: LLMatcher | None
    header: LLMatcher | None
    answer: LLMatcher | None
    answer_is_json: bool
    calls: LLMatcher | None
    toolbox: Toolbox | None
    must_call: bool


class Forms:
    def __init__(self, tokenizer: Tokenizer, output: OutputFormat, *, strict: bool) -> None:
        self._output, self._strict = output, strict
        self._vocabulary = vocabulary = tokenizer.vocabulary
        texts = {
            token: vocabulary.pieces[token].decode(errors="replace")
            for token in vocabulary.control_tokens | vocabulary.added_tokens
        }
        self._controls = {texts[token]: token for token in vocabulary.control_tokens}
        self._specials = specials = {
            text: token
            for token, text in texts.items()
            if text[1:].strip() and text in output.markup
        }
        longest_first = sorted(specials, key=len, reverse=True)
        self._special_token = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._triggers = [specials[text] for text in output.calls.triggers if text in specials]
        self._markers = frozenset(specials.values()) & vocabulary.control_tokens
        self.grammars = Grammars(tokenizer, list(specials.values()))
        # An agent sends the same tools with every request. Like grammars, they are kept by tenant.
        self._toolbox = lru_cache(_KEPT_TOOLBOXES)(self._toolbox_anew)

    def make(self, request: GenerateRequest, opening: Opening, stops: Sequence[str]) -> Form:
        """Raises InvalidRequest for what cannot be enforced."""
        constraint, tenant = request.constraint, request.tenant
        # Where spaces may be part of the answer itself, none can be told to be the tokenizer's.
        exact = (
            constraint and constraint.json_schema is None and not _are_trimmed(constraint.choice)
        )
        drops_space = opening.adds_space and not exact
        answer = self._answer(constraint, opening.text, drops_space, tenant) if constraint else None
        toolbox = calls = None
        if tools := self._callable(request):
            toolbox, calls = self._calls(tools, request.parallel_tool_calls, drops_space, tenant)
        must_call = request.tool_choice == "required"
        has_headers = bool(self._output.headers) and opening.place != "plain"
        return Form(
            grammars=self.grammars,
            opening=opening,
            framing=self._framing(opening, toolbox.triggers if toolbox else ()),
            # The prompt format's own would cut a constrained answer, which ends by itself.
            stops=request.stop if constraint else stops,
            # Control tokens never reach the text, so a stop that names one is found by its id.
            end_tokens=self._vocabulary.end_tokens.union(
                self._controls[stop] for stop in stops if stop in self._controls
            ),
            drops_first_space=drops_space,
            max_reasoning_tokens=request.max_reasoning_tokens,
            markers=self._markers,
            special_token=self._special_token,
            banned=self._triggers if request.tool_choice == "none" else (),
            reasoning_tag=self._reasoning_tag if answer or must_call or has_headers else None,
            header=self._header if has_headers else None,
            answer=answer,
            answer_is_json=bool(constraint and constraint.json_schema is not None),
            calls=calls,
            toolbox=toolbox,
            must_call=must_call,
        )

    def _framing(self, opening: Opening, triggers: Sequence[str]) -> Framing:
        output = self._output
        if opening.place == "plain":
            return Framing(triggers=triggers)
        ends = [tags.end for tags in output.reasoning]
        separators = [separator.strip() for separator in output.separators]
        skipped = [tags.gap.strip() for tags in output.reasoning]
        usual = output.reasoning[0]
        # An answer may mention a tag such as `<think>`, which then stays text. A control token, or
        # a special token with a bar in it such as Gemma 4's `<channel|>`, is markup anywhere.
        are_markup = usual.end in self._controls or (
            "|" in usual.end and usual.end in self._specials
        )
        if output.headers:  # what closes reasoning may close any other part too
            separators += ends
        elif are_markup:
            separators += [usual.start, usual.end]
            skipped += ends
        else:
            skipped += filter(self._special_token.match, ends)
        return Framing(
            reasoning=output.reasoning,
            headers=output.headers,
            triggers=triggers,
            separators=list(filter(None, separators)),
            skipped=list(filter(None, skipped)),
            reasons_again=bool(output.headers) or are_markup,
        )

    @cached_property
    def _header(self) -> LLMatcher:
        return self._one_of(map(_spaced_literal, self._output.headers))

    @cached_property
    def _reasoning_tag(self) -> LLMatcher | None:
        """What a model may write to begin reasoning, where a grammar would hold it otherwise."""
        pairs = self._output.reasoning
        if self._output.headers:
            return self._one_of(_spaced_literal(tags.written_start.rstrip()) for tags in pairs)
        # An answer may begin with the same characters, so only a whole special token counts.
        choices = [
            f"{_optional_space(tag)} <[{self._specials[found[0]]}]> "
            + literal(tag.strip().removeprefix(found[0]))
            for tags in pairs
            for tag in (tags.written_start, tags.end)
            if (found := self._special_token.match(tag.strip()))
        ]
        return self._one_of(choices) if choices else None

    def _one_of(self, choices: Iterable[str]) -> LLMatcher:
        return self.grammars.compile_markup(f"start: {' | '.join(choices)}")

    def _answer(
        self, constraint: Constraint, begun: str, may_lead_with_space: bool, tenant: str
    ) -> LLMatcher:
        kind = next(name for name, value in constraint if value is not None)
        field, checks = f"constraint.{kind}", list[str]()
        try:
            lark = answer_grammar(constraint, checks, may_lead_with_space=may_lead_with_space)
            check_size(len(lark), field)
            matcher = self.grammars.compile(lark, checks, field, tenant)
        except _FAULTS as error:
            problem = (
                _worded(error) if kind == "json_schema" else f"is not usable: {_worded(error, str)}"
            )
            raise InvalidRequest(f"{field}: {problem}", field) from None
        if (continued := self.grammars.after(matcher, begun)) is None:
            problem = f"no answer that begins with {brief(begun)} fits; prefill less, or nothing"
            raise InvalidRequest(f"{field}: {problem}", field)
        return continued

    def _callable(self, request: GenerateRequest) -> dict[int, Tool]:
        """By their place in the request."""
        places: dict[str, int] = {}
        for at, tool in enumerate(request.tools):
            if places.setdefault(tool.name, at) != at:
                field = f"tools.{at}.name"
                raise InvalidRequest(
                    f"{field}: two tools are named {tool.name!r}; rename one", field
                )
        for name in request.allowed_tools:
            if name not in places:
                problem = f"there is no tool {brief(name)}; {suggest(name, places)}"
                raise InvalidRequest(f"allowed_tools: {problem}", "allowed_tools")
        if request.tool_choice == "required" and not places:
            raise InvalidRequest("tool_choice: a call is required, so give tools", "tool_choice")
        return {
            at: tool.model_copy(update={"strict": self._strict}) if tool.strict is None else tool
            for at, tool in enumerate(request.tools)
            if request.tool_choice != "none" and tool.name in (request.allowed_tools or places)
        }

    def _calls(
        self, tools: dict[int, Tool], parallel: bool, may_lead_with_space: bool, tenant: str
    ) -> tuple[Toolbox, LLMatcher]:
        try:
            key = json.dumps([[tool.name, tool.parameters, tool.strict] for tool in tools.values()])
            check_size(len(key), "tools")
            return self._toolbox(key, parallel, may_lead_with_space, tenant)
        except _FAULTS as error:
            problem = _worded(error)
        if len(tools) > 1:  # find the one at fault
            for at, tool in tools.items():
                self._calls({at: tool}, parallel, may_lead_with_space, tenant)
            raise InvalidRequest(f"tools: {problem}", "tools")
        ((at, tool),) = tools.items()
        advice = f". {_LOOSEN}" if tool.strict and "the keyword" in problem else ""
        field = f"tools.{at}.parameters"
        raise InvalidRequest(f"{field}: in {tool.name!r}, {problem}{advice}", field)

    def _toolbox_anew(
        self, tools_json: str, parallel: bool, may_lead_with_space: bool, tenant: str
    ) -> tuple[Toolbox, LLMatcher]:
        tools = [
            Tool(name=name, parameters=parameters, strict=strict)
            for name, parameters, strict in json.loads(tools_json)
        ]
        toolbox = Toolbox(self._output.calls, tools, parallel=parallel)

        def compiled(any_order: bool) -> LLMatcher:
            lark = toolbox.grammar(may_lead_with_space=may_lead_with_space, any_order=any_order)
            return self.grammars.compile(lark, toolbox.checks, "tools", tenant)

        try:
            return toolbox, compiled(any_order=True)
        except GrammarError:
            if toolbox.pairs:
                raise
        # llguidance accepts some schemas only whole, as when one branch of a union is impossible.
        return toolbox, compiled(any_order=False)


def _spaced_literal(text: str) -> str:
    return f"{_optional_space(text)} {literal(text.lstrip())}"


def _optional_space(text: str) -> str:
    """Lark for the white space that the text begins with, which a model may leave out."""
    space = text.removesuffix(text.lstrip())
    return f"{literal(space)}?" if space else ""


def _worded(error: Exception, word: Callable[[str], str] = explain) -> str:
    if not isinstance(error, InvalidRequest):
        return word(str(error))
    if error.field:  # it is complete already
        raise error
    return str(error)


def _are_trimmed(choices: Sequence[str] | None) -> bool:
    return choices is not None and not any(choice.startswith(" ") for choice in choices)
