"""Names a new plugin, and writes its folder."""

import re
import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from booster_cmd_setup.sources import own_plugins
from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.validation import brief
from booster_core._hooks.loading import fold_plugin
from booster_core._hooks.registry import Plugins

from .texts import PYPROJECT, README, USES

_NAME = re.compile(r"(?=.{1,32}\Z)[a-z][a-z0-9]*(_[a-z0-9]+)*")
_EXAMPLES = Path(__file__).with_name("examples")
# How the entry points of Booster's own plugins begin.
_OWN_PREFIXES = {"prompt_format": ("prompt_",), "frontend": ("api_", "ui_")}


@dataclass(frozen=True)
class NewPlugin:
    kind: str
    name: str

    @property
    def entry_point(self) -> str:
        return f"{self.kind}_{self.name}"

    @property
    def module(self) -> str:
        return f"booster_{self.entry_point}"

    @property
    def package(self) -> str:
        """Its folder's name too."""
        return self.module.replace("_", "-")

    def check(self, plugins: Plugins) -> None:
        """Raises InvalidSettings for a name that would not work here, or later."""
        if not _NAME.fullmatch(self.name):
            near = "_".join(re.findall("[a-z0-9]+", self.name.lower()))
            raise InvalidSettings(
                f"{brief(self.name)} cannot name a plugin; use up to 32 lower-case letters, digits "
                f"and single underscores, a letter first, as in "
                f"{near if _NAME.fullmatch(near) else 'my_idea'}"
            )
        if owner := self._owner(plugins):
            raise InvalidSettings(
                f"the {self.kind.replace('_', ' ')} name {self.name!r} is taken by {owner}; "
                f"choose another, such as my_{self.name[:29].rstrip('_')}"
            )

    def write(self, parent: Path) -> Path:
        """Raises InvalidSettings, having left nothing behind."""
        folder, files = parent / self.package, self._files()
        try:
            folder.mkdir()
        except FileExistsError:
            advice = "move it away, or choose another name"
            raise InvalidSettings(f"{folder} exists already; {advice}") from None
        except OSError as error:
            raise _unwritable(folder, error) from None
        try:
            (folder / "tests").mkdir()
            for name, text in files.items():
                (folder / name).write_text(text, "utf-8", newline="\n")
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise _unwritable(folder, error) from None
        return folder

    def _owner(self, plugins: Plugins) -> str | None:
        if offer := plugins.offers(self.kind).get(self.name):
            return f"the plugin {offer.plugin}"
        own = own_plugins().get(self.name)
        if own and own.name.startswith(_OWN_PREFIXES.get(self.kind, f"{self.kind}_")):
            return f"Booster's own plugin {own.name}"
        points = map(fold_plugin, [*plugins.states, *plugins.disabled])
        if fold_plugin(self.entry_point) in points or find_spec(self.module):
            return f"an installed package, {self.module}"
        return None

    def _files(self) -> dict[str, str]:
        def example(stem: str) -> str:
            return (_EXAMPLES / f"{stem}.py").read_text("utf-8").replace("my_plugin", self.name)

        words = {
            "name": self.name,
            "kind": self.kind.replace("_", " "),
            "entry_point": self.entry_point,
            "module": self.module,
            "package": self.package,
        }
        return {
            "pyproject.toml": PYPROJECT.substitute(words),
            "README.md": README.substitute(words, use=USES[self.kind].substitute(words)),
            f"{self.module}.py": example(self.kind),
            f"tests/test_{self.entry_point}.py": example(f"{self.kind}_tests"),
        }


def _unwritable(folder: Path, error: OSError) -> InvalidSettings:
    return InvalidSettings(f"cannot write {folder} ({error.strerror}); run this in another folder")
