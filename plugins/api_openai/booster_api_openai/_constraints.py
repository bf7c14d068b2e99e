"""OpenAI, llama-server, vLLM and Ollama each spell an output constraint in their own way."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from booster_core import current_caller

from ._parsing import ClosedObject, FieldPaths, Json, OpenObject, Unsupported, invalid

# Maps a top-level field of the body to the field of the Engine's Constraint.
CONSTRAINT_NAMES = {
    # llama-server
    "json_schema": "json_schema",
    "grammar": "grammar",
    # vLLM, before it had `structured_outputs`
    "guided_json": "json_schema",
    "guided_regex": "regex",
    "guided_choice": "choice",
    "guided_grammar": "grammar",
}
CONSTRAINT_FIELDS = {*CONSTRAINT_NAMES, "structured_outputs", "format"}


class _Found(NamedTuple):
    """A constraint in the body. `kind` is a field of the Engine's Constraint, or `json_object`."""

    kind: str
    value: object
    path: str
    strict: bool = True


class _SchemaHolder(OpenObject):
    """An object with the field `schema`, a name that pydantic keeps for itself."""

    schema_: Any = Field(default=None, alias="schema")
    strict: bool = False


class ResponseFormat(_SchemaHolder):
    """OpenAI's `response_format`, which the Responses API calls `text.format`."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: _SchemaHolder | None = None
    # The fields below are only echoed in a response.
    name: str = ""
    description: str = ""


class StructuredOutputs(ClosedObject):
    """vLLM's `structured_outputs`."""

    other_fields = frozenset({"json", "disable_fallback"})
    unsupported: ClassVar[Unsupported] = {
        "disable_any_whitespace": [False],
        "disable_additional_properties": [False],
    }

    regex: Any = None
    choice: Any = None
    grammar: Any = None
    json_object: bool = False


def parse_constraint(
    data: Json, response_format: object, format_path: str, paths: FieldPaths
) -> Json | None:
    """Return the fields of the Engine's Constraint, or None if the body asks for none."""
    found = [*_openai_constraint(response_format, format_path), *_other_constraints(data)]
    # Clients often turn JSON mode on beside a schema, to which it adds nothing.
    if any(one.kind == "json_schema" for one in found):
        found = [one for one in found if one.kind != "json_object"]
    if not found:
        return None
    kind, value, path, strict = found[0]
    if len(found) > 1:
        raise invalid(found[1].path, f"a request takes one constraint; leave out this or {path}")
    if kind == "json_object":
        kind = "json_schema"
        value = {"type": "object"}
    elif kind == "json_schema" and isinstance(value, str):
        value = current_caller().limits.parse_json(value, path)
    paths["constraint"] = paths[f"constraint.{kind}"] = path
    return {kind: value, "strict": strict}


def _openai_constraint(given: object, path: str) -> Iterator[_Found]:
    if given is None:
        return
    wanted = ResponseFormat.parse(given, path)
    if wanted.type == "text":
        return
    if wanted.json_schema and wanted.json_schema.schema_ is not None:
        strict = wanted.strict or wanted.json_schema.strict
        yield _Found(
            "json_schema", wanted.json_schema.schema_, f"{path}.json_schema.schema", strict
        )
    elif wanted.schema_ is not None:
        yield _Found("json_schema", wanted.schema_, f"{path}.schema", wanted.strict)
    elif wanted.type == "json_object":
        yield _Found("json_object", None, path)
    else:
        missing = "json_schema.schema" if path == "response_format" else "schema"
        raise invalid(f"{path}.{missing}", "is required; for any JSON, use the type 'json_object'")


def _other_constraints(data: Json) -> Iterator[_Found]:
    for name, kind in CONSTRAINT_NAMES.items():
        if data.get(name, "") != "":
            yield _Found(kind, data[name], name)
    if data.get("format") == "json":  # Ollama
        yield _Found("json_object", None, "format")
    elif data.get("format", "") != "":
        yield _Found("json_schema", data["format"], "format", strict=False)
    path = "structured_outputs"
    given = data.get(path, {})
    if StructuredOutputs.parse(given, path).json_object:
        yield _Found("json_object", None, f"{path}.json_object")
    for name in ("json", "regex", "choice", "grammar"):
        if given.get(name) is not None:
            yield _Found("json_schema" if name == "json" else name, given[name], f"{path}.{name}")
