"""The flags of every command that runs a model. Each is named after the config key it overrides.

Their values stay text here. The config's schema reads them, so both give the same messages.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from booster_core._contracts.errors import InvalidSettings

if TYPE_CHECKING:
    from .flags import Flags

Command = TypeVar("Command", bound=Callable[..., Any])

# The flag and its key, what it takes, and its help.
_FLAGS = [
    ("--config", "FILE", "[default: config.yaml, .yml or .json here]"),
    ("-m --model", "PATH_OR_NAME", "A GGUF file, a stored model or one of the config."),
    ("--backend", "NAME", "What runs it; see `booster plugins`."),
    ("--threads", "N", "[default: the cores this process may use]"),
    ("--context", "N", "Tokens in one request, such as 8K.  [default: the model's]"),
    ("--predict", "N", "Token limit for requests that set none."),
    ("--overflow", "POLICY", "For a conversation past its context: error, trim or expand."),
    ("--cache-tokens", "N", "Size of the shared cache.  [default: from free memory]"),
    ("--sequences", "N", "Answers written at once.  [default: 16]"),
    ("--batch-size batch", "N", "Tokens in one forward pass.  [default: 512]"),
    ("--gpus", "PERCENTS", "Share of the model on each GPU: 100, 50,50, or 0 for none."),
    ("-o --option options", "KEY=VALUE", "A setting of the backend; may be repeated."),
    ("--drafters", "NAMES", "What guesses tokens ahead, or `none`.  [default: suffix]"),
    ("--draft-model", "PATH_OR_NAME", "A small model of the same family, to guess too."),
    ("--prefix-memory-mb", "N", "For prefixes that leave the cache.  [default: 64]"),
    ("--prefix-disk-mb", "N", "For the same on disk; 0 erases them all.  [default: 4096]"),
    ("--prefix-days", "N", "Erase those on disk that go unused this long.  [default: 7]"),
    ("--chat-template", "FILE", "Jinja to use instead of the model's own."),
    ("--prompt-format", "NAME", "A plugin's, instead of a chat template."),
    ("--prompt-option prompt_options", "KEY=VALUE", "A setting of that; may be repeated."),
    ("--tool-syntax", "NAME", "How it writes tool calls.  [default: as its template does]"),
    ("--loose-tools", "", "Accept tool schemas with keywords that cannot be enforced."),
    ("--projector", "PATH", "The GGUF file that lets the model see images."),
    ("--image-host image_hosts", "HOST", "One that images may be fetched from; may be repeated."),
    ("--sampler", "NAME", "The default one; see `booster plugins`."),
    ("--sampler-option sampler_options", "KEY=VALUE", "A setting of that; may be repeated."),
    ("--janus", "[0|1]", "Sample with Janus."),
    ("--mirostat", "0|1|2", "Sample with that version of Mirostat."),
    ("--mirostat-ent", "X", "Its target surprise, in bits.  [default: 5]"),
    ("--mirostat-lr", "X", "Its learning rate.  [default: 0.1]"),
    ("--temp temperature", "X", "Temperature. Requests override all sampling flags."),
    ("--top-k", "N", ""),
    ("--top-p", "X", ""),
    ("--typical-p", "X", ""),
    ("--penalty-repeat repetition_penalty", "X", ""),
    ("--penalty-last-n", "N", "Tokens that it looks back; -1 is all."),
    ("--seed", "N", "-1 is random."),
    ("--host", "HOST", "[default: 127.0.0.1]"),
    ("--port", "N", "[default: 8080]"),
    ("--grpc-port", "N", "For gRPC, or `off`.  [default: 50051]"),
    ("--allow-origin allow_origins", "URL", "A web page that may call; may be repeated."),
    ("--allow-host allow_hosts", "NAME", "A name that clients reach it by; may be repeated."),
    ("--api-key api_keys", "KEY", "One that clients must send, or NAME:KEY; may be repeated."),
    ("--api-key-file", "FILE", "Such keys, one on each line."),
    ("--admin-key admin_keys", "KEY", "Only these can change models; may be repeated."),
    ("--admin-key-file", "FILE", "Such keys, one on each line."),
    ("--tls-cert", "FILE", "Serve TLS on every port, with this PEM certificate chain."),
    ("--tls-key", "FILE", "Its private key."),
    ("--limit limits", "NAME=VALUE", "A limit, such as body_mb=64; may be repeated."),
    ("--keep-alive", "TIME", "How long an idle stored model stays; -1 is for ever.  [default: 5m]"),
    ("--memory-mb", "N", "For all loaded models.  [default: what the machine has]"),
    ("--deadline", "SECONDS", "Drop jobs that have not started by then."),
    ("--ignore", "", "Accept any job id, not only UUIDs."),
    ("--swap", "FOLDER", "For jobs, sessions, stored responses and prefixes."),
    ("--max-sessions", "N", "Forget the least recently used beyond this."),
    ("--disable-plugin disable_plugins", "NAME", "Do not load it; may be repeated."),
    ("--log", "FILE", "Log there too."),
    ("--log-format", "FORMAT", "text or json.  [default: text]"),
    ("--debug", "", "Show each rendered prompt and its timings."),
    ("--silent", "", "Show only answers and errors."),
    ("--profile", "", "At the end, say where the time went."),
]


PATH_FLAGS = {names[2:].replace("-", "_") for names, metavar, _ in _FLAGS if metavar == "FILE"}


def run_flags(command: Command) -> Command:
    """Gives a click command the flags of `booster serve`."""
    for names, metavar, text in reversed(_FLAGS):
        kind: dict[str, Any] = {"metavar": metavar, "multiple": "repeated" in text}
        if not metavar:
            kind = {"is_flag": True, "default": None}
        elif metavar == "FILE":
            kind["type"] = Path
        elif metavar.startswith("["):  # the value is optional
            kind |= {"is_flag": False, "flag_value": "1"}
        command = click.option(*names.split(), help=text, **kind)(command)
    return command


def given_flags(values: dict[str, Any]) -> Flags:
    from .flags import Flags

    given = {name: value for name, value in values.items() if value not in (None, ())}
    options = click.get_current_context().command.params
    spellings = {option.name or "": option.opts[-1] for option in options}
    for name in given.keys() & {"options", "prompt_options", "sampler_options", "limits"}:
        given[name] = dict(_key_and_value(spellings[name], pair) for pair in given[name])
    return Flags(given, spellings)


def _key_and_value(flag: str, option: str) -> tuple[str, str]:
    key, equals, value = option.partition("=")
    if not equals:
        raise InvalidSettings(f"{flag} takes KEY=VALUE, not {option!r}")
    return key.strip(), value.strip()
