"""Compiles grammars with llguidance for one model, and caches them."""

import json
import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from booster_core import CallSyntax, Constraint, InvalidRequest, RequestTooLarge, Tool
from booster_core._contracts.grammar import CompiledTools, GrammarEngine
from booster_core._text.output_format import OutputFormat
from booster_core._text.tokenizer import Tokenizer

from .call_grammar import ToolSchemas, call_grammar
from .call_parser import CallParser
from .free_form import input_schema
from .json_schema import GrammarError, Schema, explain
from .lark import constraint_grammar, literal
from .loosening import Loosener
from .matcher import GrammarMatcher, GrammarVocabulary, tidy_error
from .sloppy_schemas import repaired

_MAX_GRAMMAR_CHARACTERS = 1 << 20
_MAX_FORCED_BYTES = 16384  # forced text is tokenized whole, on the scheduler's thread
_CACHED_GRAMMARS, _CACHED_TOOL_SETS = 16, 8
_LIMITS = LLParserLimits(verbose_errors=False, max_items_in_row=20_000)
_LOOSEN = 'To only show it to the model, leave out "strict": true, or start with --loose-tools'


class LlguidanceEngine(GrammarEngine):
    """Its caches are keyed by tenant too, as a quick answer would reveal what others have asked."""

    def __init__(self, tokenizer: Tokenizer, output_format: OutputFormat) -> None:
        self._format = output_format
        self._vocabulary = GrammarVocabulary(tokenizer, output_format)
        self._index: LLTokenizer | None = None
        self._lock = threading.Lock()
        self._cached_grammar = lru_cache(_CACHED_GRAMMARS)(self._compile)
        self._cached_markup = lru_cache(2)(self._compile)
        self._cached_loosening = lru_cache(_CACHED_GRAMMARS)(self._loosen_schema)
        self._cached_tools = lru_cache(_CACHED_TOOL_SETS)(self._compile_tools)

    def warm_up(self) -> LLTokenizer:
        """The first call holds the GIL for up to 0.5 s."""
        with self._lock:
            if self._index is None:
                slices = LLTokenizer.json_slices()
                self._index = LLTokenizer(self._vocabulary, slices=slices)  # type: ignore[arg-type]
            return self._index

    def encode(self, text: str) -> list[int]:
        return self._vocabulary(text)

    def compile_constraint(
        self, constraint: Constraint, tenant: str, *, leading_space: bool
    ) -> GrammarMatcher:
        field = f"constraint.{constraint.kind}"
        is_json = constraint.json_schema is not None
        if is_json and not constraint.strict:
            schema, _ = self._loosen_constraint(constraint, tenant)
            constraint = constraint.model_copy(update={"json_schema": schema})
        try:
            compile_lark = partial(self._cached_grammar, tenant=tenant)
            matcher = _constraint_matcher(constraint, compile_lark, leading_space=leading_space)
        except (ValueError, TypeError) as error:
            problem = str(explain(error)) if is_json else f"is not usable: {error}"
            raise InvalidRequest(f"{field}: {problem}", field) from None
        return replace(matcher, is_json=is_json, banned=list(self._format.markup_control_ids))

    def enforces_whole(self, constraint: Constraint, tenant: str) -> bool:
        if constraint.strict or constraint.json_schema is None:
            return True
        _, is_whole = self._loosen_constraint(constraint, tenant)
        return is_whole

    def compile_tools(
        self, tools: Mapping[int, Tool], tenant: str, *, parallel: bool, leading_space: bool
    ) -> CompiledTools:
        try:
            # An agent sends the same tools with every request, so they are cached by their JSON.
            key = json.dumps([[one.name, _parameters(one), one.strict] for one in tools.values()])
            _check_size(key, "tools")
            return self._cached_tools(key, tenant, parallel, leading_space)
        except (ValueError, TypeError) as error:
            problem = explain(error)
        if len(tools) > 1:  # compile each tool alone, to name the one at fault
            for at in tools:
                alone = {at: tools[at]}
                self.compile_tools(alone, tenant, parallel=parallel, leading_space=leading_space)
            raise InvalidRequest(f"tools: {problem}", "tools")
        ((at, tool),) = tools.items()
        field = f"tools.{at}.{'free_form' if tool.free_form else 'parameters'}"
        advice = f". {_LOOSEN}" if tool.strict else ""
        raise InvalidRequest(f"{field}: in {tool.name!r}, {problem}{advice}", field)

    def compile_headers(self) -> GrammarMatcher:
        return self._compile_markup(map(_tag_rule, self._format.headers))

    def compile_reasoning_tags(self) -> GrammarMatcher | None:
        pairs, special = self._format.reasoning, self._format.markup_token_pattern
        if self._format.headers:
            return self._compile_markup(_tag_rule(tags.written_start.rstrip()) for tags in pairs)
        # An answer may begin with the same characters, so only a whole special token counts.
        rules = []
        for tag in (tag for tags in pairs for tag in (tags.written_start.rstrip(), tags.end)):
            if found := special.match(tag.lstrip()):
                token = f"<[{self._format.markup_tokens[found[0]]}]>"
                rules.append(f"{_tag_rule(tag, token)} {literal(found.string[found.end() :])}")
        return self._compile_markup(rules) if rules else None

    def _compile_markup(self, alternatives: Iterable[str]) -> GrammarMatcher:
        return self._cached_markup(f"start: {' | '.join(alternatives)}", ())

    def _loosen_constraint(self, constraint: Constraint, tenant: str) -> tuple[Schema, bool]:
        """The part of a schema that can be enforced, and whether that is all of it."""
        key = json.dumps(constraint.json_schema)
        _check_size(key, "constraint.json_schema")
        return self._cached_loosening(key, tenant)

    def _loosen_schema(self, schema_json: str, _tenant: str) -> tuple[Schema, bool]:
        def compiles(schema: Schema) -> bool:
            trial = Constraint.model_construct(json_schema=schema)
            return _succeeds(partial(_constraint_matcher, trial, self._compile))

        whole = repaired(json.loads(schema_json))
        schema = Loosener(compiles).loosen(whole, last_resort={})
        return schema, schema is whole

    def _compile_tools(
        self, tools_json: str, tenant: str, parallel: bool, leading_space: bool
    ) -> CompiledTools:
        syntax = self._format.calls
        parameters, loose_names = {}, []
        for name, schema, strict in json.loads(tools_json):
            parameters[name] = schema if strict else repaired(schema)
            if not strict:
                loose_names.append(name)

        def compiles(schema: Schema) -> bool:
            return _succeeds(partial(_calls_matcher, syntax, {"f": schema}, self._compile))

        compile_lark = partial(self._cached_grammar, tenant=tenant)
        options = {"parallel": parallel, "leading_space": leading_space}
        try:
            schemas, matcher = _calls_matcher(syntax, parameters, compile_lark, **options)
        except (ValueError, TypeError):
            loosener = Loosener(compiles)
            for name in loose_names:
                parameters[name] = loosener.loosen(parameters[name], last_resort={"type": "object"})
            schemas, matcher = _calls_matcher(syntax, parameters, compile_lark, **options)
        triggers = (text.replace("{name}", name) for text in syntax.triggers for name in parameters)
        return CompiledTools(
            matcher=replace(matcher, is_json=True),
            triggers=list(dict.fromkeys(triggers)),
            head=schemas.first_head,
            new_parser=partial(CallParser, schemas),
        )

    def _compile(self, lark: str, checks: Collection[str], tenant: str = "") -> GrammarMatcher:
        """Raises GrammarError, also if one of the grammars in `checks` would not compile.

        The `tenant` is only a part of the cache's key.
        """
        if re.search("[\ud800-\udfff]", lark):
            raise GrammarError("it holds half a character; send it whole")
        for check in checks:
            if problem := LLMatcher.validate_grammar(f"start: {check}", limits=_LIMITS):
                raise GrammarError(tidy_error(problem))
        native = LLMatcher(self.warm_up(), lark, log_level=0, limits=_LIMITS)
        native.compute_bitmask()  # some faults show only now, and copies inherit the work
        if native.is_error():
            raise GrammarError(tidy_error(native.get_error()))
        if len(native.compute_ff_bytes()) > _MAX_FORCED_BYTES:
            raise GrammarError(f"it dictates more than {_MAX_FORCED_BYTES} bytes in a row")
        return GrammarMatcher(native, self._vocabulary, banned=[])


