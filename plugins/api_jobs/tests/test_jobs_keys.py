"""Each key has jobs, sessions and limits of its own."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.server import Server, wait_until

KEYS = {name: f"the-long-secret-of-{name}" for name in ("a", "b")}
FLAGS = [flag for name, key in KEYS.items() for flag in ("--api-key", f"{name}:{key}")]
MOST = 12


@pytest.fixture(scope="module")
def clients(fake_model, tmp_path_factory, jobs_client):
    """Of one server with two sequences. Each test leaves it idle."""
    home = tmp_path_factory.mktemp("home")
    config = home / "config.yaml"
    config.write_text(f"frontends: {{jobs: {{max_unfinished: {MOST}, max_sessions: 2}}}}")
    flags = ("--backend", "slow", "--model", fake_model, "--sequences", 2, "--config", config)
    with Server(*flags, *FLAGS, home=home) as server:
        yield [jobs_client(server, home, key) for key in KEYS.values()]


@pytest.mark.parametrize("route", ["GET /jobs", "GET /jobs/status", "DELETE /jobs"])
def test_anothers_job_looks_like_no_job(clients, route):
    a, b = clients
    job_id = str(uuid.uuid4())
    before = b.call(*f"{route}/{job_id}".split())
    a.endless(id=job_id)
    assert b.call(*f"{route}/{job_id}".split()) == before
    assert (before[0], a.get(job_id)["status"]) == (404, "processing")
    a.stop(job_id)


def test_a_key_lists_only_its_own(clients):
    jobs = [client.run(session="listed")["id"] for client in clients]
    for client, own, other in zip(clients, jobs, reversed(jobs), strict=True):
        for query in ("limit=100", "session=listed"):
            listed = [job["id"] for job in client.call("GET", f"/jobs?{query}")[1]["jobs"]]
            assert (listed[0], other in listed) == (own, False)


def test_a_key_erases_only_its_own(clients):
    a, b = clients
    job = a.run(session="own")
    for what in ({"id": job["id"]}, {"session": "own"}):
        assert b.call("POST", "/jobs/erase", what)[0] == 404
    assert a.get(job["id"]) == job


def test_a_revoked_keys_queued_jobs_wait_until_it_is_back(serve, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text(both := "\n".join(f"{name}:{key}" for name, key in KEYS.items()))
    flags = ("--api-key-file", keys, "--sequences", 1)
    a, b = map(serve(*flags).with_key, KEYS.values())
    running, queued = a.endless(max_tokens=400), [a.post(), a.post()]
    (worker := a.worker()).suspend()  # so that the first job outlasts the key
    keys.write_text(f"b:{KEYS['b']}")
    wait_until(lambda: a.call("GET", f"/jobs/{running}")[0] == 401, 30)
    worker.resume()
    wait_until(lambda: b.query("SELECT 1 FROM jobs WHERE ended IS NOT NULL"), 60)
    b.run()
    started = "SELECT 1 FROM jobs WHERE tenant = 'a' AND number > 1 AND started IS NOT NULL"
    assert not b.query(started)
    b.kill()
    a, b = map(serve(*flags).with_key, KEYS.values())
    b.run()
    assert not b.query(started)
    assert b.server.log.count("no key is named 'a'") == 1
    keys.write_text(both)
    wait_until(lambda: a.call("GET", f"/jobs/{queued[0]}")[0] == 200, 30)
    assert [a.ended(job_id)["output"] for job_id in queued] == [a.expected("Hi")] * 2
    assert a.get(running)["status"] == "finished"


def test_one_id_under_two_keys_is_two_jobs(clients):
    a, b = clients
    job_id = a.endless(prompt="mine")
    assert b.run("yours", id=job_id)["output"] == b.expected("yours")
    assert (a.get(job_id)["prompt"], a.get(job_id)["status"]) == ("mine", "processing")
    a.stop(job_id)


def test_one_name_under_two_keys_is_two_sessions(clients):
    a, b = clients
    secret = a.run("secret", session="s", system="Hush.")["output"]
    running = a.endless(session="s")
    hello = b.run("hello", session="s")["output"]
    a.stop(running)
    assert hello == b.expected("hello")
    assert b.run("on", session="s")["output"] == b.expected("hello", hello, "on")
    assert a.run("on", session="s")["output"] == a.expected("secret", secret, "on", system="Hush.")


def test_a_jobs_prefix_is_cached_for_its_key_alone(clients):
    a, b = clients
    prompt = "A long text that nobody has sent before. " * 5
    a.run(prompt)
    chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 1}
    usage = a.call("POST", "/v1/chat/completions", chat)[1]["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > len(prompt)
    assert b.run(prompt)["usage"]["cached_tokens"] <= len("user: ")


def test_max_sessions_counts_for_each_key(clients):
    a, b = clients
    first = a.run("one", session="kept")["output"]
    for session in "wxyz":
        b.run(session=session)
    assert a.run("two", session="kept")["output"] == a.expected("one", first, "two")
    assert b.query("SELECT name FROM sessions WHERE tenant = 'b' ORDER BY name") == [("y",), ("z",)]


def test_a_job_goes_ahead_of_another_keys_backlog(clients):
    a, b = clients
    running = [a.endless(), a.endless()]
    backlog = [a.post(max_tokens=None) for _ in range(8)]
    job_id = b.post()
    assert b.ended(job_id)["status"] == "finished"
    for job_id in [*reversed(backlog), *running]:
        a.stop(job_id)


def test_a_key_with_too_many_unfinished_jobs_is_refused_until_one_ends(clients):
    a, b = clients
    bodies = [{"id": str(uuid.uuid4()), "prompt": "Hi"} for _ in range(MOST + 4)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        statuses = list(pool.map(lambda body: a.call("POST", "/jobs", body)[0], bodies))
    assert sorted(statuses) == [200] * MOST + [429] * 4
    refused = bodies[statuses.index(429)]
    with closing(a.server.send("POST", "/jobs", refused, a.headers)) as connection:
        response = connection.getresponse()
        assert (response.status, response.getheader("retry-after")) == (429, "5")
        assert "max_unfinished" in json.load(response)["error"]
    others = b.post()
    taken = [body["id"] for body, status in zip(bodies, statuses, strict=True) if status == 200]
    a.stop(taken.pop())
    for job_id in [a.post(id=refused["id"], max_tokens=None), *taken]:
        a.stop(job_id)
    assert b.ended(others)["status"] == "finished"


def test_a_job_is_held_to_the_servers_limits(clients):
    body = {"id": str(uuid.uuid4()), "prompt": "Hi", "stop": [str(n) for n in range(65)]}
    status, answer = clients[0].call("POST", "/jobs", body)
    assert (status, "--limit stop_strings" in answer["error"]) == (400, True)
