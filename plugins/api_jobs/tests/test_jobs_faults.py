"""Kills, crashes, and what can be wrong with the disk."""

import sqlite3
import stat
import time
import uuid
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from support.server import wait_until

# Spelt out, since a server that looked for another name would lose its users' jobs.
FILE = "jobs-default-37a8eec1.sqlite"
SECRET = "a-secret-that-is-long-enough"


@pytest.fixture
def database(tmp_path):
    return tmp_path / FILE


def refusal(jobs):
    """Why jobs are refused, by a server that still serves the other routes."""
    status, answer = jobs.call("POST", "/jobs", {"id": str(uuid.uuid4()), "prompt": "Hi"})
    assert (status, jobs.call("GET", "/health")[0]) == (503, 200)
    assert jobs.server.log.count(answer["error"]) == 1
    return answer["error"]


@pytest.mark.long
def test_200_acknowledged_jobs_outlive_three_kills(serve):
    prompts = {}
    for _ in range(3):
        jobs = serve("--sequences", 2)
        for _ in range(67 if prompts else 66):
            prompt = f"job {len(prompts)}"
            prompts[jobs.post(prompt, max_tokens=12)] = prompt
        jobs.kill()
        assert jobs.query("SELECT 1 FROM jobs WHERE ended IS NULL")
    jobs = serve()
    ends = [(job["status"], job["output"]) for job in map(jobs.ended, prompts)]
    assert len(ends) == 200
    assert ends == [("finished", jobs.expected(prompt, length=12)) for prompt in prompts.values()]


def test_after_a_kill_the_deadline_spares_the_job_that_had_started(serve):
    jobs = serve("--sequences", 1)
    started, waiting = jobs.endless(), jobs.post()
    jobs.kill()
    jobs = serve("--deadline", 0.001)
    assert jobs.ended(waiting)["reason"] == "deadline"
    wait_until(lambda: jobs.get(started)["status"] == "processing", 30)


def test_a_shutdown_leaves_a_running_job_queued(serve):
    jobs = serve()
    job_id = jobs.endless()
    jobs.server.process.terminate()
    assert jobs.server.process.wait(30) == 0
    jobs = serve()
    wait_until(lambda: jobs.get(job_id)["status"] == "processing", 30)


@pytest.mark.long
def test_no_job_starts_while_the_server_waits_for_other_answers(serve):
    jobs = serve("--sequences", 2, "--limit", "drain_s=60")
    endless = {"prompt": "a", "stream": True}
    with closing(jobs.server.send("POST", "/v1/completions", endless)) as connection:
        response = connection.getresponse()
        last = [jobs.post(max_tokens=150) for _ in range(4)][-1]
        jobs.server.process.terminate()
        wait_until(lambda: jobs.server.log.count("operation=job") == 2, 60)
        time.sleep(3)  # long enough for the other two
        assert jobs.server.log.count("operation=job") == 2
        response.close()
    assert jobs.server.process.wait(30) == 0
    assert serve().ended(last)["status"] == "finished"


def test_a_job_whose_worker_is_killed_runs_again(serve):
    jobs = serve()
    job_id = jobs.endless(max_tokens=150)
    jobs.worker().kill()
    assert jobs.ended(job_id)["output"] == jobs.expected("Hi", length=150)
    assert "it is started again" in jobs.server.log


@pytest.mark.long
def test_a_job_that_crashes_every_worker_fails_alone(serve, tmp_path):
    template = tmp_path / "template"
    template.write_text("{{ messages[-1].content }}")
    jobs = serve("--chat-template", template)
    innocent = jobs.endless(max_tokens=150)
    culprit = jobs.run("!")
    assert (culprit["status"], culprit["reason"]) == ("stopped", "failed")
    assert "gave up after 5 attempts" in culprit["error"]
    assert jobs.ended(innocent)["status"] == "finished"


@pytest.mark.long
def test_a_job_waits_for_a_model_that_cannot_restart(serve, fake_model, tmp_path):
    model = tmp_path / "model.gguf"
    model.write_bytes(fake_model.read_bytes())
    jobs = serve(model=model)
    job_id = jobs.endless(max_tokens=150)
    away = model.rename(tmp_path / "away")
    jobs.worker().kill()
    wait_until(lambda: jobs.server.log.count("could not be restarted") > 5, 60)
    away.rename(model)
    assert jobs.ended(job_id)["status"] == "finished"


