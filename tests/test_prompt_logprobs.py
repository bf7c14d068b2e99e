"""Scoring prompts: the scheduler on fake backends, and the Engine on the real ones."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise

import numpy as np
import pytest

from booster_core import (
    Answer,
    GenerateRequest,
    ModelSettings,
    PromptLogprobs,
    Span,
    Started,
    SyncEngine,
    load_backend,
)
from booster_core._contracts.prefix_store import Origin
from booster_core._worker import prompt_logprobs
from booster_core._worker.prompt_logprobs import PromptScorer
from support.fake_backend import (
    VOCABULARY,
    CheckpointingFakeBackend,
    ForkingFakeBackend,
    PlainFakeBackend,
    ShortlistingFakeBackend,
    logits_after,
)
from support.random_transformers import write_transformer
from support.scheduling import Job, Oracle, make, run

MOST_ROWS = 16
QUESTION = [random.Random(at).randrange(1, 200) for at in range(80)]


@pytest.fixture(autouse=True)
def _few_rows(monkeypatch):
    monkeypatch.setattr(
        prompt_logprobs, "_STEP_LOGITS_BYTES", 4 * len(VOCABULARY.pieces) * MOST_ROWS
    )


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


class Scored(Job):
    shortlist_temperature = None

    def __init__(self, prompt, alternatives=2, **more):
        super().__init__(prompt, **more)
        self.logprobs, self.alternatives = [], alternatives
        self.scorer = PromptScorer(self.prompt, alternatives, VOCABULARY.pieces, self.note)

    def note(self, event):
        assert not self.output
        self.logprobs += event.logprobs

    def needs_whole_row(self):
        return True

    def check(self):
        assert [each.token for each in self.logprobs] == self.prompt
        for at, each in enumerate(self.logprobs[1:], 1):
            row = log_softmax(logits_after(self.prompt[:at]))
            assert each.logprob == pytest.approx(row[each.token], abs=1e-4)
            best = np.sort(row)[::-1][: self.alternatives]
            assert [top.logprob for top in each.top] == pytest.approx(best, abs=1e-4)
            assert each.rank == 1 + (row > row[each.token]).sum()
        assert self.output == self.alone()


def endings(**more):
    return [Scored([*QUESTION, 201 + number, 7, 8], count=1, **more) for number in range(4)]


@pytest.mark.parametrize("length", [1, 2, MOST_ROWS, MOST_ROWS + 1, 80])
def test_each_token_is_scored_once_in_a_few_rows_a_step(length):
    scheduler, backend = make()
    run(scheduler, job := Scored(QUESTION[:length]))
    job.check()
    assert max(sum(span.logits for span in batch) for batch in backend.batches) <= MOST_ROWS


def test_prompts_that_are_scored_together_share_the_rows_of_a_step():
    scheduler, backend = make()
    jobs = [Scored([number, *QUESTION], count=1) for number in range(1, 5)]
    run(scheduler, *jobs)
    assert max(sum(span.logits for span in batch) for batch in backend.batches) <= MOST_ROWS
    jobs[-1].check()


@pytest.mark.parametrize("kind", [ForkingFakeBackend, CheckpointingFakeBackend])
def test_endings_that_come_together_share_their_question(kind):
    scheduler, _ = make(kind)
    run(scheduler, *(jobs := endings()))
    for job in jobs:
        job.check()
    assert [job.cached for job in jobs] == [0, 79, 79, 79]


@pytest.mark.parametrize("kind", [ForkingFakeBackend, PlainFakeBackend])
def test_endings_that_come_in_turn_share_their_question(kind):
    scheduler, _ = make(kind)
    for job in (jobs := endings()):
        run(scheduler, job)
        job.check()
    assert [job.cached for job in jobs] == [0, 79, 79, 79]


@pytest.mark.parametrize(
    "first",
    [
        lambda: Job(QUESTION),
        lambda: Scored(QUESTION, alternatives=1),
        lambda: Scored(QUESTION, tenant="another"),
    ],
    ids=["not scored", "fewer alternatives", "another tenant's"],
)
def test_a_cached_prompt_whose_logprobs_are_not_known_is_computed_again(first):
    scheduler, _ = make()
    run(scheduler, first())
    run(scheduler, job := Scored(QUESTION))
    job.check()
    assert job.cached == 0


def test_only_so_many_logprobs_are_kept(monkeypatch):
    monkeypatch.setattr(prompt_logprobs, "_MOST_KEPT_LOGPROBS", 3 * 40)
    scheduler, _ = make()
    run(scheduler, *(jobs := endings()))
    jobs[-1].check()
    assert jobs[-1].cached == 39


def test_forgetting_a_prompt_forgets_its_logprobs():
    scheduler, _ = make()
    run(scheduler, Scored(QUESTION, origin=Origin(labels=frozenset({"record"}))))
    assert scheduler.cache.known_logprobs("")
    scheduler.forget({"record"})
    assert not scheduler.cache.known_logprobs("")


@pytest.mark.parametrize("length", [20, 80], ids=["side by side", "waiting"])
def test_choices_report_their_prompt_once(length):
    scheduler, _ = make()
    first = Scored(QUESTION[:length], request="one")
    second = Job(QUESTION[:length], request="one")
    second.scorer = first.scorer
    run(scheduler, first, second)
    first.check()
    assert second.output == first.output


def test_a_stream_gets_a_token_at_each_step_while_a_prompt_is_scored():
    scheduler, _ = make(ShortlistingFakeBackend)
    stream, scored = Scored([5], count=50), Scored(QUESTION)
    scheduler.submit(stream)
    scheduler.submit(scored)
    for step in range(1, 6):
        scheduler.step()
        assert len(stream.output) == step
    run(scheduler)
    scored.check()


@pytest.mark.parametrize("kind", [ForkingFakeBackend, CheckpointingFakeBackend, PlainFakeBackend])
def test_scores_survive_a_full_cache_preemption_and_drafts(kind):
    scheduler, backend = make(kind, drafters={"oracle": Oracle(0.7)}, cache_tokens=130, sequences=3)
    rng = random.Random(1)
    jobs = [
        Scored([*QUESTION[: rng.randrange(60)], 201 + at, *QUESTION[:20]], count=30, tenant=tenant)
        for at, tenant in enumerate("aabcabdd")
    ]
    run(scheduler, *jobs)
    assert backend.refusals
    for job in jobs:
        job.check()


def test_a_prompt_that_is_preempted_midway_goes_on_where_its_scores_end():
    scheduler, _ = make(sequences=1)
    long = Scored(QUESTION * 3, tenant="a")
    scheduler.submit(long)
    for _ in range(9):
        scheduler.step()
    run(scheduler, other := Job([9] * 30, count=1, tenant="b"))
    assert other.output
    assert scheduler.computed_tokens > 240 + 4 + 30  # it lost its slot, and so its KV cache
    long.check()


@pytest.mark.long
@pytest.mark.parametrize("backend", ["llamacpp", "opencl"])
@pytest.mark.parametrize("architecture", ["llama", "qwen35", "lfm2", "gemma4"])
def test_a_real_backend_scores_as_its_own_logits_do(backend, architecture, tmp_path):
    """Hybrid models take a span with several rows for a draft, and a window forgets tokens."""
    path = write_transformer(tmp_path / "model.gguf", architecture)
    settings = ModelSettings(model=path, backend=backend, context=512, batch_tokens=64)
    question = [token + 10 for token in QUESTION[:66]]
    prompts = [[*question, 220 + count, *[9] * count] for count in (0, 2, 5)] + [[5, 6], [7, 8, 9]]
    requests = [
        GenerateRequest(prompt_tokens=prompt, prompt_logprobs=1, max_tokens=3, n=2)
        for prompt in prompts
    ]
    with SyncEngine(settings) as engine, ThreadPoolExecutor(len(requests)) as threads:
        runs = list(threads.map(lambda request: list(engine.generate(request)), requests))
    model = load_backend(settings)
    for tokens, events in zip(prompts, runs, strict=True):
        kinds = [kind for kind, _ in groupby(map(type, events))]
        assert kinds[:2] == [Started, PromptLogprobs]
        assert PromptLogprobs not in kinds[2:]
        model.truncate(0, 0)
        wanted = [0.0]
        for at, (token, following) in enumerate(pairwise(tokens)):
            (row,) = model.forward([Span(seq=0, start=at, tokens=[token], logits=1)])
            wanted.append(log_softmax(row)[following])
        logprobs = [each.logprob for each in Answer.gather(events).prompt_logprobs]
        assert logprobs == pytest.approx(wanted, abs=0.05)
