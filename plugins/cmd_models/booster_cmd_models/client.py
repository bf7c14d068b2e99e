"""How a command asks a running server about its models, with a key and a certificate."""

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


class NoServer(Unavailable):
    """Nothing answers at the address, or what does is not Booster."""


def ask_server(
    flags: dict[str, Any], method: str, path: str, body: object = None, *, expects: str
) -> Any:
    """Ask the server that the flags and the config name."""
    config = Flags(flags).over(ConfigFile(flags["config"]).config)
    return ServerClient(flags, config).ask(method, path, body, expects=expects)


class ServerClient:
    """The server at a config's address, which is sent the first API key that there is."""

    def __init__(self, flags: dict[str, Any], config: Config) -> None:
        self.url = listener.url(config.host, config.port, tls=bool(config.tls_cert))
        self._certificate = config.tls_cert
        self._first_key = next(_key_entries(flags, config), None)
        self.key = split_entry(*self._first_key)[1] if self._first_key else None

    def check_alive(self, timeout_s: float) -> None:
        """Raise NoServer unless Booster's probe answers. No key is sent."""
        response, answer = self._send("GET", "/health/live", None, None, timeout_s)
        if not response.is_success or answer != {"status": "ok"}:
            raise self._no_server()

    def ask(
        self, method: str, path: str, body: object = None, *, expects: str, timeout_s: float = 60
    ) -> Any:
        """The server's JSON answer. One without the field `expects` is not from Booster."""
        response, answer = self._send(method, path, body, self.key, timeout_s)
        if response.status_code == 401:
            problem = "needs an API key"
            if self._first_key:
                problem = f"does not take the key from {self._first_key[0]}"
            raise Unauthorized(
                f"the server at {self.url} {problem}; give one of its own with --api-key-file, "
                "BOOSTER_API_KEY or --api-key"
            )
        match answer:
            case {"error": {"message": message}} | {"error": message} if not response.is_success:
                raise BoosterError(str(message))
            case dict() if response.is_success and expects in answer:
                return answer
        raise self._no_server()

    def _send(
        self, method: str, path: str, body: object, key: str | None, timeout_s: float
    ) -> tuple[httpx2.Response, object]:
        try:
            response = httpx2.request(
                method,
                self.url + path,
                json=body,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                verify=_trusting(self._certificate) if self._certificate else True,
                timeout=timeout_s,
                trust_env=False,
            )
            return response, response.json()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Unavailable(
                    f"the server at {self.url} does not show the certificate in "
                    f"{self._certificate}, or that has expired; name the one that it started with "
                    "in --tls-cert"
                ) from None
            raise self._no_server() from None

    def _no_server(self) -> NoServer:
        tls = "and no certificate unless" if self._certificate else "and its --tls-cert if"
        return NoServer(
            f"no Booster server answers at {self.url}; start one with `booster serve`, or give its "
            f"--host and --port, {tls} it serves TLS"
        )


def _key_entries(flags: dict[str, Any], config: Config) -> Iterator[tuple[str, str]]:
    """The source and the text of each key, the nearest source first."""
    yield from (("--api-key", entry) for entry in flags.get("api_keys", ()))
    if path := flags.get("api_key_file"):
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
