"""Pulls the model of `booster run` if it is not here, unless its name looks like a typo."""

import re
import sys

import click

from booster_config_file.deployment import Deployment
from booster_config_file.schema import Model, Pod, SamplingEntry
from booster_core import ModelNotFound, match_name
from booster_core._contracts.validation import brief
from booster_core._models.locate import names_path, pull_command
from booster_core._models.names import likeness
from booster_core._models.store import Store
from booster_core._system.terminal import printable
from booster_core._system.text_file import stdin_is_terminal

_TYPO_LIKENESS = 0.8


def pull_if_missing(wanted: str, deployment: Deployment) -> str:
    """What to give as `--model`: `wanted` itself if it is here, or else its name once pulled."""
    config = deployment.config
    store = Store(plugins=deployment.plugins)
    known = [model.name for model in store.list()]
    known += [*config.models, *config.pods]
    known += [model.name for model in config.models.values() if model.name]
    if names_path(wanted, store) or match_name(wanted, known):
        return wanted

    for section in (Model(), Pod(), SamplingEntry()):
        deployment.flags.over(section)  # a bad flag is refused before the download
    nearest = max(known, key=lambda name: likeness(wanted, name), default=None)
    is_near = nearest is not None and likeness(wanted, nearest) >= _TYPO_LIKENESS
    if meant := next((name for name in known if _is_typo(wanted, name)), None):
        _confirm_pull(wanted, meant)
    beside = f", though {nearest} is" if is_near else ""
    click.echo(printable(f"{wanted} is not stored{beside}. Pulling it."), err=True)

    from booster_cmd_models.display import pull_in_terminal

    return pull_in_terminal(deployment.plugins, wanted, to_stderr=True).name


def _is_typo(wanted: str, name: str) -> bool:
    """Names that differ in a number or a tag are other sizes, versions or types, and no typos."""
    typed, stored = wanted.partition(":")[0], name.partition(":")[0]
    if "/" not in typed:
        stored = stored.rpartition("/")[2]
    if typed.casefold() == stored.casefold():
        return False
    has_same_numbers = re.findall(r"\d+", typed) == re.findall(r"\d+", stored)
    return has_same_numbers and likeness(typed, stored) >= _TYPO_LIKENESS


def _confirm_pull(wanted: str, meant: str) -> None:
    """Raise ModelNotFound, unless someone at the keyboard wants the download."""
    question = printable(f"{wanted} is not stored, but {meant} is. Pull {wanted}?")
    if stdin_is_terminal() and sys.stderr.isatty() and click.confirm(question, err=True):
        return
    raise ModelNotFound(
        f"model {brief(wanted)} not found",
        fix=f"did you mean {meant}? If not, run: {pull_command(wanted)}",
    )
