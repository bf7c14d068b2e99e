"""Builds the OpenAPI description of all HTTP routes from the fragments that frontends give.

The routes decide what is listed and which keys and refusals apply. A fragment adds the rest.
"""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from starlette.convertors import FloatConvertor, IntegerConvertor
from starlette.routing import compile_path

from booster_core import Frontend, Route
from booster_core._contracts import errors as errors
from booster_core._server.operations import Json

logger = logging.getLogger(__name__)

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_PARAMETER_TYPES: dict[type, str] = {IntegerConvertor: "integer", FloatConvertor: "number"}
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}
_REFUSALS: dict[str, tuple[type[errors.BoosterError], str]] = {
    "401": (errors.Unauthorized, "The API key is missing or wrong."),
    "403": (errors.Forbidden, "This key, host name or web page may not do this."),
    "408": (errors.RequestTooSlow, "The body came too slowly."),
    "413": (errors.RequestTooLarge, "The body is too large."),
    "429": (errors.TooManyRequests, "The queue or the key's quota is full."),
    "503": (errors.Unavailable, "It cannot be done now. Trying again may succeed."),
    "default": (errors.InvalidRequest, "Another error. Its message names the cause."),
}


def describe(frontends: Mapping[str, Frontend], *, has_keys: bool) -> Json:
    security: list[Json] = [{name: []} for name in _SCHEMES]
    if not has_keys:
        security.append({})  # a server without keys takes any key, and none
    document: Json = {
        "openapi": "3.1.0",
        "info": {"title": "Booster", "version": version("booster-llm")},
        "security": security,
        "paths": {},
        "components": {"securitySchemes": dict(_SCHEMES)},
    }
    for name, frontend in frontends.items():
        try:
            document = _with_frontend(document, name, frontend, frontend.openapi(), has_keys)
        except Exception as error:
            logger.warning("the OpenAPI description of %s is left out: %r", name, error)
            document = _with_frontend(document, name, frontend, {}, has_keys)
    return document


def _with_frontend(
    document: Json, name: str, frontend: Frontend, fragment: Mapping[str, Any], has_keys: bool
) -> Json:
    """Returns a new document, so that a fragment which fails half-way leaves nothing behind."""
    document, fragment = _json_copy(document), _json_copy(fragment)
    for kind, parts in fragment.get("components", {}).items():
        for key, part in parts.items():
            if document["components"].setdefault(kind, {}).setdefault(key, part) != part:
                raise ValueError(f"components.{kind}.{key} is another frontend's; rename it")
    responses = document["components"].setdefault("responses", {})
    prefix = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    own_schemes = {
        f"{prefix}.{header}": {"type": "apiKey", "in": "header", "name": header}
        for header in frontend.key_headers
    }
    document["components"]["securitySchemes"] |= own_schemes
    for route in frontend.routes():
        method = route.method.lower()
        if method not in _METHODS:
            continue
        _, path, convertors = compile_path(route.path)
        item = fragment.get("paths", {}).get(path, {})
        operation = {"tags": [name], **item.get(method, {})}
        given = [*item.get("parameters", ()), *operation.pop("parameters", ())]
        if parameters := _parameters(convertors, given, document):
            operation["parameters"] = parameters
        operation.pop("security", None)  # the Route decides
        if route.public:
            operation["security"] = []
        elif own_schemes:
            operation["security"] = [
                *({scheme: []} for scheme in own_schemes),
                *document["security"],
            ]
        answers = operation.setdefault("responses", {"200": {"description": "The answer."}})
        for status in _refusal_statuses(route, has_keys, takes_body="requestBody" in operation):
            if status not in answers:
                responses[f"{prefix}.{status}"] = _describe_refusal(frontend, status)
                answers[status] = {"$ref": f"#/components/responses/{prefix}.{status}"}
        _check(operation, f"{route.method} {path}")
        if route.accept:
            summary = operation.get("summary", name)
            operation["description"] = f"{summary}: `Accept: {route.accept}`."
        listed = document["paths"].setdefault(path, {})
        if other := listed.get(method):
            usual, other = (other, operation) if route.accept else (operation, other)
            operation = _merge_operations(usual, other, document["security"])
        listed[method] = operation
    for reference in _references(document):
        _resolve(reference, document)
    return document


