"""Resolves the name in a request, which may be a model, an alias or a pod, to its pods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from booster_core import InvalidSettings, ModelNotFound, Task, match_name, nearest_names

if TYPE_CHECKING:
    from ._pod import Pod


class Directory:
    def __init__(self, pods: Sequence[Pod]) -> None:
        self.models: dict[str, list[Pod]] = {}
        """The pods of each model. The default model comes first."""
        for pod in pods:
            siblings = self.models.setdefault(pod.info.name, [])
            siblings.append(pod)
            pod.siblings = siblings
            if siblings[0].plan.model != pod.plan.model:
                raise InvalidSettings(f"two models are named {pod.info.name!r}; rename one")
        # Later entries win: a model's name over an alias, and an alias over a pod's name.
        self._names = {pod.plan.name: [pod] for pod in pods}
        for pod in reversed(pods):
            self._names |= dict.fromkeys(pod.aliases, self.models[pod.info.name])
        self._names |= self.models

    def find(self, name: str | None, task: Task | None = None) -> list[Pod]:
        """Return the pods for a name. With no name, use the first model that can do the task."""
        able = [model for model, pods in self.models.items() if task in (None, pods[0].info.task)]
        if not name or name == "default":
            name = next(iter(able or self.models))
        matches = match_name(name, self._names)
        matches = [match for match in matches if match in self.models] or matches
        # The alias `*` catches every name that matches nothing else.
        pods = self._names.get(matches[0] if matches else "*")
        if len(matches) > 1 or not pods:
            problem = "fits several models" if matches else "was not found"
            cause = f"the model {name[:80]!r} {problem}"
            advice = f"name one of these: {nearest_names(name, matches or list(self.models))}"
            raise ModelNotFound(cause, fix=advice, is_ambiguous=len(matches) > 1)
        if task and pods[0].info.task != task:
            advice = "add one to the config"
            if able:
                advice = f"name one of these: {nearest_names(name, able)}"
            raise pods[0].info.wrong_task(task, advice)
        return pods
