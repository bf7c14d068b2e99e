"""`booster chat` and `booster run`, the conversation in the terminal. Bare `booster` is `chat`."""

import sys
from typing import Any

import click

from booster_config_file import serve
from booster_core import InvalidSettings, Register, hookimpl, run_flags
from booster_core._hooks.registry import Plugins
from booster_core._system.text_file import stdin_is_terminal, with_piped_text

_CHAT_OPTIONS = (
    click.option("--system", metavar="TEXT", help="The system message."),
    click.option("--image", "images", metavar="FILE", multiple=True, help="For the first message."),
    click.option("--think/--no-think", default=None, help="Turn the model's reasoning on or off."),
    click.option("--format", "answer_format", type=click.Choice(["json"]), help="Answer in JSON."),
    click.option("--verbose", is_flag=True, help="Show each answer's token counts and speed."),
)


@hookimpl
def register_commands(register: Register[Any]) -> None:
    register("chat", lambda: chat)
    register("run", lambda: run)


def _chat_options(command: Any) -> Any:
    for option in reversed(_CHAT_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.option("--prompt", metavar="TEXT", help="Answer this, after any piped text, and leave.")
@click.option("--chat", "stay", is_flag=True, help="Go on chatting after --prompt.")
@_chat_options
@click.option("--server", is_flag=True, help="Serve instead, as `booster serve` does.")
@run_flags
@click.pass_obj
def chat(plugins: Plugins, /, prompt: str | None, stay: bool, server: bool, **flags: Any) -> None:
    """Chat with a model in the terminal."""
    from .options import ChatOptions

    options = ChatOptions.take_from(flags)
    if server:
        if stay or prompt is not None or options != ChatOptions():
            raise InvalidSettings(
                "--chat, --prompt, --image, --system, --think, --format and --verbose "
                "do not go with --server"
            )
        click.get_current_context().invoke(serve, **flags)
        return
    from booster_config_file.deployment import start

    from .startup import open_terminal

    # A script's next run is faster for a saved prefix. A chat is private, and never resumed.
    store = prompt is not None and not stay
    with open_terminal(start(flags, plugins), options, store=store) as terminal:
        if prompt is None:
            terminal.chat(typed=stdin_is_terminal())
        elif stay and not (stdin_is_terminal() or sys.stdout.isatty()):
            # Nobody is there to type, so the piped lines are the turns that --chat asks for.
            terminal.answer(prompt)
            terminal.chat(typed=False)
        else:
            terminal.answer(with_piped_text(prompt, silent=bool(flags["silent"])))
            if stay:
                terminal.chat(typed=True)


@click.command()
@click.argument("words", metavar="[MODEL] [PROMPT]...", nargs=-1)
@_chat_options
@run_flags
@click.pass_obj
def run(plugins: Plugins, /, words: tuple[str, ...], **flags: Any) -> None:
    """Pull a model if need be, and chat with it.

    MODEL is a stored model, a GGUF file, or anything that `booster pull` takes. With a PROMPT or
    piped text, it answers once and leaves.
    """
    from booster_config_file.deployment import start

    from .options import ChatOptions
    from .pulling import pull_if_missing
    from .startup import open_terminal

    options = ChatOptions.take_from(flags)
    if words and flags["model"] is None:
        flags["model"], words = words[0], words[1:]
    if flags["model"] == "":
        raise InvalidSettings("the model's name is empty; `booster list` shows the stored ones")
    deployment = start(flags, plugins)
    if flags["model"]:
        deployment.flags["model"] = pull_if_missing(flags["model"], deployment)
    is_chat = not words and stdin_is_terminal()
    with open_terminal(deployment, options, store=not is_chat) as terminal:
        if is_chat:
            terminal.chat(typed=True)
        elif message := with_piped_text(" ".join(words), silent=bool(flags["silent"])):
            terminal.answer(message)
        elif not flags["silent"]:
            click.echo("There is no prompt and no piped text to answer.", err=True)
