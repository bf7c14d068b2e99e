import functools
import json
import runpy
import shlex
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from booster_cmd_bench import _commands, _corpus
from booster_cmd_bench._bench import server
from booster_core import BoosterError

MOCK = Path(__file__).with_name("mock_server.py")
Mock = runpy.run_path(MOCK)["Mock"]
parse_once = functools.cache(_corpus._parse)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(server, "_PAUSE_S", 0.002)
    monkeypatch.setattr(_corpus, "_parse", parse_once)


@pytest.fixture
def mock():
    """Starts mock servers in this process."""
    running = []

    def start(**settings):
        running.append(Mock(**settings))
        threading.Thread(target=running[-1].serve_forever, args=(0.01,)).start()
        return running[-1]

    yield start
    for one in running:
        one.shutdown()
        one.server_close()


@pytest.fixture
def mock_command(tmp_path):
    """Makes the command of a mock server. `journal()` is what its processes have noted."""
    path = tmp_path / "journal"
    path.touch()

    def command(**settings):
        settings = json.dumps({"journal": str(path), **settings})
        return shlex.join([sys.executable, str(MOCK), "{port}", settings])

    command.journal = lambda: [json.loads(line) for line in path.read_text().splitlines()]
    return command


@pytest.fixture
def bench(tmp_path):
    """Runs `booster bench` in this process, with one round and a fixed seed unless told."""

    def run(*arguments):
        report = tmp_path / "results.json"
        flags = ["--rounds", "1", "--seed", "1", "--json", report, *arguments]
        result = CliRunner().invoke(_commands.bench, list(map(str, flags)))
        if result.exception and not isinstance(result.exception, BoosterError):
            raise result.exception
        found = json.loads(report.read_text()) if report.exists() else {"workloads": []}
        workloads = {series["name"]: series for series in found["workloads"]}
        error = result.exception and str(result.exception)
        return SimpleNamespace(text=result.stdout, error=error, json=found, **workloads)

    return run
