"""Reads the settings that guard a server: API keys, TLS and the disabled plugins."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from booster_core import InvalidSettings, Tls
from booster_core._contracts.gate import KEY_VARIABLES
from booster_core._contracts.validation import brief
from booster_core._hooks.loading import disable, fold_plugin, installed, is_bundled
from booster_core._server.keys import KeyFile, Keys, parse_keys

from .file import ConfigFile
from .schema import Config


def read_keys(flags: Mapping[str, Any], api_file: Path | None, admin_file: Path | None) -> Keys:
    """The keys of the flags, the environment and the key files, all together."""
    given, files = [], []
    for kind, path in ("api", api_file), ("admin", admin_file):
        entries = [(f"--{kind}-key", entry) for entry in flags.get(f"{kind}_keys", ())]
        variable = KEY_VARIABLES[kind]
        if variable in os.environ:
            entries += [(variable, entry) for entry in os.environ[variable].split(",")]
        given += parse_keys(entries, admin=kind == "admin")
        if path:
            files.append(KeyFile(path, admin=kind == "admin"))
    return Keys(given, files)


def read_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if not certificate and not key:
        return None
    if not certificate or not key:
        raise InvalidSettings("--tls-cert and --tls-key go together; both may name one file")

    def refuse_password() -> str:
        fix = "remove it with: openssl pkey -in OLD -out NEW"
        raise InvalidSettings(f"{key} has a password", fix=fix)

    try:
        for path in certificate, key:
            path.open("rb").close()  # ssl would not say which file is missing
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, refuse_password)
    except ssl.SSLError as error:
        cause = error.reason or "unreadable"
        problem = f"they should be a certificate and a private key in PEM ({cause})"
        if cause.endswith("_MISMATCH"):
            problem = "the key is another certificate's"
        raise InvalidSettings(f"{certificate} and {key} cannot serve TLS: {problem}") from None
    except OSError as error:
        raise InvalidSettings(f"{error.filename} cannot be read: {error.strerror}") from None
    return Tls(certificate=certificate, key=key)


def disable_plugins(file: ConfigFile, with_flags: Config) -> None:
    """The flags add to the file's list. A misspelt name is refused, as its plugin would stay on."""
    names = [name for name in (*file.config.disable_plugins, *with_flags.disable_plugins) if name]
    if not names:
        return
    known = [fold_plugin(point.name) for point in installed() if not is_bundled(point)]
    for name in names:
        if fold_plugin(name) not in known:
            problem = (
                f"{brief(name)} is not an installed plugin that can be disabled; "
                f"those are: {', '.join(known) or 'none'}"
            )
            if name in file.config.disable_plugins:
                raise file.error("disable_plugins", problem)
            raise InvalidSettings(f"--disable-plugin: {problem}")
    disable(names)
