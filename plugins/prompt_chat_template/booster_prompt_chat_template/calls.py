"""Learns how a model writes tool calls, from how its template renders the calls in a history."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import takewhile

from booster_core import ArgumentSyntax, BoosterError, CallSyntax
from booster_grammar_llguidance.call_grammar import PYTHON_QUOTES, ToolSchemas
from booster_grammar_llguidance.call_parser import CallParser

from . import known, probes
from .probes import IDS, KEYS, NAMES, TAG, VALUES, after, before, common_prefix, common_suffix
from .renderer import Renderer
from .turns import TurnFormat, up_to_end_token

_ID = "[A-Za-z0-9_.:-]{1,64}"
_JSON_ID = re.compile(f'(, "id": "(?:{"|".join(IDS)})")')
_NUMBER = 8675309
_OTHER_VALUES = (_NUMBER, 0.5, True, None, [_NUMBER], {KEYS[1]: _NUMBER})

_WriteCall = Callable[[dict[str, object]], str]
"""Renders one call with these arguments, and returns all that follows the tool's name."""


@dataclass(frozen=True)
class _Arguments:
    """How a template writes the arguments of a call."""

    pairs: ArgumentSyntax | None
    """None for a JSON object."""
    lead: str
    """What stands between the tool's name and the arguments."""
    last_text: str
    """What the arguments end with, from the last value on, where that value is VALUES[1]."""
    free_spacing: bool = False


@dataclass(frozen=True)
class RenderedCalls:
    """The pieces of a turn with calls, as the template wrote them for the probes."""

    opening: str
    arguments: _Arguments
    separator: str | None
    closing: str
    example: str
    """One whole call, up to the end token."""


def find_calls(
    renderer: Renderer, turn: TurnFormat, end_tokens: Collection[str]
) -> RenderedCalls | None:
    """None if the template writes no calls, or writes them in a way that is not understood."""

    def write(*arguments: dict[str, object]) -> str:
        return turn.own_words(renderer.last_turn(probes.calling(*arguments)))

    arguments = _learn_arguments(lambda one: write(one).partition(NAMES[0])[2])
    last: dict[str, object] = {KEYS[1]: VALUES[1]}
    one, two = write(last), write({KEYS[0]: VALUES[0], **last}, last)
    opening = before(NAMES[0], one)
    if arguments is None or opening is None or arguments.last_text not in one:
        return None
    separator = before(NAMES[1], two.partition(arguments.last_text)[2])
    # Some templates write the end of the calls only when there are several.
    closing = after(arguments.last_text, one if separator is None else two)
    # Others leave the end token out, and go on with what they write after one.
    closing = up_to_end_token(closing.removesuffix(turn.after_end_token), end_tokens)
    example = one.partition(arguments.last_text)[0] + arguments.last_text + closing
    return RenderedCalls(opening, arguments, separator, closing, example)


def find_syntax(renderer: Renderer, turn: TurnFormat, written: RenderedCalls) -> CallSyntax | None:
    """A known syntax that describes the probe's calls, or else one that is learned from them."""
    if turn.header == known.HARMONY_FINAL:
        separator = None if written.separator is None else known.HARMONY_SEPARATOR
        return replace(known.HARMONY, separator=separator)
    for syntax in known.SYNTAXES.values():
        if not turn.header and _is_written_in(syntax, written):
            space = probes.leading_space(written.opening)  # which this template writes before calls
            return replace(syntax, opening=_optional({space} - {""}) + syntax.opening)
    return _as_syntax(renderer, turn, written)


