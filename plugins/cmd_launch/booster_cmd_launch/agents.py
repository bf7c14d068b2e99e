"""How each agent is pointed at a server, by its environment and its command line alone.

These must win over the user's own settings, which may name a cloud provider and hold its key.
The server's key goes only into the environment, since other accounts can read a command line.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from booster_core import InvalidSettings

from .endpoint import Endpoint

# Codex and opencode would merge a provider of the same name in the user's config into this one.
_PROVIDER = "booster-launch"
_KEY_VARIABLE = "BOOSTER_LAUNCH_KEY"
_PATIENCE_MS = 3_600_000  # a CPU can take many minutes over an agent's first prompt


@dataclass(frozen=True)
class Overrides:
    """The arguments that go before the user's, and the environment variables to set."""

    arguments: list[str]
    variables: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Agent:
    """A coding agent, and what it needs of a server."""

    program: str
    title: str
    npm_package: str
    frontend: str
    """The API that it speaks, which is also the plugin's name for `booster install`."""
    withheld: tuple[str, ...]
    """Patterns of the variables that hold its cloud's keys or lead there. It does not get them."""
    certificate_variable: str
    overrides: Callable[[Endpoint, Mapping[str, str]], Overrides]
    """Takes the server, and the user's environment."""


def _claude(endpoint: Endpoint, environment: Mapping[str, str]) -> Overrides:
    families = ("FABLE", "OPUS", "SONNET", "HAIKU")
    variables = {
        "ANTHROPIC_BASE_URL": endpoint.url,
        "ANTHROPIC_MODEL": endpoint.model,
        **{f"ANTHROPIC_DEFAULT_{family}_MODEL": endpoint.model for family in families},
        "CLAUDE_CODE_SUBAGENT_MODEL": endpoint.model,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(endpoint.context),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(endpoint.output_tokens),
        # Without this, Claude Code would change `opus` in the user's settings file to `opus[1m]`.
        "CLAUDE_CODE_DISABLE_1M_CONTEXT": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "API_TIMEOUT_MS": str(_PATIENCE_MS),
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(_PATIENCE_MS),
    }
    # The `env` of the user's settings files wins over the real environment, and `--settings` wins
    # over both. For the key, the last variable makes Claude Code ignore those files' credentials.
    arguments = ["--settings", json.dumps({"env": variables})]
    variables["ANTHROPIC_AUTH_TOKEN"] = endpoint.key
    variables["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
    return Overrides(arguments, variables)


def _codex(endpoint: Endpoint, environment: Mapping[str, str]) -> Overrides:
    provider = {
        "name": "Booster",
        "base_url": f"{endpoint.url}/v1",
        "wire_api": "responses",
        "env_key": _KEY_VARIABLE,
        "stream_idle_timeout_ms": _PATIENCE_MS,
    }
    settings = {
        **{f"model_providers.{_PROVIDER}.{key}": value for key, value in provider.items()},
        "model_provider": _PROVIDER,
        "model": endpoint.model,
        "review_model": endpoint.model,
        "model_context_window": endpoint.context,
        "web_search": "disabled",  # it runs on OpenAI's servers
    }
    arguments = []
    for key, value in settings.items():
        # Codex reads TOML, which has JSON's strings and numbers but not its surrogate pairs.
        arguments += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return Overrides(arguments, {_KEY_VARIABLE: endpoint.key})


def _opencode(endpoint: Endpoint, environment: Mapping[str, str]) -> Overrides:
    inputs = ["text", "image"] if endpoint.takes_images else ["text"]
    model = {
        "limit": {"context": endpoint.context, "output": endpoint.output_tokens},
        "modalities": {"input": inputs, "output": ["text"]},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "name": "Booster",
        "options": {
            "baseURL": f"{endpoint.url}/v1",
            "apiKey": endpoint.key,
            "headerTimeout": _PATIENCE_MS,
        },
        "models": {endpoint.model: model},
    }
    ours = {
        "provider": {_PROVIDER: provider},
        "enabled_providers": [_PROVIDER],
        "model": f"{_PROVIDER}/{endpoint.model}",
        "small_model": f"{_PROVIDER}/{endpoint.model}",
    }
    # opencode expands these anywhere in a config's text, even in a model's name.
    text = json.dumps(ours).replace("{env:", r"\u007benv:").replace("{file:", r"\u007bfile:")
    users = _users_inline_config(environment)
    if kept := {key: value for key, value in users.items() if key not in ours}:
        text = f"{json.dumps(kept).removesuffix('}')}, {text.removeprefix('{')}"
    return Overrides([], {"OPENCODE_CONFIG_CONTENT": text})


def _users_inline_config(environment: Mapping[str, str]) -> dict[str, object]:
    """It may hold the agent's permissions, so it must not be dropped."""
    try:
        config = json.loads(environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise InvalidSettings(
            "OPENCODE_CONFIG_CONTENT is not a plain JSON object, so Booster cannot add to it",
            fix="remove any comments from it, or unset it",
        )
    return config


_CLAUDE_PROVIDERS = ("ANTHROPIC_*", "BEDROCK", "FOUNDRY", "GATEWAY*", "MANTLE", "VERTEX")

AGENTS = {
    "claude": Agent(
        program="claude",
        title="Claude Code",
        npm_package="@anthropic-ai/claude-code",
        frontend="anthropic",
        withheld=(
            *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_*", "CLAUDE_CODE_API_KEY_*"),
            *(f"CLAUDE_CODE_USE_{provider}" for provider in _CLAUDE_PROVIDERS),
        ),
        certificate_variable="NODE_EXTRA_CA_CERTS",
        overrides=_claude,
    ),
    "codex": Agent(
        program="codex",
        title="Codex",
        npm_package="@openai/codex",
        frontend="openai",
        withheld=("OPENAI_API_KEY", "OPENAI_BASE_URL", "CODEX_API_KEY"),
        certificate_variable="CODEX_CA_CERTIFICATE",
        overrides=_codex,
    ),
    "opencode": Agent(
        program="opencode",
        title="opencode",
        npm_package="opencode-ai",
        frontend="openai",
        withheld=(),  # with `enabled_providers`, it uses no other provider's key
        certificate_variable="NODE_EXTRA_CA_CERTS",
        overrides=_opencode,
    ),
}
