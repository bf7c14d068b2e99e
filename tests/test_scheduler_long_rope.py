"""The scheduler keeps apart what a LongRoPE model computed with its short and its long factors."""

import random

import pytest

from booster_cache_prefixes.store import Store
from support.fake_backend import CheckpointingFakeBackend, FullFakeBackend, PlainFakeBackend
from support.scheduling import Job, Oracle, make, run

SHORT_TOKENS = 60


def watch(backend):
    """Fail on a span whose factors are not those of its length, or of the tokens before it."""
    forward = backend.forward

    def checked(spans):
        for span in spans:
            if span.logits:
                assert span.long_rope == (span.start + len(span.tokens) > SHORT_TOKENS)
                assert span.long_rope == (
                    span.start + len(span.tokens) - span.logits >= SHORT_TOKENS
                )
        return forward(spans)

    backend.forward = checked


def prompt_of(length):
    return [3 + at % 50 for at in range(length)]


def test_an_answer_that_outgrows_the_short_factors_is_computed_again():
    scheduler, backend = make(short_rope_tokens=SHORT_TOKENS)
    run(scheduler, job := Job(prompt_of(55), count=10))
    spans = [(span.start, len(span.tokens), span.long_rope) for (span,) in backend.batches]
    assert spans[:6] == [(0, 55, False), *((at, 1, False) for at in range(55, 60))]
    assert spans[6:] == [(0, 61, True), *((at, 1, True) for at in range(61, 64))]
    assert job.output == job.alone()


@pytest.mark.parametrize("at_once", [False, True])
def test_only_prompts_of_one_kind_share_a_prefix(at_once):
    scheduler, _ = make(short_rope_tokens=SHORT_TOKENS)
    jobs = [Job(prompt_of(length), count=1) for length in (50, 100, 60, 61)]
    for group in [jobs] if at_once else [[job] for job in jobs]:
        run(scheduler, *group)
    assert [job.cached for job in jobs] == [0, 0, 50, 60]


@pytest.mark.parametrize("kind", [FullFakeBackend, PlainFakeBackend, CheckpointingFakeBackend])
def test_drafts_pauses_and_saved_prefixes_keep_to_the_right_factors(kind):
    rng = random.Random(0)
    recurrent = kind is CheckpointingFakeBackend
    scheduler, backend = make(
        kind,
        drafters={"oracle": Oracle()},
        store=None if kind is PlainFakeBackend else Store("model", 2**20, None),
        short_rope_tokens=SHORT_TOKENS,
        cache_tokens=200,
        draft_tokens=0 if recurrent else 16,
    )
    watch(backend)
    jobs = [Job(prompt_of(rng.randint(30, 80)), count=rng.randint(1, 40)) for _ in range(30)]
    run(scheduler, *jobs[:20])
    for job in jobs[20:]:
        run(scheduler, job)
    assert [job.output for job in jobs] == [job.alone() for job in jobs]
    assert recurrent or scheduler.speculator.accepted_tokens
