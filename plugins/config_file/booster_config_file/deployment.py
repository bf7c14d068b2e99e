"""Lays the flags over the config file, and makes a server's parts from the result."""

import logging
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from booster_core import (
    BoosterError,
    Engine,
    EngineWrapperSetup,
    InvalidSettings,
    LocalEngine,
    ModelProvider,
    ModelProviderSetup,
    ModelSettings,
    PodPlan,
    ServerConfig,
    Tls,
)
from booster_core._contracts.gate import KEY_VARIABLES
from booster_core._contracts.limits import ServerLimits
from booster_core._contracts.validation import brief, parse_options
from booster_core._engine.local import KEEP_ALIVE_S
from booster_core._engine.providers import ProviderRouter
from booster_core._hooks.registry import Offer, Plugins, disable, fold_plugin, installed, is_bundled
from booster_core._server.keys import KeyFile, Keys, parse_keys
from booster_core._system.home import expand, home

from . import banner, logs, shorthands
from .file import ConfigFile
from .flags import FILE_FLAGS, Flags
from .pods import PodReader
from .schema import Config

if TYPE_CHECKING:
    from starlette.types import ASGIApp

# These flags make sense for one model only, so they make a server load one at its start.
_ONE_MODELS_FLAGS = (
    *("model", "draft_model", "projector", "mtp_head"),
    *("chat_template", "prompt_format", "prompt_options", "tool_syntax"),
)


