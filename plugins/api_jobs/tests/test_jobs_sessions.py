"""Sessions. The fake backend's answer shows whether it was given exactly the right history."""

import pytest

from support.server import wait_until

SYSTEM = "Keep the password marmalade."


def check_conversation(jobs, ids, system=None):
    texts = []
    for job in map(jobs.ended, ids):
        texts.append(job["prompt"])
        assert job["output"] == jobs.expected(*texts, system=system, length=len(job["output"]))
        assert job["status"] == "finished"
        texts.append(job["output"])
    return texts


def test_turns_posted_at_once_run_in_order(fake):
    check_conversation(fake, [fake.post(f"turn {at}", session="order") for at in range(10)])


def test_a_session_survives_a_kill_in_the_middle_of_a_turn(serve):
    jobs = serve()
    ids = [jobs.post("one", session="s", system=SYSTEM)]
    ids += [jobs.post("two", session="s", max_tokens=150), jobs.post("three", session="s")]
    wait_until(lambda: jobs.get(ids[1])["output"])
    jobs.kill()
    jobs = serve()
    texts = check_conversation(jobs, [*ids, jobs.post("four", session="s")], SYSTEM)
    assert jobs.query("SELECT content FROM messages ORDER BY position") == [(t,) for t in texts]


def test_a_stopped_turn_leaves_only_its_system_text(fake):
    fake.stop(fake.endless(session="stopped", system=SYSTEM))
    check_conversation(fake, [fake.post("next", session="stopped")], SYSTEM)


def test_a_failed_turn_leaves_nothing(fake):
    first = fake.post("one", session="failed")
    fake.post("two", session="failed", sampler="broken", temperature=None)
    check_conversation(fake, [first, fake.post("three", session="failed")])


def test_stopping_a_queued_turn_lets_no_later_one_overtake(fake):
    first = fake.endless(session="middle")
    second, third = fake.post(session="middle"), fake.post("third", session="middle")
    fake.stop(second)
    fake.run()
    assert fake.get(third)["status"] == "queued"
    fake.stop(first)
    check_conversation(fake, [third])


def test_a_new_system_text_holds_from_its_turn_on(fake):
    first = fake.post("one", session="new", system="old")
    second = fake.run("two", session="new", system="new")
    texts = check_conversation(fake, [first], "old")
    assert second["output"] == fake.expected(*texts, "two", system="new")


def test_past_max_sessions_the_least_recently_used_idle_one_is_forgotten(serve):
    jobs = serve("--max-sessions", 3)
    jobs.endless(session="busy")
    for session in "abac":
        jobs.run(session=session)
    assert sorted(jobs.query("SELECT name FROM sessions")) == [("a",), ("busy",), ("c",)]
    assert sorted(jobs.query("SELECT DISTINCT session FROM messages")) == [("a",), ("c",)]


def test_a_turn_can_ask_for_an_error_instead_of_trimming(serve):
    jobs = serve("--context", 64)
    turns = [jobs.run("a" * 20, session="s", overflow="error") for _ in range(2)]
    assert [turn["reason"] for turn in turns] == ["length", "failed"]
    assert "context" in turns[1]["error"]


@pytest.mark.parametrize(("overflow", "ceiling"), [("trim", 1024), (None, 2048)])
@pytest.mark.long
def test_200_turns_in_a_small_context_never_fail_or_lose_the_system_text(serve, overflow, ceiling):
    jobs = serve("--context", "1K", "--cache-tokens", "2K")
    ids = [jobs.post("turn 0", session="s", overflow=overflow, system=SYSTEM)]
    ids += [jobs.post(f"turn {at}", session="s", overflow=overflow) for at in range(1, 200)]
    turns = [jobs.ended(job_id) for job_id in ids]
    kept = []
    for turn in turns:
        kept = [*kept[turn["dropped_messages"] :], turn["prompt"]]
        assert (turn["status"], turn["output"]) == ("finished", jobs.expected(*kept, system=SYSTEM))
        kept.append(turn["output"])
    assert ceiling / 2 < max(turn["usage"]["prompt_tokens"] for turn in turns) < ceiling
    assert jobs.query("SELECT count(*) FROM messages") == [(400,)]


@pytest.mark.long
@pytest.mark.parametrize(("overflow", "ceiling"), [("trim", 1024), (None, 2048)])
def test_200_turns_on_a_real_model_keep_the_system_text_and_the_cache(
    real_in_1k, overflow, ceiling
):
    jobs, settings = real_in_1k, {"session": "s", "overflow": overflow, "max_tokens": 1}
    turns = [jobs.run("Hi", system=SYSTEM, **settings)]
    turns += [jobs.run(str(at), **settings) for at in range(199)]
    assert {turn["status"] for turn in turns} == {"finished"}
    prompts = {line.partition(" prompt '")[2] for line in jobs.server.log.splitlines()} - {""}
    assert len(prompts) == 200
    assert all(prompt.startswith(f"<|im_start|>system\\n{SYSTEM}") for prompt in prompts)
    assert any(turn["dropped_messages"] for turn in turns)
    sizes, cached = ([t["usage"][key] for t in turns] for key in ("prompt_tokens", "cached_tokens"))
    assert 0.9 * ceiling < max(sizes) < ceiling
    assert sum(cached) > 0.9 * sum(sizes)
