"""Parses YAML or JSON into tables that know their lines and refuse duplicate keys.

Scalars stay text, for the schema to read. YAML's own guesses would make the locale `no` false.
"""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from booster_core import InvalidSettings, read_text
from booster_core._contracts.validation import brief

_MAX_BYTES = 256 * 1024
_MAX_EXPANDED_BYTES = 4 * _MAX_BYTES
_MAX_DEPTH = 32
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # no path, name or log could hold them


class Table(dict[str, Any]):
    """Keys and values, with the line of each key if the file is YAML."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class _Mistake(Exception):
    """A problem in a document, with its line if that is known."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f", line {line}: {problem}" if line else f": {problem}")


def read_document(path: Path, text: str | None = None) -> tuple[str, Table]:
    """The text of a config file, unless it is given, and its top-level table."""
    if text is None:
        text = read_text(path, _MAX_BYTES)
    try:
        if text.lstrip().startswith("```"):
            raise _Mistake("remove the ``` lines that were copied with it", 1)
        document = _from_json(text) if path.suffix.lower() == ".json" else _from_yaml(text)
        _check_depth_and_characters(document, None, 0)
    except RecursionError:
        raise InvalidSettings(f"{path}: it is nested too deeply, or refers to itself") from None
    except _Mistake as mistake:
        raise InvalidSettings(f"{path}{mistake}") from None
    if not isinstance(document, Table | None):
        raise InvalidSettings(f"{path}: it should hold keys and values, such as `port: 8080`")
    return text, document or Table()


class _Dumper(yaml.SafeDumper):
    """Writes text with line breaks in double quotes, where each shows as an escape."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, '"' if "\n" in value else style)


def to_yaml(data: object) -> str:
    return yaml.dump(data, None, _Dumper, sort_keys=False, allow_unicode=True)


def _check_depth_and_characters(value: object, line: int | None, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str) and (found := _NOT_TEXT.search(value)):
        problem = f"{brief(value)} holds {found[0]!a}, which is not a character"
        raise _Mistake(f"{problem}; remove it, or write the backslash twice", line)
    if isinstance(value, Table):
        for key, item in value.items():
            _check_depth_and_characters(key, value.lines.get(key), depth)
            _check_depth_and_characters(item, value.lines.get(key), depth + 1)
    elif isinstance(value, list):
        for item in value:
            _check_depth_and_characters(item, line, depth + 1)


def _from_json(text: str) -> object:
    def table(pairs: list[tuple[str, Any]]) -> Table:
        found = Table()
        for key, value in pairs:
            if key in found:
                raise _Mistake(f"the key {brief(key)} is given twice; remove one")
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=table, parse_int=str) if text.strip() else None
    except json.JSONDecodeError as error:
        rules = "it allows no comments or trailing commas, and a backslash is written twice"
        raise _Mistake(f"this is not valid JSON ({error.msg}); {rules}", error.lineno) from None


def _from_yaml(text: str) -> object:
    try:
        nodes = list(yaml.compose_all(text, yaml.SafeLoader))
        if sum(_expanded_bytes(node, {}) for node in nodes) > _MAX_EXPANDED_BYTES:
            limit_kb = _MAX_EXPANDED_BYTES >> 10
            raise _Mistake(f"its aliases expand to over {limit_kb} KB; use fewer of them")
        documents = [_convert(node) for node in nodes]
    except yaml.MarkedYAMLError as error:
        raise _likely_mistake(error, text) from None
    except yaml.YAMLError:
        raise _Mistake("it holds control characters; save it as plain text") from None
    except (ValueError, OverflowError):
        raise _Mistake("a \\u escape in it is not a character; write the character") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise _Mistake("it holds several documents; remove the `---` between them")
    return documents[0] if documents else None


def _likely_mistake(error: yaml.MarkedYAMLError, text: str) -> _Mistake:
    # YAML's own count of lines takes in breaks that editors do not show, such as U+2028.
    number = text.count("\n", 0, error.problem_mark.index if error.problem_mark else 0) + 1
    line = text.split("\n")[number - 1]
    if "\t" in line:
        problem = f"a tab stands in {brief(line)}, where YAML allows none; use spaces"
    elif "\xa0" in text:
        number = text.count("\n", 0, text.index("\xa0")) + 1
        problem = "a no-break space, as copied from a web page, stands here; use a plain one"
    elif "double-quoted" in (error.context or "") and "\\" in line:
        problem = f"{error.problem}; put a Windows path in single quotes"
    else:
        problem = f"this is not valid YAML ({error.problem}); check its indentation and quotes"
    return _Mistake(problem, number)


def _expanded_bytes(node: yaml.Node, seen: dict[yaml.Node, int]) -> int:
    """Aliases of aliases multiply, so that a few lines could stand for gigabytes."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in seen:
        is_list = isinstance(node, yaml.SequenceNode)
        inner = node.value if is_list else [each for pair in node.value for each in pair]
        seen[node] = 1 + sum(_expanded_bytes(each, seen) for each in inner)
    return seen[node]


def _convert(node: yaml.Node) -> object:
    if isinstance(node, yaml.ScalarNode):
        text = node.value.encode("utf-16", "surrogatepass").decode("utf-16")  # joins \u pairs
        return None if node.tag.endswith(":null") else text
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item) for item in node.value]
    table = Table()
    bases: list[object] = []  # the tables that `<<` merges in
    for key, value in node.value:
        line, converted = key.start_mark.line + 1, _convert(value)
        if not isinstance(key, yaml.ScalarNode):
            raise _Mistake("text that begins with a brace needs quotes", line)
        if key.tag.endswith(":merge"):
            bases += converted if isinstance(converted, list) else [converted]
        elif key.value in table:
            problem = f"the key {brief(key.value)} is given twice"
            raise _Mistake(f"{problem} (first on line {table.lines[key.value]}); remove one", line)
        else:
            table[key.value], table.lines[key.value] = converted, line
    for base in bases:
        if not isinstance(base, Table):
            raise _Mistake("`<<` needs keys to merge", node.start_mark.line + 1)
        for name in base:
            if name not in table:
                table[name], table.lines[name] = base[name], base.lines[name]
    return table
