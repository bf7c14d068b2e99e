"""Learns what frames a model's turn: its reasoning tags, and what encloses its answer.

The same question is rendered with the turn left open, with a plain answer, and with reasoning
before that answer. What all three share is the role's header, which the prompt ends with. What
stands around the reasoning and the answer after that is what the model writes itself.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import get_args

from booster_core import Message, PromptFormat, TurnSyntax
from booster_core._contracts.request import ReasoningEffort

from . import probes
from .probes import TAG, after, atoms, before, common_prefix, common_suffix, leading_space
from .renderer import Renderer

_USUAL_TAGS = PromptFormat.reasoning_tags


@dataclass(frozen=True)
class TurnFormat:
    """The markup around the model's own words in a turn."""

    role_header: str = ""
    """All that stands between the question and the model's own words."""
    reasoning_tags: tuple[str, str] = _USUAL_TAGS
    syntax: TurnSyntax = field(default_factory=TurnSyntax)
    reasons: bool = False
    """Whether the template knows of reasoning. A model may use the usual tags all the same."""
    ending: str = ""
    """The text between an answer and the end token."""
    after_end_token: str = ""
    """The text that the template writes after the end token, which no model generates."""

    @property
    def header(self) -> str:
        return next(iter(self.syntax.answer_headers), "")

    def own_words(self, written: str) -> str:
        """A rendered turn without the role's header, and without reasoning that is empty."""
        start, end = (re.escape(tag.strip()) for tag in self.reasoning_tags)
        gap = self.syntax.after_reasoning
        spacing = r"\s*" if gap is None else f"(?:{re.escape(gap)})?"
        empty = rf"\A\s*(?:(?:{start}\s*)?{end}{spacing}|{start}\s*)"
        return re.sub(empty, "", written.removeprefix(self.role_header))


def learn_turn(renderer: Renderer, end_tokens: Collection[str]) -> TurnFormat:
    asked = _generation_prompt(renderer, "high")
    leads = _answer_leads(renderer)
    if not leads:
        return TurnFormat()
    role_header = common_prefix(asked, *leads)
    if leads[0] != role_header and asked.endswith(leads[0].removeprefix(role_header)):
        role_header = leads[0]  # the template puts instructions of its own before the last turn

    turn = _rendered_reasoning(renderer, asked, role_header, leads)
    if not turn:
        tags = _opened_tags(asked.removeprefix(role_header)) or _USUAL_TAGS
        gap = leading_space(after(tags[1], leads[0])) if tags[1] in leads[0] else None
        turn = TurnFormat(role_header, tags, TurnSyntax(after_reasoning=gap))
    header = common_suffix(*map(turn.own_words, leads))
    header = header if header.strip() else ""

    whole_ending = after(probes.ANSWER, renderer.last_turn(probes.answering()))
    ending = up_to_end_token(whole_ending, end_tokens)
    rest = whole_ending.removeprefix(ending)
    end_token = next((end for end in end_tokens if rest.startswith(end)), "")
    syntax = replace(
        turn.syntax,
        answer_headers=_headers(renderer, turn, header) if header else [],
        separators=_separators(renderer, turn, header, ending) if header or rest else [],
        more_reasoning_tags=_tags_by_effort(renderer, turn.role_header, turn.reasoning_tags),
    )
    return replace(
        turn,
        syntax=syntax,
        reasons=turn.reasons or _knows_reasoning(renderer, turn.reasoning_tags),
        ending=ending,
        after_end_token=rest.removeprefix(end_token),
    )


def up_to_end_token(text: str, end_tokens: Collection[str]) -> str:
    return text[: min((text.index(end) for end in end_tokens if end in text), default=None)]


def _generation_prompt(renderer: Renderer, effort: ReasoningEffort) -> str:
    return after(probes.QUESTION, renderer.probe([probes.USER_TURN], effort=effort))


def _answer_leads(renderer: Renderer) -> list[str]:
    """What may stand between a question and a plain answer: earlier in a chat, and at its end."""
    chat = [probes.USER_TURN, probes.answering(), probes.SECOND_USER_TURN]
    turns = [after(probes.QUESTION, renderer.probe(chat)), renderer.last_turn(chat[1])]
    leads = [turn.partition(probes.ANSWER)[0] for turn in turns if probes.ANSWER in turn]
    unreasoned = before(probes.ANSWER, renderer.last_turn(chat[1], "none"))
    # To turn reasoning off, some templates add a word to the question.
    if leads and unreasoned and common_prefix(unreasoned, *leads):
        leads.append(unreasoned)
    return leads