def _merge_operations(usual: Json, other: Json, keys: list[Json]) -> Json:
    """One operation for two routes that the `Accept` header tells apart."""
    both = other | usual
    both["tags"] = list(dict.fromkeys([*usual["tags"], *other["tags"]]))
    both["responses"] = other["responses"] | usual["responses"]
    for status, answer in other["responses"].items():
        merged = both["responses"][status]
        if "content" in answer and "$ref" not in merged:
            merged["content"] = answer["content"] | merged.get("content", {})
    if usual.get("security") != other.get("security"):  # only one of them needs a key
        both["security"] = [*filter(None, keys), {}]
    return both


def _json_copy(data: Mapping[str, Any]) -> Json:
    """A deep copy, or an error if the data could not be sent as JSON."""
    text = json.dumps(data, allow_nan=False, ensure_ascii=False, default=dict)
    return dict(json.loads(text.encode()))


def _parameters(convertors: Mapping[str, object], given: list[Json], document: Json) -> list[Json]:
    """The path's parameters, merged with the parameters that the frontend describes."""
    found = {
        ("path", key): {"name": key, "in": "path", "required": True}
        | {"schema": {"type": _PARAMETER_TYPES.get(type(convertor), "string")}}
        for key, convertor in convertors.items()
    }
    for parameter in given:
        if "$ref" in parameter:
            parameter = _resolve(parameter["$ref"], document)
        found.setdefault((parameter["in"], parameter["name"]), {}).update(parameter)
    return list(found.values())


def _refusal_statuses(route: Route, has_keys: bool, *, takes_body: bool) -> list[str]:
    takes_body = takes_body or route.method in ("POST", "PUT", "PATCH")
    applies = {
        "401": has_keys and not route.public,
        "408": takes_body,
        "413": takes_body and not route.upload,
        "429": not route.public,
        "503": not route.public,
    }
    return [status for status in _REFUSALS if applies.get(status, True)]


def _describe_refusal(frontend: Frontend, status: str) -> Json:
    """The frontend renders the example, so that it looks like a real error response."""
    kind, meaning = _REFUSALS[status]
    described: Json = {"description": meaning}
    with suppress(Exception):
        sample = frontend.error_response(kind("..."), 400 if status == "default" else int(status))
        media_type = sample.headers["content-type"].partition(";")[0]
        text = bytes(sample.body).decode()
        example = json.loads(text) if media_type.endswith("json") else text
        described["content"] = {media_type: {"example": example}}
    if status in ("429", "503"):
        wait = {"description": "In seconds.", "schema": {"type": "integer"}}
        described["headers"] = {"Retry-After": wait}
    return described


def _check(operation: Json, where: str) -> None:
    """Catch the common mistakes that make tools refuse a whole document."""
    for status, answer in operation["responses"].items():
        if not answer.keys() & {"description", "$ref"}:
            raise ValueError(f"the response {status} of {where} needs a description")
    body = operation.get("requestBody")
    if body is not None and not body.keys() & {"content", "$ref"}:
        raise ValueError(f"the requestBody of {where} needs a content")


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"]
        for key in node.keys() - {"example", "examples"}:
            yield from _references(node[key])
    elif isinstance(node, list):
        for item in node:
            yield from _references(item)


def _resolve(reference: str, document: Json) -> Any:
    """The part of the document that a `$ref` names, or ValueError."""
    root, *steps = unquote(reference).split("/")
    node: Any = document
    with suppress(LookupError, TypeError, ValueError):
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
        if root == "#":
            return node
    raise ValueError(f"{reference} names nothing in the document")
