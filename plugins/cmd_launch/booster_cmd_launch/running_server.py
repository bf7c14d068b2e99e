"""Finds a Booster server that is running already, and checks that it suits an agent."""

from collections.abc import Callable
from typing import Any

from booster_cmd_models.client import NoServer, ServerClient
from booster_config_file.deployment import Deployment
from booster_core import InvalidSettings, ModelNotFound
from booster_core._models.names import one_name
from booster_core._system.home import expand

from .agents import Agent
from .endpoint import LEAST_CONTEXT, Endpoint

_ADDRESS_FLAGS = ("host", "port", "tls_cert")
_CLIENT_FLAGS = {*_ADDRESS_FLAGS, "api_keys", "api_key_file", "config", "model", "silent"}
_CHAT_PATHS = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions"}
_PROBE_TIMEOUT_S = 5
_LOAD_TIMEOUT_S = 1800
_ANY_KEY = "booster"  # a server without keys takes any, and with none an agent asks for a login


class _Unsuitable(InvalidSettings):
    """The server lacks something that a server of the agent's own could have."""


def find_running_server(
    agent: Agent, deployment: Deployment, say: Callable[[str], None]
) -> Endpoint | None:
    """None if the agent needs a server of its own. One that the flags name must do, or it fails."""
    flags = deployment.flags
    is_named = flags.has_any(*_ADDRESS_FLAGS)
    if server_flags := sorted(flags.keys() - _CLIENT_FLAGS):
        if not is_named:
            return None
        raise InvalidSettings(
            f"{flags.spelling(server_flags[0])} cannot change a server that is running",
            fix="leave it out, or leave out --host, --port and --tls-cert to start a server",
        )
    server = ServerClient(flags, deployment.config)
    try:
        # The key is sent only once this is known to be a Booster.
        server.check_alive(_PROBE_TIMEOUT_S)
        return _endpoint(agent, server, deployment)
    except NoServer:
        if is_named:
            raise
    except _Unsuitable as error:
        if is_named:
            raise
        say(f"The running server is not used: {error.cause}.")
    return None


def _endpoint(agent: Agent, server: ServerClient, deployment: Deployment) -> Endpoint:
    if agent.frontend not in server.ask("GET", "/about", expects="frontends")["frontends"]:
        raise _Unsuitable(
            f"the server at {server.url} lacks the {agent.frontend} API that {agent.title} speaks",
            fix=f"restart it after: booster install {agent.frontend}",
        )
    model = _find_model(server, deployment.flags.get("model"))
    if not model["loaded"] and model["context"] >= LEAST_CONTEXT:
        # A model's context is settled only when it loads. Both APIs take this body.
        body = {"model": model["name"], "messages": [{"role": "user", "content": "Hi"}]}
        path = _CHAT_PATHS[agent.frontend]
        server.ask("POST", path, body | {"max_tokens": 1}, expects="id", timeout_s=_LOAD_TIMEOUT_S)
        model = _find_model(server, model["name"])
    if model["context"] < LEAST_CONTEXT:
        raise _Unsuitable(
            f"the server at {server.url} gives {model['name']} a context of {model['context']} "
            f"tokens, and an agent needs at least {LEAST_CONTEXT}",
            fix="restart it with a larger --context, or name another --model",
        )
    certificate = deployment.config.tls_cert
    return Endpoint(
        url=server.url,
        key=server.key or _ANY_KEY,
        model=model["name"],
        context=model["context"],
        takes_images=model["takes_images"],
        certificate=expand(certificate).absolute() if certificate else None,
    )


def _find_model(server: ServerClient, wanted: str | None) -> dict[str, Any]:
    """The server's record of the model. It lists its default model first."""
    listed = server.ask("GET", "/stored", expects="models")["models"]
    models: dict[str, dict[str, Any]] = {m["name"]: m for m in listed if m["task"] == "generate"}
    try:
        return models[one_name(wanted, models)] if wanted else next(iter(models.values()))
    except ModelNotFound as error:
        raise _Unsuitable(f"among the chat models at {server.url}, {error}") from None
    except StopIteration:
        cause = f"the server at {server.url} has no chat model"
        raise _Unsuitable(cause, fix="get one with `booster pull`") from None
