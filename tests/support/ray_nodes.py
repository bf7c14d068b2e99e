"""A Ray of several nodes on loopback, each with a BOOSTER_HOME of its own."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

# For the nodes, and for whatever joins them.
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # this keeps it on loopback, whatever the system
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


class Nodes:
    """`cpus` has a count for each node, the head's first. Ray takes them on trust."""

    def __init__(self, *cpus):
        self._scratch = tempfile.TemporaryDirectory(prefix="n")  # short, for its sockets' names
        self.folder = Path(self._scratch.name)
        # Without this file in its home, Ray asks clouds' metadata addresses where it runs.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        own = dict.fromkeys(["HOME", "RAY_TMPDIR"], str(self.folder))
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, *map(str, cpus)],
            env=os.environ | ENVIRONMENT | own,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        try:
            self.address, *self._raylets = json.loads(self._process.stdout.readline())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self._process:
            _kill_all(self._process.pid)
        with suppress(OSError):  # a process may write to the last
            self._scratch.cleanup()

    def home(self, number):
        return self.folder / f"home-{number}"

    def kill(self, number):
        """As a loss of power would: all its processes at once."""
        _kill_all(self._raylets[number])


def _kill_all(pid):
    top = psutil.Process(pid)
    for each in [top, *top.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def _run(cpus):
    from ray.cluster_utils import Cluster

    cluster, raylets = Cluster(), []
    for number, count in enumerate(cpus):
        os.environ["BOOSTER_HOME"] = str(Path.home() / f"home-{number}")
        node = cluster.add_node(
            num_cpus=count, include_dashboard=False, dashboard_agent_listen_port=0
        )
        raylets.append(node.all_processes["raylet"][0].process.pid)
    print(json.dumps([cluster.address, *raylets]), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _run(map(int, sys.argv[1:]))
