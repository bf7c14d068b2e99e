"""Which pods run, and on which entry of `models`, as the config and `--model` say."""

import os
from collections import Counter
from typing import NamedTuple

from booster_core._contracts.deployment import PodPlan
from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.settings import ModelSettings
from booster_core._contracts.validation import fold
from booster_core._models.names import match_name

from .file import ConfigFile
from .flags import Flags
from .schema import Pod

_UNNAMED = "default"


class Chosen(NamedTuple):
    name: str
    pod: Pod
    model: str | None
    """Its entry of `models`."""
    path: str | None = None
    """What replaces that entry's path."""


class Roster:
    """It reads no model."""

    def __init__(self, file: ConfigFile, flags: Flags) -> None:
        self._file, self._config, self._flags = file, file.config, flags

    def choose(self) -> list[Chosen]:
        models, chosen = self._config.models, []
        pods = self._config.pods or {name: Pod(model=name) for name in models} or {"": Pod()}
        for name, pod in pods.items():
            key, only = f"pods.{name}.model", next(iter(models), None)
            if pod.model is None and len(models) > 1:
                raise self._file.error(key, f"is required; name one of: {', '.join(models)}")
            model = self._file.entry(key, pod.model, "models", models) if pod.model else only
            chosen.append(Chosen(name, pod, model))
        if not (wanted := self._flags.values.get("model")):
            return chosen
        if not os.path.isfile(wanted):  # noqa: PTH113 (pathlib raises for a very long name)
            for name, entry in models.items():
                if match_name(wanted, [name, entry.name or name]):
                    return [c for c in chosen if c.model == name] or [Chosen(name, Pod(), name)]
            if named := [c for c in chosen if match_name(wanted, [c.name])]:
                return named
        return [c._replace(path=wanted) if c.model == chosen[0].model else c for c in chosen]

    def one(self, name: str) -> Chosen:
        """By its name in `plans`."""
        return next(c for c in self.choose() if (c.name or _UNNAMED) == name)

    def plans(self) -> list[PodPlan]:
        plans = []
        for chosen in self.choose():
            if not (model := self.source(chosen)):
                raise InvalidSettings("no model is named; give --model, or a config with a `path`")
            pod = self._flags.over(chosen.pod)
            options = {**pod.options, **self._flags.values.get("options", {})}
            offloads = any(fold(k) == "gpulayers" and str(v) != "0" for k, v in options.items())
            plan = PodPlan(
                name=chosen.name or _UNNAMED,
                model=model,
                threads=pod.threads,
                gpus=sum(share > 0 for share in pod.gpus or ()) or int(offloads),
                sequences=pod.sequences or ModelSettings.model_fields["sequences"].default,
                replicas=pod.replicas or (1, 1),
            )
            plans.append(plan)
        return plans

    def source(self, chosen: Chosen) -> str | None:
        return chosen.path or (self._config.models[chosen.model].path if chosen.model else None)

    def report_loose_ends(self, running: list[ModelSettings]) -> None:
        config, warn = self._config, self._file.warn
        for section, key in (("models", "model"), ("prompts", "prompt"), ("samplings", "sampling")):
            named = {(getattr(pod, key) or "").casefold() for pod in config.pods.values()} - {""}
            unnamed = [name for name in getattr(config, section) if name.casefold() not in named]
            if section == "samplings":
                if unnamed and not named:
                    warn(section, "no pod names one, so they apply only to requests that do")
            elif section == "prompts" or named:
                for name in unnamed:
                    warn(f"{section}.{name}", f"no pod names it as its `{key}`, so it is not used")
        models = Counter(settings.name for settings in running)
        for settings in running:
            if models[settings.pod] > (settings.pod == settings.name):
                warn(f"pods.{settings.pod}", "requests for this name go to the model, not this pod")
        for name, pod in config.pods.items():
            if pod.replicas not in (None, (1, 1)):
                warn(f"pods.{name}.replicas", "only `booster cluster` runs replicas")
