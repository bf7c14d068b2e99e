"""Which plugins are installed and switched on, and whether this core is new enough for each."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import Distribution, EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

PLUGIN_API = 2
"""It rises with each release that gives plugins more. Plugins for an older one keep working."""

CORE = "core"
DISABLE_VARIABLE = "BOOSTER_DISABLE_PLUGINS"
_CORE_PACKAGE = "booster-llm"


class WrongApi(Exception):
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


def load(point: EntryPoint) -> object:
    """Import a plugin's module. Raises WrongApi if it needs a newer core."""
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
        raise WrongApi(
            f"its BOOSTER_API is {needed!r}; its author must make that a number such as 1"
        )
    if needed > PLUGIN_API:
        raise WrongApi(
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
