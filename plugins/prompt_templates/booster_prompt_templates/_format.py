"""Renders a conversation with three plain templates, one for each role.

The templates are an entry of the config's `prompts`, whose likely mistakes are found here too.
"""

import logging
import re
from collections.abc import Callable
from datetime import date
from itertools import takewhile

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from booster_core import Chat, Prompt, PromptFormat, PromptFormatSetup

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
_CONTROL = r"(?:<\|[\w-]+\|>|</?s>|<(?:start|end)_of_turn>|\[/?INST\]|<</?SYS>>)"
_PLACEHOLDER = r"\{[A-Z]+\}"
_ROLE = r"(?i:system|user|assistant|model)"
# The n's must be all that stands between two landmarks, of which one is a control token or role.
_LOST_NEWLINES = re.compile(
    rf"({_CONTROL}{_ROLE}?|(?<![\w\\]){_ROLE}:?)(n+)(?={_CONTROL}|{_PLACEHOLDER}|$)"
    rf"|(^|{_PLACEHOLDER})(n+)(?={_CONTROL}|(?:#+ )?{_ROLE}:)"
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

    @staticmethod
    def review_entry(entry: dict[str, str], warn: Callable[[str, str], None]) -> dict[str, str]:
        """Repair a config's entry into options. `warn` takes a key of the entry and its problem."""
        options = dict(entry)
        if not (entry.get("user") or entry.get("assistant")):
            warn("user", "with no `user` and `assistant` templates, the model gets bare text")
        # `prompt` is free text, in which braces may be meant. Options refuses them in a template.
        prompt = entry.get("prompt", "")
        if "{DATE}" not in prompt and (stray := re.search(r"\{[A-Za-z]+\}", prompt)):
            warn("prompt", f"{stray[0]} is not filled in here; did you mean {{DATE}}?")
        for key in ("prompt", "system", "user", "assistant"):
            written = entry.get(key, "")
            repaired = written if key == "prompt" else repair_newlines(written)
            if repaired != written:
                warn(key, f"its backslashes were lost, so it is read as {repaired!r}")
                options[key] = repaired
            elif "\\n" in written:
                warn(key, "it holds a backslash and an n; a newline needs double quotes")
        return options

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
        if "{DATE}" not in text:
            return text
        from babel.dates import format_date

        today = format_date(date.today(), "EEEE d MMMM y", self._options.locale)
        return text.replace("{DATE}", today)


def _split(template: str, placeholders: list[str]) -> list[str]:
    """The text around the placeholders. A template without a placeholder is a prefix."""
    parts = re.split("|".join(map(re.escape, placeholders)), template)
    return parts if len(parts) > 1 else [template, ""]


def _stop(closing: str, controls: set[str]) -> list[str]:
    """The stop for `closing`: its first control token if it has any, as output never shows one."""
    if inside := [control for control in controls if control.strip() and control in closing]:
        return [min(inside, key=lambda control: (closing.index(control), -len(control)))]
    return [closing.rstrip() or closing] if closing else []


def repair_newlines(template: str) -> str:
    """A widely copied sample lost its backslashes, so that each newline became an `n`."""
    if "\n" in template.rstrip("\n"):
        return template

    def restore(found: re.Match[str]) -> str:
        return (found[1] or found[3] or "") + "\n" * len(found[2] or found[4])

    # Twice, since a role's name is a landmark only once the `n` before it is gone.
    return _LOST_NEWLINES.sub(restore, _LOST_NEWLINES.sub(restore, template))
