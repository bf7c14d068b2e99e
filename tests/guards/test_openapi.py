"""`GET /openapi.json`. The fuzzer's tests send its examples, and hold answers to its schemas."""

import pytest
import schemathesis
from jsonschema import Draft202012Validator
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from booster_api_status.openapi import describe
from booster_core import Frontend, Route, describe_route, schema_of
from booster_core._hooks.registry import Plugins
from support.frontends import all_frontends
from support.server import Server

KEY = {"x-api-key": "openapi-key-0123456789"}
HI = [{"role": "user", "content": "Hi"}]


class Third(Frontend):
    def __init__(self, fragment=None, root="/third"):
        self.fragment, self.root = fragment, root

    def routes(self):
        return [
            Route("GET", f"{self.root}/{{page:int}}/{{rest:path}}", None, public=True),
            Route("PUT", f"{self.root}/file", None, upload=True),
            Route("POST", self.root, None),
        ]

    def error_response(self, error, status):
        return PlainTextResponse(f"no: {status}", status)

    def openapi(self):
        return self.fragment() if callable(self.fragment) else self.fragment or {}


@pytest.fixture(scope="module")
def served(tiny, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Server("--model", tiny, "--api-key", KEY["x-api-key"], home=home) as server:
        yield server


@pytest.fixture(scope="module")
def document(served):
    status, document = served.call("GET", "/openapi.json", None, KEY)
    assert status == 200
    assert "left out" not in served.log
    return document


def operations(document):
    paths = document["paths"].items()
    return {f"{method.upper()} {path}": item[method] for path, item in paths for method in item}


def resolved(document, node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return document["components"][kind][name]


def body_schema(document, path):
    content = document["paths"][path]["post"]["requestBody"]["content"]
    return resolved(document, content["application/json"]["schema"])


def validate(document):
    """OpenAPI's own meta-schema does not look inside schemas, so JSON Schema's does."""
    schemathesis.openapi.from_dict(document).validate()
    schemas = list(document["components"].get("schemas", {}).values())
    for operation in operations(document).values():
        schemas += [parameter["schema"] for parameter in operation.get("parameters", ())]
        for part in operation.get("requestBody", {}), *operation["responses"].values():
            schemas += [one.get("schema", {}) for one in part.get("content", {}).values()]
    for schema in filter(None, schemas):
        Draft202012Validator.check_schema(schema)


def test_it_is_valid_openapi_3_1(document):
    assert document["openapi"].startswith("3.1.")
    validate(document)


def test_the_validator_can_fail():
    document = describe({"third": Third()}, has_keys=True)
    del document["paths"]["/third"]["post"]["responses"]["200"]["description"]
    with pytest.raises(Exception, match="description"):
        validate(document)


def test_it_describes_every_route_that_is_served(document, tmp_path):
    frontends = all_frontends(Plugins(), tmp_path).values()
    routes = [route for frontend in frontends for route in frontend.routes()]
    known = {f"{route.method} {route.path}".replace(":path}", "}") for route in routes}
    described = operations(document)
    assert set(described) == known
    assert [name for name in described if "summary" not in described[name]] == []


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/v1/chat/completion", "; try POST /v1/chat/completions, "),
        ("/api/tag", "; try GET /api/tags"),
        ("/nowhere", "'/nowhere'; GET /openapi.json lists every route"),
        ("/" + "x" * 5000, "; GET /openapi.json lists every route"),
    ],
    ids=["openai", "ollama", "unlike any", "long"],
)
def test_an_unknown_path_gets_only_the_nearest_routes(served, path, advice):
    status, _, body = served.fetch("GET", path, None, KEY)
    assert (status, advice in body.decode()) == (404, True)
    assert len(body) < 300


def test_each_json_body_has_an_example_that_fits_its_schema(document):
    for name, operation in operations(document).items():
        if sent := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            schema = sent["schema"] | {"components": document["components"]}
            assert not list(Draft202012Validator(schema).iter_errors(sent["example"])), name


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": HI}),
        ("/v1/completions", {"prompt": "a"}),
        ("/v1/responses", {"input": "a"}),
        ("/v1/messages", {"messages": HI}),
    ],
)
def test_the_parser_knows_each_described_field(served, document, path, body):
    schema = body_schema(document, path)
    assert schema["properties"]["temperature"]["anyOf"][0]["maximum"] == 2
    given = {name: one.get("enum", [[]])[0] for name, one in schema["properties"].items()}
    _, headers, _ = served.fetch("POST", path, given | body | {"zzz": 1}, KEY)
    assert headers["x-ignored-fields"] == "zzz"


