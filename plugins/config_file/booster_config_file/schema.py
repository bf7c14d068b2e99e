"""The config file's keys. A flag has the name of the key that it overrides."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from booster_core._contracts.data import Data, Float, Int
from booster_core._contracts.request import Overflow
from booster_core._contracts.settings import Megabytes, Tokens
from booster_core._contracts.validation import brief

SYNONYMS = {"temp": "temperature", "batchsize": "batch"}
_ON_WORDS = ("true", "t", "yes", "y", "on", "1", "enable", "enabled")
_OFF_WORDS = ("false", "f", "no", "n", "off", "0", "disable", "disabled", "none")


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def on_or_off(value: object) -> bool | None:
    """What a word or a boolean plainly says, or None if it says neither."""
    if not isinstance(value, str | bool):
        return None
    word = str(value).strip().lower()
    if word in _ON_WORDS:
        return True
    if word in _OFF_WORDS:
        return False
    return None


def _as_switch(value: object) -> bool:
    if (is_on := on_or_off(value)) is None:
        raise ValueError(f"should be true or false, not {brief(value)}")
    return is_on


def _is_plainly_on(value: object) -> bool:
    """The Go program's files have words such as `cuda` for `debug`, so none is refused."""
    return on_or_off(value) is True


def _as_log(value: object) -> object:
    return None if on_or_off(value) is False else value


def _as_folder(value: object) -> object:
    if on_or_off(value) is False:
        raise ValueError(
            f"names a folder, and {brief(value)} does not turn storing off; leave it out, "
            "or write a path such as ./state"
        )
    return value


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",")]
    return value


def _as_drafters(value: object) -> object:
    """Names alone, `none`, or names with their options."""
    if on_or_off(value) is False:
        return {}
    if isinstance(names := _as_list(value), list):
        return {_lower(str(name)): {} for name in names}
    if isinstance(value, dict):
        return {_lower(name): options or {} for name, options in value.items()}
    return value


def _as_version(value: object) -> object:
    """A sampler's key is 0 for off, and else the version to use. A word for on is version 1."""
    is_on = on_or_off(value)
    return value if is_on is None else int(is_on)


def _unlimited(value: object) -> object:
    return None if value == "-1" else value


def _as_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"(-?\d+(?:\.\d+)?) *([smh]?)", value.strip().lower())):
        raise ValueError(f"should be a time such as 90, 5m or 2h, or -1, not {value[:40]!r}")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


def _as_port(value: object) -> object:
    word = str(value).strip()
    if on_or_off(word) is False and word != "0":  # port 0 is any free one
        return "off"
    if not re.fullmatch(r"[0-9]{1,5}", word) or int(word) > 65535:
        raise ValueError(f"should be a port from 0 to 65535, or `off`, not {word[:40]!r}")
    return int(word)


def _as_range(value: object) -> object:
    text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    found = re.fullmatch(r"([0-9]{1,4})(?: *(?:-|–|\.\.) *([0-9]{1,4}))?", text.strip())
    if not found or int(found[2] or found[1]) < max(int(found[1]), 1):
        raise ValueError(f"should be a count such as 2, or a range such as 1-4, not {text[:40]!r}")
    return int(found[1]), int(found[2] or found[1])


class Section(Data):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Pod(Section):
    model: str | None = None
    prompt: str | None = None
    prompt_format: str | None = None
    prompt_options: dict[str, Any] = Field(default_factory=dict)
    sampling: str | None = None
    threads: Int | None = Field(default=None, ge=1, le=512)
    gpus: Annotated[
        list[Annotated[Float, Field(ge=0, le=100)]] | None, BeforeValidator(_as_list)
    ] = None
    batch: Tokens | None = None
    backend: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    sequences: Int | None = Field(default=None, ge=1, le=256)
    cache_tokens: Tokens | None = None
    drafters: Annotated[dict[str, dict[str, Any]] | None, BeforeValidator(_as_drafters)] = None
    draft_model: str | None = None
    replicas: Annotated[tuple[int, int] | None, BeforeValidator(_as_range)] = None


class Model(Section):
    name: str | None = None
    path: str | None = None
    projector: str | None = None
    tool_syntax: Annotated[str | None, BeforeValidator(_lower)] = None
    context: Tokens | None = None
    predict: Annotated[Tokens | None, BeforeValidator(_unlimited)] = None
    overflow: Annotated[Overflow | None, BeforeValidator(_lower)] = None


class Prompt(Section):
    locale: str | None = None
    prompt: str | None = None
    system: str | None = None
    user: str | None = None
    assistant: str | None = None


class SamplingEntry(Section):
    """The samplers check these values' ranges."""

    sampler: str | None = None
    sampler_options: dict[str, Any] = Field(default_factory=dict)
    janus: Annotated[Int, BeforeValidator(_as_version)] = Field(default=0, ge=0, le=1)
    depth: Int | None = None
    scale: Float | None = None
    hi: Float | None = None
    lo: Float | None = None
    mirostat: Annotated[Int, BeforeValidator(_as_version)] = Field(default=0, ge=0, le=2)
    mirostat_ent: Float | None = None
    mirostat_lr: Float | None = None
    temperature: Float | None = None
    top_k: Int | None = None
    top_p: Float | None = None
    min_p: Float | None = None
    typical_p: Float | None = None
    repetition_penalty: Float | None = None
    penalty_last_n: Int | None = None
    seed: Annotated[Int | None, BeforeValidator(_unlimited)] = None


class Config(Section):
    id: str = "default"
    host: str = "127.0.0.1"
    port: Int = Field(default=8080, ge=0, le=65535)
    grpc_port: Annotated[int | Literal["off"] | None, BeforeValidator(_as_port)] = None
    api_key_file: Path | None = None
    admin_key_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    limits: dict[str, Any] = Field(default_factory=dict)
    log: Annotated[Path | None, BeforeValidator(_as_log)] = None
    log_format: Annotated[Literal["text", "json"], BeforeValidator(_lower)] = "text"
    debug: Annotated[bool, BeforeValidator(_is_plainly_on)] = False
    deadline: Float | None = Field(default=None, ge=0)
    swap: Annotated[Path | None, BeforeValidator(_as_folder)] = None
    prefix_memory_mb: Megabytes | None = None
    prefix_disk_mb: Megabytes | None = None
    prefix_days: Float | None = Field(default=None, gt=0)
    keep_alive: Annotated[Float | None, BeforeValidator(_as_seconds)] = None
    memory_mb: Int | None = Field(default=None, ge=1, le=2**30)
    ignore: Annotated[bool | None, BeforeValidator(_as_switch)] = None
    max_sessions: Int | None = Field(default=None, ge=0)
    allow_origins: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    allow_hosts: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    image_hosts: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    loose_tools: Annotated[bool, BeforeValidator(_as_switch)] = False
    disable_plugins: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    aliases: dict[str, str] = Field(default_factory=dict)
    frontends: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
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
