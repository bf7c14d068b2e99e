"""This module builds the plugin's part of `GET /openapi.json`, from the models that parse."""

from typing import Literal

from booster_core import Sampling, describe_route, schema_of

from ._embeddings import EmbedBody, EmbeddingsBody
from ._management import CopyBody, CreateBody, PullBody
from ._models.parameters import KNOWN
from ._protocol import Json, NamedBody
from ._requests import THINK_LEVELS, ChatBody, GenerateBody

_NDJSON = "application/x-ndjson"


def fragment() -> Json:
    sampling = schema_of(Sampling)["properties"]
    typed = {"num_predict": int, "num_ctx": int, "stop": (str, [str])} | sampling
    options = schema_of(**{name: typed.get(name, {}) for name in KNOWN})
    shapes: Json = {
        "options": {"$ref": "#/components/schemas/ollama.options"},
        "keep_alive": (float, str),
    }
    return {
        "paths": _inference_paths(shapes) | _listing_paths() | _management_paths(shapes["options"]),
        "components": {"schemas": {"ollama.options": options}},
    }


def _inference_paths(shapes: Json) -> Json:
    request_shapes = shapes | {
        "think": (bool, {"enum": list(THINK_LEVELS)}),
        "format": (Literal["json"], dict),
    }
    done = schema_of(model=str, done=bool, done_reason=str, prompt_eval_count=int, eval_count=int)
    message = schema_of(role=str, content=str, thinking=str, tool_calls=[dict])
    posts = {
        "chat": describe_route(
            "Answer a conversation",
            body=schema_of(ChatBody, **request_shapes),
            example={"messages": [{"role": "user", "content": "Hello!"}], "stream": False},
            answer=schema_of(done, message=message),
            streams=_NDJSON,
        ),
        "generate": describe_route(
            "Answer a prompt",
            body=schema_of(GenerateBody, **request_shapes),
            example={"prompt": "Hello!", "stream": False},
            answer=schema_of(done, response=str, thinking=str, context=[int]),
            streams=_NDJSON,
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


def _listing_paths() -> Json:
    models = schema_of(models=[schema_of(name=str, digest=str, size=int, details=dict)])
    shown = schema_of(
        modelfile=str, template=str, details=dict, model_info=dict, capabilities=[str]
    )
    greeting = {"description": "The text `Ollama is running`.", "content": {"text/plain": {}}}
    show = describe_route(
        "Describe a model", body=NamedBody, example={"model": "default"}, answer=shown
    )
    version = describe_route(
        "The version of Ollama that this server stands in for", answer=schema_of(version=str)
    )
    return {
        "/": {
            "get": {
                "summary": "The greeting by which clients detect a server",
                "responses": {"200": greeting},
            }
        },
        "/api/version": {"get": version},
        "/api/tags": {"get": describe_route("List the models", answer=models)},
        "/api/ps": {"get": describe_route("List the loaded models", answer=models)},
        "/api/show": {"post": show},
    }


def _management_paths(options: Json) -> Json:
    status = schema_of(status=str, warnings=[str])
    pull = describe_route(
        "Download a model",
        body=PullBody,
        example={"model": "smollm2"},
        answer=status,
        streams=_NDJSON,
    )
    create = describe_route(
        "Make a model from another, or from uploads",
        body=schema_of(CreateBody, parameters=options),
        example={"model": "brief", "from": "smollm2", "system": "Be brief."},
        answer=status,
        streams=_NDJSON,
    )
    copy = describe_route(
        "Copy a model", body=CopyBody, example={"source": "smollm2", "destination": "twin"}
    )
    delete = describe_route("Delete a model", body=NamedBody, example={"model": "twin"})
    digest = {"type": "string", "pattern": "^sha256[:-][0-9a-fA-F]{64}$"}
    upload = {
        "summary": "Upload a file for create",
        "requestBody": {"content": {"application/octet-stream": {}}},
        "responses": {"200": {"description": "Already there."}, "201": {"description": "Stored."}},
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
