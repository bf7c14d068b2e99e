"""The settings that several routes spell alike."""

from booster_core import Sampling, current_caller

from ._bodies import Json, Names

SAMPLING = {name: name for name in Sampling.model_fields if name != "options"} | {
    "sampler_options": "options",
    # llama-server's spellings
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "repetition_window",
}
# They cannot change the answer.
_HARMLESS = {
    *("user", "metadata", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_prompt"),
    "keep_alive",
}
# Ours, llama-server's two, and vLLM's.
BUDGETS = (
    *("max_reasoning_tokens", "reasoning_budget_tokens", "thinking_budget_tokens"),
    "thinking_token_budget",
)

GENERATION_FIELDS = {"model", "stop", "overflow", "store", *SAMPLING, *_HARMLESS}
TEMPLATE_FIELDS = {"chat_template_kwargs", *BUDGETS}


def generation(data: Json, limits: tuple[str, ...], names: Names) -> Json:
    """What every route that generates has. `limits` are its spellings of `max_tokens`."""
    sampling = {}
    for theirs, ours in SAMPLING.items():
        if theirs in data:
            sampling[ours], names[f"sampling.{ours}"] = data[theirs], theirs
    stop = data.get("stop", [])
    stop = [stop] if isinstance(stop, str) else stop
    if isinstance(stop, list):
        current_caller().limits.check("stop_strings", len(stop), "stop")
    names["max_tokens"] = next((key for key in limits if key in data), limits[0])
    limit = data.get(names["max_tokens"])
    return {
        "model": data.get("model"),
        "overflow": data.get("overflow"),
        "stop": [s for s in stop if s not in ("", None)] if isinstance(stop, list) else stop,
        "max_tokens": None if limit == -1 else limit,  # llama-server's clients say -1 for no limit
        "sampling": sampling,
        "store": True if data.get("store") is None else data["store"],
    }


def template(data: Json, effort: object, names: Names) -> Json:
    """What the routes that render a conversation have."""
    names["template_options"] = "chat_template_kwargs"
    names["max_reasoning_tokens"] = next((key for key in BUDGETS if key in data), BUDGETS[0])
    budget = data.get(names["max_reasoning_tokens"])
    return {
        "template_options": data.get("chat_template_kwargs", {}),
        "reasoning_effort": "none" if budget == 0 else effort,
        "max_reasoning_tokens": None if budget in (0, -1) else budget,
    }
