"""Joins each pod with the entries that it names and with the flags, into its ModelSettings."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from booster_core._contracts.errors import (
    BoosterError,
    InvalidRequest,
    InvalidSettings,
    ModelNotFound,
)
from booster_core._contracts.model_file import ModelFile
from booster_core._contracts.request import Sampling
from booster_core._contracts.settings import ModelSettings
from booster_core._contracts.validation import fold, parse_request
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import possible_backends
from booster_core._models.files import read_model_file
from booster_core._models.locate import locate, names_file
from booster_core._models.memory_plan import context_too_long
from booster_core._models.store import Store
from booster_core._system.home import expand
from booster_core._system.text_file import read_text

from .file import ConfigFile
from .flags import Flags
from .roster import Chosen, Roster
from .samplings import check_mirostat_flags, sampler_name, to_sampling, unused_keys, with_flags
from .schema import Model, Pod, SamplingEntry
from .templates import to_options

logger = logging.getLogger(__name__)

_SAMPLER_FLAGS = {"sampler", "janus", "mirostat"}


class Pods:
    def __init__(self, file: ConfigFile, flags: Flags, plugins: Plugins) -> None:
        self.roster = Roster(file, flags)
        self._file = file
        self._config = config = file.config
        self._flags = flags
        self._plugins = plugins
        self._store = Store(plugins=plugins)
        self._samplings = {name: self._sampling(name, Flags({}, {})) for name in config.samplings}
        self._prompts = {name: self._templates(name) for name in config.prompts}
        self._aliases = {
            alias: file.entry(f"aliases.{alias}", name, "models", config.models)
            for alias, name in config.aliases.items()
        }
        named = [self._sampling_name(f"pods.{name}", pod) for name, pod in config.pods.items()]
        entries = [SamplingEntry(), *(config.samplings[name] for name in named if name)]
        check_mirostat_flags((with_flags(entry, flags) for entry in entries), flags)

    def settings(self) -> list[ModelSettings]:
        all_settings = [self._settings(chosen) for chosen in self.roster.choose()]
        self.roster.report_loose_ends(all_settings)
        return all_settings

    def one(self, name: str) -> ModelSettings:
        chosen = self.roster.one(name)
        if (model := self.roster.source(chosen)) and not names_file(self._beside(model)):
            locate(model, self._store)  # for its ModelNotFound
        return self._settings(chosen)

    def defaults(self) -> dict[str, Any]:
        """The settings of stored models that load on demand: the flags, but for one model's own."""
        flags = self._flags
        model, drafters = flags.over(Model()), flags.over(Pod()).drafters
        values: dict[str, Any] = self._hardware("", Pod(), of_file=False) | {
            "context": model.context,
            "max_tokens": model.predict,
            "overflow": model.overflow,
            "sampling": self._sampling(None, flags),
            "samplings": self._samplings,
        }
        if drafters is not None:
            values["drafters"] = {name: o for name, o in drafters.items() if name != "model"}
        values = {name: value for name, value in values.items() if value is not None}
        try:
            parse_request(ModelSettings, values | {"model": "*"})
            for name, options in values.get("drafters", {}).items():
                self._plugins.get("drafter", name).parse_options(options)
        except InvalidRequest as error:
            raise InvalidSettings(str(error)) from None
        return values

    def _settings(self, chosen: Chosen) -> ModelSettings:
        key, pod, file = f"pods.{chosen.name}", chosen.pod, self._file
        values = self._hardware(key, pod, of_file=bool(self._config.pods))
        values["drafters"] = self._drafters(key, pod)
        values |= self._model(chosen, stretched="ropescale" in map(fold, values["backend_options"]))
        values["aliases"] += [
            alias for alias, name in self._aliases.items() if name == chosen.model
        ]
        entry = self._sampling_name(key, pod)
        values |= {"sampling": self._sampling(entry, self._flags), "samplings": self._samplings}
        values |= self._prompting(key, pod, values["prompt_options"])
        try:
            given = {name: value for name, value in values.items() if value is not None}
            return parse_request(ModelSettings, given | {"pod": chosen.name or None})
        except InvalidRequest as error:
            raise file.error(key, str(error)) from None

    def _prompting(self, key: str, pod: Pod, options: dict[str, Any]) -> dict[str, Any]:
        """`options` are the model's. A flag that chooses a format puts the pod's own aside."""
        flags, name = self._flags.values, "chat_template"
        if pod.prompt and pod.prompt_format:
            raise self._file.error(f"{key}.prompt_format", "does not go with `prompt`; keep one")
        if template := flags.get("chat_template"):
            if "prompt_format" in flags:
                raise InvalidSettings("--prompt-format does not go with --chat-template; keep one")
            options = options | {"template": read_text(template)}
        elif flags.get("prompt_format", pod.prompt_format) != pod.prompt_format:
            name = flags["prompt_format"]
        elif pod.prompt:
            entry = self._file.entry(f"{key}.prompt", pod.prompt, "prompts", self._prompts)
            name, options = "templates", self._prompts[entry] | pod.prompt_options
        else:
            name, options = pod.prompt_format or name, options | pod.prompt_options
        options = options | flags.get("prompt_options", {})
        try:
            self._plugins.get("prompt_format", name).parse_options(options)
        except InvalidSettings as error:
            is_flag = flags.keys() & {"chat_template", "prompt_format", "prompt_options"}
            raise error if is_flag else self._file.error(key, str(error)) from None
        return {"prompt_format": name, "prompt_options": options}

    def _hardware(self, key: str, written: Pod, *, of_file: bool) -> dict[str, Any]:
        pod, flags = self._flags.over(written), self._flags.values
        outranked = {*map(fold, flags.get("options", ())), *["gpulayers"] * ("gpus" in flags)}
        options = {name: v for name, v in written.options.items() if fold(name) not in outranked}
        options |= flags.get("options", {})
        try:
            possible_backends(self._plugins, pod.backend, options)
        except InvalidSettings as error:
            raise self._file.error(key, str(error)) from None
        # A pod of the file uses a GPU only when told to.
        cpu_only = of_file and "gpulayers" not in map(fold, options)
        return {
            "backend": pod.backend,
            "backend_options": options,
            "threads": pod.threads,
            "gpus": pod.gpus or ([0] if cpu_only else None),
            "batch_tokens": pod.batch,
            "sequences": pod.sequences,
            "cache_tokens": pod.cache_tokens,
        }

    def _model(self, chosen: Chosen, *, stretched: bool) -> dict[str, Any]:
        name, key = chosen.model, f"models.{chosen.model}"
        model = self._flags.over(self._config.models[name] if name else Model())
        values: dict[str, Any] = {"max_tokens": model.predict, "overflow": model.overflow}
        if chosen.path or not name:
            stem, file = locate(chosen.path or _newest_model(self._store), self._store)
            values |= {"name": stem, "aliases": [name] if name else []}
        elif not model.path:
            raise self._file.error(f"{key}.path", "is required; name a GGUF file or a stored model")
        else:
            stem, file = self._locate(f"{key}.path", model.path)
            values |= {
                "name": name,
                "title": model.name,
                "aliases": [*filter(None, [stem, model.name])],
            }
        values["prompt_options"] = {"tool_syntax": model.tool_syntax} if model.tool_syntax else {}
        try:
            self._plugins.get("prompt_format", "chat_template").parse_options(
                values["prompt_options"]
            )
            if model.projector:
                values["projector"] = expand(self._beside(model.projector)).absolute()
                read_model_file(values["projector"], self._plugins)
        except BoosterError as error:
            is_flag = self._flags.values.keys() & {"projector", "tool_syntax"}
            raise error if is_flag else self._file.error(key, str(error)) from None
        context = model.context
        if context and not stretched and context > (trained := file.trained_context or context):
            if "context" in self._flags.values:
                raise context_too_long(context, trained)
            self._file.warn(f"{key}.context", f"lowered to the {trained} tokens that the model has")
            context = trained
        # A stored model goes by its name, which brings its preset and adapters.
        stored = self._store.listed(stem, file.path)
        return values | {"model": stem if stored else file.path, "context": context}

    def _beside(self, path: str) -> str:
        """A path that leads nowhere from the working folder may start at the config file's."""
        beside = (self._file.path or Path()).parent / path
        elsewhere = not os.path.exists(path) and os.path.isfile(beside)  # noqa: PTH110, PTH113
        return str(beside) if elsewhere else path

    def _locate(self, key: str, path: str) -> tuple[str, ModelFile]:
        try:
            return locate(self._beside(path), self._store)
        except BoosterError as error:
            raise self._file.error(key, str(error)) from None

    def _drafters(self, key: str, written: Pod) -> dict[str, dict[str, Any]]:
        pod, flags = self._flags.over(written), self._flags.values
        drafters = {"suffix": {}} if pod.drafters is None else dict(pod.drafters)
        outranked = "drafters" in flags and "draft_model" not in flags and "model" not in drafters
        if pod.draft_model and not outranked:
            if pod.drafters == {} and ("drafters" in flags) == ("draft_model" in flags):
                raise self._file.error(key, "a draft model is named, but the drafters are `none`")
            if typed := flags.get("draft_model"):
                _, file = locate(typed, self._store)
            else:
                _, file = self._locate(f"{key}.draft_model", pod.draft_model)
            drafters["model"] = {"model": str(file.path)}
        try:
            if drafters.get("model") == {}:
                raise InvalidSettings("the drafter 'model' needs one; name it with --draft-model")
            for name, options in drafters.items():
                self._plugins.get("drafter", name).parse_options(options)
        except InvalidSettings as error:
            if "drafters" in flags:
                raise
            raise self._file.error(f"{key}.drafters", str(error)) from None
        return drafters

    def _sampling_name(self, key: str, pod: Pod) -> str | None:
        if not pod.sampling:
            return None
        return self._file.entry(f"{key}.sampling", pod.sampling, "samplings", self._samplings)

    def _sampling(self, name: str | None, flags: Flags) -> Sampling:
        def where(key: str) -> str:
            in_file = self._file.where(".".join(filter(None, ["samplings", name, key])))
            return flags.spellings[key] if key in flags.values else in_file

        written = self._config.samplings[name] if name else SamplingEntry()
        entry = with_flags(written, flags)
        sampler = sampler_name(entry)
        if sampler != sampler_name(written) and not flags.values.keys() & _SAMPLER_FLAGS:
            logger.warning(
                "%s: the sampler %s lacks a setting that a flag gives, so %s is used",
                where(""),
                sampler_name(written),
                sampler,
            )
        for key in unused_keys(entry):
            if key in flags.values or flags is not self._flags:  # the file's are reported once
                logger.warning("%s: the sampler %s does not use it", where(key), sampler)
        try:
            return to_sampling(entry, self._plugins)
        except InvalidRequest as error:
            raise InvalidSettings(f"{where(error.field or '')}: {error}") from None

    def _templates(self, name: str) -> dict[str, str]:
        key = f"prompts.{name}"
        if "templates" not in self._plugins.offers("prompt_format"):
            raise self._file.error(key, "this needs a plugin: booster install templates")
        options = to_options(
            self._config.prompts[name], lambda part, text: self._file.warn(f"{key}.{part}", text)
        )
        try:
            self._plugins.get("prompt_format", "templates").parse_options(options)
        except InvalidSettings as error:
            raise self._file.error(key, str(error)) from None
        return options


def _newest_model(store: Store) -> str:
    """One that can chat, if there is one."""
    models = sorted(store.list(), key=lambda model: -model.created)
    for model in models:
        with suppress(BoosterError):
            if read_model_file(model.path, store.plugins).task == "generate":
                return model.name
    if models:
        return models[0].name
    raise ModelNotFound(
        "no model is stored yet; name a GGUF file with --model, or get one with: "
        "booster pull HuggingFaceTB/SmolLM2-360M-Instruct"
    )
