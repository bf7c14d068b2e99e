"""Every route that generates text reads its sampling settings, limits and stop strings here.

Each function that ends in `_fields` returns some of the fields of a GenerateRequest.
"""

from typing import Any, ClassVar

from pydantic import Field

from booster_core import (
    Float,
    Int,
    Sampling,
    current_caller,
    parse_keep_alive,
    report_ignored,
)

from ._constraints import CONSTRAINT_FIELDS, parse_constraint
from ._foreign_fields import LACKING
from ._parsing import (
    ClosedObject,
    FieldPaths,
    Json,
    OpenObject,
    Unsupported,
    first_given,
    invalid,
    unquoted,
    without_nulls,
)

# Maps the client's name of each sampling setting to the Engine's.
SAMPLING_NAMES = {name: name for name in Sampling.model_fields if name != "options"} | {
    "sampler_options": "options",
    # llama-server's and Ollama's spellings
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "repetition_window",
}
# llama-server's fields that are keys of the Engine's `processor_options`.
PROCESSOR_NAMES = (
    *("dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n"),
    *("dry_sequence_breakers", "xtc_probability", "xtc_threshold", "top_n_sigma"),
)
MAX_TOKENS_NAMES = (
    *("max_completion_tokens", "max_tokens", "max_output_tokens"),
    *("num_predict", "max_new_tokens"),  # Ollama, and Hugging Face's servers
)
_STOP_NAMES = ("stop", "stop_sequences")
_RANDOM_SEEDS = (-1, 2**32 - 1)  # llama-server, vLLM and Ollama
_MIROSTAT_OPTIONS = {"mirostat_tau": "entropy", "mirostat_eta": "learning_rate"}
_KEPT_BY_MIROSTAT = ("temperature", "seed", "logit_bias", "processor_options")
# Ollama's clients put these into `options`, and the others at the top of the body.
_OPTION_NAMES = {*SAMPLING_NAMES, *MAX_TOKENS_NAMES, *_STOP_NAMES, *_MIROSTAT_OPTIONS}
_OPTION_NAMES |= {*PROCESSOR_NAMES, "mirostat", "num_ctx"}
GENERATION_FIELDS = {*_OPTION_NAMES, *CONSTRAINT_FIELDS}
GENERATION_FIELDS |= {"model", "options", "overflow", "transforms", "store", "keep_alive"}
GENERATION_FIELDS |= {"cache_prompt"}


class _StreamOptions(OpenObject):
    """The body's `stream_options`."""

    include_usage: bool = False


class CompletionBody(ClosedObject):
    """What the bodies of chat completions and text completions have in common."""

    other_fields = frozenset(GENERATION_FIELDS)
    unsupported: ClassVar[Unsupported] = LACKING

    n: Int = 1
    n_cmpl: Int | None = None
    """llama-server's name for `n`."""
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    usage: Json = Field(default_factory=dict)
    """OpenRouter's way to ask for a stream's usage."""
    response_format: Any = None
    parallel_tool_calls: bool = True

    @property
    def includes_usage(self) -> bool:
        return self.stream_options.include_usage or self.usage.get("include") is True

    def common_fields(self, data: Json, paths: FieldPaths) -> Json:
        return {
            "n": count_choices(self.n, self.n_cmpl, paths),
            "constraint": parse_constraint(data, self.response_format, "response_format", paths),
            **generation_fields(data, MAX_TOKENS_NAMES, paths),
        }


class _Options(ClosedObject):
    """Ollama's `options`."""

    other_fields = frozenset(_OPTION_NAMES)
    unsupported: ClassVar[Unsupported] = LACKING


class _Mirostat(OpenObject):
    """Mirostat's settings, as llama-server and Ollama name them."""

    mirostat: Int = Field(default=0, ge=0, le=2)
    mirostat_tau: Float | None = None
    mirostat_eta: Float | None = None


def count_choices(n: int, n_cmpl: int | None, paths: FieldPaths) -> int:
    """How many choices a body asks for, within the limit. llama-server's `n_cmpl` wins over `n`."""
    paths["n"], choices = ("n", n) if n_cmpl is None else ("n_cmpl", n_cmpl)
    current_caller().limits.check("choices", choices, paths["n"])
    return choices


