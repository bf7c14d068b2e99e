"""Ollama's options become Booster's settings here. A Modelfile calls them parameters.

An option that Booster lacks is refused if it would change the answer, and is otherwise a warning.
"""

import difflib
import json
import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from booster_core import Float, Int, InvalidRequest, Preset, Sampling, parse_request

_OLLAMA_NAMES = {
    "repetition_penalty": "repeat_penalty",
    "repetition_window": "repeat_last_n",
    "options": "sampler_options",
}
# Maps Ollama's name of each sampling option to the field of Sampling.
_SAMPLING = {_OLLAMA_NAMES.get(field, field): field for field in Sampling.model_fields}
# llama-server's fields that are keys of `processor_options`.
PROCESSOR_NAMES = (
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n"),
    *("dry_sequence_breakers", "xtc_probability", "xtc_threshold", "top_n_sigma"),
)
_MIROSTAT_SAMPLERS = ("standard", "mirostat1", "mirostat2")
_MIROSTAT_OPTIONS = {"mirostat_tau": "entropy", "mirostat_eta": "learning_rate"}
# Mirostat truncates the distribution itself, so it replaces these options.
_TRUNCATIONS = ("top_k", "top_p", "min_p", "typical_p")
_PENALTIES_OFF = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
# Options that Ollama has retired, with the values that turn each one off.
_RETIRED_OFF: dict[str, tuple[float, ...]] = {
    "tfs_z": (1,),
    "rope_frequency_base": (0,),
    "rope_frequency_scale": (0, 1),
}
# Options of Ollama's own inference engine.
_RUNNER = (
    *("num_thread", "num_gpu", "main_gpu", "num_batch", "num_keep", "num_gqa", "numa", "low_vram"),
    *("use_mmap", "use_mlock", "f16_kv", "vocab_only", "logits_all", "embedding_only"),
)


class _OtherOptions(BaseModel):
    """The options that are not fields of Sampling."""

    model_config = ConfigDict(allow_inf_nan=False)

    num_predict: Int = Field(default=-1, ge=-2)
    num_ctx: Int = Field(default=0, ge=-1, le=2**30)
    mirostat: int | None = Field(default=None, ge=0, le=2)
    mirostat_tau: Float | None = None
    mirostat_eta: Float | None = None
    tfs_z: float | None = None
    rope_frequency_base: float | None = None
    rope_frequency_scale: float | None = None
    penalize_newline: bool = True


class _MirostatRanges(BaseModel):
    """The bounds of Mirostat's options, which are checked only while it is on."""

    mirostat_tau: float = Field(default=5, gt=0, le=30)
    mirostat_eta: float = Field(default=0.1, gt=0, le=1)


KNOWN = (*_SAMPLING, *PROCESSOR_NAMES, *_OtherOptions.model_fields, "stop", *_RUNNER)


def parse_options(values: Mapping[str, object]) -> Preset:
    """Return the options as a Preset, or raise InvalidRequest with the option as its `field`."""
    given = {name: value for name, value in values.items() if value not in (None, "")}
    others = parse_request(_OtherOptions, given)
    sampling = {name: _parse_sampling(name, given[name]) for name in _SAMPLING if name in given}
    if sampling.get("seed") == -1:
        del sampling["seed"]
    _add_processor_options(given, sampling)
    ignored = {name: "Booster's own settings decide" for name in given if name in _RUNNER}
    ignored |= _check_retired(others, sampling)
    ignored |= _apply_mirostat(others, sampling)
    warnings = [f"{name} has no effect: {reason}" for name, reason in ignored.items()]
    # An unknown option is no error: Ollama ignores it too, and clients add settings of their own.
    warnings += [unknown_option(name) for name in given if name not in KNOWN][:16]
    return Preset(
        sampling=Sampling(**{_SAMPLING[name]: value for name, value in sampling.items()}),
        stop=_parse_stop(given.get("stop", ())),
        max_tokens=others.num_predict if others.num_predict > 0 else None,
        context=others.num_ctx if others.num_ctx > 0 else None,
        warnings=tuple(warnings),
    )


def parse_options_leniently(values: Mapping[str, object]) -> Preset:
    """Turn each option that would be refused into a warning, for a model that exists already."""
    usable = dict(values)
    warnings = []
    while True:
        try:
            preset = parse_options(usable)
        except InvalidRequest as error:
            del usable[str(error.field)]
            warnings.append(f"{error.field} is not used: {error.problem}")
        else:
            return preset.model_copy(update={"warnings": (*warnings, *preset.warnings)})


