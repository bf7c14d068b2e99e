import random

import pytest

from booster_cache_prefixes.store import Store
from support.fake_backend import (
    END,
    CheckpointingFakeBackend,
    ForkingFakeBackend,
    FullFakeBackend,
    PlainFakeBackend,
    SavingFakeBackend,
)
from support.scheduling import Job, Oracle, make, run

KINDS = [
    PlainFakeBackend,
    ForkingFakeBackend,
    SavingFakeBackend,
    FullFakeBackend,
    CheckpointingFakeBackend,
]


def random_traffic(seed):
    rng = random.Random(seed)
    context = rng.choice([24, 64, 160])
    kind = rng.choice(KINDS)
    scheduler, backend = make(
        kind,
        rng.choice(["anywhere", "anywhere", "recurrent", "blocks", "never"]),
        drafters=rng.choice([{}, {"oracle": Oracle(rng.choice([0.5, 0.9]))}]),
        store=Store("", rng.choice([500, 10**6]), None) if kind.save else None,
        context=context,
        cache_tokens=int(context * rng.choice([1, 1.3, 2, 10])),
        sequences=rng.choice([1, 2, 8, 12]),
        batch_tokens=rng.choice([1, 3, 16, 128]),
    )
    jobs, cancelled = [], {}
    for request in range(rng.randint(5, 25)):
        earlier = rng.choice(jobs).tokens if jobs else []
        prompt = rng.choice([[], earlier, earlier[: rng.randint(0, len(earlier))]])
        prompt = (prompt + rng.choices([0, 1, 2, END], k=rng.randint(not prompt, context // 2)))[
            : context - 1
        ]
        tenant, seeded = rng.choice("aab"), rng.random() < 0.2
        for _ in range(rng.choice([1, 1, 3])):
            jobs.append(Job(prompt, rng.randint(1, context - len(prompt)), tenant, request, seeded))
            scheduler.submit(jobs[-1])
        for _ in range(rng.choice([0, 0, 1, 5, 40, 200])):
            scheduler.step()
        if scheduler.cache.store:
            scheduler.cache.store.save_ahead(busy=False)
        if rng.random() < 0.25:
            victim = rng.choice(jobs)
            scheduler.cancel(victim.request)
            cancelled |= {
                job: job.output
                for job in jobs
                if job.request == victim.request and job not in cancelled
            }
    run(scheduler)
    return jobs, cancelled, backend, scheduler


@pytest.mark.parametrize(
    "seed", [*range(80), *(pytest.param(n, marks=pytest.mark.long) for n in range(80, 300))]
)
def test_any_mix_of_arrivals_cancellations_and_pressure_gives_each_job_its_own_tokens(seed):
    jobs, cancelled, *_ = random_traffic(seed)
    for job in jobs:
        assert job.error is None
        if job in cancelled:
            assert job.output == cancelled[job] == job.alone()[: len(job.output)]
        else:
            assert job.output == job.alone()


def test_the_random_traffic_does_reach_pressure_reuse_drafts_and_cancellation():
    runs = [random_traffic(seed) for seed in range(40)]
    assert sum(backend.refusals > 0 for _, _, backend, _ in runs) >= 5
    assert sum(s.cache.restored_tokens > 0 for *_, s in runs) >= 5
    assert (
        sum(0 < s.speculator.accepted_tokens < s.speculator.drafted_tokens for *_, s in runs) >= 5
    )
    assert sum(bool(job.cached) for jobs, *_ in runs for job in jobs) >= 20
    assert any(0 < len(job.output) < job.count for _, cancelled, *_ in runs for job in cancelled)


def test_eight_sequences_share_one_forward_pass():
    scheduler, backend = make()
    run(scheduler, *(Job([n, n], count=10) for n in range(8)))
    assert [len(batch) for batch in backend.batches] == [8] * 10


@pytest.mark.parametrize(("token_s", "chunk"), [(1e-5, 511), (0.0025, 99), (1, 64)])
def test_a_long_prompt_comes_in_chunks_that_keep_streams_moving(token_s, chunk):
    scheduler, backend = make(batch_tokens=512, context=3000)
    backend.step_s = lambda tokens: token_s * tokens
    stream, long = Job([1], count=200), Job([2] * 2000, count=1)
    scheduler.submit(stream)
    scheduler.step()
    scheduler.submit(long)
    while not long.output:
        scheduler.step()
    assert len(stream.output) == len(backend.batches)
    assert {len(batch[1].tokens) for batch in backend.batches[2:-2]} <= {chunk - 1, chunk}


def test_a_short_prompt_does_not_wait_behind_a_long_one():
    scheduler, _ = make()
    long, short = Job([1] * 900), Job([2] * 20)
    scheduler.submit(long)
    scheduler.submit(short)
    scheduler.step()
    assert len(short.output) == 1


def test_a_flood_of_short_prompts_does_not_starve_a_long_one():
    scheduler, _ = make()
    long = Job([255] * 320, count=1)
    scheduler.submit(long)
    for n in range(200):
        scheduler.submit(Job([n] * 30, count=1))
    for _ in range(25):
        scheduler.step()
    assert long.output


@pytest.mark.parametrize("kind", [PlainFakeBackend, ForkingFakeBackend])
@pytest.mark.parametrize("rewind", ["anywhere", "recurrent"])
def test_the_next_turn_computes_only_what_is_new(kind, rewind):
    scheduler, _ = make(kind, rewind)
    run(scheduler, first := Job(range(50)))
    run(scheduler, second := Job([*first.tokens, 7, 7]))
    assert second.cached == len(first.tokens) - 1


def test_a_repeated_prompt_computes_its_last_token_again():
    scheduler, _ = make()
    run(scheduler, Job(range(50)))
    run(scheduler, again := Job(range(50)))
    assert again.cached == 49


@pytest.mark.parametrize("kind", [PlainFakeBackend, ForkingFakeBackend])
def test_conversations_with_one_system_text_do_not_evict_each_other(kind):
    scheduler, _ = make(kind)
    run(scheduler, a := Job([9] * 10 + [1] * 50))
    run(scheduler, Job([9] * 10 + [2] * 50))
    run(scheduler, a_again := Job([*a.tokens, 3]))
    assert a_again.cached == len(a.tokens) - 1


def test_a_prefix_that_arrives_many_times_at_once_is_computed_once():
    scheduler, _ = make(cache_tokens=1000)
    run(scheduler, *(Job([9] * 900 + [n], count=1) for n in range(8)))
    assert scheduler.computed_tokens == 900 + 8


def test_prompts_are_compared_a_few_times_each_however_many_choices_end(monkeypatch):
    compared = []
    monkeypatch.setattr(
        "booster_core._worker.scheduler.common_prefix", lambda a, b: compared.append(1) or 100
    )
    scheduler, _ = make(sequences=64, cache_tokens=3000, batch_tokens=128)
    run(scheduler, *(Job([9] * 100, count=1 + n // 8) for n in range(64)))
    assert len(compared) < 2 * 64


def test_tenants_share_no_cache():
    scheduler, _ = make()
    run(scheduler, Job(range(50), tenant="a"))
    run(scheduler, other := Job(range(50), tenant="b"))
    assert other.cached == 0


def test_a_cancelled_job_is_in_no_later_batch():
    scheduler, backend = make()
    scheduler.submit(job := Job([1] * 500))
    scheduler.step()
    scheduler.cancel(job)
    scheduler.step()
    assert len(backend.batches) == 1
    assert scheduler.running == 0


def order_of_service(jobs):
    scheduler, backend = make(sequences=1)
    run(scheduler, *jobs)
    return [batch[0].tokens[0] for batch in backend.batches]


def test_requests_start_in_order_of_arrival():
    assert order_of_service([Job([n], 1) for n in range(5)]) == [0, 1, 2, 3, 4]


def test_tenants_take_turns():
    jobs = [Job([n], 1, "busy") for n in range(4)] + [Job([9], 1, "other")]
    assert order_of_service(jobs) == [0, 9, 1, 2, 3]


def test_a_request_for_many_choices_does_not_hold_up_the_next():
    jobs = [Job([1], 1, request="many") for _ in range(4)] + [Job([9], 1)]
    assert order_of_service(jobs) == [1, 9, 1, 1, 1]


def test_small_jobs_do_not_overtake_one_that_waits_for_room():
    scheduler, _ = make(context=100, cache_tokens=100)
    large, small = Job([2] * 90), Job([3])
    for job in (Job([1] * 50, count=20), large, small):
        scheduler.submit(job)
    while large.cached is None:
        assert small.cached is None
        scheduler.step()


def test_a_job_that_the_cache_can_never_hold_fails_alone():
    scheduler, _ = make(context=100, cache_tokens=20)
    run(scheduler, large := Job([1] * 50), small := Job([2]))
    assert "cannot hold 50 tokens" in str(large.error)
    assert small.output == small.alone()


def steps_until_it_answers(scheduler, job):
    for _ in range(12):
        scheduler.step()
    scheduler.submit(job)
    before = scheduler.steps
    while not job.output:
        scheduler.step()
    return scheduler.steps - before


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("limits", "others"),
    [
        ({"sequences": 16}, [("a", "many")] * 16),
        ({"sequences": 16}, [("a", n) for n in range(20)]),
        ({"sequences": 16}, [("b", "many")] * 16),
        ({"sequences": 3}, [(name, name) for name in "acd"]),
        ({"sequences": 1}, [("a", n) for n in range(3)]),
        ({"context": 250, "cache_tokens": 250}, [("a", n) for n in range(8)]),
    ],
    ids=["choices", "requests", "its own choices", "one each", "one sequence", "a full cache"],
)
def test_who_has_nothing_running_starts_at_once(kind, limits, others):
    scheduler, _ = make(kind, **limits)
    long = [Job([n] * 8, 100, name, request) for n, (name, request) in enumerate(others)]
    for job in long:
        scheduler.submit(job)
    assert steps_until_it_answers(scheduler, short := Job([201] * 40, 1, "b")) <= 4
    run(scheduler)
    assert all(job.output == job.alone() for job in (short, *long))


def test_a_tenants_own_requests_are_not_paused_for_its_later_ones():
    scheduler, _ = make(sequences=2)
    for n in range(2):
        scheduler.submit(Job([n], 100))
    assert steps_until_it_answers(scheduler, Job([9], 1)) > 80


def test_two_long_answers_take_turns_on_one_sequence_and_mostly_write():
    scheduler, backend = make(PlainFakeBackend, sequences=1, context=1200)
    jobs = [Job([n] * 300, 900, name) for n, name in enumerate("ab")]
    for job in jobs:
        scheduler.submit(job)
    while max(len(job.output) for job in jobs) < 900:
        scheduler.step()
    assert min(len(job.output) for job in jobs) > 300
    run(scheduler)
    alone, reference = make(PlainFakeBackend, sequences=1, context=1200)
    run(alone, *(Job(job.prompt, 900) for job in jobs))
    assert backend.clock() < 1.6 * reference.clock()


def test_a_stream_of_newcomers_does_not_starve_a_long_answer():
    scheduler, _ = make(PlainFakeBackend, sequences=1)
    scheduler.submit(long := Job([1] * 300, 100, "a"))
    newcomer = None
    for step in range(20_000):
        if newcomer is None or len(newcomer.output) == newcomer.count:
            scheduler.submit(newcomer := Job([2], 3, str(step)))
        scheduler.step()
        if len(long.output) == 100:
            break
    assert long.output == long.alone()


def test_choices_are_not_paused_for_a_request_that_would_not_fit_anyway():
    scheduler, _ = make(sequences=8, context=1000, cache_tokens=1000)
    choices = [Job([1] * 500, 40, request="many") for _ in range(8)]
    for job in choices:
        scheduler.submit(job)
    scheduler.step()
    scheduler.submit(Job([2] * 600))
    for _ in range(60):
        scheduler.step()
    assert all(len(job.output) == 40 for job in choices)