class Deployment(ServerConfig):
    """A config file with flags over it. `config` holds the effective top-level keys.

    Making one disables the plugins that it names, so make it before other plugins are needed.
    """

    def __init__(
        self, flags: Mapping[str, Any], plugins: Plugins, file: ConfigFile | None = None
    ) -> None:
        self.plugins = plugins
        self.flags = Flags(flags)
        self.file = file or ConfigFile(self.flags.get("config"))
        self.config = self.flags.over(self.file.config)
        self.id = self.config.id
        self.folder = _absolute(self.config.swap) or home()
        self.log = _absolute(self.config.log)
        with self.file.blame("limits"):
            parse_options(ServerLimits, self.file.config.limits, "the section")
        self.limits = parse_options(ServerLimits, self.config.limits, "--limit")
        disable_plugins(self.file, self.config)

    def configure_log(self, terminal: logging.Handler) -> None:
        as_json = self.config.log_format == "json"
        logs.configure_log(terminal, self.log, debug=self.config.debug, as_json=as_json)

    def keys(self) -> Keys:
        """The keys of the flags, the environment and the key files, all together."""
        given, files = [], []
        for kind, path in ("api", self.config.api_key_file), ("admin", self.config.admin_key_file):
            entries = [(f"--{kind}-key", entry) for entry in self.flags.get(f"{kind}_keys", ())]
            variable = KEY_VARIABLES[kind]
            if variable in os.environ:
                entries += [(variable, entry) for entry in os.environ[variable].split(",")]
            given += parse_keys(entries, admin=kind == "admin")
            if path:
                files.append(KeyFile(expand(path).absolute(), admin=kind == "admin"))
        return Keys(given, files)

    def tls(self) -> Tls | None:
        certificate, key = _absolute(self.config.tls_cert), _absolute(self.config.tls_key)
        if not certificate and not key:
            return None
        if not certificate or not key:
            raise InvalidSettings("--tls-cert and --tls-key go together; both may name one file")

        def refuse_password() -> str:
            fix = "remove it with: openssl pkey -in OLD -out NEW"
            raise InvalidSettings(f"{key} has a password", fix=fix)

        try:
            for path in certificate, key:
                path.open("rb").close()  # ssl would not say which file is missing
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key, refuse_password)
        except ssl.SSLError as error:
            cause = error.reason or "unreadable"
            problem = f"they should be a certificate and a private key in PEM ({cause})"
            if cause.endswith("_MISMATCH"):
                problem = "the key is another certificate's"
            raise InvalidSettings(f"{certificate} and {key} cannot serve TLS: {problem}") from None
        except OSError as error:
            raise InvalidSettings(f"{error.filename} cannot be read: {error.strerror}") from None
        return Tls(certificate=certificate, key=key)

    def frontend_options(self) -> dict[str, Any]:
        """The checked options of each installed frontend."""
        offers = self.plugins.offers("frontend")
        given = self._given_options("frontends", offers)
        shorthands.add_frontend_options(given, self.file, self.flags, offers)
        return self._checked_options("frontends", offers, given)

    def wrapper_options(self) -> dict[str, Any]:
        """The checked options of each engine wrapper, those that the config names first."""
        offers = self.plugins.offers("engine_wrapper")
        given = self._given_options("wrappers", offers)
        in_order = {name: offers[name] for name in [*given, *offers]}
        return self._checked_options("wrappers", in_order, given)

    def provider_options(self) -> dict[str, Any]:
        """The checked options of each model provider that the config names. The rest are off."""
        offers = self.plugins.offers("model_provider")
        given = self._given_options("providers", offers)
        return self._checked_options("providers", {name: offers[name] for name in given}, given)

    def _given_options(
        self, section: str, offers: Mapping[str, Offer]
    ) -> dict[str, dict[str, Any]]:
        given = {}
        for written, values in getattr(self.config, section).items():
            name = self.file.entry(f"{section}.{written}", written, "booster plugins", offers)
            given[name] = dict(values or {})
        return given

    def _checked_options(
        self, section: str, offers: Mapping[str, Offer], given: Mapping[str, Mapping[str, Any]]
    ) -> dict[str, Any]:
        options = {}
        for name, offer in offers.items():
            with self.file.blame(f"{section}.{name}"):
                options[name] = offer.parse_options(given.get(name, {}))
        return options

    def wrapped(self, engine: Engine) -> Engine:
        """The Engine with its providers, inside its wrappers, of which the first is outermost.

        One that fails stops the start, since a filter that was left out would let everything pass.
        """
        providers = {}
        for name, options in self.provider_options().items():
            providers[name] = self._make(
                "model_provider", name, ModelProviderSetup(options=options), ModelProvider
            )
        if providers:
            engine = ProviderRouter(engine, providers)
        for name, options in reversed(self.wrapper_options().items()):
            setup = EngineWrapperSetup(engine=engine, options=options, server_id=self.id)
            engine = self._make("engine_wrapper", name, setup, Engine)
        return engine

    def _make(self, kind: str, name: str, setup: object, wanted: type) -> Any:
        offer = self.plugins.get(kind, name)
        try:
            if not isinstance(made := offer.factory(setup), wanted):
                raise TypeError(f"it gave {type(made).__name__}, and not {wanted.__name__}")
            return made
        except BoosterError:
            raise
        except Exception as error:
            problem = f"the {kind.replace('_', ' ')} {name} failed to start: {error!r}"
            raise InvalidSettings(
                problem, fix=f"mend it, or give --disable-plugin {offer.plugin}"
            ) from error

    def pod_settings(self) -> list[ModelSettings]:
        """The settings of all pods, the default model's first. Their models must be here."""
        settings = [self._reader.read(pod) for pod in self._reader.chosen]
        self._reader.warn_of_unused_entries(settings)
        return settings

    def startup_pods(self) -> list[ModelSettings]:
        """The pods that a server loads at its start: none, unless a model is asked for."""
        asks = self.config.models or self.config.pods or self.flags.has_any(*_ONE_MODELS_FLAGS)
        return self.pod_settings() if asks else []

    def engine(self) -> LocalEngine:
        keep_alive_s = self.config.keep_alive
        return LocalEngine(
            *self.startup_pods(),
            defaults=self._reader.defaults(),
            keep_alive_s=KEEP_ALIVE_S if keep_alive_s is None else keep_alive_s,
            memory_mb=self.config.memory_mb,
            plugins=self.plugins,
        )

    def as_data(self) -> dict[str, Any]:
        for key in ("keep_alive", "memory_mb"):  # the data is for an Engine of another kind
            if getattr(self.file.config, key) is not None:
                self.file.warn(key, "only `booster serve` uses it")
        flags = {}
        for key, value in self.flags.items():
            if key not in ("config", "api_keys", "admin_keys"):
                value = list(value) if isinstance(value, tuple) else value
                flags[key] = str(value.absolute()) if isinstance(value, Path) else value
        if not self.file.path:
            return {"flags": flags}
        return {"path": str(self.file.path.absolute()), "text": self.file.text, "flags": flags}

    def pods(self) -> list[PodPlan]:
        return [self._reader.plan(pod) for pod in self._reader.chosen]

    def settings(self, pod: str) -> ModelSettings:
        return self._reader.read_planned(pod)

    def serve(self, engine: Engine) -> None:
        # Only a server should wait for the HTTP libraries to be imported.
        from booster_core._server.gate import ServerGate
        from booster_core._server.serving import run_server

        gate = ServerGate(self.keys(), self.limits, self.tls())
        engine = self.wrapped(engine)

        async def on_ready(*places: Any) -> None:
            if not self.flags.get("silent"):
                await banner.show_banner(engine, gate.keys, self.plugins, *places)

        async def on_drained() -> None:
            if self.flags.get("profile"):
                banner.show_profile(await engine.stats())

        run_server(
            engine,
            gate,
            self.plugins,
            server_id=self.id,
            host=self.config.host,
            port=self.config.port,
            folder=self.folder,
            frontend_options=self.frontend_options(),
            allow_origins=self.config.allow_origins,
            allow_hosts=self.config.allow_hosts,
            on_ready=on_ready,
            on_drained=on_drained,
            memory_mb=self.config.memory_mb,
        )

    @asynccontextmanager
    async def in_process(self, frontend: str) -> AsyncIterator[tuple[Engine, "ASGIApp"]]:
        from .in_process import frontend_app  # it imports the HTTP libraries

        options = self.frontend_options().get(frontend)
        factory = self.plugins.get("frontend", frontend).factory
        async with (
            self.wrapped(self.engine()) as engine,
            frontend_app(factory, options, engine, self.limits, self.id) as app,
        ):
            yield engine, app
            if self.flags.get("profile"):
                banner.show_profile(await engine.stats())

    @cached_property
    def _reader(self) -> PodReader:
        shared = self.config.settings() | {
            "prefix_folder": self.folder / "prefixes",
            "hang_s": self.limits.hang_s,
            "strict_tools": not self.config.loose_tools,
        }
        return PodReader(self.file, self.flags, self.plugins, shared)


