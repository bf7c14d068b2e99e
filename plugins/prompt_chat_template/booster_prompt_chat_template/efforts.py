"""Finds how to ask a template for each reasoning effort, or for the nearest that it knows."""

from collections.abc import Callable
from typing import get_args

from booster_core._contracts.request import ReasoningEffort

from .dialect import Json

_EFFORTS: tuple[ReasoningEffort, ...] = get_args(ReasoningEffort)
_LEVELS = _EFFORTS[1:]  # in rising order, without "none"
_LEVEL_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")
# Beside `enable_thinking` and `thinking`: what turns reasoning on, and what turns it off.
_SWITCHES: tuple[tuple[Json, Json], ...] = (
    ({"thinking_mode": "enabled"}, {"thinking_mode": "disabled"}),
    ({}, {"thinking_budget": 0}),
    ({}, {"disable_reasoning": True}),
)
_NO_LEVEL = "probelevel"

Render = Callable[[Json], str]
"""It renders a question with these variables, and returns nothing if the template refuses."""


def learn_efforts(render: Render) -> dict[ReasoningEffort, Json]:
    on: Json = {"enable_thinking": True, "thinking": True}
    off: Json = {"enable_thinking": False, "thinking": False}
    for switch_on, switch_off in _SWITCHES:
        with_on, with_off = render(on | switch_on), render(on | switch_off)
        if with_on and with_off and with_on != with_off:
            on, off = on | switch_on, off | switch_off
    variables = {effort: dict(off if effort == "none" else on) for effort in _EFFORTS}
    for name in _LEVEL_VARIABLES:
        for effort, level in _levels(render, on, name).items():
            variables[effort][name] = level
    return variables


def _levels(render: Render, on: Json, name: str) -> dict[ReasoningEffort, str]:
    """The value to give one variable for each effort. An effort that is left out sets none."""
    rendered = {effort: render(on | {name: effort}) for effort in _EFFORTS}
    unknown = render(on | {name: _NO_LEVEL})
    if _NO_LEVEL in unknown:  # it prints any word, but such models are trained on three
        return {effort: _nearest(effort, ["low", "medium", "high"]) for effort in _EFFORTS}
    known = [effort for effort in _EFFORTS if rendered[effort] and rendered[effort] != unknown]
    levels: dict[ReasoningEffort, str] = {"none": "none"} if "none" in known else {}
    known = [effort for effort in known if effort != "none"]
    if not known:
        return levels
    if not unknown:  # it refuses what it does not know
        return levels | {effort: _nearest(effort, known) for effort in _LEVELS}
    # It treats what it does not know as its ordinary level, which is then the nearest unless a
    # known one lies on the way there.
    return levels | {effort: _towards_medium(effort, known) for effort in _LEVELS}


def _nearest(effort: ReasoningEffort, known: list[ReasoningEffort]) -> str:
    """Of two that are as near, the higher."""
    at = _EFFORTS.index(effort)
    return min(reversed(known), key=lambda level: abs(_EFFORTS.index(level) - at))


def _towards_medium(effort: ReasoningEffort, known: list[ReasoningEffort]) -> str:
    low, high = sorted([_EFFORTS.index(effort), _EFFORTS.index("medium")])
    on_the_way = [level for level in known if low <= _EFFORTS.index(level) <= high]
    return _nearest(effort, on_the_way) if on_the_way else effort
