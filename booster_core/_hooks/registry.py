"""The registry of a process: it loads the installed plugins and collects what they offer."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib.metadata import Distribution, EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from .._contracts.errors import InvalidSettings
from . import hookspecs

if TYPE_CHECKING:
    import click
    from pydantic import BaseModel

    from .._contracts.components import InstallAdviser

PLUGIN_API = 2
"""It rises with each release that gives plugins more. Plugins for an older one keep working."""
KINDS = tuple(
    name.removeprefix("register_").removesuffix("s")
    for name in vars(hookspecs)
    if name.startswith("register_")
)
"""What plugins can offer, such as `backend` for the hook `register_backends`."""
CORE = "core"
DISABLE_VARIABLE = "BOOSTER_DISABLE_PLUGINS"
_CORE_PACKAGE = "booster-llm"


@dataclass(frozen=True)
class Offer:
    """One thing that a plugin registered, with the arguments that it gave `register`."""

    kind: str
    plugin: str
    name: str
    factory: Callable[..., Any]
    options: type[BaseModel] | None = None
    formats: Sequence[str] = ()
    rank: Callable[..., float] | None = None
    costs: Callable[..., Any] | None = None
    gpus: Callable[..., Any] | None = None

    def parse_options(self, values: Mapping[str, object]) -> Any:
        """Check `values` against the plugin's own pydantic model, or raise InvalidSettings."""
        from .._contracts.validation import parse_options  # pydantic is slow to import

        return parse_options(self.options, values, f"{_in_words(self.kind)} {self.name!r}")


@dataclass
class PluginState:
    """An installed plugin's version, and what went wrong with it."""

    version: str
    problems: list[str] = field(default_factory=list)


class Plugins:
    """The plugins of this process. Each loads alone, so a broken one cannot take others down.

    Only the bundled plugins, which come in the core's wheel, are imported before something needs
    the others. So a config can still disable a plugin before it is imported.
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
        """The state of each plugin that is not disabled."""
        self._load()
        return self._states

    @property
    def disabled(self) -> Sequence[str]:
        self._load()
        return self._disabled

    @property
    def adviser(self) -> InstallAdviser:
        adviser: InstallAdviser = self.component("install_adviser")
        return adviser

    def add(self, name: str, load: Callable[[], object], version: str = "") -> None:
        """Register the module that `load` returns, after the installed plugins."""
        self._load()
        self._add(name, load, version)

    def offers(self, kind: str) -> Mapping[str, Offer]:
        """What is installed of one of the `KINDS`, by name."""
        self._load()
        return self._collected(kind)

    def get(self, kind: str, name: str) -> Offer:
        """The offer of that name, or InvalidSettings with the names that exist."""
        offers = self.offers(kind)
        if name in offers:
            return offers[name]
        if advice := self.adviser.for_offer(kind, name):
            message = f"the {_in_words(kind)} {name} is not installed; {advice}"
        else:
            names = ", ".join(offers) or "none"
            message = f"unknown {_in_words(kind)} {name!r}; installed: {names}"
        raise InvalidSettings("; ".join([message, *self.gaps()]))

    def component(self, name: str, *arguments: object) -> Any:
        """Make one of the parts that the bundled plugins supply; see `_contracts/components.py`."""
        self._load(only_bundled=True)
        if offer := self._collected("component").get(name):
            return offer.factory(*arguments)
        problem = f"this install of Booster lacks its {_in_words(name)}; install Booster again"
        raise InvalidSettings("; ".join([problem, *self.gaps()]))

    def command(self, name: str) -> click.Command | None:
        """The command of that name. A bundled one is found without importing other plugins."""
        self._load(only_bundled=True)
        offer = self._collected("command").get(name) or self.offers("command").get(name)
        if not offer:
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
        """The broken and the disabled plugins, which may explain why something is missing."""
        return [*self.problems(), *(f"plugin {name} is disabled" for name in self.disabled)]

    def _load(self, *, only_bundled: bool = False) -> None:
        with self._lock:
            while self._unloaded:
                bundled = is_bundled(self._unloaded[0])
                if only_bundled and not bundled:
                    return
                point = self._unloaded.pop(0)
                if not bundled and fold_plugin(point.name) in disabled_names():
                    self._disabled.append(point.name)
                else:
                    version = point.dist.version if point.dist else ""
                    self._add(point.name, partial(_import_plugin, point), version)

    def _add(self, name: str, load: Callable[[], object], version: str) -> None:
        if name in self._states:
            self._report(name, "a second package has this name and was left out")
            return
        self._states[name] = PluginState(version)
        self._offers.clear()
        try:
            self._manager.register(load(), name)
            self._manager.check_pending()
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, _WrongApi) else _describe(error)
            self._report(name, f"failed to load: {cause}")
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)

    def _report(self, plugin: str, problem: str) -> None:
        problems = self._states[plugin].problems
        if problem not in problems:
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
        plugin = hook.plugin_name

        def register(name: str, factory: Callable[..., Any], **extras: Any) -> None:
            if name in found:
                taken = f"the {_in_words(kind)} name {name!r} is taken by {found[name].plugin}"
                self._report(plugin, taken)
            else:
                found[name] = Offer(kind, plugin, name, factory, **extras)

        try:
            hook.function(register)
        except (Exception, SystemExit) as error:
            self._report(plugin, f"register_{kind}s failed: {_describe(error)}")


def _in_words(kind: str) -> str:
    return kind.replace("_", " ")


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


class _WrongApi(Exception):
    """A plugin is left out because of the plugin API that it asks for."""


def installed() -> list[EntryPoint]:
    """The core, the bundled plugins, Booster's other plugins, and then everyone else's.

    The first to register a name keeps it, so no other plugin can take one of Booster's.
    """

    def order(point: EntryPoint) -> tuple[bool, bool, bool, str]:
        is_ours = _package_name(point.dist).startswith(_CORE_PACKAGE)
        return not is_bundled(point), not is_ours, point.name != CORE, point.name

    return sorted(entry_points(group="booster"), key=order)


def is_bundled(point: EntryPoint) -> bool:
    """Whether a plugin comes in the core's wheel. Such a plugin cannot be disabled."""
    return _package_name(point.dist) == _CORE_PACKAGE


