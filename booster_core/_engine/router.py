"""Chooses the pod for a request."""

from collections import OrderedDict
from collections.abc import Sequence

from .._contracts.request import GenerateRequest
from .._errors import InvalidSettings, ModelNotFound
from .._models.names import match_name
from .._validation import brief
from .runner import Runner

_REMEMBERED_CONVERSATIONS = 4096


class Router:
    def __init__(self, runners: Sequence[Runner]) -> None:
        self.runners = runners
        self.models: dict[str, list[Runner]] = {}
        for runner in runners:
            pods = self.models.setdefault(runner.name, [])
            if pods and pods[0].path != runner.path:
                raise InvalidSettings(f"two models are named {runner.name!r}; rename one")
            pods.append(runner)
        self._others = {runner.pod: [runner] for runner in runners}
        for runner in reversed(runners):
            self._others |= dict.fromkeys(runner.aliases, self.models[runner.name])
        self._homes: OrderedDict[int, Runner] = OrderedDict()

    def pods(self, name: str | None) -> list[Runner]:
        """The pods that a model's name, a pod's name or an alias selects."""
        everything = self._others | self.models
        if name in everything:
            return everything[name]
        matches = (match_name(name, self.models) or match_name(name, everything)) if name else []
        if len(matches) == 1:
            return everything[matches[0]]
        if not matches and name in (None, "", "default") and self.runners:
            return self.models[self.runners[0].name]
        if not matches and "*" in everything:
            return everything["*"]
        problem = "fits several models" if matches else "was not found"
        known = ", ".join(matches or self.models) or "none"
        raise ModelNotFound(f"the model {brief(name)} {problem}; name one of these: {known}")

    def choose(self, request: GenerateRequest) -> Runner:
        """The least loaded pod, unless one that is nearly as free has the conversation cached."""
        pods = self.pods(request.model)
        chosen = min(pods, key=lambda pod: (pod.failing, pod.load))
        if len(pods) > 1 and request.messages:
            # A conversation is known by its last turns, which outlive trimming: this request's
            # question is the next request's question before last.
            questions = [m.content for m in request.messages[-8:] if m.role == "user"]
            keys = [hash((request.tenant, question)) for question in questions[-2:]]
            home = self._homes.get(keys[0]) if len(keys) == 2 else None
            if home and home in pods and not home.failing and home.load <= chosen.load + 1:
                chosen = home
            for key in keys[-1:]:
                self._homes[key] = chosen
                self._homes.move_to_end(key)
            if len(self._homes) > _REMEMBERED_CONVERSATIONS:
                self._homes.popitem(last=False)
        return chosen
