"""From flags, the environment and the config to what the Gate needs: keys, limits and TLS."""

import os
import ssl
from pathlib import Path

from booster_core._contracts.errors import InvalidSettings
from booster_core._contracts.gate import KEY_VARIABLES, Tls
from booster_core._contracts.limits import ServerLimits
from booster_core._contracts.validation import fold, parse_options
from booster_core._server.keys import KeyFile, Keys, parse_keys

from .file import ConfigFile
from .flags import Flags


def read_keys(flags: Flags, api_file: Path | None, admin_file: Path | None) -> Keys:
    """All sources count together. Keys are no config key, so that no message can show one."""
    given, files = [], []
    for kind, path in ("api", api_file), ("admin", admin_file):
        entries = [(f"--{kind}-key", entry) for entry in flags.values.get(f"{kind}_keys", ())]
        if (text := os.environ.get(variable := KEY_VARIABLES[kind])) is not None:
            entries += [(variable, entry) for entry in text.split(",")]
        given += parse_keys(entries, admin=kind == "admin")
        if path:
            files.append(KeyFile(path, admin=kind == "admin"))
    return Keys(given, files)


def read_limits(file: ConfigFile, flags: Flags) -> ServerLimits:
    try:
        parse_options(ServerLimits, file.config.limits, "the section")
    except InvalidSettings as error:
        raise file.error("limits", str(error)) from None
    flagged = flags.values.get("limits", {})
    overridden = set(map(fold, flagged))
    values = {k: v for k, v in file.config.limits.items() if fold(k) not in overridden} | flagged
    limits: ServerLimits = parse_options(ServerLimits, values, "--limit")
    return limits


def read_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if not (certificate and key):
        if certificate or key:
            raise InvalidSettings("--tls-cert and --tls-key go together; both may name one file")
        return None

    def no_password() -> str:
        raise InvalidSettings(
            f"{key} has a password; remove it with: openssl pkey -in OLD -out NEW"
        )

    try:
        for path in certificate, key:
            path.open("rb").close()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, no_password)
    except ssl.SSLError as error:
        problem = "the key is another certificate's"
        if "MISMATCH" not in str(error):
            cause = error.reason or "unreadable"
            problem = f"they should be a certificate and a private key in PEM ({cause})"
        raise InvalidSettings(f"{certificate} and {key} cannot serve TLS: {problem}") from None
    except OSError as error:
        raise InvalidSettings(f"{error.filename} cannot be read: {error.strerror}") from None
    return Tls(certificate=certificate, key=key)
