"""Every server has its own words for whether and how long a model reasons. All are read here."""

from typing import Any, ClassVar, Literal

from ._parsing import ClosedObject, FieldPaths, Json, OpenObject, Unsupported, first_given

REASONING_BUDGET_NAMES = (
    "max_reasoning_tokens",
    "reasoning_budget_tokens",  # llama-server
    "thinking_budget_tokens",  # llama-server
    "thinking_token_budget",  # vLLM
    "thinking_budget",  # Qwen's API
)


class _Reasoning(ClosedObject):
    """`reasoning`, as OpenAI and OpenRouter have it. The reasoning is sent, and not a summary."""

    other_fields = frozenset({"summary", "generate_summary"})
    unsupported: ClassVar[Unsupported] = {"mode": ["standard"]}

    effort: Any = None
    max_tokens: Any = None
    enabled: bool | None = None
    exclude: bool = False


class _Thinking(ClosedObject):
    """`thinking`, as Anthropic, DeepSeek and the proxies in front of them have it."""

    type: Literal["enabled", "adaptive", "disabled"] = "enabled"
    budget_tokens: Any = None


class _Switches(OpenObject):
    """The plain fields at the top of a body."""

    enable_thinking: bool | None = None
    include_reasoning: bool = True


TEMPLATE_FIELDS = {*REASONING_BUDGET_NAMES, *_Switches.model_fields}
TEMPLATE_FIELDS |= {"chat_template_kwargs", "reasoning_effort", "reasoning", "thinking", "think"}


class ReasoningSettings:
    """A body's settings for the chat template. If any of them turns reasoning off, it is off."""

    def __init__(self, data: Json, paths: FieldPaths) -> None:
        reasoning = _Reasoning.parse(_as_object(data.get("reasoning", {}), "enabled"), "reasoning")
        top = _Switches.parse(data)
        efforts = {"reasoning_effort": data.get("reasoning_effort")}
        efforts["reasoning.effort"] = reasoning.effort
        budgets = {name: data.get(name) for name in REASONING_BUDGET_NAMES}
        budgets["reasoning.max_tokens"] = reasoning.max_tokens
        switches = [top.enable_thinking, reasoning.enabled]
        for name in ("thinking", "think"):  # Ollama's `think` is a switch or an effort
            if isinstance(given := data.get(name), bool):
                switches.append(given)
            elif isinstance(given, dict):
                thinking = _Thinking.parse(given, name)
                switches.append(thinking.type != "disabled")
                budgets[f"{name}.budget_tokens"] = thinking.budget_tokens
            else:
                efforts[name] = given
        paths["template_options"] = "chat_template_kwargs"
        paths["reasoning_effort"], effort = first_given(efforts, tuple(efforts))
        paths["max_reasoning_tokens"], budget = first_given(budgets, tuple(budgets))
        if False in switches or budget == 0:
            effort = "none"
        elif True in switches and effort is None:
            effort = "medium"
        self.fields: Json = {
            "template_options": data.get("chat_template_kwargs", {}),
            "reasoning_effort": effort,
            "max_reasoning_tokens": None if budget in (0, -1) else budget,
        }
        """The fields of a GenerateRequest."""
        self.is_shown = top.include_reasoning and not reasoning.exclude
        """Whether the answer includes the reasoning."""


def _as_object(given: object, switch: str) -> object:
    return {switch: given} if isinstance(given, bool) else given
