"""llama-server takes these settings on each route that generates, its OpenAI routes included."""

from typing import Annotated

from pydantic import Field

from booster_core import Float, Int, report_ignored

from .._generation import with_processor_options
from .._parsing import FieldPaths, Json, OpenObject, first_given, invalid

# Maps llama-server's name of a sampler, without `_` and `-`, to a step of the standard sampler.
_STEPS = {
    "penalties": "penalties",
    "temperature": "temperature",
    "temp": "temperature",
    "topk": "top_k",
    "topp": "top_p",
    "nucleus": "top_p",
    "minp": "min_p",
    "typp": "typical_p",
    "typ": "typical_p",
    "infill": "infill",
}
# Logit processors do the work of these samplers, before all steps. 0 in this field turns one off.
_SWITCHES = {"dry": "dry_multiplier", "xtc": "xtc_probability", "topnsigma": "top_n_sigma"}
_LETTERS = {
    "e": "penalties",
    "t": "temperature",
    "k": "top_k",
    "p": "top_p",
    "m": "min_p",
    "y": "typ_p",
    "i": "infill",
    "d": "dry",
    "x": "xtc",
    "s": "top_n_sigma",
}
_MAX_SAMPLERS = 16
_Name = Annotated[str, Field(max_length=64)]


class LlamaSettings(OpenObject):
    """The settings, as a body has them."""

    n_indent: Int = Field(default=0, ge=0)
    t_max_predict_ms: Float = Field(default=0, allow_inf_nan=False)
    """0 and -1 are no limit."""
    samplers: list[_Name] | None = Field(default=None, max_length=_MAX_SAMPLERS, fail_fast=True)


LLAMA_FIELDS = frozenset(
    {
        *LlamaSettings.model_fields,
        "n_predict",
        # These change no answer. llama-server itself takes `t_max_prompt_ms` and does not use it.
        *("t_max_prompt_ms", "id_slot", "n_cache_reuse", "response_fields"),
    }
)
"""The fields to accept in a body that is read with `with_llama_settings`."""


def with_llama_settings(fields: Json, data: Json, paths: FieldPaths) -> Json:
    """Add a body's settings to the fields of a GenerateRequest that `generation_fields` gave."""
    if isinstance(letters := data.get("samplers"), str):
        names = [_LETTERS.get(letter, letter) for letter in letters[: _MAX_SAMPLERS + 1]]
        data = data | {"samplers": names}
    settings = LlamaSettings.parse(data)
    fields = fields | {"min_indent": settings.n_indent}
    if settings.t_max_predict_ms > 0:
        fields["soft_timeout_s"] = settings.t_max_predict_ms / 1000
        paths["soft_timeout_s"] = "t_max_predict_ms"
    if settings.samplers is not None:
        fields["sampling"] = _with_chain(fields["sampling"], settings.samplers)
    _, n_predict = first_given(data, ("n_predict",))
    if is_zero(n_predict):
        fields |= {"max_tokens": None, "prefill_only": True}
    elif n_predict not in (None, -1, -2) and fields["max_tokens"] is None:
        fields["max_tokens"], paths["max_tokens"] = n_predict, "n_predict"
    return fields


def is_zero(count: object) -> bool:
    return count == 0 and count is not False


def _with_chain(sampling: Json, samplers: list[str]) -> Json:
    chain = []
    unlisted = dict(_SWITCHES)
    for index, name in enumerate(samplers):
        folded = name.lower().replace("_", "").replace("-", "")
        if folded in _STEPS:
            chain.append(_STEPS[folded])
        elif folded in _SWITCHES:
            unlisted.pop(folded, None)
        else:
            known = ", ".join(_LETTERS.values())
            raise invalid(f"samplers.{index}", f"there is no sampler {name!r}; known: {known}")
    sampler = sampling.get("sampler", "standard")
    if sampler in ("mirostat1", "mirostat2"):
        report_ignored(["samplers"])  # as in llama-server, Mirostat takes the place of the list
        return sampling
    if sampler != "standard" or sampling.get("options"):
        problem = "sets the steps of the standard sampler; leave out sampler and sampler_options"
        raise invalid("samplers", problem)
    sampling = with_processor_options(sampling, dict.fromkeys(unlisted.values(), 0))
    return sampling | {"sampler": "standard", "options": {"chain": chain}}
