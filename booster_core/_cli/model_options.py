"""The flags that say how a model runs, for every command that runs one."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from .._errors import InvalidRequest, InvalidSettings, ModelNotFound

if TYPE_CHECKING:
    from .._contracts.settings import ModelSettings

Command = TypeVar("Command", bound=Callable[..., Any])

# Values stay text here: ModelSettings checks them, so that all ways in give the same messages.
_OPTIONS = [
    click.option(
        "-m",
        "--model",
        metavar="PATH_OR_NAME",
        help="A GGUF file or a stored model.  [default: the one pulled last]",
    ),
    click.option("--backend", metavar="NAME", help="What runs it; see `booster plugins`."),
    click.option("--threads", metavar="N", help="[default: the cores this process may use]"),
    click.option(
        "--context", metavar="N", help="Tokens in one request, such as 8K.  [default: the model's]"
    ),
    click.option(
        "--cache-tokens", metavar="N", help="Size of the shared cache.  [default: from free memory]"
    ),
    click.option("--sequences", metavar="N", help="Answers written at once.  [default: 16]"),
    click.option(
        "--batch-size",
        "batch_tokens",
        metavar="N",
        help="Tokens in one forward pass.  [default: 512]",
    ),
    click.option(
        "--gpus",
        metavar="PERCENTS",
        help="Share of the model on each GPU: 100, 50,50, or 0 for none.",
    ),
    click.option(
        "-o",
        "--option",
        "backend_options",
        metavar="KEY=VALUE",
        multiple=True,
        help="A setting of the backend; may be repeated.",
    ),
    click.option(
        "--chat-template",
        type=Path,
        metavar="FILE",
        help="Jinja to use instead of the model's own.",
    ),
    click.option(
        "--predict", "max_tokens", metavar="N", help="Token limit for requests that set none."
    ),
    click.option(
        "--temp", "temperature", metavar="X", help="Temperature for requests that set none."
    ),
    click.option("--debug", is_flag=True, help="Log much more, the backend's own messages too."),
]


def model_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def model_settings(flags: dict[str, Any]) -> ModelSettings:
    """The settings that the flags of `model_options` ask for. It also sets up logging."""
    from .._contracts.settings import ModelSettings
    from .._text_file import read_text
    from .._validation import parse_request

    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger("booster_core").setLevel(
        logging.DEBUG if flags.pop("debug") else logging.INFO
    )
    values = {name: value for name, value in flags.items() if value is not None}
    values["backend_options"] = dict(map(_key_and_value, values["backend_options"]))
    if "model" not in values:
        values["model"] = _newest_model()
    values["sampling"] = {"temperature": values.pop("temperature", None)}
    if "gpus" in values:
        values["gpus"] = values["gpus"].split(",")
    if path := values.pop("chat_template", None):
        values["prompt_options"] = {"template": read_text(path)}
    try:
        return parse_request(ModelSettings, values)
    except InvalidRequest as error:
        message = str(error)
        for option in click.get_current_context().command.params:
            if error.field and option.name in error.field.split("."):
                message = option.opts[-1] + message.removeprefix(error.field)
        raise InvalidSettings(message) from None


def _key_and_value(option: str) -> tuple[str, str]:
    key, equals, value = option.partition("=")
    if not equals:
        raise InvalidSettings(f"--option takes KEY=VALUE, not {option!r}")
    return key.strip().lower().replace("-", "_"), value.strip()


def _newest_model() -> str:
    from .._models.store import Store

    if models := Store().list():
        return max(models, key=lambda model: model.created).name
    raise ModelNotFound(
        "no model is stored yet; name a GGUF file with --model, or get one with: "
        "booster pull HuggingFaceTB/SmolLM2-360M-Instruct"
    )
