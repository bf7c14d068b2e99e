"""The OpenAPI description of the routes that are there whatever is installed."""

from booster_core._contracts.engine import Loaded, ModelStats
from booster_core._server.operations import Json, describe_route, schema_of


def status_fragment() -> Json:
    ok = schema_of(status=str)
    unavailable = {"503": {"description": "It is starting, stopping or restarting its models."}}
    health = describe_route("Whether it is up, and what frontends add", answer=ok)
    ready = describe_route("Whether it can take requests", answer=ok)
    for probe in health, ready:
        probe["responses"] |= unavailable
    metrics = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}
    gets = {
        "/health": health,
        "/health/live": describe_route("Whether the process answers", answer=ok),
        "/health/ready": ready,
        "/metrics": {"summary": "Metrics", "responses": {"200": metrics}},
        "/openapi.json": describe_route("This description", answer=dict),
        "/stats": describe_route("Each pod's load and totals", answer=schema_of(pods=[ModelStats])),
        "/loaded": describe_route(
            "The loaded models", answer=schema_of(models=[schema_of(Loaded, name=str)])
        ),
    }
    unload = describe_route(
        "Unload a model",
        body=schema_of(model=str) | {"required": ["model"], "additionalProperties": False},
        example={"model": "default"},
        answer=schema_of(name=str, loaded=bool),
    )
    paths = {path: {"get": operation} for path, operation in gets.items()}
    return {"paths": paths | {"/unload": {"post": unload}}}
