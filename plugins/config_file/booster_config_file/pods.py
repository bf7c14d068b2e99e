"""Chooses the pods that run, and joins each with its entries and the flags into ModelSettings."""

import os
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from booster_core import (
    Costs,
    ModelFile,
    ModelSettings,
    PodPlan,
    match_name,
    parse_request,
    read_text,
)
from booster_core._contracts.errors import BoosterError, InvalidSettings, ModelNotFound
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import possible_backends, survey_backends
from booster_core._models.files import read_model_file
from booster_core._models.locate import (
    ModelFiles,
    locate,
    names_path,
    names_stored_model,
    read_companion,
)
from booster_core._models.memory_plan import context_too_long
from booster_core._models.store import Store
from booster_core._system.home import expand
from booster_core._system.resources import free_memory_bytes

from . import shorthands
from .fields import Options
from .file import ConfigFile
from .flags import Flags
from .samplings import read_sampling
from .schema import Model, Pod, SamplingEntry

_UNNAMED = "default"  # what a cluster calls the pod that has no name

Values = dict[str, Any]
"""Fields of ModelSettings, in which None is unset."""


class ChosenPod(NamedTuple):
    """A pod that runs. With no config there is one, whose name is empty."""

    name: str
    pod: Pod
    model: str | None
    """The name of its entry of `models`."""
    path: str | None = None
    """What `--model` gives in place of that entry's path."""


