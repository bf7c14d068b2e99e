"""The plugins that a config and its flags switch off."""

from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.validation import brief
from booster_core._hooks.loading import CORE, disable, fold_plugin, installed

from .file import ConfigFile
from .flags import Flags


def disable_plugins(file: ConfigFile, flags: Flags) -> None:
    """The flags add to the config. A misspelt name is refused, since its plugin would stay on."""
    flagged = flags.over(file.config).disable_plugins
    if not (names := [name for name in (*file.config.disable_plugins, *flagged) if name]):
        return
    known = [fold_plugin(point.name) for point in installed() if point.name != CORE]
    for name in names:
        if fold_plugin(name) not in known:
            problem = f"{brief(name)} is not an installed plugin; those are: {', '.join(known)}"
            if name in file.config.disable_plugins:
                raise file.error("disable_plugins", problem)
            raise InvalidSettings(f"--disable-plugin: {problem}")
    disable(names)
