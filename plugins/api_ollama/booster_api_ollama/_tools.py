"""Tools as Ollama's clients write them, and the model's calls as they read them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field
from pydantic_core import from_json

from booster_core import ToolCallPart

from ._wire import Body, Json


class _Function(Body):
    name: str
    description: str = ""
    parameters: Json = Field(default_factory=dict)
    strict: bool | None = None


class ToolBody(Body):
    type: Literal["function", ""] = "function"
    function: _Function

    def fields(self) -> Json:
        """Those of the Engine's Tool."""
        schema = _standard(self.function.parameters)
        if isinstance(properties := schema.get("properties"), dict):
            schema["properties"] = {
                name: _standard(one) if isinstance(one, dict) else one
                for name, one in properties.items()
            }
        return dict(self.function) | {"parameters": schema}


def _standard(schema: Json) -> Json:
    """Go clients write null or "" for what is unset, and the Python SDK a union as "a, b"."""
    schema = {k: v for k, v in schema.items() if v is not None or k in ("const", "default")}
    if schema.get("type") == "":
        del schema["type"]
    elif isinstance(kind := schema.get("type"), str) and "," in kind:
        schema["type"] = sorted(name.strip() for name in kind.split(","))
    return schema


def written_call(parts: Sequence[ToolCallPart]) -> Json | None:
    """None for one that the token limit cut short, since clients run every call that they get."""
    try:
        arguments = from_json("".join(part.arguments for part in parts))
    except ValueError:
        return None
    first = parts[0]
    function = {"index": first.index, "name": first.name, "arguments": arguments}
    return {"id": first.id, "function": function}
