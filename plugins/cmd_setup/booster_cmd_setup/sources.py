"""Which plugins are Booster's own, and where they are. No index has them, so none is asked."""

import json
import re
import sys
import tomllib
from dataclasses import dataclass
from importlib.metadata import Distribution, distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from booster_core._contracts.errors import InvalidSettings

CORE = "booster-llm"
_ADVICE = "name Booster's folder, a folder of its wheels or its git URL with --from"


@dataclass(frozen=True)
class OwnPlugin:
    extra: str
    package: str

    @property
    def name(self) -> str:
        """Of its entry point and its folder."""
        return self.package.removeprefix(f"{CORE}-").replace("-", "_")


@dataclass(frozen=True)
class Source:
    location: str
    """As pip takes it."""
    editable: bool = False


def own_plugins() -> dict[str, OwnPlugin]:
    """By the names of the core's extras."""
    needs = distribution(CORE).requires or []
    # In a checkout, the installed metadata is only as new as the last install.
    if (project := Path(__file__).parents[3] / "pyproject.toml").is_file():
        table = tomllib.loads(project.read_text(encoding="utf-8")).get("project", {})
        if table.get("name") == CORE:
            extras = table["optional-dependencies"]
            needs = [f"{need} ; extra == '{name}'" for name in extras for need in extras[name]]
    pattern = re.compile(rf"""({CORE}-[\w-]+).*extra == ["']([\w-]+)""")
    found = filter(None, map(pattern.match, needs))
    return {m[2]: OwnPlugin(m[2], m[1]) for m in found if m[2] != "all"}


def find_source(plugin: OwnPlugin, given: str | None, core: Distribution | None = None) -> Source:
    """Wherever the core came from, unless `given` says otherwise."""
    core = core or distribution(CORE)
    origin = json.loads(core.read_text("direct_url.json") or "{}")
    if given:
        if re.match(r"git\+|https?://|ssh://", given):
            return _remote(plugin, given if given.startswith("git+") else f"git+{given}")
        return _local(plugin, Path(given).expanduser(), core.version)
    if (bundled := Path(sys.prefix, "wheels")).is_dir():
        return _local(plugin, bundled, core.version)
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
    for wheel in folder.glob(f"{plugin.package.replace('-', '_')}-{version}-*.whl"):
        return Source(str(wheel))
    raise InvalidSettings(f"{folder} holds no {plugin.package} {version}; {_ADVICE}")
