"""Which plugins are installed and switched on, and whether this core is new enough for each."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

PLUGIN_API = 2
"""It rises with each release that gives plugins more. Those for an older one keep working."""

CORE = "core"
DISABLE_VARIABLE = "BOOSTER_DISABLE_PLUGINS"


class Unfit(Exception):
    """Why a plugin is left out, in words for its user."""


def installed() -> list[EntryPoint]:
    """Booster's own come first, so that no other plugin can take one of their names."""

    def order(point: EntryPoint) -> tuple[int, str]:
        package = (point.dist.name or "").replace("_", "-") if point.dist else ""
        return (package != "booster-llm") + (not package.startswith("booster-llm")), point.name

    return sorted(entry_points(group="booster"), key=order)


def fold_plugin(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def disabled_names() -> Collection[str]:
    return {*map(fold_plugin, os.environ.get(DISABLE_VARIABLE, "").split(","))} - {"", CORE}


def disable(names: Iterable[str]) -> None:
    """For this process, from now on, and for its workers."""
    os.environ[DISABLE_VARIABLE] = ",".join(sorted({*disabled_names(), *map(fold_plugin, names)}))


def load(point: EntryPoint) -> object:
    try:
        plugin = point.load()
    except Exception:
        # One for a newer API often fails on a name that this core lacks, before it can say so.
        _check_api(_api_in_source(point.module))
        raise
    _check_api(getattr(plugin, "BOOSTER_API", 1))
    return plugin


def _check_api(needed: object) -> None:
    if type(needed) is not int or needed < 1:
        raise Unfit(f"its BOOSTER_API is {needed!r}; its author must make that a number such as 1")
    if needed > PLUGIN_API:
        raise Unfit(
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
