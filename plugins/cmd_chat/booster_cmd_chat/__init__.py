"""`booster chat`, the conversation in the terminal, which is also what bare `booster` does."""

import sys
from typing import Any

import click

from booster_config_file import serve
from booster_core import InvalidSettings, Register, hookimpl, run_flags
from booster_core._hooks.registry import Plugins
from booster_core._system.text_file import stdin_is_terminal, with_piped_text


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("chat", lambda: chat)


@click.command()
@click.option("--system", metavar="TEXT", help="The system message.")
@click.option("--prompt", metavar="TEXT", help="Answer this, after any piped text, and leave.")
@click.option("--image", "images", metavar="FILE", multiple=True, help="For the first message.")
@click.option("--chat", "stay", is_flag=True, help="Go on chatting after --prompt.")
@click.option("--server", is_flag=True, help="Serve instead, as `booster serve` does.")
@run_flags
@click.pass_obj
def chat(
    plugins: Plugins,
    /,
    system: str | None,
    prompt: str | None,
    images: tuple[str, ...],
    stay: bool,
    server: bool,
    **flags: Any,
) -> None:
    """Chat with a model in the terminal."""
    if server:
        if stay or images or prompt is not None or system is not None:
            raise InvalidSettings("--chat, --prompt, --image and --system do not go with --server")
        click.get_current_context().invoke(serve, **flags)
        return
    from booster_config_file.banner import show_profile
    from booster_config_file.deployment import start
    from booster_core import SyncEngine

    from .terminal import Terminal

    settings = start(flags, plugins).pod_settings()[0]
    defaults = {"sequences": 1, "overflow": "expand"}  # for one person's one conversation
    unset = {key: value for key, value in defaults.items() if key not in settings.model_fields_set}
    with SyncEngine(settings.model_copy(update=unset), plugins=plugins) as engine:
        silent = bool(flags["silent"])
        # A script's next run is faster for a saved prefix. A chat is private, and never resumed.
        terminal = Terminal(engine, system, silent=silent, store=prompt is not None and not stay)
        for path in images:
            terminal.attach(path)
        if prompt is None:
            terminal.chat(typed=stdin_is_terminal())
        elif stay and not (stdin_is_terminal() or sys.stdout.isatty()):
            # Nobody is there to type, so the piped lines are the turns that --chat asks for.
            terminal.answer(prompt)
            terminal.chat(typed=False)
        else:
            terminal.answer(with_piped_text(prompt, silent=silent))
            if stay:
                terminal.chat(typed=True)
        if flags["profile"]:
            show_profile(engine.stats())
