"""Finds the installed plugins and collects what they offer."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import pluggy

from .._errors import InvalidSettings
from . import hookspecs
from .loading import CORE, Unfit, disabled_names, fold_plugin, installed, load

if TYPE_CHECKING:
    import click
    from pydantic import BaseModel

KINDS = tuple(
    name.removeprefix("register_").removesuffix("s")
    for name in vars(hookspecs)
    if name.startswith("register_")
)


@dataclass(frozen=True)
class Offer:
    """One thing that a plugin registered."""

    kind: str
    name: str
    plugin: str
    factory: Callable[..., Any]
    options: type[BaseModel] | None
    rank: Callable[..., float] | None = None
    costs: Callable[..., Any] | None = None
    gpus: Callable[..., Any] | None = None

    def parse_options(self, values: Mapping[str, object]) -> Any:
        """Check `values` against the plugin's own model, or raise InvalidSettings."""
        from .._validation import parse_options

        return parse_options(self.options, values, f"{self.kind.replace('_', ' ')} {self.name!r}")


@dataclass
class PluginState:
    version: str
    problems: list[str] = field(default_factory=list)


class Plugins:
    """The plugins of this process. Each loads alone, so a broken one cannot take others down.

    None but the core is imported until it is needed, so a config can still disable it.
    """

    def __init__(self) -> None:
        self._states: dict[str, PluginState] = {}
        self._disabled: list[str] = []
        self._offers: dict[str, dict[str, Offer]] = {}
        self._manager = pluggy.PluginManager("booster")
        self._manager.add_hookspecs(hookspecs)
        self._unloaded = installed()
        self._lock = threading.RLock()

    @property
    def states(self) -> Mapping[str, PluginState]:
        """Of all that are not disabled."""
        self._load()
        return self._states

    @property
    def disabled(self) -> Sequence[str]:
        self._load()
        return self._disabled

    def add(self, name: str, load: Callable[[], object], version: str = "") -> None:
        """Register the module that `load` returns, after the installed ones."""
        self._load()
        self._add(name, load, version)

    def offers(self, kind: str) -> Mapping[str, Offer]:
        """What is installed of one kind (`backend`, `prompt_format`, ...), by name."""
        self._load()
        return self._collected(kind)

    def get(self, kind: str, name: str) -> Offer:
        """The offer of that name, or InvalidSettings with the names that exist."""
        offers = self.offers(kind)
        if name not in offers:
            message = f"unknown {kind.replace('_', ' ')} {name!r}; installed: "
            raise InvalidSettings(
                "; ".join([message + (", ".join(offers) or "none"), *self.gaps()])
            )
        return offers[name]

    def command(self, name: str) -> click.Command | None:
        """One of the core's own is found without importing any plugin."""
        self._load(only=CORE)
        if not (offer := self._collected("command").get(name) or self.offers("command").get(name)):
            return None
        try:
            command: click.Command = offer.factory()
        except Exception as error:
            self._report(offer.plugin, f"the command {name!r} failed: {_describe(error)}")
            return None
        return command

    def problems(self) -> Iterator[str]:
        for name, state in self.states.items():
            for problem in state.problems:
                yield f"plugin {name}: {problem}"

    def gaps(self) -> list[str]:
        """What may explain why something is missing."""
        return [*self.problems(), *(f"plugin {name} is disabled" for name in self.disabled)]

    def _load(self, only: str | None = None) -> None:
        with self._lock:
            while self._unloaded and only in (None, self._unloaded[0].name):
                point = self._unloaded.pop(0)
                if fold_plugin(point.name) in disabled_names():
                    self._disabled.append(point.name)
                else:
                    self._add(
                        point.name, partial(load, point), point.dist.version if point.dist else ""
                    )

    def _add(self, name: str, load: Callable[[], object], version: str) -> None:
        if name in self._states:
            return self._report(name, "a second package has this name and was left out")
        self._states[name] = PluginState(version)
        self._offers.clear()
        try:
            self._manager.register(load(), name)
            self._manager.check_pending()
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, Unfit) else _describe(error)
            self._report(name, f"failed to load: {cause}")
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)
        return None

    def _report(self, plugin: str, problem: str) -> None:
        if problem not in (problems := self._states[plugin].problems):
            problems.append(problem)

    def _collected(self, kind: str) -> Mapping[str, Offer]:
        with self._lock:
            if kind not in self._offers:
                found: dict[str, Offer] = {}
                for hook in getattr(self._manager.hook, f"register_{kind}s").get_hookimpls():
                    self._collect(kind, hook, found)
                self._offers[kind] = found
            return self._offers[kind]

    def _collect(self, kind: str, hook: pluggy.HookImpl, found: dict[str, Offer]) -> None:
        report = partial(self._report, hook.plugin_name)

        def register(
            name: str,
            factory: Callable[..., Any],
            *,
            options: type[BaseModel] | None = None,
            rank: Callable[..., float] | None = None,
            costs: Callable[..., Any] | None = None,
            gpus: Callable[..., Any] | None = None,
        ) -> None:
            if name in found:
                report(
                    f"the {kind.replace('_', ' ')} name {name!r} is taken by {found[name].plugin}"
                )
            else:
                found[name] = Offer(
                    kind, name, hook.plugin_name, factory, options, rank, costs, gpus
                )

        try:
            hook.function(register)
        except (Exception, SystemExit) as error:
            report(f"register_{kind}s failed: {_describe(error)}")


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
