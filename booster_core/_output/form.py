"""What a request's answers must look like, worked out once for all its choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from llguidance import LLMatcher

from .._contracts.conversation import Tool
from .._contracts.prompt_format import CallSyntax
from .._contracts.request import Constraint, GenerateRequest
from .._errors import InvalidRequest
from .._prompting.conversation import Opening
from .._prompting.tokenizer import Tokenizer
from .._validation import brief, suggest
from .calls import Toolbox
from .grammars import GrammarError, Grammars
from .lark import answer_grammar
from .schemas import explain

_FAULTS = (GrammarError, InvalidRequest, ValueError, TypeError)
_LOOSEN = 'To only show it to the model, give the tool "strict": false, or start with --loose-tools'


@dataclass(frozen=True, kw_only=True)
class Form:
    grammars: Grammars
    opening: Opening
    stops: Sequence[str]
    end_tokens: frozenset[int]
    drops_first_space: bool
    reasoning_tags: tuple[str, str]
    reasoning_token: int | None
    """The one that opens reasoning, which may go before text that a grammar holds."""
    max_reasoning_tokens: int | None
    markers: frozenset[int]
    """Control tokens that frame tool calls."""
    banned: Sequence[int] = ()
    """Tokens that would begin a call, where the request says that there may be none."""
    answer: LLMatcher | None = None
    answer_is_json: bool = False
    calls: LLMatcher | None = None
    toolbox: Toolbox | None = None
    must_call: bool = False


class Forms:
    def __init__(
        self, tokenizer: Tokenizer, syntax: CallSyntax, tags: tuple[str, str], *, strict: bool
    ) -> None:
        self._tokenizer, self._syntax, self._tags, self._strict = tokenizer, syntax, tags, strict
        self._vocabulary = vocabulary = tokenizer.vocabulary
        texts = {
            token: vocabulary.pieces[token].decode(errors="replace")
            for token in vocabulary.control_tokens | vocabulary.added_tokens
        }
        self._controls = {texts[token]: token for token in vocabulary.control_tokens}
        patterns = (syntax.opening, syntax.before_arguments, syntax.separator, syntax.closing)
        written = " ".join([*filter(None, patterns), *syntax.triggers, *tags]).replace("\\", "")
        named = {
            text: token for token, text in texts.items() if text[1:].strip() and text in written
        }
        self._reasoning_token = named.get(tags[0])
        self._triggers = [token for text, token in named.items() if text in syntax.triggers]
        self._markers = frozenset(named.values()) & vocabulary.control_tokens
        self.grammars = Grammars(tokenizer, list(named.values()))

    def make(self, request: GenerateRequest, opening: Opening, stops: Sequence[str]) -> Form:
        """Raises InvalidRequest for what cannot be enforced."""
        constraint, tenant = request.constraint, request.tenant
        # Where spaces may be part of the answer itself, none can be told to be the tokenizer's.
        exact = (
            constraint and constraint.json_schema is None and not _are_trimmed(constraint.choice)
        )
        drops_space = opening.adds_space and not exact
        answer = self._answer(constraint, opening.text, drops_space, tenant) if constraint else None
        form = Form(
            grammars=self.grammars,
            opening=opening,
            # The prompt format's own would cut a constrained answer, which ends by itself.
            stops=request.stop if constraint else stops,
            # Control tokens never reach the text, so a stop that names one is found by its id.
            end_tokens=self._vocabulary.end_tokens.union(
                self._controls[stop] for stop in stops if stop in self._controls
            ),
            drops_first_space=drops_space,
            reasoning_tags=self._tags,
            reasoning_token=self._reasoning_token,
            max_reasoning_tokens=request.max_reasoning_tokens,
            markers=self._markers,
            banned=self._triggers if request.tool_choice == "none" else (),
            answer=answer,
            answer_is_json=bool(constraint and constraint.json_schema is not None),
        )
        if not (tools := self._callable(request)):
            return form
        toolbox, calls = self._calls(tools, request.parallel_tool_calls, drops_space, tenant)
        must_call = request.tool_choice == "required"
        return replace(form, toolbox=toolbox, calls=calls, must_call=must_call)

    def _answer(
        self, constraint: Constraint, begun: str, may_lead_with_space: bool, tenant: str
    ) -> LLMatcher:
        kind = next(name for name, value in constraint if value is not None)
        field, checks = f"constraint.{kind}", list[str]()
        try:
            lark = answer_grammar(constraint, checks, may_lead_with_space=may_lead_with_space)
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
            toolbox = Toolbox(self._syntax, list(tools.values()), parallel=parallel)
            lark = toolbox.grammar(checks := list[str](), may_lead_with_space=may_lead_with_space)
            return toolbox, self.grammars.compile(lark, checks, "tools", tenant)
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


def _worded(error: Exception, word: Callable[[str], str] = explain) -> str:
    if not isinstance(error, InvalidRequest):
        return word(str(error))
    if error.field:  # it is complete already
        raise error
    return str(error)


def _are_trimmed(choices: Sequence[str] | None) -> bool:
    return choices is not None and not any(choice.startswith(" ") for choice in choices)
