"""Three plain templates, one for each role."""

import logging
import re
from datetime import date
from itertools import takewhile

from pydantic import BaseModel, ConfigDict, field_validator

from booster_core import Chat, Prompt, PromptFormat, PromptFormatSetup

logger = logging.getLogger(__name__)


class Options(BaseModel):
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


class Templates(PromptFormat):
    def __init__(self, setup: PromptFormatSetup) -> None:
        self._options = options = setup.options
        # Each template is cut at its placeholder once, so nothing that fills it is read again.
        self._parts = {
            "system": _split(options.system, r"\{PROMPT\}|\{SYSTEM\}"),
            "user": _split(options.user, r"\{USER\}"),
            "assistant": _split(options.assistant, r"\{ASSISTANT\}"),
        }
        vocabulary = setup.vocabulary

        def texts(tokens: frozenset[int]) -> set[str]:
            return {vocabulary.pieces[token].decode(errors="replace") for token in tokens}

        controls = texts(vocabulary.control_tokens)
        self._stop = _stop(self._parts["assistant"][1], controls)
        written = set(
            re.findall(r"<\|[\w-]+\|>", options.system + options.user + options.assistant)
        )
        if foreign := sorted(written - controls - texts(vocabulary.added_tokens)):
            logger.warning(
                "the prompt templates use %s, which this model has no token for; "
                "they may be meant for another model",
                ", ".join(foreign),
            )

    def render(self, chat: Chat) -> Prompt:
        messages = chat.messages
        leading = [m.content for m in takewhile(lambda m: m.role == "system", messages)]
        default = self._options.prompt
        if "{DATE}" in default and not leading:
            default = default.replace("{DATE}", _today(self._options.locale))
        turns = [("system", "\n\n".join(leading) if leading else default)]
        turns += [(message.role, message.content) for message in messages[len(leading) :]]
        text = "".join(content.join(self._parts[role]) for role, content in turns)
        return Prompt(text=text + self._parts["assistant"][0], stop=self._stop)


def _split(template: str, placeholder: str) -> list[str]:
    """What stands around the placeholders. A template without one is a prefix."""
    parts = re.split(placeholder, template)
    return parts if len(parts) > 1 else [template, ""]


def _stop(closing: str, controls: set[str]) -> list[str]:
    """Control tokens never reach an answer's text, so one in `closing` must be a stop by itself."""
    if inside := [control for control in controls if control.strip() and control in closing]:
        return [min(inside, key=lambda control: (closing.index(control), -len(control)))]
    return [closing.rstrip() or closing] if closing else []


def _today(locale: str) -> str:
    from babel.dates import format_date

    return format_date(date.today(), "EEEE d MMMM y", locale)
