"""Booster's own plugins, where to get them, and what this environment has of their requirements.

Booster is on no package index, and a stranger could publish there under one of its names. So its
plugins always come from a path or URL, by default the one that the core came from.
"""

import json
import re
import sys
import tomllib
from dataclasses import dataclass
from importlib.metadata import Distribution, PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement

import booster_core
from booster_core import InvalidSettings

CORE = "booster-llm"
_ADVICE = "name Booster's folder, a folder of its wheels or its git URL with --from"


@dataclass(frozen=True)
class OwnPlugin:
    """One of Booster's plugins that is not bundled with the core."""

    extra: str  # the core's extra, which is also the name that `booster install` takes
    package: str

    @property
    def name(self) -> str:
        """The name of its entry point and its folder."""
        return self.package.removeprefix(f"{CORE}-").replace("-", "_")


@dataclass(frozen=True)
class Source:
    """A path or URL from which pip can install a plugin."""

    location: str
    editable: bool = False


def own_plugins() -> dict[str, OwnPlugin]:
    """The plugins that `booster install` can install, by the names of the core's extras."""
    needs = distribution(CORE).requires or []
    # In a checkout, the installed metadata is only as new as the last install.
    project = Path(booster_core.__file__).parents[1] / "pyproject.toml"
    if project.is_file():
        table = tomllib.loads(project.read_text(encoding="utf-8")).get("project", {})
        if table.get("name") == CORE:
            extras = table["optional-dependencies"]
            needs = [f"{need} ; extra == '{name}'" for name in extras for need in extras[name]]
    found = re.findall(rf"""(?m)^({CORE}-[\w-]+).*extra == ["']([\w-]+)""", "\n".join(needs))
    return {extra: OwnPlugin(extra, package) for package, extra in found if extra != "all"}


def requirements(package: Distribution) -> list[Requirement]:
    """A package's requirements here, without Booster's own, which pip must never look up."""
    needs = map(Requirement, package.requires or ())
    applicable = (need for need in needs if not need.marker or need.marker.evaluate({"extra": ""}))
    return [need for need in applicable if not need.name.startswith(CORE)]


def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def is_met(need: Requirement) -> bool:
    found = installed_version(need.name)
    return found is not None and need.specifier.contains(found, prereleases=True)


def origin_of(package: Distribution) -> Any:
    """pip's record of the path or URL that a package came from. It is empty for an index."""
    return json.loads(package.read_text("direct_url.json") or "{}")


def find_source(plugin: OwnPlugin, given: str | None, core: Distribution | None = None) -> Source:
    """The plugin in the place `given` with --from, or else where the core came from."""
    core = core or distribution(CORE)
    origin = origin_of(core)
    if given:
        if re.match(r"git\+|https?://|ssh://", given):
            return _remote(plugin, given if given.startswith("git+") else f"git+{given}")
        return _local(plugin, Path(given).expanduser(), core.version)
    if Path(sys.prefix, "wheels").is_dir():  # as in a self-contained bundle
        return _local(plugin, Path(sys.prefix, "wheels"), core.version)
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # pip 23 wants a host
        return _remote(plugin, f"{vcs['vcs']}+{url}@{vcs['commit_id']}")
    if url.endswith((".zip", ".tar.gz")):
        return _remote(plugin, url)
    if not url.startswith("file:"):
        raise InvalidSettings(f"there is no record of where Booster came from; {_ADVICE}")
    path = Path(url2pathname(urlsplit(url).path))
    if "dir_info" in origin:
        return _local(plugin, path, core.version, origin["dir_info"].get("editable", False))
    return _local(plugin, path.parent, core.version)


def _remote(plugin: OwnPlugin, url: str) -> Source:
    return Source(f"{url}#subdirectory=plugins/{plugin.name}")


def _local(plugin: OwnPlugin, folder: Path, version: str, editable: bool = False) -> Source:
    folder = folder.absolute()
    if (folder / "plugins" / plugin.name / "pyproject.toml").is_file():
        return Source(str(folder / "plugins" / plugin.name), editable)
    if wheels := list(folder.glob(f"{plugin.package.replace('-', '_')}-{version}-*.whl")):
        return Source(str(wheels[0]))
    raise InvalidSettings(f"{folder} holds no {plugin.package} {version}; {_ADVICE}")
