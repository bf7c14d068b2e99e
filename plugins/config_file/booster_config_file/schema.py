"""Declares each key of the config, and with it the flag that overrides it.

None means that a key is unset. The keys that belong to one plugin are in `shorthands.py`.
"""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from booster_core import Float, Int, Overflow
from booster_core._contracts.settings import Days, GpuShares, Megabytes, Sequences, Threads, Tokens
from booster_core._contracts.validation import brief

from .fields import Names, Options, Section, Switch, as_list, flag, lower, on_or_off
from .shorthands import DebugSwitch, FrontendShorthands, Prompt, SamplerShorthands


def _as_folder(value: object) -> object:
    if on_or_off(value) is False:
        raise ValueError(
            f"names a folder, and {brief(value)} does not turn storing off; leave it out, "
            "or write a path such as ./state"
        )
    return value


def _as_drafters(value: object) -> object:
    """Drafters are given as `none`, as a list of names, or as names with their options."""
    if on_or_off(value) is False:
        return {}
    if isinstance(value, dict):
        return {lower(name): options or {} for name, options in value.items()}
    names = as_list(value)
    return {lower(str(name)): {} for name in names} if isinstance(names, list) else value


def _as_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?) *([smh]?)", value.strip().lower())
    if not found:
        raise ValueError(f"should be a time such as 90, 5m or 2h, or -1, not {value[:40]!r}")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


def _as_range(value: object) -> object:
    text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if found := re.fullmatch(r"([0-9]{1,4})(?: *(?:-|–|\.\.) *([0-9]{1,4}))?", text.strip()):
        least, most = int(found[1]), int(found[2] or found[1])
        if most >= max(least, 1):
            return least, most
    raise ValueError(f"should be a count such as 2, or a range such as 1-4, not {text[:40]!r}")


_ANY_CASE = BeforeValidator(lower)
_OFF_IS_UNSET = BeforeValidator(lambda value: None if on_or_off(value) is False else value)
_MINUS_ONE_IS_UNSET = BeforeValidator(lambda value: None if value == "-1" else value)


class CommandLine(Section):
    """The flags that have no key. API keys are among them, so that no config holds a secret."""

    config: Path | None = flag("FILE", "By default config.yaml, .yml or .json in this folder.")
    model: str | None = flag(
        "PATH_OR_NAME", "A GGUF file, a stored model or one of the config.", spelling="-m --model"
    )
    chat_template: Path | None = flag("FILE", "A Jinja template to use instead of the model's.")
    silent: bool = flag("", "Show only answers and errors.")
    profile: bool = flag("", "At the end, say where the time went.")
    api_keys: Names = flag("KEY", "A key that clients send, or NAME:KEY.", spelling="--api-key")
    admin_keys: Names = flag("KEY", "Only these keys can change models.", spelling="--admin-key")


class Model(Section):
    """An entry of `models`: a model's files, and the limits of requests to it."""

    name: str | None = None
    path: str | None = None
    projector: str | None = flag("PATH", "The GGUF file of the model's vision encoder.")
    mtp_head: str | None = flag("PATH", "The GGUF file of its multi-token-prediction head.")
    tool_syntax: Annotated[str | None, _ANY_CASE] = flag(
        "NAME", "How the model writes tool calls; by default as its template does."
    )
    context: Tokens | None = flag(
        "N", "Tokens in one request, such as 8K; by default the model's.", sets="context"
    )
    predict: Annotated[Tokens | None, _MINUS_ONE_IS_UNSET] = flag(
        "N", "The token limit for requests that set none.", sets="max_tokens"
    )
    overflow: Annotated[Overflow | None, _ANY_CASE] = flag(
        "POLICY", "For a conversation past its context: error, trim or expand.", sets="overflow"
    )
    truncate_inputs: Switch | None = None


class Pod(Section):
    """An entry of `pods`: one running copy of a model."""

    model: str | None = None
    prompt: str | None = None
    sampling: str | None = None
    replicas: Annotated[tuple[int, int] | None, BeforeValidator(_as_range)] = None
    backend: str | None = flag("NAME", "What runs it; see `booster plugins`.", sets="backend")
    options: Options = flag(
        "KEY=VALUE", "A setting of the backend.", {}, spelling="-o --option", sets="backend_options"
    )
    threads: Threads | None = flag("N", "By default the usable cores.", sets="threads")
    gpus: Annotated[GpuShares | None, BeforeValidator(as_list)] = flag(
        "PERCENTS", "The model's share on each GPU: 100, 50,50, or 0 for none.", sets="gpus"
    )
    batch: Tokens | None = flag(
        "N", "Tokens in one forward pass.", spelling="--batch-size", sets="batch_tokens"
    )
    sequences: Sequences | None = flag("N", "Answers generated at once.", sets="sequences")
    cache_tokens: Tokens | None = flag(
        "N", "The size of the KV cache; by default what free memory allows.", sets="cache_tokens"
    )
    drafters: Annotated[dict[str, Options] | None, BeforeValidator(_as_drafters)] = flag(
        "NAMES", "What drafts tokens for speculative decoding, or `none`.", sets="drafters"
    )
    draft_model: str | None = flag("PATH_OR_NAME", "A small model of the same family, to draft.")
    prompt_format: str | None = flag("NAME", "A plugin's format, instead of a chat template.")
    prompt_options: Options = flag(
        "KEY=VALUE", "A setting of the prompt format.", {}, spelling="--prompt-option"
    )


