"""The steps of `booster launch`: find the agent, find or start a server, and run the agent."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

import click

from booster_cmd_setup.first_model import require_a_model
from booster_config_file.logs import log_to_terminal
from booster_core import InvalidSettings
from booster_core._contracts.gate import KEY_VARIABLES
from booster_core._hooks.registry import Plugins
from booster_core._system.terminal import printable

from .agents import Agent
from .deployment import read_deployment
from .endpoint import AMPLE_CONTEXT, Endpoint
from .foreground import run_in_foreground
from .own_server import log_path, own_server
from .running_server import find_running_server


def launch_agent(
    agent: Agent, arguments: Sequence[str], flags: Mapping[str, Any], plugins: Plugins
) -> int:
    """Returns the agent's exit status."""

    def say(text: str) -> None:
        if not flags["silent"]:
            click.echo(printable(text), err=True)

    program = shutil.which(agent.program)
    if not program:
        raise InvalidSettings(
            f"{agent.title} is not installed, or `{agent.program}` is not on the PATH",
            fix=f"install it with: npm install -g {agent.npm_package}",
        )
    log_to_terminal(silent=bool(flags["silent"]))
    deployment = read_deployment(flags, plugins)
    with ExitStack() as stack:
        endpoint = find_running_server(agent, deployment, say)
        if not endpoint:
            if agent.frontend not in plugins.offers("frontend"):
                problem = f"{agent.title} needs the {agent.frontend} plugin, which is not installed"
                advice = f"run: booster install {agent.frontend}"
                raise InvalidSettings("; ".join([problem, *plugins.gaps(), advice]))
            require_a_model(deployment, "pull")
            say(f"Starting a server for {agent.title}. Its log is {log_path()}")
            endpoint = stack.enter_context(own_server(agent, deployment))
        say(
            f"{agent.title} uses {endpoint.model} at {endpoint.url}, "
            f"with a context of {endpoint.context} tokens."
        )
        if endpoint.context < AMPLE_CONTEXT // 2:
            say("That is little for an agent, which will often have to shorten its history.")
        overrides = agent.overrides(endpoint, os.environ)
        _check_batch_file_arguments(program, endpoint)
        environment = _environment(agent, endpoint) | overrides.variables
        return run_in_foreground([program, *overrides.arguments, *arguments], environment)


def _environment(agent: Agent, endpoint: Endpoint) -> dict[str, str]:
    """The user's environment without the cloud's keys, and with a direct way to the server."""
    withheld = (*agent.withheld, KEY_VARIABLES["admin"])
    environment = {
        name: value
        for name, value in os.environ.items()
        if not any(fnmatchcase(name, pattern) for pattern in withheld)
    }
    # A proxy would see the prompts and the key, and could not reach this machine's loopback.
    direct = environment.get("no_proxy") or environment.get("NO_PROXY")
    if direct != "*":
        hosts = ",".join(filter(None, [direct, urlsplit(endpoint.url).hostname]))
        environment |= {"NO_PROXY": hosts, "no_proxy": hosts}
    if endpoint.certificate:
        environment.setdefault(agent.certificate_variable, str(endpoint.certificate))
    return environment


def _check_batch_file_arguments(program: str, endpoint: Endpoint) -> None:
    """On Windows, npm installs a batch file, whose arguments cmd.exe reads as commands."""
    if program.lower().endswith((".cmd", ".bat")) and re.search(r'[&|<>^%!"]', endpoint.model):
        raise InvalidSettings(
            f"cmd.exe would misread the model's name {endpoint.model!r}",
            fix="store the model under a plainer name",
        )
