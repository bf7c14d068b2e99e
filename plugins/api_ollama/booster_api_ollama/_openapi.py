"""This module builds the plugin's part of `GET /openapi.json`, from the models that parse."""

from typing import Literal

from booster_core import Sampling, describe_route, schema_of

from ._embeddings import EmbedBody, EmbeddingsBody
from ._management import CopyBody, CreateBody, PullBody
from ._models.parameters import KNOWN
from ._protocol import Json, NamedBody
from ._requests import THINK_LEVELS, ChatBody, GenerateBody

_OPTIONS = {"$ref": "#/components/schemas/ollama.options"}
# The shapes of the fields that the bodies' models leave untyped.
_SHAPES = {
    "options": _OPTIONS,
    "parameters": _OPTIONS,
    "keep_alive": (float, str),
    "think": (bool, {"enum": list(THINK_LEVELS)}),
    "format": (Literal["json"], dict),
    "input": (str, [str]),
}


def fragment() -> Json:
    sampling = schema_of(Sampling)["properties"]
    typed = {"num_predict": int, "num_ctx": int, "stop": (str, [str])} | sampling
    options = schema_of(**{name: typed.get(name, {}) for name in KNOWN})
    return {"paths": _paths(), "components": {"schemas": {"ollama.options": options}}}


def _paths() -> Json:
    done = schema_of(model=str, done=bool, done_reason=str, prompt_eval_count=int, eval_count=int)
    message = schema_of(role=str, content=str, thinking=str, tool_calls=[dict])
    chatted = schema_of(done, message=message)
    generated = schema_of(done, response=str, thinking=str, context=[int])
    vectors = schema_of(model=str, embeddings=[[float]], prompt_eval_count=int)
    vector = schema_of(embedding=[float])
    models = schema_of(models=[schema_of(name=str, digest=str, size=int, details=dict)])
    shown = schema_of(
        modelfile=str, template=str, details=dict, model_info=dict, capabilities=[str]
    )
    status = schema_of(status=str, warnings=[str])
    chat = {"messages": [{"role": "user", "content": "Hello!"}], "stream": False}
    prompt = {"prompt": "Hello!", "stream": False}
    derived = {"model": "brief", "from": "smollm2", "system": "Be brief."}
    greeting = describe_route("The text by which clients detect Ollama", streams="text/plain")
    version = describe_route(
        "The version of Ollama that this server stands in for", answer=schema_of(version=str)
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
        "/": {"get": greeting},
        "/api/version": {"get": version},
        "/api/chat": _post("Answer a conversation", ChatBody, chat, chatted),
        "/api/generate": _post("Answer a prompt", GenerateBody, prompt, generated),
        "/api/embed": _post("Embed texts", EmbedBody, {"input": ["A cat", "A dog"]}, vectors),
        "/api/embeddings": _post(
            "Embed one text, without normalizing", EmbeddingsBody, {"prompt": "A cat"}, vector
        ),
        "/api/tags": {"get": describe_route("List the models", answer=models)},
        "/api/ps": {"get": describe_route("List the loaded models", answer=models)},
        "/api/show": _post("Describe a model", NamedBody, {"model": "default"}, shown),
        "/api/pull": _post("Download a model", PullBody, {"model": "smollm2"}, status),
        "/api/create": _post("Make a model from another or uploads", CreateBody, derived, status),
        "/api/copy": _post("Copy a model", CopyBody, {"source": "smollm2", "destination": "twin"}),
        "/api/delete": {"delete": delete},
        "/api/blobs/{digest}": {
            "parameters": [{"name": "digest", "in": "path", "required": True, "schema": digest}],
            "head": describe_route("Whether a file is uploaded"),
            "post": upload,
        },
        "/api/push": {"post": push},
    }


def _post(summary: str, model: type, example: Json, answer: Json | None = None) -> Json:
    fields = schema_of(model)["properties"]
    body = schema_of(model, **{name: _SHAPES[name] for name in fields if name in _SHAPES})
    streams = "application/x-ndjson" if "stream" in fields else None
    operation = describe_route(summary, body=body, example=example, answer=answer, streams=streams)
    return {"post": operation}
