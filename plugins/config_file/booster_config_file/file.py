"""Finds the config file and reads it into the schema, remembering the line of each key.

A key here is a dotted path in the schema's spelling, such as `pods.main.top_k`. Messages show it
as the user spelt it.
"""

import logging
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from booster_core import BoosterError, InvalidRequest, InvalidSettings, parse_request
from booster_core._contracts.validation import brief, fold, suggest

from .document import Table, read_document
from .fields import Section
from .schema import ENTRIES, Config
from .shorthands import PLACEHOLDERS, SYNONYMS, Prompt, warn_of_debug_word

logger = logging.getLogger(__name__)

_USUAL_NAMES = ("config.yaml", "config.yml", "config.json")
# If a deployment script left one of these blank, the server would be open.
_NEVER_BLANK = ("api_key_file", "admin_key_file", "tls_cert", "tls_key")
_MAX_ENTRIES = 1024  # each pod gets all the samplings, so the work grows as pods times samplings


class ConfigFile:
    """A checked config, which can name the file and line of a key in errors and warnings."""

    def __init__(self, path: Path | None, text: str | None = None) -> None:
        """With no `path`, read the working folder's config, if any. With `text`, read no file."""
        self._places: dict[str, tuple[str, int | None]] = {"": ("", None)}
        """The user's spelling and the line of each key."""
        self.path = path or _usual_path()
        self.text, document = read_document(self.path, text) if self.path else ("", Table())
        if self.path and not document:
            logger.warning("%s is empty", self.path)
        values = self._read_section(Config, document, "")
        try:
            self.config = parse_request(Config, values)
        except InvalidRequest as error:
            raise self.error(error.field or "", error.problem) from None
        warn_of_debug_word(self, values.get("debug", False))

    def where(self, key: str) -> str:
        """The file, line and key. A key that is not written gets the line of its section."""
        written = key
        while written not in self._places:
            written = written.rpartition(".")[0]
        spelling, line = self._places[written]
        place = f"{self.path}, line {line}" if line else self.path
        return f"{place}: {spelling}{key.removeprefix(written)}"

    def error(self, key: str, problem: str) -> InvalidSettings:
        return InvalidSettings(f"{self.where(key)}: {problem}" if self.path else problem)

    def warn(self, key: str, problem: str) -> None:
        logger.warning("%s: %s", self.where(key) if self.path else key, problem)

    @contextmanager
    def blame(self, key: str, *, unless: bool = False) -> Iterator[None]:
        """Name `key` in any error of the block, `unless` the value at fault came from a flag."""
        try:
            yield
        except BoosterError as error:
            if unless:
                raise
            raise self.error(key, str(error)) from None

    def entry(self, key: str, name: str, section: str, known: Collection[str]) -> str:
        """The entry of `section` that `name`, the value of `key`, refers to in any letter case."""
        if name in known:
            return name
        alike = [other for other in known if other.casefold() == name.casefold()]
        if len(alike) != 1:
            raise self.error(key, f"`{section}` has no {brief(name)}; {suggest(name, known)}")
        return alike[0]

    def beside(self, path: str) -> str:
        """A relative path starts at the working folder, or else at the config file's folder."""
        beside = (self.path or Path()).parent / path
        is_beside = not os.path.exists(path) and os.path.isfile(beside)  # noqa: PTH110, PTH113
        return str(beside) if is_beside else path

    def _read_section(self, schema: type[Section], section: object, at: str) -> dict[str, Any]:
        """The values of the section at the key `at`, by the schema's names, without empty ones."""
        fields = {fold(name): name for name in schema.model_fields}
        fields |= {word: name for word, name in SYNONYMS.items() if name in schema.model_fields}
        values: dict[str, Any] = {}
        spellings: dict[str, str] = {}
        table = self._as_table(section, at)
        for written, value in table.items():
            field = fields.get(fold(written))
            key = self._remember(at, field or written, written, table)
            if field is None:
                raise self.error(key, f"unknown key; {_advice(written, schema)}")
            if field in spellings:
                raise self.error(key, f"this is the same key as {spellings[field]!r}; remove one")
            spellings[field] = written
            if field in ENTRIES:
                values[field] = self._read_entries(self._as_table(value, key), key)
            elif isinstance(value, Table) and value.keys() & PLACEHOLDERS:
                raise self.error(key, "text that begins with a brace needs quotes")
            elif field in _NEVER_BLANK and not value:
                raise self.error(key, "this is empty; name a file, or remove the key")
            elif value not in (None, ""):
                is_name = isinstance(value, str) and schema is not Prompt
                values[field] = value.strip() if is_name else value
        return values

    def _read_entries(self, entries: Table, at: str) -> dict[str, Any]:
        if len(entries) > _MAX_ENTRIES:
            raise self.error(at, f"may have at most {_MAX_ENTRIES} entries")
        return {
            name: self._read_section(ENTRIES[at], entry, self._remember(at, name, name, entries))
            for name, entry in entries.items()
        }

    def _as_table(self, value: object, key: str) -> Table:
        if not isinstance(value, Table | None):
            raise self.error(key, f"should hold keys and values, not {brief(value)}")
        return value or Table()

    def _remember(self, at: str, name: str, written: str, table: Table) -> str:
        """Note where `name` is written in the table at the key `at`, and return its whole key."""
        key = f"{at}.{name}" if at else name
        spelling = f"{self._places[at][0]}.{written}" if at else written
        self._places[key] = (spelling[:200], table.lines.get(written))
        return key


def _usual_path() -> Path | None:
    top_level_keys = set(map(fold, Config.model_fields))
    found = []
    for path in filter(Path.is_file, map(Path, _USUAL_NAMES)):
        _, document = read_document(path)
        if not document or top_level_keys.intersection(map(fold, document)):
            found.append(path)
        else:  # these names are common; a model's folder has a config.json
            logger.warning("%s has none of Booster's keys and is not used", path)
    if len(found) > 1:
        raise InvalidSettings(f"both {found[0]} and {found[1]} exist; pick one with --config")
    return found[0] if found else None


def _advice(written: str, schema: type[Section]) -> str:
    for section, other in ENTRIES.items():
        if fold(written) in map(fold, other.model_fields):
            return f"it belongs in an entry of `{section}`"
    if fold(written) in map(fold, Config.model_fields):
        return "it belongs at the top, with no indentation"
    return suggest(written, schema.model_fields)
