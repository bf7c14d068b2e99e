"""Finds the installed plugins and collects what they offer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import pluggy

from .._errors import InvalidSettings
from . import hookspecs

if TYPE_CHECKING:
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
    """The plugins of this process. Each loads alone, so a broken one cannot take others down."""

    def __init__(self) -> None:
        self.states: dict[str, PluginState] = {}
        self._offers: dict[str, dict[str, Offer]] = {}
        self._manager = pluggy.PluginManager("booster")
        self._manager.add_hookspecs(hookspecs)
        # The core goes first, so that no plugin can take a built-in name.
        points = sorted(entry_points(group="booster"), key=lambda p: (p.name != "core", p.name))
        for point in points:
            self.add(point.name, point.load, point.dist.version if point.dist else "")

    def add(self, name: str, load: Callable[[], object], version: str = "") -> None:
        """Register the module that `load` returns."""
        if name in self.states:
            self.states[name].problems.append("a second package has this name and was left out")
            return
        self.states[name] = PluginState(version)
        self._offers.clear()
        try:
            self._manager.register(load(), name)
            self._manager.check_pending()
        except Exception as error:
            self.states[name].problems.append(f"failed to load: {_describe(error)}")
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)

    def offers(self, kind: str) -> Mapping[str, Offer]:
        """What is installed of one kind (`backend`, `prompt_format`, ...), by name."""
        if kind not in self._offers:
            found: dict[str, Offer] = {}
            for hook in getattr(self._manager.hook, f"register_{kind}s").get_hookimpls():
                self._collect(kind, hook, found)
            self._offers[kind] = found
        return self._offers[kind]

    def get(self, kind: str, name: str) -> Offer:
        """The offer of that name, or InvalidSettings with the names that exist."""
        offers = self.offers(kind)
        if name not in offers:
            message = f"unknown {kind.replace('_', ' ')} {name!r}; installed: "
            raise InvalidSettings(
                "; ".join([message + (", ".join(offers) or "none"), *self.problems()])
            )
        return offers[name]

    def problems(self) -> Iterator[str]:
        for name, state in self.states.items():
            for problem in state.problems:
                yield f"plugin {name}: {problem}"

    def _collect(self, kind: str, hook: pluggy.HookImpl, found: dict[str, Offer]) -> None:
        problems = self.states[hook.plugin_name].problems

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
                problems.append(f"the {kind} name {name!r} is taken by {found[name].plugin}")
            else:
                found[name] = Offer(
                    kind, name, hook.plugin_name, factory, options, rank, costs, gpus
                )

        try:
            hook.function(register)
        except Exception as error:
            problems.append(f"register_{kind}s failed: {_describe(error)}")


def _describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
