"""Parses and checks the servers that the command line names."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from booster_core import InvalidSettings


@dataclass(frozen=True)
class ServerSpec:
    """How to reach a server: either its `url`, or a `command` that starts it."""

    name: str
    url: str | None = None
    command: tuple[str, ...] = ()
    grpc: bool = False
    model: str | None = None
    api_key: str | None = field(default=None, repr=False)


def parse_specs(
    servers: Sequence[str], models: Sequence[str], key_variables: Sequence[str]
) -> list[ServerSpec]:
    specs: dict[str, ServerSpec] = {}
    for spec in map(_parse, servers):
        if spec.name in specs:
            raise InvalidSettings(f"two servers are called {spec.name}; name them, as NAME=SERVER")
        if spec.grpc and not find_spec("grpc_reflection"):
            raise InvalidSettings(f"{spec.name} needs gRPC's libraries; run: booster install grpc")
        specs[spec.name] = spec

    def split(flag: str, text: str) -> tuple[str, str]:
        name, _, value = text.partition("=")
        if name not in specs or not value:
            names = ", ".join(specs)
            raise InvalidSettings(f"{flag} begins with a server's name and '='; there are: {names}")
        return name, value

    for name, model in (split("--model", text) for text in models):
        specs[name] = replace(specs[name], model=model)
    for name, variable in (split("--api-key-env", text) for text in key_variables):
        key = os.environ.get(variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            # Do not print the variable's name, in case the user gave the key itself.
            raise InvalidSettings(
                f"--api-key-env: the variable for {name} is not set, or holds no key; "
                "export the key and give the variable's name"
            )
        specs[name] = replace(specs[name], api_key=key)
    return list(specs.values())


def split_name(text: str) -> tuple[str, str]:
    """Split NAME=SERVER. The name is empty if there is none."""
    named = re.fullmatch(r"([\w.+-]+)=(.*)", text.strip(), re.DOTALL)
    name, server = named.groups() if named else ("", text)
    return name, server.strip()


def split_command(text: str) -> list[str]:
    """Split a command as a POSIX shell would, but keep the backslashes in Windows paths."""
    return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)


def _parse(text: str) -> ServerSpec:
    name, text = split_name(text)
    if re.match(r"(https?|grpcs?)://", text, re.IGNORECASE):
        host = _host(text)
        grpc = text.lower().startswith("grpc")
        if grpc and (not urlsplit(text).port or urlsplit(text).path.strip("/")):
            raise InvalidSettings(f"{text!r} should have a port and no path, as grpc://HOST:50051")
        return ServerSpec(name or host, url=text, grpc=grpc)
    grpc = "{grpc_port}" in text
    if not grpc and "{port}" not in text:
        raise InvalidSettings(
            f"{text!r} is neither a URL, which begins with http(s):// or grpc(s)://, "
            "nor a quoted command with {port} where its port goes"
        )
    try:
        words = split_command(text)
    except ValueError as error:
        raise InvalidSettings(f"the command {text!r} cannot be read: {error}") from None
    if not shutil.which(words[0]):
        raise InvalidSettings(
            f"there is no program {words[0]!r}; commands run without a shell, so write $HOME "
            "outside single quotes for ~, and set variables with `env KEY=VALUE PROGRAM`"
        )
    program = next((word for word in words if word != "env" and "=" not in word), words[0])
    return ServerSpec(name or Path(program).name, command=tuple(words), grpc=grpc)


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:
            raise InvalidSettings("a URL may have no password or query; use --api-key-env")
        if not parts.hostname or parts.port == 0 or not re.fullmatch(r"[!-~]+", url):
            raise ValueError("it needs a host, and no spaces or letters outside ASCII")
        parts.hostname.encode("idna")
    except ValueError as error:
        raise InvalidSettings(f"{url!r} is not a valid URL: {error}") from None
    return parts.netloc
