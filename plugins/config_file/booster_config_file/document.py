"""Parses YAML or JSON into tables that know their lines and refuse duplicate keys."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.validation import brief
from booster_core._system.text_file import read_text

_MAX_BYTES = 256 * 1024
_MAX_EXPANDED_BYTES = 4 * _MAX_BYTES
_MAX_DEPTH = 32
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # no path, name or log could hold them


class Table(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


def read_config_text(path: Path) -> str:
    return read_text(path, _MAX_BYTES)


def read_document(path: Path, text: str) -> Table:
    if text.lstrip().startswith("```"):
        raise InvalidSettings(f"{path}, line 1: remove the ``` lines that were copied with it")
    try:
        document = _from_json(text) if path.suffix.lower() == ".json" else _from_yaml(text)
        _check(document, "", 0)
    except RecursionError:
        raise InvalidSettings(f"{path}: it is nested too deeply, or refers to itself") from None
    except InvalidSettings as error:
        raise InvalidSettings(f"{path}{error}") from None
    if not isinstance(document, Table | None):
        raise InvalidSettings(f"{path}: it should hold keys and values, such as `port: 8080`")
    return document or Table()


def _check(value: object, line: str, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str) and (found := _NOT_TEXT.search(value)):
        raise InvalidSettings(
            f"{line}: {brief(value)} holds {found[0]!a}, which is not a character; remove it, "
            "or write the backslash twice"
        )
    if isinstance(value, Table):
        for key, item in value.items():
            line = f", line {value.lines[key]}" if value.lines else ""
            _check(key, line, depth)
            _check(item, line, depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check(item, line, depth + 1)


def _from_json(text: str) -> object:
    def table(pairs: list[tuple[str, Any]]) -> Table:
        found = Table()
        for key, value in pairs:
            if key in found:
                raise InvalidSettings(f": the key {brief(key)} is given twice; remove one")
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=table, parse_int=str) if text.strip() else None
    except json.JSONDecodeError as error:
        raise InvalidSettings(
            f", line {error.lineno}: this is not valid JSON ({error.msg}); it allows no comments "
            "or trailing commas, and a backslash is written twice"
        ) from None


def _from_yaml(text: str) -> object:
    try:
        nodes = list(yaml.compose_all(text, yaml.SafeLoader))
        if sum(_expanded_bytes(node, {}) for node in nodes) > _MAX_EXPANDED_BYTES:
            raise InvalidSettings(
                f": its aliases expand to over {_MAX_EXPANDED_BYTES >> 10} KB; use fewer of them"
            )
        documents = [_convert(node, {}) for node in nodes]
    except yaml.MarkedYAMLError as error:
        # YAML's own count of lines takes in breaks that editors do not show, such as U+2028.
        at = text.count("\n", 0, error.problem_mark.index) if error.problem_mark else 0
        line = text.split("\n")[at]
        if "\t" in line:
            problem = f"a tab stands in {brief(line)}, where YAML allows none; use spaces"
        elif "\xa0" in text:
            at = text.count("\n", 0, text.index("\xa0"))
            problem = "a no-break space, as copied from a web page, stands here; use a plain one"
        elif "double-quoted" in (error.context or "") and "\\" in line:
            problem = f"{error.problem}; put a Windows path in single quotes"
        else:
            problem = f"this is not valid YAML ({error.problem}); check its indentation and quotes"
        raise InvalidSettings(f", line {at + 1}: {problem}") from None
    except yaml.YAMLError:
        raise InvalidSettings(": it holds control characters; save it as plain text") from None
    except (ValueError, OverflowError):
        raise InvalidSettings(
            ": a \\u escape in it is not a character; write the character"
        ) from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InvalidSettings(": it holds several documents; remove the `---` between them")
    return documents[0] if documents else None


def _expanded_bytes(node: yaml.Node, seen: dict[yaml.Node, int]) -> int:
    """Aliases of aliases multiply, so that a few lines could stand for gigabytes."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in seen:
        is_list = isinstance(node, yaml.SequenceNode)
        inner = node.value if is_list else [each for pair in node.value for each in pair]
        seen[node] = 1 + sum(_expanded_bytes(each, seen) for each in inner)
    return seen[node]


def _convert(node: yaml.Node, seen: dict[yaml.Node, object]) -> object:
    """Scalars stay text for the schema to read. YAML's guesses would make the locale `no` false."""
    if isinstance(node, yaml.ScalarNode):
        text = node.value.encode("utf-16", "surrogatepass").decode("utf-16")  # joins \u pairs
        return None if node.tag.endswith(":null") else text
    if node not in seen:  # an anchor is converted once, however often it is used
        is_list = isinstance(node, yaml.SequenceNode)
        seen[node] = (
            [_convert(item, seen) for item in node.value] if is_list else _table(node, seen)
        )
    return seen[node]


def _table(node: yaml.Node, seen: dict[yaml.Node, object]) -> Table:
    table = Table()
    bases: list[object] = []
    for key, value in node.value:
        line, converted = key.start_mark.line + 1, _convert(value, seen)
        if not isinstance(key, yaml.ScalarNode):
            raise InvalidSettings(f", line {line}: text that begins with a brace needs quotes")
        if key.tag.endswith(":merge"):
            bases += converted if isinstance(converted, list) else [converted]
        elif key.value in table:
            raise InvalidSettings(
                f", line {line}: the key {brief(key.value)} is given twice "
                f"(first on line {table.lines[key.value]}); remove one"
            )
        else:
            table[key.value], table.lines[key.value] = converted, line
    for base in bases:
        if not isinstance(base, Table):
            raise InvalidSettings(f", line {node.start_mark.line + 1}: `<<` needs keys to merge")
        for name in base:
            if name not in table:
                table[name], table.lines[name] = base[name], base.lines[name]
    return table
