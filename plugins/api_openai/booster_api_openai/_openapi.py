"""The routes, as OpenAPI describes them."""

from booster_core import describe_route, schema_of

from . import _embeddings, _infill, _rerank, _tokens
from . import _request_schemas as requests
from ._bodies import Json
from ._completions.requests import CHAT, COMPLETION
from ._responses.requests import RESPONSE
from ._responses.routes import Page

_EVENTS = "text/event-stream"


def fragment() -> Json:
    # Each route is there twice, so the schemas are kept apart.
    schemas: Json = {}

    def named(name: str, schema: Json) -> Json:
        schemas[f"openai.{name}"] = schema
        return {"$ref": f"#/components/schemas/openai.{name}"}

    bodies = {
        "chat": requests.body_schema(CHAT, **requests.chat_shapes()),
        "completion": requests.body_schema(COMPLETION, **requests.completion_shapes()),
        "response": requests.body_schema(RESPONSE, **requests.response_shapes()),
        "embeddings": requests.body_schema(_embeddings.FORM, **requests.embedding_shapes()),
        "rerank": requests.body_schema(_rerank.FORM, **requests.rerank_shapes()),
        "tokenize": requests.body_schema(_tokens.TEXT),
        "detokenize": requests.body_schema(_tokens.TOKENS),
        "infill": requests.body_schema(_infill.FORM),
    }
    paths = _paths(
        {name: named(f"{name}.request", schema) for name, schema in bodies.items()},
        {name: named(name, schema) for name, schema in _answers().items()},
    )
    twins = {f"/v1{path}": item for path, item in paths.items()} | {"/v2/rerank": paths["/rerank"]}
    return {"paths": paths | twins, "components": {"schemas": schemas}}


def _paths(bodies: Json, answers: Json) -> Json:
    def post(name: str, summary: str, example: Json, streams: str | None = None) -> Json:
        body, answer = bodies[name], answers[name]
        return {
            "post": describe_route(
                summary, body=body, example=example, answer=answer, streams=streams
            )
        }

    hello = {"messages": [{"role": "user", "content": "Hello!"}]}
    count = describe_route(
        "Count the tokens of a response's prompt",
        body=bodies["response"],
        example={"input": "Hello!"},
        answer=schema_of(object=str, input_tokens=int),
    )
    page = schema_of(object=str, data=[dict], first_id=str, last_id=str, has_more=bool)
    models = schema_of(object=str, data=[answers["model"]])
    return {
        "/chat/completions": post("chat", "Answer a conversation", hello, _EVENTS),
        "/completions": post("completion", "Continue a text", {"prompt": "Once upon"}, _EVENTS),
        "/responses": post("response", "Make and store a response", {"input": "Hello!"}, _EVENTS),
        "/responses/input_tokens": {"post": count},
        "/responses/{id}": {
            "get": describe_route("Read a stored response", answer=answers["response"]),
            "delete": describe_route(
                "Delete a stored response", answer=schema_of(id=str, object=str, deleted=bool)
            ),
        },
        "/responses/{id}/input_items": {
            "get": describe_route("List what led to a stored response", query=Page, answer=page)
        },
        "/embeddings": post("embeddings", "Embed texts", {"input": ["A cat", "A dog"]}),
        "/rerank": post(
            "rerank", "Rank documents", {"query": "What purrs?", "documents": ["Dogs", "Cats"]}
        ),
        "/tokenize": post("tokenize", "Turn text into token ids", {"content": "Hello!"}),
        "/detokenize": post("detokenize", "Turn token ids into text", {"tokens": [75, 108]}),
        "/infill": post(
            "infill", "Fill in the middle", {"input_prefix": "f(", "input_suffix": ")"}, _EVENTS
        ),
        "/models": {"get": describe_route("List the models", answer=models)},
        "/models/{name}": {"get": describe_route("Describe a model", answer=answers["model"])},
    }


def _answers() -> dict[str, Json]:
    head = schema_of(id=str, object=str, model=str)
    usage = schema_of(prompt_tokens=int, total_tokens=int)
    written = schema_of(head, created=int, usage=schema_of(usage, completion_tokens=int))
    choice = schema_of(index=int, finish_reason=str, logprobs=(dict, None))
    call = schema_of(id=str, type=str, function=schema_of(name=str, arguments=str))
    message = schema_of(role=str, content=str | None, reasoning_content=str, tool_calls=[call])
    output = schema_of(id=str, type=str, status=str, content=[schema_of(type=str, text=str)])
    return {
        "chat": schema_of(written, choices=[schema_of(choice, message=message)]),
        "completion": schema_of(written, choices=[schema_of(choice, text=str)]),
        "response": schema_of(
            head,
            status=str,
            store=bool,
            output=[schema_of(output, call_id=str, name=str, arguments=str)],
            usage=(schema_of(input_tokens=int, output_tokens=int, total_tokens=int), None),
        ),
        "embeddings": schema_of(
            object=str,
            model=str,
            data=[schema_of(index=int, embedding=([float], str))],
            usage=usage,
        ),
        "rerank": schema_of(
            head, results=[schema_of(index=int, relevance_score=float, document=dict)], usage=usage
        ),
        "tokenize": schema_of(tokens=[int, dict], count=int, max_model_len=int, token_strs=[str]),
        "detokenize": schema_of(content=str, prompt=str),
        "infill": schema_of(content=str, model=str, stop_type=str, tokens_predicted=int),
        "model": schema_of(id=str, object=str, created=int, owned_by=str, max_model_len=int),
    }
