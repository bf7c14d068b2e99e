"""Learns how a model writes tool calls, from how its template writes those of a history."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import takewhile

from booster_core._contracts.errors import BoosterError
from booster_core._contracts.prompt_format import CallSyntax
from booster_grammar_llguidance.calls import CallReader, Toolbox

from . import probes
from .arguments import Arguments, learn_arguments
from .diffs import TAG, after, atoms, before, common_suffix, leading_space
from .probes import IDS, KEYS, NAMES, VALUES
from .renderer import Renderer
from .turns import Turn, up_to_end_token

_ID = "[A-Za-z0-9_.:-]{1,64}"
_JSON_ID = re.compile(f'(, "id": "(?:{"|".join(IDS)})")')


@dataclass(frozen=True)
class WrittenCalls:
    """The pieces of a turn with calls, as the template wrote them for the probes."""

    opening: str
    arguments: Arguments
    separator: str | None
    closing: str
    """Up to the end token."""
    example: str
    """A whole call."""


def find_calls(renderer: Renderer, turn: Turn, end_tokens: Collection[str]) -> WrittenCalls | None:
    def write(*arguments: dict[str, object]) -> str:
        return turn.own_words(renderer.last_turn(probes.calling(*arguments)))

    arguments = learn_arguments(lambda one: write(one).partition(NAMES[0])[2])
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
    return WrittenCalls(opening, arguments, separator, closing, example)


def as_syntax(renderer: Renderer, turn: Turn, written: WrittenCalls) -> CallSyntax | None:
    """None if the syntax would not read the probe's own call back."""
    arguments, core = written.arguments, _opening_core(turn, written.opening)
    # Before the calls may stand an empty answer, or whatever joins them to a text.
    lead, joiner = written.opening.removesuffix(core), _joiner(renderer, turn, core)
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
        triggers=[trigger, *([joiner + trigger] if joiner else [])],
        opening=_optional(leads) + _as_pattern(core),
        before_arguments=_as_pattern(arguments.lead),
        separator=None if written.separator is None else after_arguments(written.separator),
        closing="|".join(map(after_arguments, closings)),
        arguments=arguments.pairs or "json",
        free_spacing=arguments.free_spacing,
    )
    return syntax if _reads_back(syntax, written.example) else None


def is_written_in(syntax: CallSyntax, turn: Turn, written: WrittenCalls) -> bool:
    """Whether a known syntax describes what the template wrote."""
    if written.separator is None or syntax.separator is None:
        separates_alike = written.separator is syntax.separator
    else:
        separates_alike = bool(re.fullmatch(syntax.separator, written.separator))
    return bool(
        separates_alike
        and not turn.header
        and re.fullmatch(syntax.opening, written.opening.lstrip())
        and re.match(syntax.closing, written.closing)
        and _reads_back(syntax, written.example.lstrip())
    )


def with_leading_space(syntax: CallSyntax, written: WrittenCalls) -> CallSyntax:
    """A known syntax, with the white space that this template writes before calls."""
    space = leading_space(written.opening)
    return replace(syntax, opening=_optional([space]) + syntax.opening) if space else syntax


def _opening_core(turn: Turn, opening: str) -> str:
    """What opens calls, without the empty answer and the white space that may come first."""
    if turn.header and opening.startswith(turn.header):
        opening = opening.removeprefix(turn.header)
        for separator in turn.syntax.separators:
            opening = opening.removeprefix(separator)
    return opening.lstrip()


def fixed_start(text: str) -> str:
    """The text up to its first id or counter."""
    return "".join(takewhile(lambda atom: not atom.isdigit(), atoms(text.partition(IDS[0])[0])))


def _optional(texts: Collection[str]) -> str:
    return f"(?:{'|'.join(map(_as_pattern, sorted(texts, reverse=True)))})?" if texts else ""


def _as_pattern(text: str) -> str:
    """A regular expression for the text, in which ids and counters may have any value."""
    pieces = []
    for at, part in enumerate(_JSON_ID.split(text)):
        pattern = "".join(map(_atom_pattern, atoms(part)))
        pieces.append(f"(?:{pattern})?" if at % 2 else pattern)
    pattern = re.sub("|".join(IDS), _ID, "".join(pieces))
    return re.sub("|".join(NAMES), "{name}", pattern)


def _atom_pattern(atom: str) -> str:
    # `re.escape` would escape white space too, which llguidance's expressions do not allow.
    return "[0-9]{1,4}" if atom.isdigit() else re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", atom)


def _joiner(renderer: Renderer, turn: Turn, core: str) -> str:
    """What stands between a text and the calls after it, if that is not markup of the turn."""
    written = renderer.last_turn(probes.calling(text=probes.ANSWER))
    joiner = (before(NAMES[0], after(probes.ANSWER, written)) or "").removesuffix(core)
    markup = [turn.reasoning_tags[1].strip(), *turn.syntax.separators]
    return "" if joiner.strip() in ["", *markup] or TAG.search(joiner) else joiner


def _trigger(turn: Turn, core: str, before_arguments: str) -> str:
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
        reader = CallReader(Toolbox(syntax, probes.TOOLS, parallel=True), 0)
        parts = reader.feed(example, last=True)
        arguments = json.loads("".join(part.arguments for part in parts))
    except (BoosterError, ValueError, re.error):
        return False
    return bool(arguments == {KEYS[1]: VALUES[1]})