def options_of(preset: Preset) -> dict[str, object]:
    """The options that `parse_options` reads as this preset's settings."""
    values = {name: getattr(preset.sampling, field) for name, field in _SAMPLING.items()}
    values |= {"num_predict": preset.max_tokens, "num_ctx": preset.context}
    values["stop"] = list(preset.stop) or None
    return {name: value for name, value in values.items() if value is not None}


def unknown_option(name: str) -> str:
    openai_names = {"max_tokens": ["num_predict"], "repetition_penalty": ["repeat_penalty"]}
    close = openai_names.get(name) or difflib.get_close_matches(name[:100].lower(), KNOWN, 1, 0.75)
    advice = f"; did you mean {close[0]}?" if close else ""
    return f"{reprlib.repr(name)} is not an option of Ollama{advice}"


def _invalid(name: str, problem: str) -> InvalidRequest:
    return InvalidRequest(f"{name}: {problem}", name)


def _parse_sampling(name: str, value: object) -> Any:
    field = _SAMPLING[name]
    if name in ("sampler_options", "processor_options"):
        _check_json(name, value)
    try:
        return getattr(parse_request(Sampling, {field: value}), field)
    except InvalidRequest as error:
        raise _invalid(name, error.problem) from None


def _check_json(name: str, value: object) -> None:
    """Nothing else checks a plugin's options before they are stored and shown."""
    try:
        from_json(json.dumps(value, allow_nan=False))
    except (ValueError, TypeError, RecursionError):
        problem = "should have only finite numbers, whole characters and shallow nesting"
        raise _invalid(name, problem) from None


def _add_processor_options(given: Mapping[str, object], sampling: dict[str, Any]) -> None:
    options = {name: given[name] for name in PROCESSOR_NAMES if name in given}
    for name, value in options.items():
        _check_json(name, value)
    if options:
        merged = sampling.get("processor_options", {}) | options
        sampling["processor_options"] = _parse_sampling("processor_options", merged)


def _parse_stop(value: object) -> tuple[str, ...]:
    stops = [value] if isinstance(value, str) else value
    if isinstance(stops, list | tuple):
        stops = [stop for stop in stops if stop not in (None, "")]
    try:
        return parse_request(Preset, {"stop": stops}).stop
    except InvalidRequest as error:
        raise _invalid("stop", error.problem) from None


def _check_retired(others: _OtherOptions, sampling: Mapping[str, Any]) -> dict[str, str]:
    """Refuse a retired option that is turned on. Map the others to why they have no effect."""
    for name, off in _RETIRED_OFF.items():
        if getattr(others, name) not in (None, *off):
            problem = f"Ollama retired it and Booster lacks it; remove it or set {off[-1]}"
            raise _invalid(name, problem)
    if not others.penalize_newline and sampling.get("repeat_penalty", 1) != 1:
        problem = "repeat_penalty applies to newlines too; remove one of the two"
        raise _invalid("penalize_newline", problem)
    names = (*_RETIRED_OFF, "penalize_newline")
    return {name: "Ollama retired it" for name in names if name in others.model_fields_set}


def _apply_mirostat(others: _OtherOptions, sampling: dict[str, Any]) -> dict[str, str]:
    """Put Mirostat's settings into `sampling`. Map each option without effect to the reason."""
    tuning = others.model_dump(include=set(_MIROSTAT_OPTIONS), exclude_none=True)
    if others.mirostat and "sampler" in sampling:
        raise _invalid("mirostat", "sampler chooses a sampler too; remove one of the two")
    if others.mirostat is not None:
        sampling.setdefault("sampler", _MIROSTAT_SAMPLERS[others.mirostat])
    if not others.mirostat:
        return dict.fromkeys(tuning, "it needs mirostat 1 or 2 beside it")
    parse_request(_MirostatRanges, tuning)
    for name, off in _PENALTIES_OFF.items():
        if sampling.get(name, off) != off:
            problem = f"Mirostat has no penalties here; set it to {off}, or mirostat to 0"
            raise _invalid(name, problem)
    if tuning:
        sampling["sampler_options"] = {_MIROSTAT_OPTIONS[name]: tuning[name] for name in tuning}
    replaced = [name for name in _TRUNCATIONS if name in sampling]
    for name in replaced:
        del sampling[name]
    return dict.fromkeys(replaced, "Mirostat takes its place")
