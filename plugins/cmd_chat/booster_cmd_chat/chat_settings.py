"""The settings of a conversation, which `/set` and `/unset` change and `/show` prints.

The commands and the parameters' names are Ollama's, and Booster's own names work too.
"""

import json
from typing import Any, get_args

from booster_core import (
    GenerateRequest,
    InvalidRequest,
    Message,
    ModelSettings,
    Sampling,
    SyncEngine,
    parse_request,
)
from booster_core._contracts.request import STANDARD_SAMPLER, ReasoningEffort
from booster_core._contracts.settings import Tokens
from booster_core._contracts.validation import Data, brief, suggest
from booster_core._models.request_defaults import merge_sampling, suggested_sampling
from booster_core._system.terminal import table
from booster_defaults.standard_sampler import _DEFAULTS as STANDARD_DEFAULTS

from .entries import without_triple_quotes
from .options import ChatOptions

_SAMPLING = tuple(name for name in Sampling.model_fields if name not in ("options", "logit_bias"))
_PARAMETERS = (*_SAMPLING, "max_tokens", "context", "stop")
_OLLAMA_NAMES = {
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "repetition_window",
    "num_predict": "max_tokens",
    "num_ctx": "context",
}
_UNSET_BY_MINUS_ONE = ("max_tokens", "seed")
_THINK_WORDS = {"": "medium", "on": "medium", "true": "medium", "off": "none", "false": "none"}
_ANY_JSON_OBJECT = {"json_schema": {"type": "object"}}


class _TokenCounts(Data):
    """The parameters that may be written as `8K`."""

    max_tokens: Tokens | None = None
    context: Tokens | None = None


class ChatSettings:
    """What the user has chosen. Anything else comes from the flags, the preset and the model."""

    def __init__(self, engine: SyncEngine, pod: ModelSettings, options: ChatOptions) -> None:
        self._engine = engine
        self._pod = pod
        self._chosen: dict[str, Any] = {}
        if options.system:
            self._chosen["system"] = options.system
        if options.think is not None:
            self._chosen["think"] = _THINK_WORDS["on" if options.think else "off"]
        if options.answer_format:
            self._chosen["format"] = options.answer_format
        if options.verbose:
            self._chosen["verbose"] = True

    @property
    def is_verbose(self) -> bool:
        return "verbose" in self._chosen

    def request(self, turns: list[Message], **fields: object) -> GenerateRequest:
        """The request for a conversation's next answer."""
        return _request(self._chosen, turns, fields)

    def set(self, text: str) -> str:
        """Act on what follows `/set`, and say what has changed. A refused value changes nothing."""
        name, value = split_word(text)
        if name == "parameter":
            name, value = split_word(value)
        name = _OLLAMA_NAMES.get(name, name)
        if name in ("noformat", "quiet"):
            return self.unset("format" if name == "noformat" else "verbose")
        if name in _UNSET_BY_MINUS_ONE and value == "-1":
            return self.unset(name)
        if name == "nothink":
            name, value = "think", "off"
        chosen: dict[str, Any] = self._chosen | {name: self._parse(name, value)}
        if name == "context":
            self._check_context(chosen[name])
        try:
            self._engine.check(_request(chosen, [Message(role="user", content="Hi")], {}))
        except InvalidRequest as error:
            raise InvalidRequest(f"{name}: {error.problem}") from None
        self._chosen = chosen
        if name == "system":
            return "The system message is set."
        if name == "think" and not self._engine.describe().reasons:
            return "think is set, but this model's chat template knows nothing of reasoning."
        return f"{name} is {_shown(chosen[name])}."

    def unset(self, text: str) -> str:
        """Act on what follows `/unset`."""
        name = text.removeprefix("parameter").strip().lower()
        name = _OLLAMA_NAMES.get(name, name)
        _check_name(name)
        self._chosen.pop(name, None)
        return f"{name} is back at its default."

    def describe(self) -> str:
        """A table of the settings that are in force, wherever they come from."""
        details = self._engine.describe()
        model, preset = details.info, details.info.preset
        request = self.request([Message(role="user", content="")])
        suggested = suggested_sampling(details.metadata)
        sampling = merge_sampling(request.sampling, self._pod, preset.sampling, suggested)
        if sampling.sampler == STANDARD_SAMPLER:
            sampling = sampling.over(STANDARD_DEFAULTS)
        defaults = {
            "model": model.title,
            "system": preset.system,
            "context": model.context,
            "max_tokens": self._pod.max_tokens or preset.max_tokens,
            "stop": None if request.constraint else preset.stop or None,
            **sampling.model_dump(),
        }
        in_force = (defaults | self._chosen).items()
        return table([(name, _shown(value)) for name, value in in_force if value is not None])

    def _check_context(self, context: int) -> None:
        """The Engine would lower a context that is too long, and say nothing."""
        details = self._engine.describe()
        trained = details.metadata.get(f"{details.info.architecture}.context_length", context)
        longest = max(trained, details.info.context)
        if context > longest:
            raise InvalidRequest(f"context: this model takes at most {longest} tokens")

    def _parse(self, name: str, value: str) -> object:
        _check_name(name)
        if name == "verbose":
            if value:
                raise InvalidRequest("/set verbose takes no value; /set quiet turns it off")
            return True
        if name == "think":
            effort = _THINK_WORDS.get(value.lower(), value.lower())
            if effort not in get_args(ReasoningEffort):
                levels = ", ".join(get_args(ReasoningEffort)[1:])
                raise InvalidRequest(f"think takes on, off, {levels}, not {brief(value)}")
            return effort
        if not value:
            raise InvalidRequest(f"give a value, as in /set {name} VALUE, or use /unset {name}")
        if name == "format" and value != "json":
            raise InvalidRequest(f"format takes json, not {brief(value)}")
        if name == "stop":
            return (*self._chosen.get("stop", ()), _stop_string(value))
        if name in _TokenCounts.model_fields:
            return getattr(parse_request(_TokenCounts, {name: value}), name)
        if name == "processor_options":
            return self._chosen.get(name, {}) | _processor_option(value)
        if name in _SAMPLING:
            return getattr(parse_request(Sampling, {name: value}), name)
        return _unquoted(value)


