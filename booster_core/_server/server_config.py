"""A config and its flags, for a command that serves them with an Engine of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import click

from booster_config_file.begin import begin
from booster_config_file.command_flags import PATH_FLAGS
from booster_config_file.deployment import Deployment
from booster_config_file.file import ConfigFile
from booster_config_file.flags import Flags

from .._contracts.deployment import PodPlan
from .._contracts.engine import Engine
from .._contracts.limits import ServerLimits
from .._contracts.settings import ModelSettings
from .._hooks.registry import Plugins
from .serving import run_server

_UNSHARED_FLAGS = {"config", "api_keys", "admin_keys"}


@dataclass(frozen=True)
class ServerConfig:
    """Make one with `from_flags` or `from_data`."""

    _deployment: Deployment
    _plugins: Plugins

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any]) -> Self:
        """Call it in a command that has `run_flags`, with their values. It starts the log."""
        plugins = click.get_current_context().ensure_object(Plugins)
        deployment = begin(plugins, dict(flags), serving=True)
        for key in ("keep_alive", "memory_mb"):  # they are LocalEngine's
            if getattr(deployment.file.config, key) is not None:
                deployment.file.warn(key, "only `booster serve` uses it")
        return cls(deployment, plugins)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """From `as_data`, on any machine. Relative paths start at the working folder."""
        values = {
            name: Path(value) if name in PATH_FLAGS else value
            for name, value in data.get("flags", {}).items()
        }
        flags = Flags(values, {name: f"flags.{name}" for name in values})
        file = ConfigFile(Path(data.get("path", "config.yaml")), data.get("text", "id: default"))
        plugins = Plugins()
        return cls(Deployment(flags, plugins, file), plugins)

    def as_data(self) -> dict[str, Any]:
        """JSON with the config's text and the flags, but no key."""
        file, flags = self._deployment.file, {}
        for name, value in self._deployment.flags.values.items():
            if name not in _UNSHARED_FLAGS:
                value = list(value) if isinstance(value, tuple) else value
                flags[name] = str(value.absolute()) if isinstance(value, Path) else value
        written = {"path": str(file.path.absolute()), "text": file.text} if file.path else {}
        return written | {"flags": flags}

    @property
    def id(self) -> str:
        return self._deployment.config.id

    @property
    def limits(self) -> ServerLimits:
        return self._deployment.limits

    def pods(self) -> list[PodPlan]:
        """The default model's first. It reads no model, so they may be on other machines."""
        return self._deployment.plans()

    def settings(self, pod: str) -> ModelSettings:
        """Those of one of `pods`, whose model must be on this machine, or ModelNotFound."""
        return self._deployment.pod(pod)

    def serve(self, engine: Engine) -> None:
        """As `booster serve` does, until the process is told to stop."""
        run_server(self._deployment, self._plugins, engine)