_CompileLark = Callable[[str, tuple[str, ...]], GrammarMatcher]


def _constraint_matcher(
    constraint: Constraint, compile_lark: _CompileLark, *, leading_space: bool = False
) -> GrammarMatcher:
    checks: list[str] = []
    lark = constraint_grammar(constraint, checks, leading_space=leading_space)
    _check_size(lark, f"constraint.{constraint.kind}")
    return compile_lark(lark, tuple(dict.fromkeys(checks)))


def _calls_matcher(
    syntax: CallSyntax,
    parameters: Mapping[str, Schema],
    compile_lark: _CompileLark,
    *,
    parallel: bool = False,
    leading_space: bool = False,
) -> tuple[ToolSchemas, GrammarMatcher]:
    schemas = ToolSchemas(syntax, parameters)
    write = partial(call_grammar, schemas, parallel=parallel, leading_space=leading_space)
    try:
        return schemas, compile_lark(write(any_order=True), tuple(dict.fromkeys(schemas.checks)))
    except GrammarError:
        if schemas.pairs:
            raise
    # llguidance accepts some schemas only whole, such as a union with an impossible branch.
    return schemas, compile_lark(write(any_order=False), tuple(dict.fromkeys(schemas.checks)))


def _succeeds(compiling: Callable[[], object]) -> bool:
    try:
        compiling()
    except (ValueError, TypeError):
        return False
    return True


def _parameters(tool: Tool) -> Schema:
    if tool.free_form:
        return input_schema(tool.free_form, strict=bool(tool.strict))
    return tool.parameters


def _tag_rule(tag: str, rule: str = "") -> str:
    """Lark for a tag, or for `rule` in its place. The tag's leading white space is optional."""
    space = tag.removesuffix(tag.lstrip())
    return (f"{literal(space)}? " if space else "") + (rule or literal(tag.lstrip()))


def _check_size(source: str, field: str) -> None:
    if len(source) > _MAX_GRAMMAR_CHARACTERS:
        problem = f"makes a grammar of more than {_MAX_GRAMMAR_CHARACTERS >> 20} MiB; shorten it"
        raise RequestTooLarge(f"{field}: {problem}", field)
