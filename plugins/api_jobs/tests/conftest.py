"""A client for the jobs API, and servers on the fake backend, which never ends an answer itself."""

import os
import sqlite3
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

from support.fake_backend import logits_after
from support.plugins import install_plugin
from support.server import Server, wait_until
from support.tiny_models import write_tiny_model


class Jobs:
    def __init__(self, server, home, key=None):
        self.server = server
        self.home = home
        self.headers = {"x-api-key": key} if key else {}

    def with_key(self, key):
        return Jobs(self.server, self.home, key)

    def call(self, method, path, body=None):
        return self.server.call(method, path, body, self.headers)

    def post(self, prompt="Hi", **more):
        """A short, greedy job."""
        body = {"id": str(uuid.uuid4()), "prompt": prompt, "max_tokens": 4, "temperature": 0} | more
        assert self.call("POST", "/jobs", body) == (200, {"id": body["id"], "status": "queued"})
        return body["id"]

    def get(self, job_id):
        status, job = self.call("GET", f"/jobs/{job_id}")
        assert status == 200, job
        return job

    def ended(self, job_id):
        def look():
            job = self.get(job_id)
            return job["status"] in ("finished", "stopped") and job

        return wait_until(look, 60)

    def run(self, prompt="Hi", **more):
        return self.ended(self.post(prompt, **more))

    def endless(self, **more):
        """A job that has begun to write, and goes on until it is stopped."""
        job_id = self.post(**{"max_tokens": None} | more)
        wait_until(lambda: self.get(job_id)["output"], 60)
        return job_id

    def stop(self, job_id):
        assert self.call("DELETE", f"/jobs/{job_id}") == (200, {"status": "stopped"})

    def erase(self, **what):
        assert self.call("POST", "/jobs/erase", what) == (200, {"status": "erased"})

    def kill(self):
        self.server.process.kill()
        self.server.process.wait()

    def worker(self):
        (worker,) = psutil.Process(self.server.process.pid).children()
        return worker

    @property
    def database(self):
        (path,) = self.home.glob("jobs-*.sqlite")
        return path

    def query(self, sql):
        with closing(sqlite3.connect(f"{self.database.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    @staticmethod
    def expected(*texts, system=None, length=4):
        """The fake backend's answer to alternating turns. It depends on every byte of them."""
        lines = [f"system: {system}\n"] if system else []
        lines += [f"{('user', 'assistant')[at % 2]}: {text}\n" for at, text in enumerate(texts)]
        tokens = list("".join([*lines, "assistant:"]).encode())
        for _ in range(length):
            tokens.append(ord("a") + int(logits_after(tokens)[ord("a") : ord("z") + 1].argmax()))
        return bytes(tokens[-length:]).decode()


@pytest.fixture(scope="session")
def jobs_client():
    return Jobs


@pytest.fixture(scope="module")
def fake_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fake")
    with pytest.MonkeyPatch.context() as monkeypatch:
        install_plugin(folder, monkeypatch, "faults", module="support.fault_plugin")
        yield write_tiny_model(folder / "tiny.gguf", context=10**5)


def _fake_server(model, home, *flags):
    flags = ("--model", model, *flags) if model else flags
    return Server("--backend", "slow", "--threads", 1, *flags, home=home)


@pytest.fixture
def serve(fake_model):
    """Starts a server of this test's own. All of them share one home."""
    with ExitStack() as stack:

        def start(*flags, model=fake_model):
            home = Path(os.environ["BOOSTER_HOME"])
            return Jobs(stack.enter_context(_fake_server(model, home, *flags)), home)

        yield start


@pytest.fixture(scope="module")
def fake(fake_model, tmp_path_factory):
    """A server with two sequences, for tests that leave it idle."""
    home = tmp_path_factory.mktemp("home")
    with _fake_server(fake_model, home, "--sequences", 2) as server:
        yield Jobs(server, home)


@pytest.fixture
def real_in_1k(smollm2):
    """The real model, with room to expand to 2K, and each prompt in its log."""
    with Server("--model", smollm2, "--context", "1K", "--cache-tokens", "2K", "--debug") as server:
        yield Jobs(server, Path(os.environ["BOOSTER_HOME"]))


@pytest.fixture
def real(server, smollm2_home):
    return Jobs(server, smollm2_home)
