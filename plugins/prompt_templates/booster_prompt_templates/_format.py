"""Renders a conversation with three plain templates, one for each role."""

import logging
import re
from datetime import date
from itertools import takewhile

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from booster_core import Chat, Prompt, PromptFormat, PromptFormatSetup

from ._entries import review_entry

logger = logging.getLogger(__name__)

_PLACEHOLDERS = {
    "system": ["{PROMPT}", "{SYSTEM}"],
    "user": ["{USER}"],
    "assistant": ["{ASSISTANT}"],
}
_ANY_PLACEHOLDER = re.compile(r"\{(?:PROMPT|SYSTEM|USER|ASSISTANT|DATE)\}")
# A name in braces, such as {user_input} or {{ .Prompt }}, or a placeholder that lacks one brace.
_LOOKALIKE = re.compile(
    r"\{[ .$]*[A-Za-z][\w .-]{0,40}\}"
    r"|\{(?:PROMPT|SYSTEM|USER|ASSISTANT)|(?:PROMPT|SYSTEM|USER|ASSISTANT)\}"
)


class Options(BaseModel):
    """The keys of an entry of the config's `prompts`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    locale: str = "en_US"
    prompt: str = ""
    system: str = ""
    user: str = ""
    assistant: str = ""

    @field_validator("locale")
    @classmethod
    def _is_known(cls, written: str) -> str:
        from babel import Locale, UnknownLocaleError

        try:
            return str(Locale.parse(written.strip().replace("-", "_")))
        except (ValueError, UnknownLocaleError):
            raise ValueError(
                f"{written[:40]!r} is not a known locale; write it like en_US"
            ) from None

    @field_validator("system", "user", "assistant")
    @classmethod
    def _has_no_stray_placeholder(cls, template: str, info: ValidationInfo) -> str:
        """A stray placeholder would stay text, and the message would land outside its turn."""
        own = _PLACEHOLDERS[str(info.field_name)]
        rest = template.replace("{DATE}", "") if info.field_name == "system" else template
        for found in _ANY_PLACEHOLDER.findall(rest):
            if found not in own:
                raise ValueError(f"{found} is not filled in here; this template takes {own[0]}")
        is_prefix = not any(placeholder in template for placeholder in own)
        if is_prefix and (stray := _LOOKALIKE.search(rest)):
            raise ValueError(
                f"{stray[0]} is not a placeholder; write {own[0]} in its place, "
                f"or add {own[0]} if it is meant as text"
            )
        return template


class Templates(PromptFormat):
    """The prompt format `templates`."""

    review_entry = staticmethod(review_entry)
    """The config's reader calls this on each entry, and adds the file and line to warnings."""

    def __init__(self, setup: PromptFormatSetup) -> None:
        self._options = options = setup.options
        # Each template is cut at its placeholder once, so nothing that fills it is read again.
        self._parts = {
            role: _split(getattr(options, role), placeholders)
            for role, placeholders in _PLACEHOLDERS.items()
        }
        vocabulary = setup.vocabulary

        def texts(tokens: frozenset[int]) -> set[str]:
            return {vocabulary.pieces[token].decode(errors="replace") for token in tokens}

        controls = texts(vocabulary.control_tokens)
        self._stop = _stop(self._parts["assistant"][1], controls)
        markers = re.findall(r"<\|[\w-]+\|>", options.system + options.user + options.assistant)
        if foreign := sorted(set(markers) - controls - texts(vocabulary.added_tokens)):
            logger.warning(
                "the prompt templates use %s, which this model has no token for; "
                "they may be meant for another model",
                ", ".join(foreign),
            )

    def render(self, chat: Chat) -> Prompt:
        messages = chat.messages
        leading = [m.content for m in takewhile(lambda m: m.role == "system", messages)]
        system = "\n\n".join(leading) if leading else self._dated(self._options.prompt)
        parts = self._parts | {"system": [self._dated(part) for part in self._parts["system"]]}
        turns = [("system", system)]
        turns += [(message.role, message.content) for message in messages[len(leading) :]]
        text = "".join(content.join(parts[role]) for role, content in turns)
        return Prompt(text=text + self._parts["assistant"][0], stop=self._stop)

    def _dated(self, text: str) -> str:
        return text.replace("{DATE}", _today(self._options.locale)) if "{DATE}" in text else text


def _split(template: str, placeholders: list[str]) -> list[str]:
    """The text around the placeholders. A template without a placeholder is a prefix."""
    parts = re.split("|".join(map(re.escape, placeholders)), template)
    return parts if len(parts) > 1 else [template, ""]


def _stop(closing: str, controls: set[str]) -> list[str]:
    """The stop for `closing`: its first control token if it has any, as output never shows one."""
    if inside := [control for control in controls if control.strip() and control in closing]:
        return [min(inside, key=lambda control: (closing.index(control), -len(control)))]
    return [closing.rstrip() or closing] if closing else []


def _today(locale: str) -> str:
    from babel.dates import format_date

    return format_date(date.today(), "EEEE d MMMM y", locale)
