"""A real `booster serve` process on a loopback port."""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import cached_property
from pathlib import Path

import psutil

BOOSTER = [sys.executable, "-m", "booster_core"]
_LISTENING = r"Listening on (https?://\S+:\d+)"


def booster(*arguments, **options):
    """Run a command to its end."""
    command = [*BOOSTER, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Served:
    """A server that someone else runs, known by its log."""

    def __init__(self, log_file):
        self.log_file = Path(log_file)

    @property
    def log(self):
        return self.log_file.read_text()

    @cached_property
    def url(self):
        return re.search(_LISTENING, self.log)[1]

    @cached_property
    def port(self):
        return int(self.url.rpartition(":")[2])

    @property
    def grpc_address(self):
        return re.search(r"(\S+) \(grpc\)", self.log)[1]

    def send(self, method, path, body=None, headers=None):
        """A connection on which the request is sent and the response not yet read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, headers or {})
        return connection

    def fetch(self, method, path, body=None, headers=None):
        """The status, the headers and the bytes that come back."""
        with closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def call(self, method, path, body=None, headers=None):
        """The status and the JSON that come back."""
        status, _, data = self.fetch(method, path, body, headers)
        return status, json.loads(data)

    def metrics(self, headers=None):
        return self.fetch("GET", "/metrics", headers=headers)[2].decode()

    def stats(self):
        return self.call("GET", "/stats")[1]["pods"][0]


class Server(Served):
    """Its drain is short, so that a test that leaves it busy ends soon. None is Booster's own."""

    def __init__(
        self, *arguments, home=None, command=("serve", "--port", "0"), cwd=None, drain_s=1
    ):
        if drain_s is not None:
            arguments = ("--limit", f"drain_s={drain_s}", *arguments)
        environment = {**os.environ, **({"BOOSTER_HOME": str(home)} if home else {})}
        self._folder = tempfile.TemporaryDirectory()
        super().__init__(Path(self._folder.name, "log"))
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*BOOSTER, *command, *map(str, arguments)],
                stdout=log,
                stderr=log,
                env=environment,
                cwd=cwd,
            )

    def __enter__(self):
        def listening():
            assert self.process.poll() is None, self.log
            return re.search(_LISTENING, self.log)

        try:
            self.url = wait_until(listening)[1]
        except BaseException:
            self.process.kill()
            self.process.wait()
            self._folder.cleanup()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.wait()
        log = self.log
        self._folder.cleanup()
        assert "Traceback" not in log, log
