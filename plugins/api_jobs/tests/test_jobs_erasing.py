"""Erasing through the API, on a running server."""

import sqlite3
import uuid
from contextlib import closing

import pytest

from support.server import wait_until


@pytest.fixture
def secret():
    return f"secret-{uuid.uuid4().hex}"


def is_in_files(jobs, text):
    return any(text.encode() in path.read_bytes() for path in jobs.home.glob("jobs-*"))


def is_gone(jobs, job_id):
    return jobs.call("GET", f"/jobs/{job_id}")[0] == 404


def test_an_erased_job_is_gone_from_the_files_and_its_id_is_free(fake, secret):
    job = fake.run(secret, system=secret, stop=secret, max_tokens=20)
    assert is_in_files(fake, secret)
    fake.erase(id=job["id"].upper())
    assert is_gone(fake, job["id"])
    assert not is_in_files(fake, secret)
    assert not is_in_files(fake, job["output"])
    assert fake.run(id=job["id"])["output"] == fake.expected("Hi")


def test_an_erased_turn_leaves_its_session(fake, secret):
    first, second, third = (fake.run(text, session="gap") for text in ("one", secret, "three"))
    fake.erase(id=second["id"])
    assert not is_in_files(fake, secret)
    expected = fake.expected("one", first["output"], "three", third["output"], "four")
    assert fake.run("four", session="gap")["output"] == expected


def test_a_running_turn_starts_again_without_the_erased_one(fake, secret):
    first = fake.run(secret, session="again")
    second = fake.endless(session="again", max_tokens=150)
    fake.erase(id=first["id"])
    assert fake.ended(second)["output"] == fake.expected("Hi", length=150)


def test_erasing_a_running_turn_lets_the_next_one_run(fake, secret):
    running, queued = fake.endless(prompt=secret, session="next"), fake.post(session="next")
    fake.erase(id=running)
    assert fake.ended(queued)["output"] == fake.expected("Hi")
    assert is_gone(fake, running)
    assert not is_in_files(fake, secret)


def test_an_erased_session_takes_all_its_jobs_along(fake, secret):
    name, other = "a/b\n", fake.run(session="a/b")
    ids = [fake.run(secret, session=name, system=secret)["id"], fake.endless(session=name)]
    ids.append(fake.post(secret, session=name))
    fake.erase(session=name)
    assert all(is_gone(fake, job_id) for job_id in ids)
    assert not is_in_files(fake, secret)
    assert fake.get(other["id"]) == other
    assert fake.run(session=name)["output"] == fake.expected("Hi")
    wait_until(lambda: fake.call("GET", "/health")[1]["cpuLoad"] == 0, 30)


@pytest.mark.long
def test_an_erasure_that_a_backup_holds_up_says_so_and_goes_on(fake, secret):
    job_id = fake.run(secret)["id"]
    with closing(sqlite3.connect(fake.database)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM jobs").fetchall()
        for _ in range(2):
            status, answer = fake.call("POST", "/jobs/erase", {"id": job_id})
            assert (status, "another program is reading" in answer["error"]) == (503, True)
        assert fake.run()["status"] == "finished"
    wait_until(lambda: not is_in_files(fake, secret), 30)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 400, "give either"),
        ({"id": "a", "session": "b"}, 400, "give either"),
        ({"sesion": "a"}, 400, "sesion"),
        ({"id": 7}, 400, "id: should be"),
        ({"ID": "nonesuch"}, 404, "there is no job"),
        ({"session": "nonesuch"}, 404, "there is no session"),
    ],
)
def test_a_bad_erasure_is_refused(fake, body, status, words):
    got, answer = fake.call("POST", "/jobs/erase", body)
    assert (got, words in answer["error"]) == (status, True)