def _rendered_reasoning(
    renderer: Renderer, asked: str, role_header: str, leads: list[str]
) -> TurnFormat | None:
    """The role's header, the tags and the gap after them, if the template renders reasoning."""
    written = renderer.last_turn(probes.answering(probes.REASONING))
    middle = before(probes.ANSWER, after(probes.REASONING, written))
    if middle is None:  # some templates keep reasoning only where it leads to a call
        written = renderer.last_turn(probes.calling(reasoning=probes.REASONING))
        middle = _first_atom(after(probes.REASONING, written))
    lead = before(probes.REASONING, written)
    if lead is None or not middle.strip():
        return None

    role_header = common_prefix(role_header, lead)
    start = lead.removeprefix(role_header)
    if not start.strip():
        start = asked.removeprefix(role_header)
    if not start.strip():  # every turn begins with the tag, so it was taken for the role's
        last = next(reversed(atoms(role_header.rstrip())), "")
        if not TAG.match(last):
            return None
        role_header = role_header[: role_header.rindex(last)]
        start = lead.removeprefix(role_header)

    # The middle is the closing tag, and then the header that a plain answer has too.
    header = common_suffix(middle, *(one.removeprefix(role_header) for one in leads))
    end = middle.removesuffix(header) if header.strip() else middle
    if not end.strip():  # every turn closes the tag, so it was taken for the answer's header
        end = _first_atom(middle)
    syntax = TurnSyntax(after_reasoning=end.removeprefix(end.rstrip()))
    return TurnFormat(role_header, (start, end.rstrip()), syntax, reasons=True)


def _first_atom(text: str) -> str:
    """The first atom of a text, with the white space around it."""
    first = next(iter(atoms(text.lstrip())), "")
    rest = text.lstrip().removeprefix(first).lstrip()
    return text.removesuffix(rest)


def _opened_tags(prefilled: str) -> tuple[str, str] | None:
    """The pair whose first tag a template writes for the model, if it does."""
    tag = prefilled.strip()
    return (tag, f"</{tag[1:]}") if re.fullmatch(r"<\w[^<>\s]*>", tag) else None


def _tags_by_effort(
    renderer: Renderer, role_header: str, usual: tuple[str, str]
) -> list[tuple[str, str]]:
    pairs = {}
    for effort in get_args(ReasoningEffort):
        prefilled = _generation_prompt(renderer, effort).removeprefix(role_header)
        tags = _opened_tags(prefilled)
        if tags and tags[0] != usual[0].strip():
            pairs[prefilled] = tags[1]
    return list(pairs.items())


def _headers(renderer: Renderer, turn: TurnFormat, header: str) -> list[str]:
    """The answer's header, and that of a text before calls if it has one of its own."""
    written = turn.own_words(renderer.last_turn(probes.calling(text=probes.ANSWER)))
    other = before(probes.ANSWER, written) or ""
    is_header = other.strip() and probes.NAMES[0] not in other and other != header
    return [header, other] if is_header else [header]


def _separators(renderer: Renderer, turn: TurnFormat, header: str, ending: str) -> list[str]:
    """What closes an answer, and then what closes the turn."""
    calls = turn.own_words(renderer.last_turn(probes.calling()))
    closer = ""
    if header and calls.startswith(header):  # an empty answer stands before the calls
        closer = common_prefix(ending, calls.removeprefix(header))
    return [text.strip() for text in (closer, ending.removeprefix(closer)) if text.strip()]


def _knows_reasoning(renderer: Renderer, tags: tuple[str, str]) -> bool:
    """Whether the template ever writes one of the tags, or takes reasoning out of an answer."""
    prompts = [renderer.probe([probes.USER_TURN], (), effort) for effort in ("none", "high")]
    if any(tag in prompt for tag in tags for prompt in prompts):
        return True
    text = f"{tags[0]}{probes.REASONING}{tags[1]}{probes.ANSWER}"
    chat = [probes.USER_TURN, Message(role="assistant", content=text), probes.SECOND_USER_TURN]
    written = renderer.probe(chat, ())
    return probes.ANSWER in written and probes.REASONING not in written
