"""What a plugin needs from other packages, and whether this environment has it."""

from importlib.metadata import Distribution, PackageNotFoundError, version

from packaging.requirements import Requirement

from .sources import CORE


def requirements(package: Distribution) -> list[Requirement]:
    """Those that apply here. Booster's own are left out, lest pip look them up in an index."""
    return [
        need
        for need in map(Requirement, package.requires or ())
        if not need.name.startswith(CORE)
        and (not need.marker or need.marker.evaluate({"extra": ""}))
    ]


def is_met(need: Requirement) -> bool:
    try:
        return need.specifier.contains(version(need.name), prereleases=True)
    except PackageNotFoundError:
        return False
