"""Reads a Modelfile."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from booster_core import InvalidRequest, InvalidSettings, Preset, read_text

from .manifest import renderer_warning
from .parameters import KNOWN, read_parameters, unknown_option
from .presets import make_preset

_INSTRUCTIONS = ("FROM", "SYSTEM", "PARAMETER", "MESSAGE", "ADAPTER", "TEMPLATE", "LICENSE")
_OF_OLLAMA_ONLY = ("RENDERER", "PARSER", "REQUIRES")
_ROLES = ("system", "user", "assistant")
_OBJECTS = ("logit_bias", "sampler_options")  # elsewhere, JSON would be stored unchecked


@dataclass(frozen=True)
class Instruction:
    place: str
    """Its file and line."""
    keyword: str
    key: str
    """A parameter's name or a message's role."""
    value: str

    def error(self, problem: str) -> InvalidSettings:
        return InvalidSettings(f"{self.place}: {problem}")


@dataclass
class Modelfile:
    instructions: list[Instruction]
    parameters: dict[str, object] = field(default_factory=dict)

    def all(self, keyword: str) -> list[Instruction]:
        return [each for each in self.instructions if each.keyword == keyword]

    def preset(self, base: Preset | None) -> Preset:
        last = {each.keyword: each.value for each in self.instructions}
        preset = make_preset(
            base,
            system=last.get("SYSTEM"),
            template=last.get("TEMPLATE"),
            parameters=self.parameters,
            messages=[{"role": each.key, "content": each.value} for each in self.all("MESSAGE")],
            license=[each.value for each in self.all("LICENSE")],
        )
        unused = [
            f"{word} has no effect in Booster" for word in ("PARSER", "REQUIRES") if word in last
        ]
        if "RENDERER" in last:
            unused.append(renderer_warning(last["RENDERER"]))
            preset = preset.model_copy(update={"template": None})
        return preset.model_copy(update={"warnings": (*preset.warnings, *unused)})


def read_modelfile(path: Path) -> Modelfile:
    instructions = list(_instructions(path))
    bases = [each for each in instructions if each.keyword == "FROM"]
    if not bases:
        raise InvalidSettings(f"{path} has no FROM line; name a model, a GGUF file or a folder")
    if bases[2:]:
        raise bases[2].error("a third FROM; keep those of the weights and of an image projector")
    parameters = _parameters([each for each in instructions if each.keyword == "PARAMETER"])
    return Modelfile(instructions, parameters)


def _instructions(path: Path) -> Iterator[Instruction]:
    lines = enumerate(read_text(path).split("\n"), 1)
    for number, line in lines:
        word, rest = _first_word(line)
        if not word or word.startswith("#"):
            continue
        place, keyword, key = f"{path}, line {number}", word.upper(), ""
        if keyword not in (*_INSTRUCTIONS, *_OF_OLLAMA_ONLY):
            raise InvalidSettings(
                f"{place}: {word[:40]!r} is not one of {', '.join(_INSTRUCTIONS)}; "
                'put text of several lines inside """'
            )
        if keyword in ("PARAMETER", "MESSAGE"):
            key, rest = _first_word(rest)
        if keyword == "MESSAGE" and key.lower() not in _ROLES:
            raise InvalidSettings(f"{place}: begin a MESSAGE with one of {', '.join(_ROLES)}")
        value = _unquote(rest, lines, place)
        if not value and (not rest or keyword in ("FROM", "ADAPTER")):
            raise InvalidSettings(f"{place}: {f'{keyword} {key[:40]}'.strip()} needs a value")
        if "\0" in value and keyword in ("FROM", "ADAPTER"):
            raise InvalidSettings(f"{place}: no name or path holds a NUL character; remove it")
        yield Instruction(place, keyword, key.lower(), value)


def _first_word(line: str) -> tuple[str, str]:
    word, rest, *_ = [*line.split(maxsplit=1), "", ""]
    return word, rest


def _unquote(start: str, lines: Iterator[tuple[int, str]], place: str) -> str:
    """As in Ollama, there are no escapes, and only a quote that ends a line closes the text."""
    if not (quote := next((q for q in ('"""', '"') if start.startswith(q)), None)):
        return start.rstrip()
    parts = [start.removeprefix(quote)]
    while not parts[-1].rstrip().endswith(quote):
        if (following := next(lines, None)) is None:
            raise InvalidSettings(f"{place}: no line ends with the {quote} that closes this text")
        parts.append(following[1])
    return "\n".join(parts).rstrip().removesuffix(quote)


def _parameters(instructions: list[Instruction]) -> dict[str, object]:
    values: dict[str, object] = {}
    for each in instructions:
        if each.key not in KNOWN:
            raise each.error(unknown_option(each.key))
        values[each.key] = _typed(each.key, each.value)
    if "stop" in values:
        values["stop"] = [each.value for each in instructions if each.key == "stop"]
    try:
        read_parameters(values)
    except InvalidRequest as error:
        raise {each.key: each for each in instructions}[str(error.field)].error(
            str(error)
        ) from None
    return values


def _typed(name: str, text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[+-]?[0-9]{1,20}", text):
        return int(text)
    if re.fullmatch(r"[+-]?[0-9]{0,20}\.[0-9]{1,30}", text):
        return float(text)
    if name in _OBJECTS and text.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
