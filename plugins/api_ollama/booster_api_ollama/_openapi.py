"""The routes, as OpenAPI describes them. A request has the fields of the model that reads it."""

from typing import Literal

from booster_core import Sampling, describe_route, schema_of

from ._changes import CopyBody, CreateBody, PullBody
from ._embeddings import EmbedBody, EmbeddingsBody
from ._models.parameters import KNOWN
from ._requests import LEVELS, ChatBody, GenerateBody
from ._wire import Json, NamedBody

_LINES = "application/x-ndjson"


def fragment() -> Json:
    sampling = schema_of(Sampling)["properties"]
    typed = {"num_predict": int, "num_ctx": int, "stop": (str, [str])} | sampling
    options = schema_of(**{name: typed.get(name, {}) for name in KNOWN})
    shapes: Json = {
        "options": {"$ref": "#/components/schemas/ollama.options"},
        "keep_alive": (float, str),
    }
    return {
        "paths": _answering(shapes) | _listing() | _changing(shapes["options"]),
        "components": {"schemas": {"ollama.options": options}},
    }


def _answering(shapes: Json) -> Json:
    asked = shapes | {"think": (bool, {"enum": list(LEVELS)}), "format": (Literal["json"], dict)}
    done = schema_of(model=str, done=bool, done_reason=str, prompt_eval_count=int, eval_count=int)
    message = schema_of(role=str, content=str, thinking=str, tool_calls=[dict])
    posts = {
        "chat": describe_route(
            "Answer a conversation",
            body=schema_of(ChatBody, **asked),
            example={"messages": [{"role": "user", "content": "Hello!"}], "stream": False},
            answer=schema_of(done, message=message),
            streams=_LINES,
        ),
        "generate": describe_route(
            "Answer a prompt",
            body=schema_of(GenerateBody, **asked),
            example={"prompt": "Hello!", "stream": False},
            answer=schema_of(done, response=str, thinking=str, context=[int]),
            streams=_LINES,
        ),
        "embed": describe_route(
            "Embed texts",
            body=schema_of(EmbedBody, input=(str, [str]), **shapes),
            example={"input": ["A cat", "A dog"]},
            answer=schema_of(model=str, embeddings=[[float]], prompt_eval_count=int),
        ),
        "embeddings": describe_route(
            "Embed one text, without normalizing",
            body=schema_of(EmbeddingsBody, **shapes),
            example={"prompt": "A cat"},
            answer=schema_of(embedding=[float]),
        ),
    }
    return {f"/api/{name}": {"post": operation} for name, operation in posts.items()}


def _listing() -> Json:
    models = schema_of(models=[schema_of(name=str, digest=str, size=int, details=dict)])
    shown = schema_of(
        modelfile=str, template=str, details=dict, model_info=dict, capabilities=[str]
    )
    greeting = {"description": "The text `Ollama is running`.", "content": {"text/plain": {}}}
    show = describe_route(
        "Describe a model", body=NamedBody, example={"model": "default"}, answer=shown
    )
    version = describe_route("The release that it stands in for", answer=schema_of(version=str))
    return {
        "/": {"get": {"summary": "What clients look for", "responses": {"200": greeting}}},
        "/api/version": {"get": version},
        "/api/tags": {"get": describe_route("List the models", answer=models)},
        "/api/ps": {"get": describe_route("List the loaded models", answer=models)},
        "/api/show": {"post": show},
    }


def _changing(options: Json) -> Json:
    status = schema_of(status=str, warnings=[str])
    pull = describe_route(
        "Download a model",
        body=PullBody,
        example={"model": "smollm2"},
        answer=status,
        streams=_LINES,
    )
    create = describe_route(
        "Make a model from another, or from uploads",
        body=schema_of(CreateBody, parameters=options),
        example={"model": "brief", "from": "smollm2", "system": "Be brief."},
        answer=status,
        streams=_LINES,
    )
    copy = describe_route(
        "Copy a model", body=CopyBody, example={"source": "smollm2", "destination": "twin"}
    )
    delete = describe_route("Delete a model", body=NamedBody, example={"model": "twin"})
    digest = {"type": "string", "pattern": "^sha256[:-][0-9a-fA-F]{64}$"}
    upload = {
        "summary": "Upload a file for create",
        "requestBody": {"content": {"application/octet-stream": {}}},
        "responses": {"200": {"description": "It was there."}, "201": {"description": "Stored."}},
    }
    push = {"summary": "Not supported", "responses": {"501": {"description": "Always."}}}
    return {
        "/api/pull": {"post": pull},
        "/api/create": {"post": create},
        "/api/copy": {"post": copy},
        "/api/delete": {"delete": delete},
        "/api/blobs/{digest}": {
            "parameters": [{"name": "digest", "in": "path", "required": True, "schema": digest}],
            "head": describe_route("Whether a file is uploaded"),
            "post": upload,
        },
        "/api/push": {"post": push},
    }
