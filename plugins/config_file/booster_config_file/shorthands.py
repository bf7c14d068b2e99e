"""The keys and flags that come from the Go program named Booster, or that serve one plugin.

Each is short for a general setting: `deadline` for `frontends.jobs.deadline_s`, `janus: 1` for
`sampler: janus`, and `prompts` for `prompt_format: templates`. They are declared here and not by
their plugins, so that a config which uses one can say which plugin to install.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

from booster_core import Float, Int, InvalidSettings
from booster_core._contracts.request import STANDARD_SAMPLER
from booster_core._contracts.validation import brief, fold

from .fields import Options, Section, Switch, flag, on_or_off

if TYPE_CHECKING:
    from booster_core._hooks.registry import Plugins

    from .file import ConfigFile
    from .flags import Flags
    from .schema import Pod, SamplingEntry

SYNONYMS = {"temp": "temperature", "batchsize": "batch"}
DebugSwitch = Annotated[bool, BeforeValidator(lambda value: on_or_off(value) is True)]
"""The Go program's files have words such as `cuda` for `debug`, so no word is refused."""


def warn_of_debug_word(file: ConfigFile, word: object) -> None:
    if on_or_off(word) is None:
        file.warn("debug", f"{brief(word)} leaves it off; write true or false")


# Frontends

_JOBS_OPTIONS = {"deadline": "deadline_s", "ignore": "any_id", "max_sessions": "max_sessions"}
_GRPC_VARIABLE = "BOOSTER_GRPC_PORT"


def _as_port(value: object) -> int | Literal["off"]:
    word = str(value).strip()
    if on_or_off(word) is False and word != "0":  # port 0 is any free one
        return "off"
    if not re.fullmatch(r"[0-9]{1,5}", word) or int(word) > 65535:
        raise ValueError(f"should be a port from 0 to 65535, or `off`, not {word[:40]!r}")
    return int(word)


class FrontendShorthands(Section):
    """The top-level keys that are options of the gRPC and jobs frontends."""

    grpc_port: Annotated[int | Literal["off"] | None, BeforeValidator(_as_port)] = flag(
        "N", "The gRPC port, or `off`; by default 50051."
    )
    deadline: Annotated[Float, Field(ge=0)] | None = flag(
        "SECONDS", "Drop jobs that have not started by then."
    )
    ignore: Switch | None = flag("", "Accept any job id, not only UUIDs.")
    max_sessions: Annotated[Int, Field(ge=0)] | None = flag(
        "N", "Keep only this many of the jobs' sessions, the most recently used."
    )


def add_frontend_options(
    options: dict[str, Options], file: ConfigFile, flags: Flags, installed: Collection[str]
) -> None:
    """Add what the FrontendShorthands say to `options`, which has each frontend's by its name."""
    config = flags.over(file.config)
    for key, option in _JOBS_OPTIONS.items():
        if getattr(config, key) is not None:
            options.setdefault("jobs", {})[option] = getattr(config, key)
            if "jobs" not in installed:
                file.warn(key, "this needs the jobs plugin: booster install jobs")

    port = config.grpc_port
    if "grpc" in installed:
        grpc = options.setdefault("grpc", {})
        if port is None and "port" not in grpc:
            port = _default_grpc_port(config.port)
        if port is not None:
            grpc["port"] = None if port == "off" else port
    elif port not in (None, "off"):
        advice = "this needs the gRPC plugin; run: booster install grpc"
        if "grpc_port" in flags:
            raise InvalidSettings(f"--grpc-port: {advice}")
        raise file.error("grpc_port", advice)


def _default_grpc_port(http_port: int) -> int | Literal["off"] | None:
    """The environment's port, or else any free port if HTTP takes any free port too."""
    if text := os.environ.get(_GRPC_VARIABLE):
        try:
            return _as_port(text)
        except ValueError as error:
            raise InvalidSettings(f"{_GRPC_VARIABLE}: {error}") from None
    return 0 if http_port == 0 else None


# Samplers

_MIROSTAT_OPTIONS = {"mirostat_ent": "options.entropy", "mirostat_lr": "options.learning_rate"}
_JANUS_OPTIONS = {key: f"options.{key}" for key in ("depth", "scale", "hi", "lo")}
_EVERY_SAMPLERS_KEYS = {"seed": "seed", "temperature": "temperature"}
SWITCHED_SAMPLERS = {
    "janus": _EVERY_SAMPLERS_KEYS | {"top_p": "top_p"} | _JANUS_OPTIONS,
    "mirostat1": _EVERY_SAMPLERS_KEYS | _MIROSTAT_OPTIONS,
    "mirostat2": _EVERY_SAMPLERS_KEYS | _MIROSTAT_OPTIONS,
}
"""The samplers that a switch can choose, with the keys that each takes and their Sampling field."""
SAMPLER_CHOOSERS = ("sampler", "janus", "mirostat")
# These values turn a setting off, so any sampler accepts them. So does 0, except for top_p.
_OFF_VALUES = {"top_k": -1, "top_p": 1, "typical_p": 1, "repetition_penalty": 1}


def _as_version(value: object) -> object:
    """A sampler's switch is 0 for off, and else the version to use. A word for on is version 1."""
    is_on = on_or_off(value)
    return value if is_on is None else int(is_on)


