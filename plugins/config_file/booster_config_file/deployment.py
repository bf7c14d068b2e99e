"""Lays the flags over the config file, and checks all that can be checked without loading."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from booster_core._contracts.deployment import PodPlan
from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.gate import Tls
from booster_core._contracts.settings import ModelSettings
from booster_core._engine.local import KEEP_ALIVE_S, LocalEngine
from booster_core._hooks.registry import Plugins
from booster_core._server.keys import Keys
from booster_core._system.home import expand, home

from .access import read_keys, read_limits, read_tls
from .file import ConfigFile
from .flags import Flags
from .plugins import disable_plugins
from .pods import Pods
from .schema import Config

# Top-level keys that are options of the jobs frontend.
_JOBS_OPTIONS = {"deadline": "deadline_s", "ignore": "any_id", "max_sessions": "max_sessions"}
_OF_ONE_MODEL = {
    *("model", "draft_model", "projector"),
    *("chat_template", "prompt_format", "prompt_options", "tool_syntax"),
}
_PREFIX_KEYS = {"prefix_memory_mb", "prefix_disk_mb", "prefix_days"}
_GRPC_VARIABLE = "BOOSTER_GRPC_PORT"


class Deployment:
    """`config` has the server's effective settings. The methods give the rest."""

    def __init__(self, flags: Flags, plugins: Plugins, file: ConfigFile | None = None) -> None:
        self.flags = flags
        self._plugins = plugins
        self.file = file or ConfigFile(flags.values.get("config"))
        self.config = flags.over(self.file.config)
        self.folder = _expand(self.config.swap) or home()
        self.log = _expand(self.config.log)
        self.limits = read_limits(self.file, flags)
        disable_plugins(self.file, flags)

    def keys(self) -> Keys:
        files = map(_expand, (self.config.api_key_file, self.config.admin_key_file))
        return read_keys(self.flags, *files)

    def tls(self) -> Tls | None:
        return read_tls(_expand(self.config.tls_cert), _expand(self.config.tls_key))

    def pods(self) -> list[ModelSettings]:
        """What runs, the default model first."""
        return [pod.model_copy(update=self._shared()) for pod in self._pods.settings()]

    def plans(self) -> list[PodPlan]:
        return self._pods.roster.plans()

    def pod(self, name: str) -> ModelSettings:
        return self._pods.one(name).model_copy(update=self._shared())

    def engine(self) -> LocalEngine:
        """For a server, which loads nothing at the start unless something is named."""
        config = self.config
        named = config.models or config.pods or _OF_ONE_MODEL & self.flags.values.keys()
        return LocalEngine(
            *(self.pods() if named else ()),
            defaults=self._pods.defaults() | self._shared(),
            keep_alive_s=KEEP_ALIVE_S if config.keep_alive is None else config.keep_alive,
            memory_mb=config.memory_mb,
            plugins=self._plugins,
        )

    @cached_property
    def _pods(self) -> Pods:
        return Pods(self.file, self.flags, self._plugins)

    def _shared(self) -> dict[str, Any]:
        shared = self.config.model_dump(include=_PREFIX_KEYS, exclude_none=True)
        return shared | {
            "prefix_folder": self.folder / "prefixes",
            "image_hosts": tuple(self.config.image_hosts),
            "hang_s": self.limits.hang_s,
            "strict_tools": not self.config.loose_tools,
        }

    def frontend_options(self) -> dict[str, Any]:
        """The checked options of each installed frontend."""
        offers = self._plugins.offers("frontend")
        given = {
            self.file.entry(f"frontends.{name}", name, "booster plugins", offers): dict(
                values or {}
            )
            for name, values in self.config.frontends.items()
        }
        for key, option in _JOBS_OPTIONS.items():
            if (value := getattr(self.config, key)) is not None:
                given.setdefault("jobs", {})[option] = value
                if "jobs" not in offers:
                    self.file.warn(key, "this needs the jobs plugin: booster install jobs")
        if "grpc" in offers:
            self._choose_grpc_port(given.setdefault("grpc", {}))
        elif self.config.grpc_port not in (None, "off"):
            advice = "this needs the gRPC plugin; run: booster install grpc"
            if "grpc_port" in self.flags.values:
                raise InvalidSettings(f"--grpc-port: {advice}")
            raise self.file.error("grpc_port", advice)
        options = {}
        for name, offer in offers.items():
            try:
                options[name] = offer.parse_options(given.get(name, {}))
            except InvalidSettings as error:
                raise self.file.error(f"frontends.{name}", str(error)) from None
        return options

    def _choose_grpc_port(self, options: dict[str, Any]) -> None:
        """The flag, the config, the environment; or a free port, if HTTP's is one."""
        port = self.config.grpc_port
        if port is None and "port" not in options:
            if text := os.environ.get(_GRPC_VARIABLE):
                variable = Flags({"grpc_port": text}, {"grpc_port": _GRPC_VARIABLE})
                port = variable.over(Config()).grpc_port
            elif self.config.port == 0:
                port = 0
        if port is not None:
            options["port"] = None if port == "off" else port


def _expand(path: Path | None) -> Path | None:
    return path and expand(path).absolute()
