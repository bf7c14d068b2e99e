"""A plugin is put in a folder of its own and tried there, before the environment is touched."""

import json
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

import click
from packaging.requirements import Requirement

from booster_core._contracts.errors import BoosterError

from .pip import PipFailed, run_pip
from .requirements import is_met, requirements
from .sources import CORE, OwnPlugin, Source
from .trial import Trial, try_plugin

# Python compiles what it imports; the rest would be seconds for nothing.
_INSTALL = ("install", "--no-compile", "--no-warn-script-location")


class Staging:
    def __init__(self, plugin: OwnPlugin, source: Source, folder: Path, log: Path) -> None:
        self.plugin, self.log = plugin, log
        self._source, self._folder = source, folder
        self._own = Path(mkdtemp(dir=folder))
        self._pip(*_INSTALL, *_own_flags(), "--target", self._own, source.location)
        self.needs = requirements(next(iter(distributions(path=[str(self._own)]))))

    def try_with(self, packages: Sequence[str]) -> Trial:
        """Try the plugin with new copies of these."""
        stage = Path(mkdtemp(dir=self._folder))
        if packages:
            self._pip(*_INSTALL, "--target", stage, *packages)
        return try_plugin(self.plugin.name, self._own, stage)

    def try_adding(self, needs: Sequence[Requirement]) -> Trial:
        """With no old install to lose, packages go straight to their place, and out on failure.

        Staging them would unpack them twice, and OpenCL's linker has 20,000 files.
        """
        before = _installed()
        trial = Trial("it was stopped")
        try:
            self._pip(*_INSTALL, *map(str, needs))
            trial = try_plugin(self.plugin.name, self._own)
            return trial
        finally:
            if trial.problem and (added := _installed() - before):
                self._pip("uninstall", "--yes", *added)

    def private_needs(self) -> list[Requirement]:
        """All but those that the core has, and is running on."""
        shared = {need.name for need in requirements(distribution(CORE))}
        return [need for need in self.needs if need.name not in shared or not is_met(need)]

    def replace(self, packages: Sequence[str], *, again: Sequence[str] = ()) -> Trial:
        """Install `packages` if they are lacking, and `again` in any case.

        pip puts a package's old files back if it cannot replace them.
        """
        location = ["--editable"] * self._source.editable + [self._source.location]
        with uninterrupted():
            if again:
                click.echo("It works. Replacing the old one; Ctrl-C does not stop this step.")
                self._pip(*_INSTALL, "--no-deps", "--force-reinstall", *again)
            if packages:
                self._pip(*_INSTALL, *packages)
            self._pip(*_INSTALL, *_own_flags(), "--force-reinstall", *location)
        if (trial := try_plugin(self.plugin.name)).problem:
            raise BoosterError(
                f"{self.plugin.extra} worked on its own, but not in this environment: "
                f"{trial.problem}; reinstall the package at fault, or use a new environment"
            )
        return trial

    def _pip(self, *arguments: str | Path) -> None:
        try:
            run_pip(*arguments, log=self.log)
        except PipFailed as error:
            raise BoosterError(
                f"pip failed: {error} (its output is in {self.log}); once that is mended, run: "
                f"booster install {self.plugin.extra}"
            ) from None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Stopped between removing a package and unpacking its successor, pip leaves neither."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # children inherit this
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def is_installed(package: str, wheel: Path | None = None) -> bool:
    try:
        origin = json.loads(distribution(package).read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        return False
    return wheel is None or origin.get("url") == wheel.as_uri()


def _installed() -> set[str]:
    return {package.name for package in distributions()}


def _own_flags() -> list[str]:
    """A fresh copy of the build tools for each plugin takes seconds."""
    has_tools = find_spec("hatchling") and find_spec("editables")
    return ["--no-deps", *(["--no-build-isolation"] if has_tools else [])]
