"""The choice of drafts, on a fake backend whose clock is simulated."""

import numpy as np
import pytest

from booster_cache_prefixes.store import Store
from booster_core import Drafter
from support.fake_backend import CheckpointingFakeBackend, FullFakeBackend
from support.scheduling import Job, Oracle, make, run


def took(drafter, streams=1, price=0.3, count=400):
    """The time that some answers take, where each further token adds `price` to a step."""
    scheduler, backend = make(drafters={"it": drafter} if drafter else {})
    backend.step_s = lambda tokens: 1 + price * (tokens - 1)
    if drafter:
        drafter.backend = backend
    run(scheduler, *(jobs := [Job([n], count) for n in range(streams)]))
    assert jobs[0].output == jobs[0].alone()
    return backend.now_s, scheduler.speculator


def test_right_guesses_save_steps():
    assert took(Oracle())[0] < took(None)[0] / 2.4


@pytest.mark.parametrize("streams", [1, 8])
@pytest.mark.parametrize("price", [0.02, 0.3, 1, 2])
@pytest.mark.parametrize("right", [0, 0.3, 0.6, 0.9])
def test_drafts_cost_next_to_nothing_when_they_do_not_pay(right, price, streams):
    count = 600 // streams**0.5
    with_drafts = took(Oracle(right, stated=0.7), streams, price, int(count))[0]
    assert with_drafts < 1.04 * took(None, streams, price, int(count))[0]


def test_drafts_are_longer_where_they_are_cheaper():
    cheap, dear = (took(Oracle(0.8, 0.8), price=price)[1] for price in (0.01, 0.5))
    assert cheap.drafted_tokens > 1.5 * dear.drafted_tokens > 0


@pytest.mark.parametrize("slow_step", range(2, 12))
def test_one_slow_step_does_not_shorten_drafts_for_good(slow_step):
    scheduler, backend = make(drafters={"it": Oracle(stated=0.99)})
    backend.step_s = lambda n: (n + 2) * (10 if len(backend.batches) == slow_step else 1)
    run(scheduler, Job([1], 300))
    assert len(backend.batches) < 40


def test_long_drafts_are_found_where_any_draft_costs_much_and_its_length_little():
    scheduler, backend = make(drafters={"it": Oracle(stated=0.95)})
    backend.step_s = lambda tokens: 1 if tokens == 1 else 3
    run(scheduler, Job([1], 600))
    assert backend.now_s < 200


def test_a_drafter_that_is_too_modest_is_found_out():
    assert took(Oracle(1, stated=0.1))[0] < took(None)[0] / 2


def test_load_shortens_drafts_to_none():
    assert took(Oracle(0.5, 0.5))[1].drafted_tokens > 100
    assert took(Oracle(0.5, 0.5), streams=8, count=100)[1].drafted_tokens < 40  # of 800


def test_one_streams_drafts_do_not_slow_another():
    class OnlyTheFirst(Oracle):
        def start(self, setup):
            return self if setup.prompt == [0] else None

    scheduler, backend = make(drafters={"it": OnlyTheFirst()})
    run(scheduler, Job([0], 100), Job([1], 100))
    assert max(len(span.tokens) for batch in backend.batches for span in batch) == 1


def test_guessing_stops_once_no_draft_could_be_taken():
    class AllButTheFirst(Oracle):
        def start(self, setup):
            return self if setup.prompt != [0] else Silent()

    class Silent(Oracle):
        def guess(self, tokens):
            return iter(())

    scheduler, _ = make(drafters={"it": (drafter := AllButTheFirst())})
    run(scheduler, *(Job([n], 50) for n in range(4)))
    assert drafter.asked == 0


class Costly(Oracle):
    def guess(self, tokens):
        for guess in super().guess(tokens):
            self.backend.now_s += self.cost
            yield guess


