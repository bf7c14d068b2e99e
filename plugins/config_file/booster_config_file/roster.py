"""Chooses the pods that run, and the model of each, from the config and `--model`.

No model file is read here, so that a cluster can plan pods whose files are on other machines.
"""

import os
from collections import Counter
from typing import NamedTuple

from booster_core import InvalidSettings, ModelSettings, PodPlan, match_name

from .file import ConfigFile
from .flags import Flags
from .schema import Pod
from .shorthands import asks_for_gpu_layers

UNNAMED = "default"  # what a cluster calls the pod that has no name


class ChosenPod(NamedTuple):
    """A pod that runs. With no config there is one, whose name is empty."""

    name: str
    pod: Pod
    model: str | None
    """The name of its entry of `models`."""
    path: str | None = None
    """What `--model` gives in place of that entry's path."""


def choose_pods(file: ConfigFile, flags: Flags) -> list[ChosenPod]:
    """The pods that run, the default model's first."""
    models, chosen = file.config.models, []
    pods = file.config.pods or {name: Pod(model=name) for name in models} or {"": Pod()}
    for name, pod in pods.items():
        key = f"pods.{name}.model"
        if pod.model is None and len(models) > 1:
            raise file.error(key, f"is required; name one of: {', '.join(models)}")
        only_model = next(iter(models), None)
        model = file.entry(key, pod.model, "models", models) if pod.model else only_model
        chosen.append(ChosenPod(name, pod, model))

    wanted = flags.get("model")
    if not wanted:
        return chosen
    if not os.path.isfile(wanted):  # noqa: PTH113 (pathlib raises for a very long name)
        for name, entry in models.items():
            if match_name(wanted, [name, entry.name or name]):
                its_pods = [each for each in chosen if each.model == name]
                return its_pods or [ChosenPod(name, Pod(), name)]
        if named := [each for each in chosen if match_name(wanted, [each.name])]:
            return named
    first_model = chosen[0].model
    return [each._replace(path=wanted) if each.model == first_model else each for each in chosen]


def plan_pod(chosen: ChosenPod, file: ConfigFile, flags: Flags) -> PodPlan:
    model = chosen.path or (file.config.models[chosen.model].path if chosen.model else None)
    if not model:
        raise InvalidSettings("no model is named; give --model, or a config with a `path`")
    pod = flags.over(chosen.pod)
    return PodPlan(
        name=chosen.name or UNNAMED,
        model=model,
        threads=pod.threads,
        gpus=sum(share > 0 for share in pod.gpus or ()) or int(asks_for_gpu_layers(pod)),
        sequences=pod.sequences or ModelSettings.model_fields["sequences"].default,
        replicas=pod.replicas or (1, 1),
    )


def warn_of_unused_entries(file: ConfigFile, running: list[ModelSettings]) -> None:
    """Warn of what the config says that has no effect on a single server."""
    config, pods = file.config, file.config.pods.values()
    for section, key in (("models", "model"), ("prompts", "prompt")):
        named = {getattr(pod, key).casefold() for pod in pods if getattr(pod, key)}
        is_optional = section == "models" and not named  # pods need not name the only model
        for name in getattr(config, section):
            if name.casefold() not in named and not is_optional:
                problem = f"no pod names it as its `{key}`, so it is not used"
                file.warn(f"{section}.{name}", problem)
    if config.samplings and not any(pod.sampling for pod in pods):
        file.warn("samplings", "no pod names one, so they apply only to requests that do")
    pod_counts = Counter(settings.name for settings in running)
    for settings in running:
        is_its_models_only_pod = settings.pod == settings.name and pod_counts[settings.name] == 1
        if settings.pod in pod_counts and not is_its_models_only_pod:
            problem = "requests for this name go to the model, not this pod"
            file.warn(f"pods.{settings.pod}", problem)
    for name, pod in config.pods.items():
        if pod.replicas not in (None, (1, 1)):
            file.warn(f"pods.{name}.replicas", "only `booster cluster` runs replicas")