def generation_fields(data: Json, max_tokens_names: tuple[str, ...], paths: FieldPaths) -> Json:
    """`max_tokens_names` are the route's own spellings, which win over the other ones."""
    options = data.get("options", {})
    _Options.parse(options, "options")
    # A settings form sends a box that was left blank as an empty string.
    given = {key: value for key, value in data.items() if value != ""}
    nested = {
        key: value
        for key, value in without_nulls(options).items()
        if key in _OPTION_NAMES and key not in given and value != ""
    }
    given |= nested
    paths["max_tokens"], max_tokens = first_given(given, (*max_tokens_names, *MAX_TOKENS_NAMES))
    paths["context"], context = first_given(given, ("num_ctx",))
    paths["use_cache"] = "cache_prompt"
    fields = {
        "model": given.get("model"),
        "overflow": given.get("overflow", _overflow_of_transforms(given.get("transforms"))),
        "stop": _stop_strings(given, paths),
        # To llama-server and Ollama, -1 and -2 mean no limit.
        "max_tokens": None if max_tokens in (-1, -2) else max_tokens,
        "context": None if context in (0, -1) else context,
        "sampling": _with_mirostat(_sampling(given, paths), given, paths),
        "store": given.get("store", True),
        "use_cache": given.get("cache_prompt", True),
        "keep_alive_s": parse_keep_alive(given.get("keep_alive")),
    }
    paths |= {field: f"options.{name}" for field, name in paths.items() if name in nested}
    return fields


def _overflow_of_transforms(transforms: object) -> str | None:
    """OpenRouter's one transform drops messages from a conversation that does not fit."""
    if transforms not in (None, [], ["middle-out"]):
        raise invalid("transforms", 'should be [] or ["middle-out"]')
    return "trim" if transforms else None


def _stop_strings(data: Json, paths: FieldPaths) -> object:
    paths["stop"] = name = next((name for name in _STOP_NAMES if name in data), "stop")
    stop = data.get(name, [])
    if isinstance(stop, str):
        stop = [stop]
    if isinstance(stop, list):
        current_caller().limits.check("stop_strings", len(stop), name)
        stop = [text for text in stop if text not in ("", None)]
    return stop


def _sampling(data: Json, paths: FieldPaths) -> Json:
    sampling = {}
    for client_name, name in SAMPLING_NAMES.items():
        if client_name in data:
            sampling[name] = data[client_name]
            paths[f"sampling.{name}"] = client_name
    if unquoted(sampling.get("seed")) in _RANDOM_SEEDS:
        del sampling["seed"]
    if isinstance(sampling.get("logit_bias"), list):
        sampling["logit_bias"] = dict(map(_bias_of_pair, sampling["logit_bias"]))
    given = {name: data[name] for name in PROCESSOR_NAMES if data.get(name) is not None}
    paths |= {f"sampling.processor_options.{name}": name for name in given}
    return with_processor_options(sampling, given)


def with_processor_options(sampling: Json, options: Json) -> Json:
    """The sampling settings, with `options` over their `processor_options`."""
    if not options:
        return sampling
    own = sampling.get("processor_options") or {}
    if not isinstance(own, dict):
        raise invalid("processor_options", "should be an object")
    return sampling | {"processor_options": own | options}


def _bias_of_pair(pair: object) -> tuple[str, object]:
    """llama-server also takes a list of pairs, in which `false` bans the token."""
    match pair:
        case [int(token), bias]:
            return str(token), -100 if bias is False else bias
    raise invalid("logit_bias", "should map token ids to numbers, or list such pairs")


def _with_mirostat(sampling: Json, data: Json, paths: FieldPaths) -> Json:
    """As in llama-server, Mirostat takes the place of the truncations and the penalties."""
    settings = _Mirostat.parse(data)
    if not settings.mirostat:
        return sampling
    if sampling.keys() & {"sampler", "options"}:
        raise invalid("mirostat", "chooses a sampler; leave out sampler and sampler_options")
    kept = {name: value for name, value in sampling.items() if name in _KEPT_BY_MIROSTAT}
    report_ignored(paths[f"sampling.{name}"] for name in sampling if name not in kept)
    tuning = {option: getattr(settings, name) for name, option in _MIROSTAT_OPTIONS.items()}
    paths["sampling.sampler"] = "mirostat"
    return kept | {"sampler": f"mirostat{settings.mirostat}", "options": without_nulls(tuning)}