def _as_syntax(renderer: Renderer, turn: TurnFormat, written: RenderedCalls) -> CallSyntax | None:
    """Generalize the probe's calls to a syntax. None if that would not parse them back."""
    arguments = written.arguments
    core = _opening_core(turn, written.opening)
    # Before the calls may stand an empty answer, or whatever joins them to a text.
    lead = written.opening.removesuffix(core)
    joiner = _joiner(renderer, turn, core)
    leads = {lead, lead.removeprefix(turn.header), joiner} - {""}
    trigger = _trigger(turn, core, arguments.lead)

    # Templates space a call without arguments in ways of their own.
    without = after(NAMES[0], renderer.last_turn(probes.calling({})))
    is_irregular = arguments.pairs and not without.startswith(arguments.lead + written.closing[:2])
    space = r"\s{0,2}" if is_irregular else ""

    def after_arguments(text: str) -> str:
        return space + _as_pattern(text.lstrip() if space else text)

    # The model may stop at once after the calls, or write what ends any turn first.
    closed = written.closing.removesuffix(common_suffix(written.closing, turn.ending))
    closings = dict.fromkeys([written.closing, closed.rstrip() or written.closing])
    syntax = CallSyntax(
        name="learned",
        triggers=[trigger, joiner + trigger] if joiner else [trigger],
        opening=_optional(leads) + _as_pattern(core),
        before_arguments=_as_pattern(arguments.lead),
        separator=None if written.separator is None else after_arguments(written.separator),
        closing="|".join(map(after_arguments, closings)),
        arguments=arguments.pairs or "json",
        free_spacing=arguments.free_spacing,
    )
    return syntax if _reads_back(syntax, written.example) else None


def _is_written_in(syntax: CallSyntax, written: RenderedCalls) -> bool:
    if written.separator is None or syntax.separator is None:
        separates_alike = written.separator is None and syntax.separator is None
    else:
        separates_alike = bool(re.fullmatch(syntax.separator, written.separator))
    return bool(
        separates_alike
        and re.fullmatch(syntax.opening, written.opening.lstrip())
        and re.match(syntax.closing, written.closing)
        and _reads_back(syntax, written.example.lstrip())
    )


def _opening_core(turn: TurnFormat, opening: str) -> str:
    """What opens calls, without the empty answer and the white space that may come first."""
    if turn.header and opening.startswith(turn.header):
        opening = opening.removeprefix(turn.header)
        for separator in turn.syntax.separators:
            opening = opening.removeprefix(separator)
    return opening.lstrip()


def fixed_start(text: str) -> str:
    """The text up to its first id or counter."""
    atoms = probes.atoms(text.partition(IDS[0])[0])
    return "".join(takewhile(lambda atom: not atom.isdigit(), atoms))


def _optional(texts: Collection[str]) -> str:
    return f"(?:{'|'.join(map(_as_pattern, sorted(texts, reverse=True)))})?" if texts else ""


def _as_pattern(text: str) -> str:
    """A regular expression for the text, in which ids and counters may have any value."""
    pieces = []
    for at, part in enumerate(_JSON_ID.split(text)):
        pattern = "".join(map(_atom_pattern, probes.atoms(part)))
        pieces.append(f"(?:{pattern})?" if at % 2 else pattern)
    pattern = re.sub("|".join(IDS), _ID, "".join(pieces))
    return re.sub("|".join(NAMES), "{name}", pattern)


def _atom_pattern(atom: str) -> str:
    # `re.escape` would escape white space too, which llguidance's expressions do not allow.
    return "[0-9]{1,4}" if atom.isdigit() else re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", atom)


def _joiner(renderer: Renderer, turn: TurnFormat, core: str) -> str:
    """What stands between a text and the calls after it, if that is not markup of the turn."""
    written = renderer.last_turn(probes.calling(text=probes.ANSWER))
    joiner = (before(NAMES[0], after(probes.ANSWER, written)) or "").removesuffix(core)
    markup = [turn.reasoning_tags[1].strip(), *turn.syntax.separators]
    return "" if joiner.strip() in ["", *markup] or TAG.search(joiner) else joiner


def _trigger(turn: TurnFormat, core: str, before_arguments: str) -> str:
    """The shortest start of a call that ends with a tag and could not begin anything else.

    Where no tag is enough, it takes the tool's name too, so that ordinary text stays text.
    """
    others = [turn.header, *turn.reasoning_tags, *turn.syntax.separators, turn.ending]
    fixed = fixed_start(core + NAMES[0] + before_arguments).replace(NAMES[0], "{name}")
    for tag in TAG.finditer(fixed):
        if not any(other.lstrip().startswith(fixed[: tag.end()]) for other in others):
            return fixed[: tag.end()]
    return fixed


def _reads_back(syntax: CallSyntax, example: str) -> bool:
    try:
        schemas = ToolSchemas(syntax, {tool.name: tool.parameters for tool in probes.TOOLS})
        parts = CallParser(schemas, 0).feed(example, last=True)
        arguments = json.loads("".join(part.arguments for part in parts))
    except (BoosterError, ValueError, re.error):
        return False
    return bool(arguments == {KEYS[1]: VALUES[1]})