class PodReader:
    """Reads pods into ModelSettings. Making one checks the entries that need no model file."""

    def __init__(self, file: ConfigFile, flags: Flags, plugins: Plugins, shared: Values) -> None:
        """`shared` has the settings that the top level of the config gives to every pod."""
        config = file.config
        self.chosen = _choose_pods(file, flags)
        self._file = file
        self._flags = flags
        self._plugins = plugins
        self._store = Store(plugins=plugins)
        samplings = {name: read_sampling(file, name, plugins) for name in config.samplings}
        self._shared = shared | {"samplings": samplings}
        self._prompts = {n: shorthands.prompt_options(file, n, plugins) for n in config.prompts}
        self._aliases = {
            alias: file.entry(f"aliases.{alias}", name, "models", config.models)
            for alias, name in config.aliases.items()
        }
        named = [self._sampling_name(f"pods.{name}", pod) for name, pod in config.pods.items()]
        entries = [SamplingEntry(), *(config.samplings[name] for name in named if name)]
        shorthands.check_mirostat_flags(entries, flags)

    def read(self, chosen: ChosenPod) -> ModelSettings:
        key, entries = f"pods.{chosen.name}", self._file.config.models
        model = self._flags.over(entries[chosen.model] if chosen.model else Model())
        values = self._values(key, chosen.pod, model)
        header, names = self._find_model(chosen, model)
        costs = self._costs_of_options(header, values)
        values |= names | self._prompt_format(key, chosen, model)
        values |= {
            "pod": chosen.name or None,
            "drafters": self._drafters(key, chosen.pod),
            "context": self._context(chosen, model, header, costs),
        }
        if model.projector:
            values["projector"] = expand(self._file.beside(model.projector)).absolute()
            with self._file.blame(f"models.{chosen.model}", unless="projector" in self._flags):
                read_companion(values["projector"], self._plugins)
        if model.mtp_head:
            values["mtp_head"] = expand(self._file.beside(model.mtp_head)).absolute()
        if not values["gpus"]:
            # A pod that is written in the file uses a GPU only when told to.
            places_layers = any(each.gpu_layers is not None for each in costs)
            values["gpus"] = (0,) if self._file.config.pods and not places_layers else None
        with self._file.blame(key):
            return parse_request(ModelSettings, _without_unset(values))

    def plan(self, chosen: ChosenPod) -> PodPlan:
        """This reads no model file, since a cluster's files may be on other machines."""
        entries = self._file.config.models
        model = chosen.path or (entries[chosen.model].path if chosen.model else None)
        if not model:
            raise InvalidSettings("no model is named; give --model, or a config with a `path`")
        pod = self._flags.over(chosen.pod)
        gpu_count = sum(share > 0 for share in pod.gpus or ())
        return PodPlan(
            name=chosen.name or _UNNAMED,
            model=model,
            threads=pod.threads,
            gpus=gpu_count or int(shorthands.asks_for_gpu_layers(pod)),
            sequences=pod.sequences or ModelSettings.model_fields["sequences"].default,
            replicas=pod.replicas or (1, 1),
        )

    def read_planned(self, name: str) -> ModelSettings:
        chosen = next(each for each in self.chosen if (each.name or _UNNAMED) == name)
        model = self.plan(chosen).model
        if not names_path(self._model_beside(model), self._store):
            # `read` would wrap ModelNotFound, which tells a cluster to pull the model.
            locate(model, self._store)
        return self.read(chosen)

    def warn_of_unused_entries(self, running: list[ModelSettings]) -> None:
        """Warn of what the config says that has no effect on a single server."""
        file, config = self._file, self._file.config
        pods = config.pods.values()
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
            is_models_only_pod = settings.pod == settings.name and pod_counts[settings.name] == 1
            if settings.pod in pod_counts and not is_models_only_pod:
                problem = "requests for this name go to the model, not this pod"
                file.warn(f"pods.{settings.pod}", problem)
        for name, pod in config.pods.items():
            if pod.replicas not in (None, (1, 1)):
                file.warn(f"pods.{name}.replicas", "only `booster cluster` runs replicas")

    def defaults(self) -> Values:
        """The settings of stored models that load on demand: the flags that suit any model."""
        values = _without_unset(self._values("", Pod(), self._flags.over(Model())))
        values.get("drafters", {}).pop("model", None)  # a draft model suits only one model
        parse_request(ModelSettings, values | {"model": "*"})
        self._check_drafters(values.get("drafters", {}))
        return values

    def _values(self, key: str, written: Pod, model: Model) -> Values:
        """The settings that do not depend on the model's files."""
        if "gpus" in self._flags:
            written = shorthands.without_gpu_layers(written)
        pod = self._flags.over(written)
        with self._file.blame(key, unless=not (written.backend or written.options)):
            possible_backends(self._plugins, pod.backend, pod.options)
        name = self._sampling_name(key, pod)
        sampling = read_sampling(self._file, name, self._plugins, self._flags)
        values = self._shared | pod.settings() | model.settings() | {"sampling": sampling}
        if model.truncate_inputs is not None:  # a model's own key overrides the top-level one
            values["truncate_inputs"] = model.truncate_inputs
        return values

    def _sampling_name(self, key: str, pod: Pod) -> str | None:
        if not pod.sampling:
            return None
        known = self._file.config.samplings
        return self._file.entry(f"{key}.sampling", pod.sampling, "samplings", known)

    def _find_model(self, chosen: ChosenPod, model: Model) -> tuple[ModelFile, Values]:
        """The model's header, and the settings that say where the model is and what it is named."""
        if chosen.path or not chosen.model:
            stem, header = locate(chosen.path or _newest_model(self._store), self._store)
            values: Values = {"name": stem}
            aliases = [chosen.model]
        else:
            with self._file.blame(f"models.{chosen.model}.path"):
                if not model.path:
                    raise InvalidSettings("is required; name a GGUF file or a stored model")
                stem, header = locate(self._model_beside(model.path), self._store)
            values = {"name": chosen.model, "title": model.name}
            aliases = [stem, model.name]
        values["aliases"] = [alias for alias in aliases if alias]
        values["aliases"] += [alias for alias, to in self._aliases.items() if to == chosen.model]
        # A stored model goes by its name, which brings its preset and adapters.
        values["model"] = stem if self._store.listed(stem, header.path) else header.path
        return header, values

    def _model_beside(self, path: str) -> str:
        """As `ConfigFile.beside`, which finds only files, for a model that may be a folder."""
        if self._file.path and not names_path(path, self._store):
            beside = str(self._file.path.absolute().parent / path)
            if names_path(beside, self._store) and not names_stored_model(path, self._store):
                return beside
        return self._file.beside(path)

    def _costs_of_options(self, header: ModelFile, values: Values) -> list[Costs]:
        """The Costs of each backend that takes the pod's options, which say what those do."""
        backend, options = values["backend"], values["backend_options"]
        if not options:
            return []
        settings = ModelSettings(model=str(header.path), backend=backend, backend_options=options)
        survey = survey_backends(
            self._plugins, ModelFiles(header), settings, free_memory_bytes(), assumed_gpus=()
        )
        return [candidate.estimate.costs for candidate in survey.candidates]

    def _context(
        self, chosen: ChosenPod, model: Model, header: ModelFile, costs: list[Costs]
    ) -> int | None:
        """A context that is too long is lowered if the file asks for it, and refused in a flag."""
        stretched = [each.longest_context for each in costs if each.longest_context]
        longest = max(stretched, default=header.trained_context)
        if not (model.context and longest and model.context > longest):
            return model.context
        if "context" in self._flags:
            raise context_too_long(model.context, longest)
        problem = f"lowered to the {longest} tokens that the model has"
        self._file.warn(f"models.{chosen.model}.context", problem)
        return longest

    def _prompt_format(self, key: str, chosen: ChosenPod, model: Model) -> Values:
        """A flag that chooses a prompt format puts the pod's format and its options aside."""
        file, flags, pod = self._file, self._flags, chosen.pod
        name = "chat_template"
        options: Options = {"tool_syntax": model.tool_syntax} if model.tool_syntax else {}
        with file.blame(f"models.{chosen.model}", unless="tool_syntax" in flags):
            self._plugins.get("prompt_format", name).parse_options(options)
        if pod.prompt and pod.prompt_format:
            raise file.error(f"{key}.prompt_format", "does not go with `prompt`; keep one")
        if "chat_template" in flags:
            if "prompt_format" in flags:
                raise InvalidSettings("--prompt-format does not go with --chat-template; keep one")
            options["template"] = read_text(flags["chat_template"])
        elif "prompt_format" in flags and flags["prompt_format"] != pod.prompt_format:
            name = flags["prompt_format"]
        elif pod.prompt:
            entry = file.entry(f"{key}.prompt", pod.prompt, "prompts", self._prompts)
            name, options = shorthands.PROMPTS_FORMAT, self._prompts[entry] | pod.prompt_options
        else:
            name, options = pod.prompt_format or name, options | pod.prompt_options
        options |= flags.get("prompt_options", {})
        is_flagged = flags.has_any("chat_template", "prompt_format", "prompt_options")
        with file.blame(key, unless=is_flagged):
            self._plugins.get("prompt_format", name).parse_options(options)
        return {"prompt_format": name, "prompt_options": options}

    def _drafters(self, key: str, written: Pod) -> dict[str, Options]:
        """`draft_model` adds the drafter `model`, unless only `--drafters` is given, without it."""
        file, flags = self._file, self._flags
        pod = flags.over(written)
        usual = ModelSettings.model_fields["drafters"].default
        drafters = dict(usual if pod.drafters is None else pod.drafters)
        has_list_flag, has_model_flag = "drafters" in flags, "draft_model" in flags
        is_left_out = has_list_flag and not has_model_flag and "model" not in drafters
        if pod.draft_model and not is_left_out:
            overrides_none = has_model_flag and not has_list_flag
            if not drafters and not overrides_none:
                raise file.error(key, "a draft model is named, but the drafters are `none`")
            path = pod.draft_model if has_model_flag else self._model_beside(pod.draft_model)
            with file.blame(f"{key}.draft_model", unless=has_model_flag):
                drafters["model"] = {"model": str(locate(path, self._store)[1].path)}
        with file.blame(f"{key}.drafters", unless=has_list_flag):
            self._check_drafters(drafters)
        return drafters

    def _check_drafters(self, drafters: dict[str, Options]) -> None:
        if drafters.get("model") == {}:
            raise InvalidSettings("the drafter 'model' needs one; name it with --draft-model")
        for name, options in drafters.items():
            self._plugins.get("drafter", name).parse_options(options)


def _choose_pods(file: ConfigFile, flags: Flags) -> list[ChosenPod]:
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


def _without_unset(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def _newest_model(store: Store) -> str:
    """The name of the newest stored model that can chat, or else of the newest of any kind."""
    models = sorted(store.list(), key=lambda model: -model.created)
    if not models:
        raise ModelNotFound(
            "no model is stored yet; name a GGUF file with --model, or get one with: "
            "booster pull HuggingFaceTB/SmolLM2-360M-Instruct"
        )
    for model in models:
        with suppress(BoosterError):
            if read_model_file(model.path, store.plugins).task == "generate":
                return model.name
    return models[0].name
