"""The process of an agent's own server, which `own_server.py` starts.

It serves one model over the agent's API alone, on a free loopback port, with a key of its own. So
it takes no port or stored job from another server, and other accounts cannot use it.
"""

import json
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from booster_config_file import logs
from booster_config_file.banner import show_profile
from booster_core import BoosterError, LocalEngine
from booster_core._hooks.registry import Offer, Plugins
from booster_core._server.gate import ServerGate
from booster_core._server.keys import DEFAULT_NAME, Keys, parse_keys
from booster_core._server.serving import run_server

from .context import with_agent_context
from .deployment import read_deployment
from .endpoint import Endpoint


class _OneFrontend(Plugins):
    """The installed plugins, of whose frontends only one is offered."""

    def __init__(self, frontend: str) -> None:
        super().__init__()
        self._frontend = frontend

    def offers(self, kind: str) -> Mapping[str, Offer]:
        offers = super().offers(kind)
        return {self._frontend: offers[self._frontend]} if kind == "frontend" else offers


def main() -> None:
    # Workers and drivers may print, so standard output joins the log, and the pipe moves aside.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0) as launcher:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

        def answer(message: dict[str, Any]) -> None:
            with suppress(BrokenPipeError):  # the launcher has gone, so this server is stopping
                launcher.write(json.dumps(message).encode() + b"\n")

        order = json.loads(sys.stdin.buffer.readline())
        threading.Thread(target=_stop_with_the_launcher, daemon=True).start()
        try:
            _serve(order["frontend"], order["flags"], answer)
        except BoosterError as error:
            answer({"error": str(error)})
            sys.exit(1)


def _stop_with_the_launcher() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    signal.raise_signal(signal.SIGTERM)


def _serve(frontend: str, flags: dict[str, Any], answer: Callable[[dict[str, Any]], None]) -> None:
    terminal = logs.log_to_terminal(silent=False)
    deployment = read_deployment(flags, Plugins())
    config = deployment.config
    if config.log_format == "json":
        logs.make_all_output_json(terminal)
    deployment.configure_log(terminal)
    logs.log_requests(terminal)

    pod = with_agent_context(deployment.pod_settings()[0], deployment)
    local_engine = LocalEngine(pod, memory_mb=config.memory_mb, plugins=deployment.plugins)
    engine = deployment.wrapped(local_engine)
    key = secrets.token_hex(24)
    # Under the default name, a later launch finds the saved prefix of the agent's long prompt.
    keys = Keys(parse_keys([("the launch's key", f"{DEFAULT_NAME}:{key}")], admin=False))

    # This server stops once its agent has ended, and nobody is then left to read an answer.
    limits = deployment.limits.model_copy(update={"drain_s": 0})

    async def on_ready(url: str, *_: object) -> None:
        model = await engine.model()
        endpoint = Endpoint(
            url=url,
            key=key,
            model=model.name,
            context=model.context,
            takes_images=model.takes_images,
        )
        answer(asdict(endpoint))

    async def on_drained() -> None:
        if flags.get("profile"):
            show_profile(await engine.stats())

    with tempfile.TemporaryDirectory(prefix="booster-launch-") as folder:
        run_server(
            engine,
            ServerGate(keys, limits),
            _OneFrontend(frontend),
            server_id=deployment.id,
            host="127.0.0.1",
            port=0,
            folder=Path(folder),
            frontend_options={frontend: deployment.frontend_options()[frontend]},
            allow_origins=(),
            allow_hosts=(),
            on_ready=on_ready,
            on_drained=on_drained,
        )


if __name__ == "__main__":
    main()