def _learn_arguments(write: _WriteCall) -> _Arguments | None:
    written = write(dict(zip(KEYS, VALUES, strict=True)))
    lead = before(KEYS[0], written)
    if lead is None or VALUES[1] not in written:
        return None
    return _as_json(written, lead.rfind("{")) or _as_pairs(write, written, lead)


def _as_json(written: str, start: int) -> _Arguments | None:
    try:
        value, end = json.JSONDecoder().raw_decode(written, max(start, 0))
    except ValueError:
        return None
    if value != dict(zip(KEYS, VALUES, strict=True)):
        return None
    text = written[start:end]
    last_text = VALUES[1] + after(VALUES[1], text)
    return _Arguments(None, written[:start], last_text, free_spacing=text != json.dumps(value))


def _as_pairs(write: _WriteCall, written: str, lead: str) -> _Arguments | None:
    """`written` reads: lead, key, head, value, middle, key, head, value, tail."""
    head = before(VALUES[0], written.partition(KEYS[0])[2])
    middle = before(KEYS[1], after(VALUES[0], written))
    number_head = before(str(_NUMBER), write({KEYS[0]: _NUMBER}).partition(KEYS[0])[2])
    if not head or middle is None or not number_head:
        return None
    middle = middle.replace(KEYS[0], "{key}")
    tail = after(VALUES[1], written).replace(KEYS[1], "{key}")

    quote = head.removeprefix(number_head)
    if not (head.startswith(number_head) and middle.startswith(quote)):
        quote = ""
    middle, tail = middle.removeprefix(quote), tail.removeprefix(quote)
    before_key = common_suffix(lead, middle).lstrip()
    middle = middle.removesuffix(before_key)
    after_value = common_prefix(middle, tail)
    if not (quote or after_value.strip()):  # nothing would tell where a string ends
        return None

    pairs = ArgumentSyntax(
        before_key=before_key,
        before_value=head.removesuffix(quote),
        after_value=after_value,
        separator=middle.removeprefix(after_value),
        quote=quote,
    )
    last_text = VALUES[1] + quote + after_value.replace("{key}", KEYS[1])
    if not quote:
        pairs = _with_bare_strings(write, pairs, names_types=head != number_head)
    elif quote in PYTHON_QUOTES and middle.startswith(",") and tail.startswith(")"):
        quoted = quote.join(VALUES)
        pairs = replace(pairs, unescaped_quotes=quoted in write({KEYS[0]: quoted}))
    return _Arguments(pairs, lead.removesuffix(before_key), last_text)


def _with_bare_strings(
    write: _WriteCall, pairs: ArgumentSyntax, *, names_types: bool
) -> ArgumentSyntax:
    """Where strings have no quotes, find how the other values are told from them."""

    def from_key(value: object) -> str:
        return write({KEYS[0]: value}).partition(KEYS[0])[2]

    if names_types:
        heads = [_typed_head(from_key(value), pairs.before_value) for value in _OTHER_VALUES]
        pairs = replace(pairs, before_other_value=list(dict.fromkeys(filter(None, heads))))

    listed = from_key([VALUES[0]]).removeprefix(pairs.before_value)
    item = before(pairs.before_value + VALUES[0], listed)
    if item and item.startswith(pairs.before_key):
        pairs = replace(pairs, item_key=item.removeprefix(pairs.before_key))
    pairs = replace(pairs, python_literals=f"['{VALUES[0]}']" in listed)

    awkward = f"{VALUES[0]}<\n&{VALUES[1]}"
    wrapped = from_key(awkward).removeprefix(pairs.before_value)
    opener = before(awkward, wrapped)
    closer = before(pairs.after_value.partition("{key}")[0], after(awkward, wrapped))
    return replace(pairs, wrapper=(opener, closer)) if opener and closer else pairs


def _typed_head(text: str, string_head: str) -> str:
    """The text before a value that is not a string. It differs from `string_head` in one word."""
    start = common_prefix(text, string_head)
    end = string_head.removeprefix(start).lstrip("abcdefghijklmnopqrstuvwxyz")
    word = before(end, text.removeprefix(start)) if end else None
    return f"{start}{word}{end}" if word and not text.startswith(string_head) else ""