class SamplingEntry(SamplerShorthands):
    """An entry of `samplings`. Sampling and the samplers check the ranges of its values."""

    sampler: str | None = flag("NAME", "The default sampler; see `booster plugins`.")
    sampler_options: Options = flag(
        "KEY=VALUE", "A setting of the sampler.", {}, spelling="--sampler-option"
    )
    processor_options: Options = flag(
        "KEY=VALUE",
        "A setting of a logit processor, such as dry_multiplier=0.8.",
        {},
        spelling="--processor-option",
    )
    temperature: Float | None = flag(
        "X", "The temperature. Requests override all sampling flags.", spelling="--temp"
    )
    top_k: Int | None = flag("N", "Keep this many of the likeliest tokens.")
    top_p: Float | None = flag("X", "Keep the likeliest tokens up to this total probability.")
    min_p: Float | None = None
    typical_p: Float | None = flag("X", "Keep the most typical tokens up to this probability.")
    repetition_penalty: Float | None = flag("X", "1 is no penalty.", spelling="--penalty-repeat")
    penalty_last_n: Int | None = flag("N", "The last tokens that the penalty sees; -1 is all.")
    seed: Annotated[Int | None, _MINUS_ONE_IS_UNSET] = flag("N", "-1 is random.")


class Config(FrontendShorthands):
    """The top level of the config: the server's own settings, and the named entries."""

    id: str = "default"
    host: str = flag("HOST", "The server's address.", "127.0.0.1")
    port: Annotated[Int, Field(ge=0, le=65535)] = flag("N", "The server's HTTP port.", 8080)
    api_key_file: Path | None = flag("FILE", "API keys, one on each line.")
    admin_key_file: Path | None = flag("FILE", "Admin keys, one on each line.")
    tls_cert: Path | None = flag("FILE", "The server's PEM certificates, for TLS on every port.")
    tls_key: Path | None = flag("FILE", "The private key of the certificate.")
    limits: Options = flag("NAME=VALUE", "A limit, such as body_mb=64.", {}, spelling="--limit")
    log: Annotated[Path | None, _OFF_IS_UNSET] = flag("FILE", "Log to this file too.")
    log_format: Annotated[Literal["text", "json"], _ANY_CASE] = flag(
        "FORMAT", "text or json.", "text"
    )
    debug: DebugSwitch = flag("", "Show each rendered prompt and its timings.", False)
    swap: Annotated[str | None, BeforeValidator(_as_folder)] = flag(
        "FOLDER", "Where jobs, sessions, stored responses and prefixes are kept."
    )
    prefix_memory_mb: Megabytes | None = flag(
        "N", "Memory for prefixes that leave the KV cache.", sets="prefix_memory_mb"
    )
    prefix_disk_mb: Megabytes | None = flag(
        "N", "Disk space for saved prefixes; 0 erases them all.", sets="prefix_disk_mb"
    )
    prefix_days: Days | None = flag("N", "Erase prefixes unused for this long.", sets="prefix_days")
    keep_alive: Annotated[Float | None, BeforeValidator(_as_seconds)] = flag(
        "TIME", "How long an idle stored model stays loaded; by default 5m, and -1 is for ever."
    )
    memory_mb: Annotated[Int, Field(ge=1, le=2**30)] | None = flag(
        "N", "Memory for all loaded models; by default what the machine has."
    )
    allow_origins: Names = flag("URL", "A web page that may call.", [], spelling="--allow-origin")
    allow_hosts: Names = flag("NAME", "A host name of the server.", [], spelling="--allow-host")
    image_hosts: Names = flag(
        "HOST", "A host to fetch images from.", [], spelling="--image-host", sets="image_hosts"
    )
    loose_tools: Switch = flag(
        "", "Accept schemas that cannot be enforced in full, even from `strict: true` tools.", False
    )
    truncate_inputs: Switch = flag(
        "", "Cut inputs that are too long to embed or rerank.", False, sets="truncate_inputs"
    )
    disable_plugins: Names = flag("NAME", "A plugin to leave out.", [], spelling="--disable-plugin")
    aliases: dict[str, str] = Field(default_factory=dict)
    frontends: dict[str, Options | None] = Field(default_factory=dict)
    wrappers: dict[str, Options | None] = Field(default_factory=dict)
    providers: dict[str, Options | None] = Field(default_factory=dict)
    pods: dict[str, Pod] = Field(default_factory=dict)
    models: dict[str, Model] = Field(default_factory=dict)
    prompts: dict[str, Prompt] = Field(default_factory=dict)
    samplings: dict[str, SamplingEntry] = Field(default_factory=dict)


ENTRIES: dict[str, type[Section]] = {
    "pods": Pod,
    "models": Model,
    "prompts": Prompt,
    "samplings": SamplingEntry,
}
"""The keys of Config that hold named entries, with the schema of an entry."""
