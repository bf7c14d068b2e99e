"""Compiles grammars with llguidance for one model, and finds the tokens that they allow."""

import json
import re
import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from numpy.typing import NDArray

from booster_core import Constraint, InvalidRequest, RequestTooLarge, Tool
from booster_core._contracts.grammar import CompiledTools, GrammarEngine
from booster_core._text.output_format import OutputFormat
from booster_core._text.tokenizer import Tokenizer

from .call_grammar import ToolSchemas, call_grammar
from .call_parser import CallParser
from .json_schema import GrammarError, UnenforceableKeyword, explain
from .lark import constraint_grammar, literal

_MAX_GRAMMAR_CHARACTERS = 1 << 20
_MAX_FORCED_BYTES = 16384  # forced text is tokenized whole, on the scheduler's thread
_MAX_DIGITS = 40  # a JSON number ends there if it can, since small models count on for ever
_CACHED_GRAMMARS, _CACHED_TOOL_SETS = 16, 8
_LIMITS = LLParserLimits(verbose_errors=False, max_items_in_row=20_000)
_LOOSEN = 'To only show it to the model, give the tool "strict": false, or start with --loose-tools'


class LlguidanceEngine(GrammarEngine):
    """Its caches are keyed by tenant too, as a quick answer would reveal what others have asked."""

    def __init__(self, tokenizer: Tokenizer, output_format: OutputFormat) -> None:
        self._format = output_format
        self._vocabulary = _Vocabulary(tokenizer, output_format)
        self._index: LLTokenizer | None = None
        self._lock = threading.Lock()
        self._cached_grammar = lru_cache(_CACHED_GRAMMARS)(self._compile)
        self._cached_markup = lru_cache(2)(self._compile)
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
    ) -> "_Matcher":
        field = f"constraint.{constraint.kind}"
        is_json = constraint.json_schema is not None
        try:
            checks: list[str] = []
            lark = constraint_grammar(constraint, checks, leading_space=leading_space)
            _check_size(lark, field)
            matcher = self._compile_for(tenant, lark, checks, field)
        except (ValueError, TypeError) as error:
            problem = str(explain(error)) if is_json else f"is not usable: {error}"
            raise InvalidRequest(f"{field}: {problem}", field) from None
        return replace(matcher, is_json=is_json, banned=list(self._format.markup_control_ids))

    def compile_tools(
        self, tools: Mapping[int, Tool], tenant: str, *, parallel: bool, leading_space: bool
    ) -> CompiledTools:
        try:
            # An agent sends the same tools with every request, so they are cached by their JSON.
            key = json.dumps([[tool.name, tool.parameters, tool.strict] for tool in tools.values()])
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
        field = f"tools.{at}.parameters"
        advice = f". {_LOOSEN}" if tool.strict and isinstance(problem, UnenforceableKeyword) else ""
        raise InvalidRequest(f"{field}: in {tool.name!r}, {problem}{advice}", field)

    def compile_headers(self) -> "_Matcher":
        return self._compile_markup(map(_tag_rule, self._format.headers))

    def compile_reasoning_tags(self) -> "_Matcher | None":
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

    def _compile_markup(self, alternatives: Iterable[str]) -> "_Matcher":
        return self._cached_markup(f"start: {' | '.join(alternatives)}", (), "")

    def _compile_tools(
        self, tools_json: str, tenant: str, parallel: bool, leading_space: bool
    ) -> CompiledTools:
        syntax = self._format.calls
        tools = [
            Tool(name=name, parameters=parameters, strict=strict)
            for name, parameters, strict in json.loads(tools_json)
        ]
        schemas = ToolSchemas(syntax, tools)
        write = partial(call_grammar, schemas, parallel=parallel, leading_space=leading_space)
        try:
            matcher = self._compile_for(tenant, write(any_order=True), schemas.checks, "tools")
        except GrammarError:
            if schemas.pairs:
                raise
            # llguidance accepts some schemas only whole, such as a union with an impossible branch.
            matcher = self._compile_for(tenant, write(any_order=False), schemas.checks, "tools")
        triggers = (text.replace("{name}", tool.name) for text in syntax.triggers for tool in tools)
        return CompiledTools(
            matcher=replace(matcher, is_json=True),
            triggers=list(dict.fromkeys(triggers)),
            head=schemas.first_head,
            new_parser=partial(CallParser, schemas),
        )

    def _compile_for(self, tenant: str, lark: str, checks: list[str], field: str) -> "_Matcher":
        if re.search("[\ud800-\udfff]", lark):
            raise InvalidRequest(f"{field}: holds half a character; send it whole", field)
        return self._cached_grammar(lark, tuple(dict.fromkeys(checks)), tenant)

    def _compile(self, lark: str, checks: Collection[str], _tenant: str) -> "_Matcher":
        """Raises GrammarError, also if one of the grammars in `checks` would not compile."""
        for check in checks:
            if problem := LLMatcher.validate_grammar(f"start: {check}", limits=_LIMITS):
                raise GrammarError(_tidy(problem))
        native = LLMatcher(self.warm_up(), lark, log_level=0, limits=_LIMITS)
        native.compute_bitmask()  # some faults show only now, and copies inherit the work
        if native.is_error():
            raise GrammarError(_tidy(native.get_error()))
        if len(native.compute_ff_bytes()) > _MAX_FORCED_BYTES:
            raise GrammarError(f"it dictates more than {_MAX_FORCED_BYTES} bytes in a row")
        return _Matcher(native, self._vocabulary, banned=[])


