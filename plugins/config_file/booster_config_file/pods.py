"""Joins a pod with the entries that it names and with the flags, into its ModelSettings."""

from contextlib import suppress
from typing import Any

from booster_core import Costs, ModelFile, ModelSettings, parse_request, read_text
from booster_core._contracts.errors import BoosterError, InvalidSettings, ModelNotFound
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import possible_backends, survey_backends
from booster_core._models.files import read_model_file
from booster_core._models.locate import ModelFiles, locate, names_file
from booster_core._models.memory_plan import context_too_long
from booster_core._models.store import Store
from booster_core._system.home import expand
from booster_core._system.resources import free_memory_bytes

from . import shorthands
from .fields import Options
from .file import ConfigFile
from .flags import Flags
from .roster import ChosenPod
from .samplings import read_sampling
from .schema import Model, Pod, SamplingEntry

Values = dict[str, Any]
"""Fields of ModelSettings, in which None is unset."""


class PodReader:
    """Reads pods into ModelSettings. Making one checks the entries that need no model file."""

    def __init__(self, file: ConfigFile, flags: Flags, plugins: Plugins, shared: Values) -> None:
        """`shared` has the settings that the top level of the config gives to every pod."""
        config = file.config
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
                read_model_file(values["projector"], self._plugins)
        if not values["gpus"]:
            # A pod that is written in the file uses a GPU only when told to.
            places_layers = any(each.gpu_layers is not None for each in costs)
            values["gpus"] = (0,) if self._file.config.pods and not places_layers else None
        with self._file.blame(key):
            return parse_request(ModelSettings, _without_unset(values))

    def check_is_here(self, model: str) -> None:
        """Raise ModelNotFound itself, which `read` would wrap, so that a cluster can pull it."""
        if not names_file(self._file.beside(model)):
            locate(model, self._store)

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
        return self._shared | pod.settings() | model.settings() | {"sampling": sampling}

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
                stem, header = locate(self._file.beside(model.path), self._store)
            values = {"name": chosen.model, "title": model.name}
            aliases = [stem, model.name]
        values["aliases"] = [alias for alias in aliases if alias]
        values["aliases"] += [alias for alias, to in self._aliases.items() if to == chosen.model]
        # A stored model goes by its name, which brings its preset and adapters.
        values["model"] = stem if self._store.listed(stem, header.path) else header.path
        return header, values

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
            path = pod.draft_model if has_model_flag else file.beside(pod.draft_model)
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
