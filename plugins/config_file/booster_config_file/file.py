"""Finds the config file and reads it into the schema, remembering where each key stood."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from booster_core._contracts.errors import InvalidRequest, InvalidSettings
from booster_core._contracts.validation import brief, fold, parse_request, suggest

from .document import Table, read_config_text, read_document
from .schema import ENTRIES, SYNONYMS, Config, Prompt, Section, on_or_off

logger = logging.getLogger(__name__)

_USUAL_NAMES = ("config.yaml", "config.yml", "config.json")
# Left blank by a template, these would open the server.
_NEVER_BLANK = ("api_key_file", "admin_key_file", "tls_cert", "tls_key")
_MAX_ENTRIES = 1024  # each pod gets all the samplings, so the work is their product


class ConfigFile:
    """With no `path`, the one in the working directory; an empty config if there is none."""

    def __init__(self, path: Path | None, text: str | None = None) -> None:
        """With `text`, the file need not exist."""
        self._places: dict[str, tuple[str, int | None]] = {}
        self.path, self.text, document = _read(path, text) if path else _usual_file()
        if self.path and not document:
            logger.warning("%s is empty", self.path)
        values = self._section(Config, document, "", "")
        try:
            self.config = parse_request(Config, values)
        except InvalidRequest as error:
            raise self.error(error.field or "", error.problem) from None
        if "debug" in values and on_or_off(values["debug"]) is None:
            self.warn("debug", f"{brief(values['debug'])} leaves it off; write true or false")

    def where(self, key: str) -> str:
        """The file, line and key as the user spelt it, for a dotted key of the schema."""
        known = key
        while known and known not in self._places:
            known = known.rpartition(".")[0]
        spelt, line = self._places.get(known, ("", None))
        return f"{self.path}{f', line {line}' if line else ''}: {spelt}{key.removeprefix(known)}"

    def error(self, key: str, problem: str) -> InvalidSettings:
        return InvalidSettings(f"{self.where(key)}: {problem}" if self.path else problem)

    def warn(self, key: str, problem: str) -> None:
        logger.warning("%s: %s", self.where(key) if self.path else key, problem)

    def entry(self, key: str, name: str, section: str, known: Iterable[str]) -> str:
        """The entry of `section` that the value `name` of `key` refers to."""
        known = list(known)
        alike = [other for other in known if other.casefold() == name.casefold()]
        if name in known or len(alike) == 1:
            return name if name in known else alike[0]
        raise self.error(key, f"`{section}` has no {brief(name)}; {suggest(name, known)}")

    def _section(
        self, schema: type[Section], table: object, key: str, spelt: str
    ) -> dict[str, Any]:
        fields = {fold(name): name for name in schema.model_fields}
        fields |= {word: name for word, name in SYNONYMS.items() if name in schema.model_fields}
        values: dict[str, Any] = {}
        given: dict[str, str] = {}
        table = self._table(table, key)
        for written, value in table.items():
            field = fields.get(fold(written))
            inner, inner_spelt = self._note(table, key, field or written, spelt, written)
            if field is None:
                raise self.error(inner, f"unknown key; {_advice(written, schema)}")
            if given.setdefault(field, written) != written:
                raise self.error(inner, f"this is the same key as {given[field]!r}; remove one")
            if schema is Config and field in ENTRIES:
                if len(entries := self._table(value, inner)) > _MAX_ENTRIES:
                    raise self.error(inner, f"may have at most {_MAX_ENTRIES} entries")
                values[field] = {
                    name: self._section(
                        ENTRIES[field], entry, *self._note(entries, inner, name, inner_spelt, name)
                    )
                    for name, entry in entries.items()
                }
            elif isinstance(value, Table) and any(_is_placeholder(name) for name in value):
                raise self.error(inner, "text that begins with a brace needs quotes")
            elif field in _NEVER_BLANK and not value:
                raise self.error(inner, "this is empty; name a file, or remove the key")
            elif value is not None and value != "":
                is_name = isinstance(value, str) and schema is not Prompt
                values[field] = value.strip() if is_name else value
        return values

    def _table(self, value: object, key: str) -> Table:
        if not isinstance(value, Table | None):
            raise self.error(key, f"should hold keys and values, not {brief(value)}")
        return value or Table()

    def _note(self, table: Table, key: str, name: str, spelt: str, written: str) -> tuple[str, str]:
        key, spelt = (f"{key}.{name}", f"{spelt}.{written}") if key else (name, written)
        self._places[key] = (spelt[:200], table.lines.get(written))
        return key, spelt


def _read(path: Path, text: str | None = None) -> tuple[Path, str, Table]:
    text = read_config_text(path) if text is None else text
    return path, text, read_document(path, text)


def _usual_file() -> tuple[Path | None, str, Table]:
    ours = {fold(name) for name in Config.model_fields}
    found = []
    for path, text, document in map(_read, filter(Path.is_file, map(Path, _USUAL_NAMES))):
        if not document or ours.intersection(map(fold, document)):
            found.append((path, text, document))
        else:  # these names are common; a model's folder has a config.json
            logger.warning("%s has none of Booster's keys and is not used", path)
    if len(found) > 1:
        raise InvalidSettings(f"both {found[0][0]} and {found[1][0]} exist; pick one with --config")
    return found[0] if found else (None, "", Table())


def _is_placeholder(name: str) -> bool:
    return name in ("PROMPT", "SYSTEM", "USER", "ASSISTANT", "DATE")


def _advice(written: str, schema: type[Section]) -> str:
    for section, other in ENTRIES.items():
        if fold(written) in map(fold, other.model_fields):
            return f"it belongs in an entry of `{section}`"
    if fold(written) in map(fold, Config.model_fields):
        return "it belongs at the top, with no indentation"
    return suggest(written, schema.model_fields)