def test_a_frontend_that_describes_nothing_is_listed_with_its_guards():
    validate(document := describe({"third party": Third()}, has_keys=True))
    public, upload, post = (found := operations(document)).values()
    assert list(found) == ["GET /third/{page}/{rest}", "PUT /third/file", "POST /third"]
    parameters = [(one["name"], one["schema"]["type"]) for one in public["parameters"]]
    assert parameters == [("page", "integer"), ("rest", "string")]
    assert (public["security"], "security" in post) == ([], False)
    assert document["security"] == [{"bearer": []}, {"apiKey": []}]
    assert set(public["responses"]) == {"200", "403", "default"}
    assert set(post["responses"]) == {"200", "401", "403", "408", "413", "429", "503", "default"}
    assert set(post["responses"]) - set(upload["responses"]) == {"413"}
    refusal = resolved(document, post["responses"]["429"])
    assert refusal["content"] == {"text/plain": {"example": "no: 429"}}
    assert "Retry-After" in refusal["headers"]


def test_a_server_without_keys_asks_for_none():
    validate(document := describe({"third": Third()}, has_keys=False))
    assert {} in document["security"]
    assert "401" not in document["paths"]["/third"]["post"]["responses"]


def test_a_fragment_neither_opens_a_route_nor_invents_one():
    claims = {"post": {"summary": "Mine", "security": []}}
    document = describe(
        {"third": Third({"paths": {"/third": claims, "/x": claims}})}, has_keys=True
    )
    post = document["paths"]["/third"]["post"]
    assert (post["summary"], "security" in post, "/x" in document["paths"]) == (
        "Mine",
        False,
        False,
    )


@pytest.mark.parametrize("order", [("page", "third"), ("third", "page")])
def test_routes_that_share_a_path_are_one_operation(order):
    class Page(Frontend):
        def routes(self):
            return [Route("POST", "/third", None, public=True, accept="text/html")]

        def openapi(self):
            return {"paths": {"/third": {"post": describe_route("Page", streams="text/html")}}}

    usual = {"paths": {"/third": {"post": describe_route("Usual", answer=dict)}}}
    frontends = {"page": Page(), "third": Third(usual)}
    validate(document := describe({name: frontends[name] for name in order}, has_keys=True))
    post = document["paths"]["/third"]["post"]
    assert (post["summary"], post["description"]) == ("Usual", "Page: `Accept: text/html`.")
    assert set(post["responses"]["200"]["content"]) == {"application/json", "text/html"}
    assert post["security"] == [{"bearer": []}, {"apiKey": []}, {}]
    assert "401" in post["responses"]


def posting(operation):
    return {"paths": {"/bad": {"post": operation}}}


@pytest.mark.parametrize(
    "fragment",
    [
        lambda: 1 / 0,
        lambda: None,
        {"paths": ["/bad"]},
        posting("text"),
        posting({"summary": object()}),
        posting({"summary": "\ud800"}),
        posting({"x-number": float("nan")}),
        posting({"responses": {"200": {}}}),
        posting({"requestBody": {"schema": {}}}),
        posting({"requestBody": {"$ref": "#/components/requestBodies/none"}}),
        {"components": {"schemas": {"own": {}, "Name": {"type": "integer"}}}},
    ],
)
def test_a_broken_fragment_costs_only_itself(fragment, caplog):
    good = {
        "paths": {"/third": {"post": describe_route("Good")}},
        "components": {"schemas": {"Name": {"type": "string"}}},
    }
    frontends = {"good": Third(good), "bad": Third(fragment, "/bad")}
    validate(document := describe(frontends, has_keys=True))
    assert document["paths"]["/third"]["post"]["summary"] == "Good"
    assert document["components"]["schemas"] == good["components"]["schemas"]
    assert "401" in document["paths"]["/bad"]["post"]["responses"]
    assert "description of bad is left out" in caplog.text


def test_a_models_schema_stands_alone_and_keeps_fields_named_like_keywords():
    class Inner(BaseModel):
        """Not for clients."""

        title: str
        description: str = ""

    class Outer(BaseModel):
        inner: Inner

    fields = {"title": {"type": "string"}, "description": {"type": "string", "default": ""}}
    assert schema_of(Outer, tags=[str])["properties"] == {
        "inner": {"type": "object", "properties": fields, "required": ["title"]},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
