"""Lays the flags over the config file, and checks all that can be checked without loading."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .._contracts.request import Sampling
from .._contracts.settings import ModelSettings
from .._errors import BoosterError, InvalidRequest, InvalidSettings, ModelNotFound
from .._home import home
from .._models.locate import locate
from .._models.model_file import read_model_file
from .._models.store import Store
from .._plugins.registry import Plugins
from .._text_file import read_text
from .._validation import parse_request
from .file import ConfigFile
from .repair import repair_newlines
from .samplings import sampler_name, to_sampling, unused_keys
from .schema import Config, Model, Pod, SamplingEntry, Section

logger = logging.getLogger(__name__)

S = TypeVar("S", bound=Section)

# Top-level keys that are options of the jobs frontend.
_JOBS_OPTIONS = {"deadline": "deadline_s", "ignore": "any_id", "max_sessions": "max_sessions"}


@dataclass(frozen=True)
class Flags:
    """The flags that were given, by the name of the key that each overrides."""

    values: Mapping[str, Any]
    spellings: Mapping[str, str]

    def over(self, section: S, *, but: str = "") -> S:
        own = {k: v for k, v in self.values.items() if k in type(section).model_fields and k != but}
        try:
            flags = parse_request(type(section), own)
        except InvalidRequest as error:
            flag = self.spellings[(error.field or "").partition(".")[0]]
            raise InvalidSettings(f"{flag}: {error.problem}") from None
        return section.model_copy(update={key: getattr(flags, key) for key in own})


class Deployment:
    """`config` has the server's effective settings. The methods give the rest."""

    def __init__(self, flags: Flags, plugins: Plugins) -> None:
        self._flags = flags
        self._plugins = plugins
        self.file = ConfigFile(flags.values.get("config"))
        self.config: Config = flags.over(self.file.config)
        self.folder = _expand(self.config.swap) if self.config.swap else home()
        self.log = _expand(self.config.log) if self.config.log else None

    def frontend_options(self) -> dict[str, Any]:
        """The checked options of each installed frontend."""
        offers = self._plugins.offers("frontend")
        given = {name: dict(values) for name, values in self.config.frontends.items()}
        for name in given.keys() - offers.keys():
            raise self.file.error(
                f"frontends.{name}", f"not installed; there are: {', '.join(offers)}"
            )
        for key, option in _JOBS_OPTIONS.items():
            if (value := getattr(self.config, key)) is not None:
                given.setdefault("jobs", {})[option] = value
                if "jobs" not in offers:
                    self._warn(key, 'this needs the jobs plugin: pip install ".[jobs]"')
        options = {}
        for name, offer in offers.items():
            try:
                options[name] = offer.parse_options(given.get(name, {}))
            except InvalidSettings as error:
                raise self.file.error(f"frontends.{name}", str(error)) from None
        return options

    def pods(self) -> list[ModelSettings]:
        """What runs, the default model first."""
        config, file = self.config, self.file
        samplings = {name: self._sampling(name) for name in config.samplings}
        templates = {name: self._templates(name) for name in config.prompts}
        aliases = {
            alias: file.entry(f"aliases.{alias}", name, "models", config.models)
            for alias, name in config.aliases.items()
        }
        all_settings = []
        for pod_name, (pod, model_name, path) in self._chosen().items():
            key = f"pods.{pod_name}"
            values = self._hardware(key, pod) | self._model(model_name, path, pod)
            values |= {"pod": pod_name or None, "samplings": samplings}
            values["aliases"] += [alias for alias, name in aliases.items() if name == model_name]
            if pod.sampling:
                values["sampling"] = samplings[
                    file.entry(f"{key}.sampling", pod.sampling, "samplings", samplings)
                ]
            else:
                values["sampling"] = self._sampling(None)
            if template := self._flags.values.get("chat_template"):
                values["prompt_options"] = {"template": read_text(template)}
            elif pod.prompt:
                values["prompt_format"] = "templates"
                values["prompt_options"] = templates[
                    file.entry(f"{key}.prompt", pod.prompt, "prompts", templates)
                ]
            try:
                given = {name: value for name, value in values.items() if value is not None}
                all_settings.append(parse_request(ModelSettings, given))
            except InvalidRequest as error:
                raise file.error(key, str(error)) from None
        return all_settings

    def _chosen(self) -> dict[str, tuple[Pod, str | None, str | None]]:
        """Each pod that runs, with its entry of `models` and what replaces that entry's path."""
        models = self.config.models
        pods = self.config.pods or {name: Pod(model=name) for name in models} or {"": Pod()}
        entries: dict[str, str | None] = {}
        for name, pod in pods.items():
            key = f"pods.{name}.model"
            if pod.model is None and len(models) > 1:
                raise self.file.error(key, f"is required; name one of: {', '.join(models)}")
            only = next(iter(models), None)
            entries[name] = self.file.entry(key, pod.model, "models", models) if pod.model else only
        wanted = self._flags.values.get("model")
        if named := [name for name in pods if wanted and wanted in (name, entries[name])]:
            return {name: (pods[name], entries[name], None) for name in named}
        if wanted in models:
            return {wanted: (Pod(), wanted, None)}
        for name in sorted(models.keys() - entries.values()):
            self._warn(f"models.{name}", "no pod runs this model, so it is not served")
        default = next(iter(entries.values()))
        return {n: (pods[n], entries[n], wanted if entries[n] == default else None) for n in pods}

    def _hardware(self, key: str, written: Pod) -> dict[str, Any]:
        pod = self._flags.over(written, but="model")
        options = written.options | pod.options
        try:
            offers = self._plugins.offers("backend")
            if name := pod.backend or next(iter(offers), None):
                self._plugins.get("backend", name).parse_options(options)
        except InvalidSettings as error:
            raise self.file.error(key, str(error)) from None
        return {
            "backend": pod.backend,
            "backend_options": options,
            "threads": pod.threads,
            # A pod of the file uses a GPU only when told to.
            "gpus": pod.gpus or ([0] if self.config.pods and "gpu_layers" not in options else None),
            "batch_tokens": pod.batch,
            "sequences": pod.sequences,
            "cache_tokens": pod.cache_tokens,
        }

    def _model(self, name: str | None, path: str | None, pod: Pod) -> dict[str, Any]:
        key = f"models.{name}"
        model = self._flags.over(self.config.models[name] if name else Model())
        names: dict[str, object]
        if path or not name:
            stem, file = locate(path or _newest_model())
            names = {"name": stem, "aliases": [name] if name else []}
        elif not model.path:
            raise self.file.error(f"{key}.path", "is required; name a GGUF file or a stored model")
        else:
            try:
                stem, file = locate(self._beside_config(model.path))
            except BoosterError as error:
                raise self.file.error(f"{key}.path", str(error)) from None
            names = {
                "name": name,
                "title": model.name,
                "aliases": [*filter(None, [stem, model.name])],
            }
        context = model.context
        if context and "context" not in self._flags.values:
            header = read_model_file(file)
            trained = header.metadata.get(f"{header.architecture}.context_length")
            stretched = "rope_scale" in self._flags.over(pod, but="model").options | pod.options
            if isinstance(trained, int) and context > trained and not stretched:
                self._warn(f"{key}.context", f"lowered to the {trained} tokens that the model has")
                context = trained
        limits = {"context": context, "max_tokens": model.predict, "overflow": model.overflow}
        return {"model": file, **names, **limits}

    def _beside_config(self, path: str) -> str:
        """A relative path is tried in the working directory, then beside the file."""
        beside = (self.file.path or Path()).parent / path
        return str(beside) if not os.path.exists(path) and os.path.isfile(beside) else path  # noqa: PTH110, PTH113

    def _sampling(self, name: str | None) -> Sampling:
        entry = self._flags.over(self.config.samplings[name] if name else SamplingEntry())
        if (
            "mirostat" in self._flags.values
            and entry.mirostat
            and "janus" not in self._flags.values
        ):
            entry = entry.model_copy(update={"janus": 0})
        for key in unused_keys(entry):
            self._warn(
                f"samplings.{name}.{key}", f"the sampler {sampler_name(entry)} does not use it"
            )
        try:
            return to_sampling(entry, self._plugins)
        except InvalidRequest as error:
            key = ".".join(filter(None, ["samplings", name, error.field]))
            raise InvalidSettings(f"{self._where(key)}: {error}") from None

    def _templates(self, name: str) -> dict[str, str]:
        templates = self.config.prompts[name].model_dump(exclude_none=True)
        for role in ("system", "user", "assistant"):
            key, written = f"prompts.{name}.{role}", templates.get(role, "")
            if (repaired := repair_newlines(written)) != written:
                self._warn(key, f"its backslashes were lost, so it is read as {repaired!r}")
                templates[role] = repaired
            elif "\\n" in written:
                self._warn(key, "it holds a backslash and an n; a newline needs double quotes")
        if "templates" not in self._plugins.offers("prompt_format"):
            raise self.file.error("prompts", 'this needs a plugin: pip install ".[templates]"')
        try:
            self._plugins.get("prompt_format", "templates").parse_options(templates)
        except InvalidSettings as error:
            raise self.file.error(f"prompts.{name}", str(error)) from None
        return templates

    def _where(self, key: str) -> str:
        last = key.rpartition(".")[2]
        return self._flags.spellings[last] if last in self._flags.values else self.file.where(key)

    def _warn(self, key: str, problem: str) -> None:
        logger.warning("%s: %s", self._where(key), problem)


def _expand(path: Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib raises for ~nobody)


def _newest_model() -> str:
    if models := Store().list():
        return max(models, key=lambda model: model.created).name
    raise ModelNotFound(
        "no model is stored yet; name a GGUF file with --model, or get one with: "
        "booster pull HuggingFaceTB/SmolLM2-360M-Instruct"
    )