class SamplerShorthands(Section):
    """The keys of a `samplings` entry that switch Janus or Mirostat on, and set their options."""

    janus: Annotated[Int, BeforeValidator(_as_version), Field(ge=0, le=1)] = flag(
        "[0|1]", "Sample with Janus.", 0, bare_value="1"
    )
    depth: Int | None = None
    scale: Float | None = None
    hi: Float | None = None
    lo: Float | None = None
    mirostat: Annotated[Int, BeforeValidator(_as_version), Field(ge=0, le=2)] = flag(
        "0|1|2", "Sample with that version of Mirostat.", 0
    )
    mirostat_ent: Float | None = flag("X", "Mirostat's target surprise in bits; by default 5.")
    mirostat_lr: Float | None = flag("X", "Mirostat's learning rate; by default 0.1.")


def sampler_of(entry: SamplingEntry) -> str:
    if entry.sampler:
        return entry.sampler
    if entry.janus:
        return "janus"
    return f"mirostat{entry.mirostat}" if entry.mirostat else STANDARD_SAMPLER


def unused_keys(entry: SamplingEntry) -> list[str]:
    """The keys that are turned on, but that the entry's sampler does not take.

    The Go program's files list the keys of every sampler, and switch one sampler on.
    """
    sampler = sampler_of(entry)
    if sampler in SWITCHED_SAMPLERS:
        used = {"sampler", "sampler_options", "processor_options", *SWITCHED_SAMPLERS[sampler]}
    else:
        used = type(entry).model_fields.keys() - SamplerShorthands.model_fields.keys()
    if not entry.sampler:
        used.add("janus" if entry.janus else "mirostat")
    turned_on = [key for key, value in entry if value or (key == "top_p" and value == 0)]
    return [key for key in turned_on if key not in used]


def with_sampling_flags(written: SamplingEntry, flags: Flags) -> SamplingEntry:
    """The entry with the flags over it. Raises InvalidSettings if the flags contradict each other.

    Flags override the file, so a flag that the file's sampler lacks brings the standard sampler.
    """
    given = flags.over(type(written)())
    if flags.has_any(*SAMPLER_CHOOSERS) and flags.get("sampler", "") != written.sampler:
        written = written.model_copy(update={"sampler": None, "sampler_options": {}})
        if "sampler" in flags:
            written = _without_sampler(written)
        elif given.mirostat:
            written = written.model_copy(update={"janus": 0})
    entry = flags.over(written)

    # The penalty's window does nothing without a penalty, and Mirostat's options may be meant
    # for another pod.
    harmless = {"penalty_last_n", *_MIROSTAT_OPTIONS}
    for key in unused_keys(entry):
        if key in flags and key not in harmless and getattr(entry, key) != _OFF_VALUES.get(key):
            if given.sampler or given.sampler_options or given.janus or given.mirostat:
                raise InvalidSettings(
                    f"{flags.spelling(key)}: the sampler {sampler_of(entry)} has none; "
                    "leave it out, or choose another sampler"
                )
            return _without_sampler(entry)
    return entry


def _without_sampler(entry: SamplingEntry) -> SamplingEntry:
    unset: Options = {"sampler": None, "sampler_options": {}, "janus": 0, "mirostat": 0}
    return entry.model_copy(update=unset)


def check_mirostat_flags(entries: Iterable[SamplingEntry], flags: Flags) -> None:
    """Refuse Mirostat's options if none of the pods' `entries`, with the flags, turns it on."""
    samplers = (sampler_of(with_sampling_flags(entry, flags)) for entry in entries)
    is_used = any(sampler in ("mirostat1", "mirostat2") for sampler in samplers)
    is_off_on_purpose = "mirostat" in flags and not flags.over(SamplerShorthands()).mirostat
    for key in _MIROSTAT_OPTIONS:
        if key in flags and not (is_used or is_off_on_purpose):
            raise InvalidSettings(
                f"{flags.spelling(key)}: no model samples with Mirostat; "
                "add --mirostat 2, or leave it out"
            )


# Prompt templates

PROMPTS_FORMAT = "templates"
PLACEHOLDERS = {"PROMPT", "SYSTEM", "USER", "ASSISTANT", "DATE"}


class Prompt(Section):
    """An entry of `prompts`: the options of the prompt format `templates`."""

    locale: str | None = None
    prompt: str | None = None
    system: str | None = None
    user: str | None = None
    assistant: str | None = None


def prompt_options(file: ConfigFile, name: str, plugins: Plugins) -> Options:
    """An entry of `prompts`, once its plugin has repaired and checked it."""
    key = f"prompts.{name}"
    offer = plugins.offers("prompt_format").get(PROMPTS_FORMAT)
    if not offer or not hasattr(offer.factory, "review_entry"):
        raise file.error(key, "this needs a plugin: booster install templates")
    options: Options = offer.factory.review_entry(
        file.config.prompts[name].model_dump(exclude_none=True),
        lambda part, problem: file.warn(f"{key}.{part}", problem),
    )
    with file.blame(key):
        offer.parse_options(options)
    return options


# llama.cpp's option `gpu_layers`, for the two places where no backend can be asked for its Costs.


def without_gpu_layers(pod: Pod) -> Pod:
    """The pod without the option that would contradict `--gpus`."""
    options = {key: value for key, value in pod.options.items() if fold(key) != "gpulayers"}
    return pod.model_copy(update={"options": options})


def asks_for_gpu_layers(pod: Pod) -> bool:
    """Whether the options ask for a GPU. A cluster must know before it has the model's header."""
    return any(fold(key) == "gpulayers" and str(value) != "0" for key, value in pod.options.items())