@pytest.mark.parametrize(("cost", "most"), [(0.05, 0.75), (0.8, 1.06), (5, 1.06)])
def test_a_drafter_that_takes_time_is_used_only_if_it_saves_more(cost, most):
    """It may waste 2% of the time, and 32 steps once."""
    drafter = Costly(0.8, 0.8)
    drafter.cost = cost
    assert took(drafter, count=900, price=0.2)[0] < most * took(None, count=900)[0]


def test_no_drafts_go_beside_a_prompt():
    scheduler, backend = make(drafters={"it": Oracle()})
    scheduler.submit(Job([1], 300))
    for _ in range(5):
        scheduler.step()
    run(scheduler, Job([2] * 500, 1))
    mixed = [batch for batch in backend.batches if len(batch) == 2]
    assert {len(batch[0].tokens) for batch in mixed} == {1}


def test_a_backend_that_cannot_take_tokens_back_gets_no_drafts():
    scheduler, _ = make(drafters={"it": (oracle := Oracle())}, draft_tokens=0)
    run(scheduler, Job([1], 50))
    assert oracle.asked == 0


@pytest.mark.parametrize("fault", ["start", "guess", "token", "chance", "finish"])
def test_a_faulty_drafter_is_dropped_and_costs_no_answer(fault, caplog):
    class Faulty(Drafter):
        def start(self, setup):
            assert fault != "start"
            return self

        def guess(self, tokens):
            assert fault != "guess"
            yield 10**6 if fault == "token" else 1, np.nan if fault == "chance" else 0.5

        def finish(self, tokens):
            assert fault != "finish"

    scheduler, _ = make(drafters={"it": Faulty()})
    run(scheduler, *(jobs := [Job([1], 20), Job([2], 20)]))
    assert [job.output for job in jobs] == [job.alone() for job in jobs]
    assert caplog.text.count("the drafter it failed") == 1


@pytest.mark.parametrize("kind", [FullFakeBackend, CheckpointingFakeBackend])
@pytest.mark.parametrize("choices", [1, 3])
def test_neither_timing_nor_earlier_work_shapes_a_seeded_answers_batches(kind, choices):
    prompt = [*range(100, 150), 256, 7, 7]

    def shapes(scheduler, backend):
        backend.batches.clear()
        run(scheduler, *(Job(prompt, 80, request=1, repeatable=True) for _ in range(choices)))
        batches = [[(s.start, len(s.tokens)) for s in batch] for batch in backend.batches]
        return [batch for batch in batches if batch[0][0] >= len(prompt) - 1]

    def fresh():
        return make(kind, drafters={"it": Oracle()}, store=Store("", 10**6, None))

    first = shapes(*fresh())
    assert max(length for batch in first for _, length in batch) > 1

    scheduler, backend = fresh()
    rng = np.random.default_rng(0)
    backend.step_s = lambda tokens: rng.random() * tokens**2
    for _ in range(3):
        run(scheduler, *(Job([n] * 9, 50) for n in range(9)))
        assert shapes(scheduler, backend) == first


@pytest.mark.parametrize("kind", [FullFakeBackend, CheckpointingFakeBackend])
def test_a_request_without_the_cache_neither_takes_a_prefix_nor_leaves_one(kind):
    scheduler, _ = make(kind, store=Store("", 10**6, None))

    def cached_tokens(*uses_cache):
        prompt = [*range(10, 70), 256, 7, 7]
        jobs = [Job(prompt, 20) for _ in uses_cache]
        for job, uses in zip(jobs, uses_cache, strict=True):
            job.uses_cache = uses
        run(scheduler, *jobs)
        assert [job.output for job in jobs] == [job.alone() for job in jobs]
        return [job.cached for job in jobs]

    assert cached_tokens(False, False) == [0, 0]
    assert not any(slot.tokens for slot in scheduler.cache.idle)
    assert cached_tokens(True, False) == [0, 0]
    assert cached_tokens(False) == [0]
    assert cached_tokens(True)[0] >= 60
