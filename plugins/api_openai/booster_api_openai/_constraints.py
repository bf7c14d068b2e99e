"""The ways in which OpenAI's, llama-server's and vLLM's clients ask for a form of answer."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field

from booster_core import current_caller

from ._bodies import Form, Json, Names, Wire, invalid, read_part

_ANY_OBJECT = {"type": "object"}
SPELLINGS = {
    # llama-server
    "json_schema": "json_schema",
    "grammar": "grammar",
    # vLLM, before `structured_outputs`
    "guided_json": "json_schema",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
}
CONSTRAINT_FIELDS = {*SPELLINGS, "structured_outputs", "guided_decoding_backend"}


class _Asked(NamedTuple):
    form: str
    value: object
    where: str


class _Schema(Wire):
    body: Any = Field(default=None, alias="schema")


class Format(_Schema):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None
    # A response repeats these, and they change nothing else.
    name: str = ""
    description: str = ""
    strict: bool = False


class Structured(Wire):
    regex: Any = None
    choice: Any = None
    grammar: Any = None
    json_object: bool = False


def constraint(data: Json, form: object, where: str, names: Names) -> Json | None:
    """`form` is OpenAI's own format object, which the body has at `where`."""
    asked = [*_format(form, where), *_extensions(data)]
    # JSON mode often comes along with a schema, and adds nothing to it.
    if any(one.form == "json_schema" and one.value is not _ANY_OBJECT for one in asked):
        asked = [one for one in asked if one.value is not _ANY_OBJECT]
    if not asked:
        return None
    kind, value, where = asked[0]
    if asked[1:]:
        raise invalid(asked[1].where, f"an answer has one form; leave out this or {where}")
    names["constraint"] = names[f"constraint.{kind}"] = where
    if kind == "json_schema" and isinstance(value, str):
        value = current_caller().limits.parse_json(value, where)
    return {kind: value}


def _format(given: object, where: str) -> Iterator[_Asked]:
    if given is None or (form := read_part(Format, given, where)).type == "text":
        return
    if form.json_schema and form.json_schema.body is not None:
        yield _Asked("json_schema", form.json_schema.body, f"{where}.json_schema.schema")
    elif form.body is not None:
        yield _Asked("json_schema", form.body, f"{where}.schema")
    elif form.type == "json_object":
        yield _Asked("json_schema", _ANY_OBJECT, where)
    else:
        inside = "json_schema.schema" if where == "response_format" else "schema"
        raise invalid(f"{where}.{inside}", "is required; for any JSON, use the type 'json_object'")


def _extensions(data: Json) -> Iterator[_Asked]:
    for key, form in SPELLINGS.items():
        if data.get(key, "") != "":
            yield _Asked(form, data[key], key)
    where = "structured_outputs"
    given = data.get(where, {})
    unsupported: dict[str, list[object]] = {
        "disable_any_whitespace": [False],
        "disable_additional_properties": [False],
    }
    outputs = Form(Structured, ("json", "disable_fallback"), unsupported).read(given, where)
    if outputs.json_object:
        yield _Asked("json_schema", _ANY_OBJECT, f"{where}.json_object")
    for key in ("json", "regex", "choice", "grammar"):
        if given.get(key) is not None:
            yield _Asked("json_schema" if key == "json" else key, given[key], f"{where}.{key}")
