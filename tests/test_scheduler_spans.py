"""The scheduler with tokens that a grammar forces, and with media among a prompt's tokens."""

import random

import pytest

from booster_core import Media
from support.fake_backend import (
    CheckpointingFakeBackend,
    ForkingFakeBackend,
    PlainFakeBackend,
    logits_after,
)
from support.scheduling import Job, Oracle, make, run


class Forcing(Job):
    """Every third sampled token, by its value, brings that many more."""

    def __init__(self, *arguments, most=9, **options):
        super().__init__(*arguments, **options)
        self.most, self.sampled = most, 0

    def advance(self, logits):
        self.sampled += 1
        self.tokens += self._after(int(logits.argmax()))
        del self.tokens[self.max_length :]
        return len(self.output) < self.count

    def alone(self):
        tokens = list(self.prompt)
        while len(tokens) < self.max_length:
            tokens += self._after(int(logits_after(tokens).argmax()))
        return tokens[len(self.prompt) : self.max_length]

    def _after(self, token):
        return [token] + [7] * (token % self.most) * (token % 3 == 0)


def with_media(*parts, **options):
    """A part is a token, or a list of negative stand-ins."""
    tokens, media = [], {}
    for part in parts:
        if isinstance(part, list):
            media[len(tokens)] = Media(cells=len(part), content=None)
        tokens += part if isinstance(part, list) else [part]
    job = Job(tokens, **options)
    job.media = media
    return job


def test_forced_tokens_go_into_one_pass():
    scheduler, backend = make()
    run(scheduler, job := Forcing([1, 2, 3], 200))
    assert job.output == job.alone()
    assert len(backend.batches) == job.sampled < 120


@pytest.mark.parametrize("seed", range(8))
def test_forced_tokens_mix_with_drafts_prompts_and_a_full_cache(seed):
    rng = random.Random(seed)
    scheduler, _ = make(drafters={"oracle": Oracle(0.8)}, cache_tokens=400, batch_tokens=24)
    jobs = [
        Forcing(rng.choices(range(5), k=rng.randint(1, 60)), 150, most=rng.choice([2, 9, 100]))
        for _ in range(6)
    ]
    run(scheduler, *jobs)
    assert [job.output for job in jobs] == [job.alone() for job in jobs]


def test_answers_go_on_between_the_pieces_of_an_image():
    scheduler, backend = make()
    run(scheduler, Job([9], 30), with_media(1, [-1] * 100, [-2] * 100, [-3] * 100, 2))
    batches = [batch for batch in backend.batches if any(span.media for span in batch)]
    assert [sorted(len(span.tokens) for span in batch) for batch in batches] == [[1, 100]] * 3


def test_images_that_begin_alike_share_nothing_of_it():
    scheduler, _ = make()
    text = list(range(40))
    first, same, other = (with_media(*text, [-5, -6, last], 1, 2) for last in (-7, -7, -8))
    for job in (first, same, other):
        run(scheduler, job)
    assert (same.cached, other.cached) == (44, 40)
    assert other.output == other.alone()


@pytest.mark.parametrize(
    ("kind", "rewind"),
    [
        (ForkingFakeBackend, "anywhere"),
        (PlainFakeBackend, "blocks"),
        (CheckpointingFakeBackend, ""),
    ],
)
@pytest.mark.parametrize("seed", range(5))
def test_media_is_computed_whole_whatever_is_cached(kind, rewind, seed):
    rng = random.Random(seed)
    parts = [1, 2, [-1] * 37, [-1] * 36 + [-2], [-3] * 70]
    scheduler, _ = make(kind, rewind, {"oracle": Oracle()}, cache_tokens=600)
    jobs = [with_media(0, *rng.choices(parts, k=4), 3, repeatable=seed % 2) for _ in range(30)]
    run(scheduler, *jobs)
    assert [job.output for job in jobs] == [job.alone() for job in jobs]
