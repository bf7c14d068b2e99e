"""The ingress of an exported application: a deployment that keeps Booster's own server running.

That server has ports of its own, since behind Serve's proxy it would have no gRPC services, TLS or
limits on connections. It is a child process, as it takes signals and the log for itself.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

_PATIENCE_S = 86400  # Serve reports a pod that cannot start


class Ingress:
    def __init__(self, arguments: dict[str, Any]) -> None:
        import ray

        command = [sys.executable, "-m", __name__, ray.get_runtime_context().gcs_address]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._server.stdin
        assert self._server.stdout
        self._input = self._server.stdin
        self._input.write(json.dumps(arguments).encode() + b"\n")
        self._input.flush()
        if (said := self._server.stdout.read()) != b"ready":
            raise RuntimeError(f"the ingress did not start: {said.decode() or 'see its log'}")

    def check_health(self) -> None:
        if (status := self._server.poll()) is not None:
            raise RuntimeError(f"the ingress ended, with status {status}")

    def __del__(self) -> None:
        self._input.close()
        self._server.wait()


def _main(address: str) -> None:
    from booster_core import BoosterError

    from ._connection import connected
    from ._deploying import await_deployed
    from ._engine import ClusterEngine
    from ._specs import read_config

    verdict = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with suppress(OSError):
        os.chdir(arguments["folder"])
    config = read_config(arguments)

    async def deployed() -> None:
        await await_deployed(config, _PATIENCE_S)
        with verdict:
            verdict.write("ready")

    try:
        with connected(address):
            config.serve(ClusterEngine(config, deployed))
    except BoosterError as error:
        print(error, file=sys.stderr if verdict.closed else verdict, flush=True)
        sys.exit(1)


def _stop_with_parent() -> None:
    while os.read(0, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _main(sys.argv[1])
