"""How a command asks a running server about its loaded models, with a key and a certificate."""

import os
import re
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2

from booster_config_file.file import ConfigFile
from booster_config_file.flags import Flags
from booster_config_file.schema import Config
from booster_core import BoosterError, InvalidSettings, Unauthorized, Unavailable, read_text
from booster_core._contracts.gate import KEY_VARIABLES
from booster_core._server import listener
from booster_core._server.keys import file_entries, split_entry
from booster_core._system.home import expand


def ask_server(
    flags: dict[str, Any], method: str, path: str, body: object = None, *, expects: str
) -> Any:
    """The server's JSON answer. One without the field `expects` is not from a Booster server."""
    config = Flags(flags).over(ConfigFile(flags["config"]).config)
    url = listener.url(config.host, config.port, tls=bool(config.tls_cert))
    source = key = None
    if first := next(_key_entries(flags, config), None):
        source, key = first[0], split_entry(*first)[1]
    try:
        response = httpx2.request(
            method,
            url + path,
            json=body,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            verify=_trusting(config.tls_cert) if config.tls_cert else True,
            timeout=60,
            trust_env=False,
        )
        answer = response.json()
        if response.status_code == 401:
            problem = f"does not take the key from {source}" if key else "needs an API key"
            raise Unauthorized(
                f"the server at {url} {problem}; give one of its own with --api-key-file, "
                "BOOSTER_API_KEY or --api-key"
            )
        if not response.is_success:
            raise BoosterError(str(answer["error"]))
        if expects not in answer:
            raise LookupError
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Unavailable(
                f"the server at {url} does not show the certificate in {config.tls_cert}, or that "
                "has expired; name the one that it started with in --tls-cert"
            ) from None
        tls = "and no certificate unless" if config.tls_cert else "and its --tls-cert if"
        raise Unavailable(
            f"no Booster server answers at {url}; start one with `booster serve`, or give its "
            f"--host and --port, {tls} it serves TLS"
        ) from None
    return answer


def _key_entries(flags: dict[str, Any], config: Config) -> Iterator[tuple[str, str]]:
    """The source and the text of each key, the nearest source first."""
    yield from (("--api-key", entry) for entry in flags["api_keys"])
    if path := flags["api_key_file"]:
        yield from file_entries(expand(path))
    for variable in KEY_VARIABLES.values():
        if text := os.environ.get(variable):
            yield variable, text.split(",")[0]
    for path in filter(None, [config.api_key_file, config.admin_key_file]):
        yield from file_entries(expand(path))


def _trusting(path: Path) -> ssl.SSLContext:
    """Trust exactly this certificate and no issuer, so its host names need not match."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    first = re.search(f"{ssl.PEM_HEADER}[^-]+{ssl.PEM_FOOTER}", read_text(expand(path)))
    try:
        context.load_verify_locations(cadata=first[0] if first else "none")
    except (ssl.SSLError, TypeError):
        raise InvalidSettings(f"{path} holds no PEM certificate; name the server's") from None
    return context