@pytest.mark.long
def test_a_job_for_a_model_that_is_no_longer_served_says_so(serve, fake_model, tmp_path):
    jobs = serve("--sequences", 1)
    named, unnamed = jobs.endless(model="tiny"), jobs.post()
    jobs.kill()
    other = tmp_path / "other.gguf"
    other.write_bytes(fake_model.read_bytes())
    jobs = serve(model=other)
    assert "'tiny' was not found" in jobs.ended(named)["error"]
    assert jobs.ended(unnamed)["model"] == "other"


def test_writes_that_fail_refuse_new_jobs_and_lose_none(serve):
    jobs = serve()
    job_id = jobs.endless(max_tokens=100)
    server = psutil.Process(jobs.server.process.pid)
    limits = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (Path(f"{jobs.database}-wal").stat().st_size, limits[1]))
    assert "free disk space" in refusal(jobs)
    wait_until(lambda: len(jobs.get(job_id)["output"]) == 100)
    assert jobs.get(job_id)["status"] == "processing"
    server.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert jobs.ended(job_id)["output"] == jobs.expected("Hi", length=100)


@pytest.mark.long
def test_a_second_server_waits_for_the_database_and_takes_over(serve):
    first = serve()
    job_id = first.endless()
    second = serve()
    assert "another `id` or another `swap`" in refusal(second)
    first.kill()
    wait_until(lambda: second.call("GET", f"/jobs/{job_id}")[1].get("output"), 30)


def test_the_files_are_private_and_stay_in_the_folder_whatever_the_id(serve, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("id: ../../my server")
    serve("--config", config, "--swap", tmp_path / "swap").run()
    modes = {path.suffix: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("swap/*")}
    assert modes == dict.fromkeys([".sqlite", ".sqlite-wal", ".sqlite-shm", ".lock"], 0o600)


def test_an_unusable_folder_is_named(serve, tmp_path):
    (tmp_path / "file").touch()
    assert "swap cannot be used" in refusal(serve("--swap", tmp_path / "file" / "swap"))


def test_a_damaged_database_is_refused_and_untouched(serve, database):
    database.write_bytes(b"not a database\n" * 100)
    assert "is damaged" in refusal(serve("--swap", database.parent))
    assert database.read_bytes() == b"not a database\n" * 100


def test_a_newer_format_is_refused_and_untouched(serve, database):
    with closing(sqlite3.connect(database)) as db:
        db.executescript("CREATE TABLE later (a); PRAGMA user_version = 5")
    before = database.read_bytes()
    assert "has format 5" in refusal(serve("--swap", database.parent))
    assert database.read_bytes() == before


@pytest.mark.parametrize(
    ("version", "owner"), [(1, None), (1, "default"), (2, "a"), (3, "a"), (4, "a")]
)
def test_a_database_of_each_format_opens(serve, database, version, owner):
    with closing(sqlite3.connect(database)) as db:
        db.executescript(Path(__file__).with_name(f"format_{version}.sql").read_text())
        db.execute("UPDATE jobs SET ended = ? WHERE ended IS NOT NULL", (time.time(),))
        db.commit()
    flags = ("--api-key", f"{owner}:{SECRET}") if owner else ()
    jobs = serve("--swap", database.parent, *flags).with_key(SECRET)
    first = jobs.get("11111111-1111-4111-8111-111111111111")
    second = jobs.ended("22222222-2222-4222-8222-222222222222")
    assert (first["status"], first["output"]) == ("finished", "Hello.")
    assert second["output"] == jobs.expected("Hi", "Hello.", "And now?", system="Be brief.")
    listed = [job["id"] for job in jobs.call("GET", "/jobs")[1]["jobs"]]
    assert listed[-2:] == [second["id"], first["id"]]
    if version == 4:
        assert jobs.ended(listed[0])["output"] == jobs.expected("Hi", system="Be brief.")


@pytest.mark.long
def test_a_backup_of_a_running_server_can_be_served(serve, database):
    jobs = serve("--sequences", 1)
    done, running, queued = jobs.run(), jobs.endless(), jobs.post()
    with closing(sqlite3.connect(jobs.database)) as db:
        db.execute("VACUUM INTO ?", (str(database),))
    restored = serve("--swap", database.parent)
    restored.stop(running)
    assert restored.get(done["id"]) == done
    assert restored.ended(queued)["output"] == done["output"]
