"""Finds the pods that a model's name means."""

from collections.abc import Sequence

from booster_core import InvalidSettings, ModelNotFound, Task, match_name

from ._pod import Pod


class Directory:
    def __init__(self, pods: Sequence[Pod]) -> None:
        self.models: dict[str, list[Pod]] = {}
        """The default one first."""
        for pod in pods:
            pod.siblings = siblings = self.models.setdefault(pod.info.name, [])
            siblings.append(pod)
            if siblings[0].plan.model != pod.plan.model:
                raise InvalidSettings(f"two models are named {pod.info.name!r}; rename one")
        self._names = {pod.plan.name: [pod] for pod in pods}
        for pod in reversed(pods):
            self._names |= dict.fromkeys(pod.introduction.aliases, self.models[pod.info.name])
        self._names |= self.models

    def find(self, name: str | None, task: Task | None = None) -> list[Pod]:
        """With no name, those of the first model that is made for the task."""
        fit = [model for model, pods in self.models.items() if task in (None, pods[0].info.task)]
        if not name or name == "default":
            name = next(iter(fit or self.models))
        matches = match_name(name, self._names)
        matches = [m for m in matches if m in self.models] or matches or ["*"]
        if matches[1:] or matches[0] not in self._names:
            problem = "fits several models" if matches[1:] else "was not found"
            known = ", ".join(matches if matches[1:] else self.models)
            raise ModelNotFound(f"the model {name[:80]!r} {problem}; name one of these: {known}")
        pods = self._names[matches[0]]
        if task and (info := pods[0].info).task != task:
            advice = f"name one of these: {', '.join(fit)}" if fit else "add one to the config"
            raise info.wrong_task(task, advice)
        return pods
