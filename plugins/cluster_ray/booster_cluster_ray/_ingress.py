"""The ingress of an exported application is a deployment that runs Booster's own server.

The server has its own ports, since behind Serve's proxy it would have no gRPC, TLS or connection
limits. It is a child process, since it takes over signals and logging. The child reads its
arguments from stdin, writes `ready` or an error to stdout, and stops when stdin closes.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

_WAIT_FOR_PODS_S = 86400  # Serve itself reports a pod that cannot start


class Ingress:
    """The Serve deployment that starts, checks and stops the server's process."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        import ray

        command = [sys.executable, "-m", __name__, ray.get_runtime_context().gcs_address]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._server.stdin
        assert self._server.stdout
        self._input = self._server.stdin
        self._input.write(json.dumps(arguments).encode() + b"\n")
        self._input.flush()
        reply = self._server.stdout.read().decode()
        if reply != "ready":
            raise RuntimeError(f"the ingress did not start: {reply or 'see its log'}")

    def check_health(self) -> None:
        if (status := self._server.poll()) is not None:
            raise RuntimeError(f"the ingress ended, with status {status}")

    def __del__(self) -> None:
        self._input.close()
        self._server.wait()


def _main(address: str) -> None:
    from booster_core import BoosterError

    from ._connection import join_ray
    from ._deploying import await_deployed
    from ._engine import ClusterEngine
    from ._specs import read_config

    # Keep stdout for the reply to the parent, and send all other output to stderr.
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with suppress(OSError):
        os.chdir(arguments["folder"])
    config = read_config(arguments)

    async def deployed() -> None:
        await await_deployed(config, _WAIT_FOR_PODS_S)
        with to_parent:
            to_parent.write("ready")

    try:
        with join_ray(address):
            config.serve(ClusterEngine(config, deployed))
    except BoosterError as error:
        print(error, file=sys.stderr if to_parent.closed else to_parent, flush=True)
        sys.exit(1)


def _stop_with_parent() -> None:
    while os.read(0, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _main(sys.argv[1])
