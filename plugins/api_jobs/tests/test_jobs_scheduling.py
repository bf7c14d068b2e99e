"""Queues, stops, deadlines and retention."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.server import wait_until


def test_jobs_run_together_and_show_in_the_load(fake):
    first = fake.endless()
    assert fake.call("GET", "/health")[1]["cpuLoad"] == 50
    second = fake.endless()
    assert fake.call("GET", "/health")[1]["cpuLoad"] == 100
    fake.stop(first)
    fake.stop(second)


def test_stopping_a_job_frees_its_sequence(fake):
    fake.stop(fake.endless())
    wait_until(lambda: fake.server.stats()["running"] == 0, 10)


def test_a_backlog_stays_out_of_the_engine(fake):
    running = [fake.endless(), fake.endless()]
    backlog = [fake.post() for _ in range(10)]
    assert fake.call("GET", f"/jobs/status/{backlog[0]}")[1] == {"status": "queued"}
    assert fake.server.stats()["waiting"] == 0
    for job_id in running:
        fake.stop(job_id)
    assert {fake.ended(job_id)["status"] for job_id in backlog} == {"finished"}


def test_a_sessions_backlog_takes_turns_with_other_jobs(fake):
    blocker, first = fake.endless(), fake.endless(session="busy")
    second, other = fake.post(session="busy", max_tokens=None), fake.post()
    fake.stop(first)
    assert fake.ended(other)["status"] == "finished"
    fake.stop(second)
    fake.stop(blocker)


def test_a_duplicate_id_leaves_a_running_job_alone(fake):
    job_id = fake.post("first", max_tokens=100)
    wait_until(lambda: fake.get(job_id)["output"])
    status, answer = fake.call("POST", "/jobs", {"id": job_id.upper(), "prompt": "second"})
    assert (status, "is taken" in answer["error"]) == (400, True)
    job = fake.ended(job_id)
    assert (job["prompt"], job["output"]) == ("first", fake.expected("first", length=100))


def test_of_duplicates_posted_at_once_one_is_taken(fake):
    job_id = str(uuid.uuid4())

    def post(prompt):
        return fake.call("POST", "/jobs", {"id": job_id, "prompt": prompt, "max_tokens": 1})[0]

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(post, "abcdefgh"))
    assert sorted(statuses) == [200] + [400] * 7
    assert fake.ended(job_id)["prompt"] == "abcdefgh"[statuses.index(200)]


def test_a_failed_job_is_stopped_and_says_why(fake):
    job = fake.run(sampler="broken", temperature=None)
    assert (job["status"], job["reason"]) == ("stopped", "failed")
    assert "chose 1000000" in job["error"]


def test_a_post_whose_client_hangs_up_is_lost_whole_or_runs(fake):
    for at in range(30):
        posted = {"id": str(uuid.uuid4()), "prompt": "Hi", "max_tokens": 1}
        connection = fake.server.send("POST", "/jobs", posted)
        time.sleep(at / 10_000)
        connection.close()
        if fake.call("GET", f"/jobs/{posted['id']}")[0] != 404:
            assert fake.ended(posted["id"])["status"] == "finished"


def test_a_delete_whose_client_hangs_up_stops_the_work_if_it_stops_the_job(fake):
    for at in range(15):
        job_id = fake.endless()
        connection = fake.server.send("DELETE", f"/jobs/{job_id}")
        time.sleep(at / 5_000)
        connection.close()
        if fake.get(job_id)["status"] != "stopped":
            fake.call("DELETE", f"/jobs/{job_id}")
        wait_until(lambda: fake.server.stats()["running"] == 0, 10)


def test_the_deadline_drops_only_jobs_that_have_not_started(serve):
    jobs = serve("--sequences", 1, "--deadline", 1)
    running = jobs.endless()
    late = jobs.run()
    assert (late["status"], late["reason"], late["output"]) == ("stopped", "deadline", "")
    assert jobs.get(running)["status"] == "processing"


def test_the_deadline_takes_a_job_out_of_the_engines_queue(serve):
    jobs = serve("--sequences", 1, "--deadline", 1)
    other = jobs.server.send("POST", "/v1/completions", {"prompt": "a"})
    try:
        wait_until(lambda: jobs.server.stats()["running"] == 1)
        assert jobs.run()["reason"] == "deadline"
        wait_until(lambda: jobs.server.stats()["waiting"] == 0, 10)
    finally:
        other.close()


def test_retention_deletes_ended_jobs_only(serve, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("frontends: {jobs: {retention_s: '1'}}")
    jobs = serve("--config", config)
    running = jobs.endless()
    ended = jobs.post()
    wait_until(lambda: jobs.call("GET", f"/jobs/{ended}")[0] == 404, 30)
    assert jobs.get(running)["status"] == "processing"


def test_ignore_accepts_any_id_that_fits_in_a_path(serve):
    jobs = serve("--ignore")
    assert jobs.run("lower", id="job")["prompt"] == "lower"
    assert jobs.run("upper", id="JOB")["prompt"] == "upper"
    assert jobs.call("POST", "/jobs", {"id": "a/b", "prompt": "Hi"})[0] == 400


@pytest.fixture
def two_models(serve, fake_model, tmp_path):
    """The default model in two pods and another in one, each pod with one sequence."""
    config = tmp_path / "config.yaml"
    config.write_text(
        f"models: {{a: {{path: '{fake_model}'}}, b: {{path: '{fake_model}'}}}}\n"
        "pods: {a1: {model: a}, a2: {model: a}, b1: {model: b}}"
    )
    return serve("--config", config, "--sequences", 1, model=None)


def test_a_backlog_fills_its_models_pods_and_blocks_no_other_model(two_models):
    jobs = two_models
    jobs.endless(model="a")
    jobs.endless(model="a")
    backlog = jobs.post(model="a")
    assert jobs.run(model="b")["status"] == "finished"
    assert jobs.get(backlog)["status"] == "queued"
