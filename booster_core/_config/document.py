"""Parses YAML or JSON into tables that know their lines and refuse duplicate keys."""

import json
from pathlib import Path
from typing import Any

import yaml

from .._errors import InvalidSettings
from .._text_file import read_text
from .._validation import brief

_MAX_BYTES = 256 * 1024


class Table(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


def read_document(path: Path) -> Table:
    text = read_text(path, _MAX_BYTES)
    if text.lstrip().startswith("```"):
        raise InvalidSettings(f"{path}, line 1: remove the ``` lines that were copied with it")
    try:
        document = _from_json(text) if path.suffix.lower() == ".json" else _from_yaml(text)
    except RecursionError:
        raise InvalidSettings(f"{path}: it is nested too deeply, or refers to itself") from None
    except InvalidSettings as error:
        raise InvalidSettings(f"{path}{error}") from None
    if not isinstance(document, Table | None):
        raise InvalidSettings(f"{path}: it should hold keys and values, such as `port: 8080`")
    return document or Table()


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
        documents = [_convert(node, {}) for node in yaml.compose_all(text, yaml.SafeLoader)]
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.line if error.problem_mark else 0
        line = [*text.split("\n"), ""][at]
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
