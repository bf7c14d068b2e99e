"""Text that was deleted, or was never to be stored, is nowhere in the home: a canary test."""

import json
import os
import random
import string
import struct
import uuid

import pytest

from support.server import Server, booster, wait_until
from support.tiny_models import write_tiny_model

SYSTEM = "You are a careful assistant who answers in one short sentence. " * 4
WINDOW = 6  # tokens; a canary may be cut between two files


class Canary:
    """A random text, and the ways in which a file could hold it."""

    def __init__(self, server, folder, name):
        self.name, self._folder = name, folder
        letters = random.Random(name).choices(string.ascii_lowercase, k=48)
        self.text = "".join(letters)
        ids = server.call("POST", "/tokenize", {"content": self.text})[1]["tokens"]
        runs = [ids[at : at + WINDOW] for at in range(1, len(ids) - WINDOW, WINDOW)]
        self._forms = {
            "bytes": [self.text[at : at + 12].encode() for at in range(0, 48, 12)],
            "ids": [struct.pack(f"<{WINDOW}i", *run) for run in runs]
            + [json.dumps(run, separators=(",", ""))[1:-1].encode() for run in runs],
        }

    def found(self):
        """The forms in which some file holds it."""
        forms = set()
        for path in self._folder.rglob("*"):
            if path.suffix != ".gguf" and (data := read(path)):
                forms |= {
                    form for form, bits in self._forms.items() if any(b in data for b in bits)
                }
        return forms

    def wait_for(self, *forms):
        wait_until(lambda: self.found() == set(forms), 30)


def read(path):
    try:
        return path.read_bytes()
    except (FileNotFoundError, IsADirectoryError):
        return b""


@pytest.fixture
def home(smollm2, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", str(tmp_path / "home"))
    assert booster("pull", smollm2, "--name", "small").returncode == 0
    return tmp_path / "home"


def serve(*flags):
    return Server("--model", "small", "--context", 512, "--predict", 4, *flags)


def ok(server, method, path, body=None):
    status, reply = server.call(method, path, body)
    assert status == 200, reply
    return reply


def chat(server, text, **fields):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    usage = ok(server, "POST", "/v1/chat/completions", {"messages": messages, **fields})["usage"]
    return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]


def respond(server, text, **fields):
    body = {"instructions": SYSTEM, "input": text, **fields}
    return ok(server, "POST", "/v1/responses", body)["id"]


def run_job(server, text, **fields):
    job = str(uuid.uuid4())
    ok(server, "POST", "/jobs", {"id": job, "prompt": text, "system": SYSTEM, **fields})
    wait_until(
        lambda: server.call("GET", f"/jobs/{job}")[1].get("status", "finished") == "finished"
    )
    return job


def test_what_is_deleted_or_not_to_be_stored_is_gone_and_the_rest_stays_fast(home):
    with serve("--log", home / "log") as server:
        names = ["response", "first turn", "job", "session", "private chat", "private response"]
        canaries = [Canary(server, home, name) for name in names]
        response, first_turn, job, session, private_chat, private_response = canaries
        kept = Canary(server, home, "kept")

        # This one saves the system text, which all the others share.
        response_id = respond(server, response.text)
        response.wait_for("bytes", "ids")
        chat(server, private_chat.text, store=False)
        respond(server, private_response.text, store=False)
        assert chat(server, private_chat.text, store=False) == 1
        chat(server, kept.text)
        kept.wait_for("ids")
        ok(server, "DELETE", f"/v1/responses/{response_id}")
        assert not response.found()
        assert chat(server, response.text, store=False) > 20  # and it has left memory too

        first_id = respond(server, first_turn.text)
        respond(server, "And then?", previous_response_id=first_id)
        first_turn.wait_for("bytes", "ids")
        ok(server, "DELETE", f"/v1/responses/{first_id}")
        assert not first_turn.found()

        job_id = run_job(server, job.text)
        job.wait_for("bytes", "ids")
        ok(server, "POST", "/jobs/erase", {"id": job_id})
        assert not job.found()

        run_job(server, session.text, session="diary")
        run_job(server, "And then?", session="diary")
        session.wait_for("bytes", "ids")
        ok(server, "POST", "/jobs/erase", {"session": "diary"})
        assert not session.found()
    assert [canary.name for canary in canaries if canary.found()] == []

    config = {"frontends": {"jobs": {"retention_s": 2}, "openai": {"retention_s": 2}}}
    (file := home.with_name("config.yaml")).write_text(json.dumps(config))
    with serve("--config", file, "--max-sessions", 1) as server:
        assert chat(server, kept.text) == 1
        job, session, response = canaries = [Canary(server, home, f"old {n}") for n in range(3)]
        run_job(server, job.text)
        job.wait_for("bytes", "ids")
        run_job(server, session.text, session="old")
        session.wait_for("bytes", "ids")
        respond(server, response.text)
        response.wait_for("bytes", "ids")
        run_job(server, "Hello!", session="new")
        for canary in canaries:
            canary.wait_for()
    assert [canary.name for canary in canaries if canary.found()] == []
    assert kept.found() == {"ids"}


@pytest.fixture
def two_names(tiny, tmp_path):
    """Two stored models that share one worker, and a server that saves in a swap folder."""
    for name in ("one", "two"):
        assert booster("pull", tiny, "--name", name).returncode == 0
    return lambda *flags: Server("--swap", tmp_path / "swap", "--backend", "llamacpp", *flags)


def say(server, folder, model, name):
    canary = Canary(server, folder, name)
    body = {"model": model, "prompt": canary.text, "max_tokens": 2}
    ok(server, "POST", "/v1/completions", body)
    canary.wait_for("ids")
    return canary


def test_removing_a_model_erases_its_prompts_and_clearing_erases_all(two_names, tmp_path):
    with two_names() as server:
        one, two = (say(server, tmp_path, name, name) for name in ("one", "two"))
        assert booster("rm", "one").returncode == 0
        assert (one.found(), two.found()) == (set(), {"ids"})
        cleared = booster("cache", "clear").stdout
        assert (str(tmp_path / "swap") in cleared, two.found()) == (True, set())
        later = say(server, tmp_path, "two", "later")
        assert server.fetch("DELETE", "/api/delete", {"model": "two"})[0] == 200
        assert not later.found()
    assert [canary.name for canary in (one, two, later) if canary.found()] == []


def test_a_deletion_reaches_what_another_server_has_not_saved_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", str(tmp_path))
    hybrid = write_tiny_model(tmp_path / "hybrid.gguf", "jamba")  # it saves only at its end
    with Server("--model", hybrid) as first, Server() as second:
        deleted, kept = (Canary(first, tmp_path, name) for name in ("deleted", "kept"))
        replies = [
            ok(first, "POST", "/v1/responses", {"input": canary.text, "max_output_tokens": 16})
            for canary in (deleted, kept)
        ]
        ok(second, "DELETE", f"/v1/responses/{replies[0]['id']}")
    assert (deleted.found(), kept.found()) == (set(), {"bytes", "ids"})


def test_prefixes_expire_with_no_model_loaded_and_a_cap_of_0_erases_them(two_names, tmp_path):
    with two_names() as server:
        old = say(server, tmp_path, "one", "old")
        aged = list(tmp_path.glob("swap/prefixes/*/*"))
        recent = say(server, tmp_path, "one", "recent")
    for path in aged:
        os.utime(path, (path.stat().st_mtime - 8 * 86400,) * 2)
    with Server():  # which no longer has that swap folder
        old.wait_for()
        assert recent.found()
    with two_names("--prefix-disk-mb", 0):
        assert not recent.found()