@dataclass
class _Matcher:
    """An LLMatcher as the core's Matcher. `banned` tokens may be forced, but not sampled."""

    native: LLMatcher
    vocabulary: "_Vocabulary"
    banned: list[int]
    is_json: bool = False
    trailing_digits: int = 0

    def copy(self) -> Self:
        return replace(self, native=self.native.deep_copy())

    def after(self, text: str) -> Self | None:
        copy = self.copy()
        fits = not text or copy.native.consume_tokens(self.vocabulary.spell(text))
        return copy if fits else None

    def accept(self, token: int) -> bool:
        piece = self.vocabulary.pieces[token]
        rest = piece.rstrip(b"0123456789")
        if rest:
            self.trailing_digits = 0
        self.trailing_digits += len(piece) - len(rest)
        return self.native.consume_token(token)

    def error(self) -> InvalidRequest:
        cause = _tidy(self.native.get_error())
        return InvalidRequest(f"the grammar cannot be followed further: {cause}; simplify it")

    def token_mask(self, end_tokens: list[int]) -> NDArray[np.bool_]:
        allowed_bits = np.frombuffer(self.native.compute_bitmask(), np.uint8)
        if self.native.is_error():
            raise self.error()
        end = self.vocabulary.eos_token_id
        mask = np.unpackbits(~allowed_bits, count=end + 1, bitorder="little").view(np.bool_)
        if self.banned:
            mask[self.banned] = True
        mask[end_tokens] = mask[end]
        mask = mask[:end]
        if self.is_json and self.trailing_digits >= _MAX_DIGITS:
            is_in_string = not mask[self.vocabulary("x")].all()
            without_digits = mask | self.vocabulary.begins_with_digit
            if not is_in_string and not without_digits.all():
                return without_digits
        return mask

    def forced_tokens(self) -> list[int]:
        return self.native.compute_ff_tokens()

    def can_end(self) -> bool:
        return self.native.is_accepting()

    def must_end(self) -> bool:
        return self.native.is_stopped() and not self.native.is_error()


class _Vocabulary:
    """A vocabulary as llguidance reads one. Grammars see the tokens of markup as their text."""

    is_tokenizer_wrapper = True
    bos_token_id = None
    special_token_ids = ()

    def __init__(self, tokenizer: Tokenizer, output_format: OutputFormat) -> None:
        self._tokenizer, self._format = tokenizer, output_format
        vocabulary = tokenizer.vocabulary
        self.pieces = vocabulary.pieces
        hidden = vocabulary.control_tokens | vocabulary.end_tokens | vocabulary.banned_tokens
        self._hidden = hidden - set(output_format.markup_tokens.values())
        # One more token stands for the end, since each request has its own end tokens.
        self.eos_token_id = len(self.pieces)

    @property
    def tokens(self) -> list[bytes]:
        """A leading 0xFF marks a token that no text matches."""
        shown = [b"\xff" + p if at in self._hidden else p for at, p in enumerate(self.pieces)]
        return [*shown, b"\xff<end>"]

    @cached_property
    def begins_with_digit(self) -> NDArray[np.bool_]:
        return np.array([piece[:1].isdigit() for piece in self.pieces])

    @cached_property
    def _byte_tokens(self) -> dict[int, int]:
        pieces = enumerate(self.pieces)
        return {piece[0]: at for at, piece in pieces if len(piece) == 1 and at not in self._hidden}

    def __call__(self, text: str) -> list[int]:
        """The usual ids of text that continues other text."""
        tokens, start = [], 0
        for found in self._format.markup_token_pattern.finditer(text):
            tokens += self._encode(text[start : found.start()])
            tokens.append(self._format.markup_tokens[found[0]])
            start = found.end()
        return tokens + self._encode(text[start:])

    def spell(self, text: str) -> list[int]:
        """One token for each byte."""
        return [self._byte_tokens.get(byte, self.eos_token_id) for byte in text.encode()]

    def _encode(self, text: str) -> list[int]:
        tokens = self._tokenizer.encode_literal(text, midway=True) if text else []
        # Some tokenizers change their text, or match a hidden token in it.
        is_exact = b"".join(self.pieces[token] for token in tokens) == text.encode()
        return tokens if is_exact and self._hidden.isdisjoint(tokens) else self.spell(text)


def _tag_rule(tag: str, rule: str = "") -> str:
    """Lark for a tag, or for `rule` in its place. The tag's leading white space is optional."""
    space = tag.removesuffix(tag.lstrip())
    return (f"{literal(space)}? " if space else "") + (rule or literal(tag.lstrip()))


def _check_size(source: str, field: str) -> None:
    if len(source) > _MAX_GRAMMAR_CHARACTERS:
        problem = f"makes a grammar of more than {_MAX_GRAMMAR_CHARACTERS >> 20} MiB; shorten it"
        raise RequestTooLarge(f"{field}: {problem}", field)


def _tidy(error: str) -> str:
    """One of llguidance's messages as one line, without its quotation of the generated Lark."""
    if error.startswith("NoExtension"):
        return "no text fits it"
    cause = re.split(r"\n +\d+ \| |\n<non-verbose/>", error)[0]
    lines = [line.strip() for line in cause.splitlines() if line.strip(" ^")]
    return re.sub(r"^at \d+\(\d+\): ", "", " ".join(lines))[:400]