def split_word(text: str) -> tuple[str, str]:
    """The first word in lower case, and the rest."""
    word, *rest = text.split(maxsplit=1) or [""]
    return word.lower(), "".join(rest)


def _check_name(name: str) -> None:
    known = ("system", "think", "format", "verbose", *_PARAMETERS)
    if name not in known:
        advice = suggest(name, [*known, *_OLLAMA_NAMES])
        raise InvalidRequest(f"there is no setting {brief(name)}; {advice}")


def _request(
    chosen: dict[str, Any], turns: list[Message], fields: dict[str, object]
) -> GenerateRequest:
    system = [{"role": "system", "content": chosen["system"]}] if "system" in chosen else []
    values = {
        "messages": (*system, *turns),
        "sampling": {name: chosen.get(name) for name in _SAMPLING},
        "max_tokens": chosen.get("max_tokens"),
        "context": chosen.get("context"),
        "stop": chosen.get("stop", ()),
        "reasoning_effort": chosen.get("think"),
        "constraint": _ANY_JSON_OBJECT if "format" in chosen else None,
    }
    return parse_request(GenerateRequest, values | fields)


def _unquoted(text: str) -> str:
    """The text without a pair of quotes that encloses all of it."""
    if text.startswith('"') and text.endswith('"') and text.count('"') == 2:
        return text[1:-1]
    return without_triple_quotes(text)


def _processor_option(text: str) -> dict[str, str]:
    """The processor's own options model reads the value from its text."""
    key, _, value = (part.strip() for part in text.partition("="))
    if not (key and value):
        raise InvalidRequest("give KEY=VALUE, as in /set processor_options dry_multiplier=0.8")
    return {key: value}


def _stop_string(text: str) -> str:
    r"""In quotes, a stop string may have JSON's escapes, such as `\n`."""
    try:
        return str(json.loads(text)) if text.startswith('"') else text
    except ValueError:
        return _unquoted(text)


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
