"""A Modelfile is parsed as Ollama parses it, except that quoting mistakes are refused.

Ollama reads a comment after a closing quote, or a missing quote, as more text, and so silently
makes another model than the one that was meant.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from booster_core import InvalidRequest, InvalidSettings, Preset, read_text

from .manifest import renderer_warning
from .parameters import KNOWN, parse_options, unknown_option
from .presets import make_preset

_INSTRUCTIONS = ("FROM", "SYSTEM", "PARAMETER", "MESSAGE", "ADAPTER", "TEMPLATE", "LICENSE")
_UNSUPPORTED = ("RENDERER", "PARSER", "REQUIRES")
_KEYWORDS = (*_INSTRUCTIONS, *_UNSUPPORTED)
_ROLES = ("system", "user", "assistant")
# Only these parameters are read as JSON. In any other, an object would be stored unchecked.
_JSON_PARAMETERS = ("logit_bias", "sampler_options", "processor_options")
# These have a line for each of their strings.
_LIST_PARAMETERS = ("stop", "dry_sequence_breakers")


@dataclass(frozen=True)
class Instruction:
    """One instruction, such as `PARAMETER temperature 0.3`."""

    place: str
    """The file and the line, for error messages."""
    keyword: str
    key: str
    """A parameter's name or a message's role."""
    value: str

    def error(self, problem: str) -> InvalidSettings:
        return InvalidSettings(f"{self.place}: {problem}")


class Modelfile:
    """A parsed Modelfile, with its PARAMETER lines gathered as typed values."""

    def __init__(self, path: Path) -> None:
        self.instructions = list(_instructions(path))
        bases = self.all("FROM")
        if not bases:
            raise InvalidSettings(f"{path} has no FROM line; name a model, a GGUF file or a folder")
        if len(bases) > 2:
            problem = "a third FROM; keep those of the weights and of an image projector"
            raise bases[2].error(problem)
        self.parameters = _parameters(self.all("PARAMETER"))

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


def _instructions(path: Path) -> Iterator[Instruction]:
    lines = enumerate(read_text(path).split("\n"), 1)
    for number, line in lines:
        word, rest = _first_word(line)
        if not word or word.startswith("#"):
            continue
        place = f"{path}, line {number}"
        keyword = word.upper()
        key = ""
        if keyword not in _KEYWORDS:
            raise InvalidSettings(
                f"{place}: {word[:40]!r} is not one of {', '.join(_INSTRUCTIONS)}; "
                'put text of several lines inside """'
            )
        if keyword in ("PARAMETER", "MESSAGE"):
            key, rest = _first_word(rest)
        if keyword == "MESSAGE" and key.lower() not in _ROLES:
            raise InvalidSettings(f"{place}: begin a MESSAGE with one of {', '.join(_ROLES)}")
        if keyword == "PARAMETER":
            _check_one_value(rest.rstrip(), place)
        value = _unquote(rest, number, lines, place)
        is_path = keyword in ("FROM", "ADAPTER")
        if not rest or (is_path and not value):
            subject = f"{keyword} {key[:40]}".strip()
            raise InvalidSettings(f"{place}: {subject} needs a value")
        if is_path and "\0" in value:
            raise InvalidSettings(f"{place}: no name or path holds a NUL character; remove it")
        yield Instruction(place, keyword, key.lower(), value)


def _first_word(line: str) -> tuple[str, str]:
    word, rest, *_ = [*line.split(maxsplit=1), "", ""]
    return word, rest


def _check_one_value(written: str, place: str) -> None:
    """Ollama takes the rest of the line as one value, which as a `stop` would never match."""
    if not written.startswith('"') and re.search(r"\s#\s", written):
        raise InvalidSettings(
            f"{place}: a comment would become part of the value; move it to a line of its own, "
            'or put a value that holds a # inside """'
        )
    if re.fullmatch(r'\[?"[^"]+"([, ]+"[^"]+")+\]?|\["[^"]+"\]', written):
        raise InvalidSettings(f"{place}: a PARAMETER takes one value; give each a line of its own")


def _unquote(start: str, number: int, lines: Iterator[tuple[int, str]], place: str) -> str:
    """As in Ollama, there are no escapes, and only a quote that ends a line closes the text."""
    if not start.startswith('"'):
        return start.rstrip()
    quote = '"""' if start.startswith('"""') else '"'
    parts = [start.removeprefix(quote)]
    while not parts[-1].rstrip().endswith(quote):
        if (following := next(lines, None)) is None:
            _refuse_comment(parts, quote, number, place)
            raise InvalidSettings(f"{place}: no line ends with the {quote} that closes this text")
        parts.append(following[1])
    parts[-1] = parts[-1].rstrip().removesuffix(quote)
    _refuse_comment(parts, quote, number, place)
    _refuse_swallowed_instruction(parts, quote, number, place)
    return "\n".join(parts)


def _refuse_comment(parts: list[str], quote: str, first_number: int, place: str) -> None:
    """Ollama takes a comment after a closing quote for more text, and reads on.

    Quotes that belong to the text come in pairs, so the first, third and so on may be meant to
    close it.
    """
    # The # of `"Use "#" for headings"` begins no comment.
    comment = re.compile(r"\s*#" if quote == '"""' else r"\s+#")
    quotes = 0
    for number, part in enumerate(parts, first_number):
        for after in part.split(quote)[1:]:
            quotes += 1
            if quotes % 2 == 1 and comment.match(after):
                raise InvalidSettings(
                    f"{place}: a comment follows the closing {quote} on line {number}, and would "
                    "become part of the text; move the comment to a line of its own"
                )


def _refuse_swallowed_instruction(
    parts: list[str], quote: str, first_number: int, place: str
) -> None:
    """A text that is not closed properly runs on to the closing quote of a later instruction.

    Such a text holds an unpaired quote. Without one, a line that begins with a keyword is text.
    """
    all_quotes = sum(part.count(quote) for part in parts)
    quotes_before = parts[0].count(quote)
    for number, part in enumerate(parts[1:], first_number + 1):
        keyword = _first_word(part)[0].upper()
        if keyword in _KEYWORDS and (quotes_before % 2 or all_quotes % 2):
            raise InvalidSettings(
                f"{place}: this text would take in the {keyword} on line {number}; close it "
                f"with a {quote} that has nothing after it on its line"
            )
        quotes_before += part.count(quote)


def _parameters(instructions: list[Instruction]) -> dict[str, object]:
    values: dict[str, object] = {}
    for each in instructions:
        if each.key not in KNOWN:
            raise each.error(unknown_option(each.key))
        values[each.key] = _typed_value(each.key, each.value)
    for name in _LIST_PARAMETERS:
        if name in values:
            values[name] = [each.value for each in instructions if each.key == name]
    try:
        parse_options(values)
    except InvalidRequest as error:
        last_of_name = {each.key: each for each in instructions}
        raise last_of_name[str(error.field)].error(str(error)) from None
    return values


def _typed_value(name: str, text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[+-]?[0-9]{1,20}", text):
        return int(text)
    if re.fullmatch(r"[+-]?[0-9]{0,20}\.[0-9]{1,30}", text):
        return float(text)
    if name in _JSON_PARAMETERS and text.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