def fold_plugin(name: str) -> str:
    """A plugin's name as it is compared: in any letter case, with dashes or underscores."""
    return name.strip().lower().replace("-", "_")


def disabled_names() -> Collection[str]:
    return {*map(fold_plugin, os.environ.get(DISABLE_VARIABLE, "").split(","))} - {"", CORE}


def disable(names: Iterable[str]) -> None:
    """Disable plugins in this process from now on, and in the workers that it starts."""
    os.environ[DISABLE_VARIABLE] = ",".join(sorted({*disabled_names(), *map(fold_plugin, names)}))


def _import_plugin(point: EntryPoint) -> object:
    """Import a plugin's module. Raises _WrongApi if it needs a newer core."""
    try:
        plugin = point.load()
    except Exception:
        # A plugin for a newer API often fails on a name that this core lacks, before it can say so.
        _check_api(_api_in_source(point.module))
        raise
    _check_api(getattr(plugin, "BOOSTER_API", 1))
    return plugin


@lru_cache(64)  # each look at a distribution's name parses its metadata again
def _package_name(package: Distribution | None) -> str:
    return (package.name or "").replace("_", "-") if package else ""


def _check_api(needed: object) -> None:
    if type(needed) is not int or needed < 1:
        raise _WrongApi(
            f"its BOOSTER_API is {needed!r}; its author must make that a number such as 1"
        )
    if needed > PLUGIN_API:
        raise _WrongApi(
            f"it needs plugin API {needed}, and this Booster has {PLUGIN_API}; "
            "upgrade Booster, or install an older release of the plugin"
        )


def _api_in_source(module: str) -> int:
    with suppress(Exception):
        if (spec := find_spec(module)) and spec.origin:
            source = Path(spec.origin).read_bytes()
            if found := re.search(rb"(?m)^BOOSTER_API\b[^=\n]*= *([1-9][0-9]{0,5})", source):
                return int(found[1])
    return 1
