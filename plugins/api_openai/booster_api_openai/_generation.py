"""Every route that generates text reads its sampling settings, limits and stop strings here.

Each function that ends in `_fields` returns some of the fields of a GenerateRequest.
"""

from typing import Any, ClassVar

from booster_core import Sampling, current_caller

from ._constraints import CONSTRAINT_FIELDS, parse_constraint
from ._parsing import ClosedObject, FieldPaths, Json, OpenObject, Unsupported

# Maps the client's name of each sampling setting to the Engine's.
SAMPLING_NAMES = {name: name for name in Sampling.model_fields if name != "options"} | {
    "sampler_options": "options",
    # llama-server's spellings
    "repeat_penalty": "repetition_penalty",
    "repeat_last_n": "repetition_window",
}
REASONING_BUDGET_NAMES = (
    "max_reasoning_tokens",
    "reasoning_budget_tokens",  # llama-server
    "thinking_budget_tokens",  # llama-server
    "thinking_token_budget",  # vLLM
)
_MAX_TOKENS_NAMES = ("max_completion_tokens", "max_tokens")
_SETTINGS = {"model", "stop", "overflow", "store"}
_WITHOUT_EFFECT = {
    *("user", "metadata", "service_tier", "safety_identifier", "prediction", "keep_alive"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_prompt"),
}
GENERATION_FIELDS = {*_SETTINGS, *SAMPLING_NAMES, *CONSTRAINT_FIELDS, *_WITHOUT_EFFECT}
TEMPLATE_FIELDS = {"chat_template_kwargs", *REASONING_BUDGET_NAMES}


class _StreamOptions(OpenObject):
    """The body's `stream_options`."""

    include_usage: bool = False


class CompletionBody(ClosedObject):
    """What the bodies of chat completions and text completions have in common."""

    other_fields = frozenset({*GENERATION_FIELDS, *_MAX_TOKENS_NAMES})
    unsupported: ClassVar[Unsupported] = {
        "modalities": [["text"]],
        "verbosity": ["medium"],
        "audio": [],
        "moderation": [],
        "web_search_options": [],
        "reasoning_format": ["auto", "deepseek"],
    }

    n: Any = 1
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    response_format: Any = None
    parallel_tool_calls: bool = True

    def common_fields(self, data: Json, paths: FieldPaths) -> Json:
        if isinstance(self.n, int):
            current_caller().limits.check("choices", self.n, "n")
        return {
            "n": self.n,
            "constraint": parse_constraint(data, self.response_format, "response_format", paths),
            **generation_fields(data, _MAX_TOKENS_NAMES, paths),
        }


def generation_fields(data: Json, max_tokens_names: tuple[str, ...], paths: FieldPaths) -> Json:
    sampling = {}
    for client_name, name in SAMPLING_NAMES.items():
        if client_name in data:
            sampling[name] = data[client_name]
            paths[f"sampling.{name}"] = client_name
    stop = data.get("stop", [])
    if isinstance(stop, str):
        stop = [stop]
    if isinstance(stop, list):
        current_caller().limits.check("stop_strings", len(stop), "stop")
        stop = [text for text in stop if text not in ("", None)]
    paths["max_tokens"], max_tokens = _first_given(data, max_tokens_names)
    return {
        "model": data.get("model"),
        "overflow": data.get("overflow"),
        "stop": stop,
        "max_tokens": None if max_tokens == -1 else max_tokens,  # llama-server's "no limit"
        "sampling": sampling,
        "store": data.get("store", True),
    }


def template_fields(data: Json, effort: object, paths: FieldPaths) -> Json:
    """The chat template's settings. A reasoning budget of 0 is no reasoning, and -1 no limit."""
    paths["template_options"] = "chat_template_kwargs"
    paths["max_reasoning_tokens"], budget = _first_given(data, REASONING_BUDGET_NAMES)
    return {
        "template_options": data.get("chat_template_kwargs", {}),
        "reasoning_effort": "none" if budget == 0 else effort,
        "max_reasoning_tokens": None if budget in (0, -1) else budget,
    }


def _first_given(data: Json, spellings: tuple[str, ...]) -> tuple[str, object]:
    """The name and the value of a setting that has several spellings."""
    name = next((name for name in spellings if name in data), spellings[0])
    return name, data.get(name)
