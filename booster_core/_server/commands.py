"""What a plugin's command needs to run a server: the flags of `booster serve`, and its config.

A bundled plugin declares the flags and reads the config. It supplies the components `run_flags`,
`config_from_flags` and `config_from_data`, to which this module is the public front.

The core's own entry point names this module, so every command imports it, and it must stay light.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from .._hooks.registry import Plugins

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from .._contracts.engine import Engine
    from .._contracts.limits import ServerLimits
    from .._contracts.settings import ModelSettings, PodPlan

Command = TypeVar("Command", bound=Callable[..., Any])


def run_flags(command: Command, *, serving: bool = True) -> Command:
    """Give a click command the flags of `booster serve`; unless `serving`, none about its ports."""
    return some_run_flags(serving=serving)(command)


def some_run_flags(*names: str, serving: bool = True) -> Callable[[Command], Command]:
    """Like `run_flags`, but with only the flags of these settings."""
    return click.option(
        "--run-flags", cls=_LazyFlags, names=names, serving=serving, expose_value=False
    )


class _LazyFlags(click.Option):
    """A placeholder that the flags replace when their command is parsed or shows its usage.

    The flags follow from pydantic models, which `booster --help` must not wait to import.
    """

    def __init__(
        self, *arguments: Any, names: tuple[str, ...], serving: bool, **keywords: Any
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._names = names
        self._serving = serving

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        for option in self._expand(ctx.command):
            option.add_to_parser(parser, ctx)

    def get_usage_pieces(self, ctx: click.Context) -> list[str]:
        self._expand(ctx.command)
        return []

    def _expand(self, command: click.Command) -> list[click.Option]:
        options: list[click.Option] = _plugins().component("run_flags", self._names, self._serving)
        at = command.params.index(self)
        command.params = [*command.params[:at], *options, *command.params[at + 1 :]]
        return options


class ServerConfig(ABC):
    """A config file with flags over it. Make one with `from_flags` or `from_data`."""

    id: str
    """The server's name."""
    limits: ServerLimits

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any], *, serving: bool = True) -> ServerConfig:
        """Call this in a command that has `run_flags`, with their values. It starts the log.

        Unless `serving`, the terminal does not show a line for each request.
        """
        plugins = _plugins()
        config: ServerConfig = plugins.component("config_from_flags", flags, plugins, serving)
        return config

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> ServerConfig:
        """Read what `as_data` gave, on any machine. Relative paths start at the working folder."""
        plugins = _plugins()
        config: ServerConfig = plugins.component("config_from_data", data, plugins)
        return config

    @abstractmethod
    def as_data(self) -> dict[str, Any]:
        """JSON with the config's text and the flags, but without API keys."""

    @abstractmethod
    def pods(self) -> list[PodPlan]:
        """The pods, the default model's first. No model is read, so they may be elsewhere."""

    @abstractmethod
    def settings(self, pod: str) -> ModelSettings:
        """The settings of one of `pods`. Raises ModelNotFound if this machine lacks its model."""

    @abstractmethod
    def serve(self, engine: Engine) -> None:
        """Serve `engine` as `booster serve` would, until the process is told to stop."""

    @abstractmethod
    def in_process(self, frontend: str) -> AbstractAsyncContextManager[tuple[Engine, ASGIApp]]:
        """Run the models, and give their Engine and one frontend's routes as an ASGI application.

        No port opens, and no key or quota applies. The frontend gets a temporary folder, so it
        neither sees nor changes what servers have stored.
        """


def _plugins() -> Plugins:
    """The running command's registry. A process that is not a `booster` command has none yet."""
    context = click.get_current_context(silent=True)
    return (context and context.find_object(Plugins)) or Plugins()
