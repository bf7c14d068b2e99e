"""Whole requests on a backend that hands over shortlists."""

from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from booster_core import Answer, GuesserSetup, ModelSettings, Sampling
from booster_core._contracts.prefix_store import Origin
from booster_core._worker.generation import Generation
from booster_defaults.model_drafter import ModelDrafter
from support.fake_backend import END, VOCABULARY, FullFakeBackend, ShortlistingFakeBackend
from support.scheduling import Oracle, make, run
from support.scripted import Scripted, template

GREEDY = {"temperature": 0}
TOOL = {"name": "look", "parameters": {"type": "object", "properties": {}}}


@cache
def model(banned=frozenset({END})):
    vocabulary = replace(VOCABULARY, banned_tokens=banned)
    return Scripted(vocabulary, template("Qwen-Qwen2.5-7B-Instruct"))


def answers(kind, *requests, drafters=None, banned=frozenset({END})):
    """Run the requests together. Returns the tokens of each, and the backend."""
    scheduler, backend = make(kind, drafters=drafters, context=2000, batch_tokens=1024)
    jobs, events = [], [[] for _ in requests]
    for at, fields in enumerate(requests):
        fields = {"max_tokens": 20, **fields, "sampling": Sampling(**fields["sampling"])}
        plan = model(banned).plan(f"Question {at}", **fields)
        jobs.append(Generation(at, Origin(), plan, 0, events[at].append))
    run(scheduler, *jobs)
    assert all(Answer.gather(each).usage.output_tokens for each in events)
    backend.accepted = scheduler.speculator.accepted_tokens
    return [job.tokens for job in jobs], backend


def same_as_from_whole_rows(*requests, **options):
    tokens, backend = answers(ShortlistingFakeBackend, *requests, **options)
    assert tokens == answers(FullFakeBackend, *requests, **options)[0]
    return backend


@pytest.mark.parametrize(
    "fields",
    [
        {"sampling": GREEDY},
        {"sampling": {"top_k": 1, "repetition_penalty": 1.5, "frequency_penalty": 1}},
        {"sampling": GREEDY, "tools": [TOOL]},
    ],
    ids=["greedy", "penalties", "tools"],
)
def test_no_whole_row_leaves_the_backend(fields):
    backend = same_as_from_whole_rows(fields, fields)
    assert (backend.listed, backend.fetched) == (40, 0)


NEED_WHOLE_ROWS = {
    "logprobs": {"sampling": GREEDY, "logprobs": 2},
    "grammar": {"sampling": GREEDY, "constraint": {"regex": "[a-z]{30}"}},
    "seed": {"sampling": {"seed": 3}},
    "bias": {"sampling": GREEDY | {"logit_bias": {65: 3}}},
    "sampler": {"sampling": {"sampler": "mirostat2", "seed": 3}},
}


@pytest.mark.parametrize("name", NEED_WHOLE_ROWS)
def test_a_request_that_needs_whole_rows_asks_for_no_shortlist(name):
    assert same_as_from_whole_rows(NEED_WHOLE_ROWS[name]).listed == 0


@pytest.mark.parametrize("name", NEED_WHOLE_ROWS)
def test_in_a_mixed_batch_only_its_rows_are_fetched(name):
    longer = {"sampling": GREEDY, "max_tokens": 25}
    backend = same_as_from_whole_rows(longer, NEED_WHOLE_ROWS[name])
    assert (backend.listed, backend.fetched) == (45, 20)


def test_banned_tokens_stay_out_when_they_fill_the_shortlist():
    banned = frozenset(range(257)) - {65, 66, 67}
    (tokens,), backend = answers(ShortlistingFakeBackend, {"sampling": {}}, banned=banned)
    assert set(tokens[-20:]) <= {65, 66, 67}
    assert backend.fetched


def test_a_row_without_a_shortlist_is_fetched(monkeypatch):
    monkeypatch.setattr(ShortlistingFakeBackend, "shortlist", lambda *_: None)
    assert same_as_from_whole_rows({"sampling": GREEDY}).fetched == 20


def test_each_row_of_a_draft_has_its_own_shortlist_and_whole_row():
    requests = [{"sampling": GREEDY}, NEED_WHOLE_ROWS["logprobs"], {"sampling": GREEDY}]
    tokens, backend = answers(ShortlistingFakeBackend, *requests, drafters={"": Oracle(0.9)})
    assert tokens == answers(FullFakeBackend, *requests)[0]
    assert backend.accepted > 10
    assert backend.fetched == 20


def test_each_sequence_gets_shortlists_at_its_own_temperature(monkeypatch):
    asked, real = set(), ShortlistingFakeBackend.forward_shortlists

    def watch(self, spans, temperatures):
        asked.update(zip([span.seq for span in spans], temperatures, strict=True))
        return real(self, spans, temperatures)

    monkeypatch.setattr(ShortlistingFakeBackend, "forward_shortlists", watch)
    answers(ShortlistingFakeBackend, {"sampling": {"temperature": 0.3}}, {"sampling": {}})
    assert asked == {(0, 0.3), (1, 0.8)}


def test_a_draft_model_guesses_the_same_from_shortlists():
    def guesses(backend):
        setup = SimpleNamespace(
            draft_file=SimpleNamespace(path=Path("draft.gguf"), trained_context=None),
            settings=ModelSettings(model="target"),
            limits=backend.limits,
            vocabulary=VOCABULARY,
            load_backend=lambda settings: backend,
        )
        guesser = ModelDrafter(setup).start(GuesserSetup(tenant="", prompt=[1], repeatable=False))
        return [number for guess in islice(guesser.guess([1, 2]), 5) for number in guess]

    backend = make(ShortlistingFakeBackend)[1]
    assert guesses(backend) == pytest.approx(guesses(make(FullFakeBackend)[1]))
    assert (backend.listed, backend.fetched) == (5, 0)