def start(flags: Mapping[str, Any], plugins: Plugins) -> Deployment:
    """The first step of a command that opens no port: read the config, and start the log."""
    terminal = logs.log_to_terminal(silent=bool(flags["silent"]))
    deployment = Deployment(flags, plugins)
    deployment.configure_log(terminal)
    return deployment


def from_data(data: Mapping[str, Any], plugins: Plugins) -> Deployment:
    """`ServerConfig.from_data`."""
    flags = {key: Path(v) if key in FILE_FLAGS else v for key, v in data.get("flags", {}).items()}
    file = ConfigFile(Path(data.get("path", "config.yaml")), data.get("text", "id: default"))
    return Deployment(flags, plugins, file)


def disable_plugins(file: ConfigFile, with_flags: Config) -> None:
    """The flags add to the file's list. A misspelt name is refused, as its plugin would stay on."""
    names = [name for name in (*file.config.disable_plugins, *with_flags.disable_plugins) if name]
    if not names:
        return
    known = [fold_plugin(point.name) for point in installed() if not is_bundled(point)]
    for name in names:
        if fold_plugin(name) not in known:
            problem = (
                f"{brief(name)} is not an installed plugin that can be disabled; "
                f"those are: {', '.join(known) or 'none'}"
            )
            if name in file.config.disable_plugins:
                raise file.error("disable_plugins", problem)
            raise InvalidSettings(f"--disable-plugin: {problem}")
    disable(names)


def _absolute(path: Path | str | None) -> Path | None:
    return None if path is None else expand(path).absolute()
