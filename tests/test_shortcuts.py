"""Drafts, forks and restored prefixes on real models: they differ only at near-ties."""

import os
import signal
from collections import Counter

import numpy as np
import psutil
import pytest

from booster_core import (
    GenerateRequest,
    InvalidSettings,
    ModelSettings,
    Sampling,
    Span,
    SyncEngine,
    load_backend,
)
from support.random_transformers import write_transformer
from support.server import Server, booster
from support.tiny_models import write_tiny_model

CODE = """\
def read_scores(path):
    scores = {}
    with open(path) as file:
        for line in file:
            name, points = line.split(",")
            scores[name] = scores.get(name, 0) + int(points)
    return scores
"""
REWRITE = f"{CODE}\n\n" * 6 + "def load_scores(path):\n    scores = {}"  # for the decode context
GREEDY = Sampling(temperature=0)
NEAR_TIE = 0.35  # in logits. Between batch shapes, this model's differ by up to about half of it.


def engine_of(model, **settings):
    return SyncEngine(
        ModelSettings(model=model, **{"cache_tokens": 2048, "sequences": 4} | settings)
    )


@pytest.fixture(scope="module", params=["llamacpp", "opencl"])
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def engine(smollm2, backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefixes")
    with engine_of(smollm2, backend=backend, prefix_folder=folder) as engine:
        yield engine


@pytest.fixture(scope="module")
def reference(smollm2, backend):
    return load_backend(
        ModelSettings(model=smollm2, backend=backend, context=1024, cache_tokens=1024)
    )


def ask(engine, prompt, sampling=GREEDY, **more):
    more = {"max_tokens": 40, "logprobs": 0} | more
    return engine.answer(GenerateRequest(prompt=prompt, sampling=sampling, **more))


def worst_shortfall(reference, prompt, choice):
    """How far below the best logit of a plain pass over the same text any token was."""
    tokens, output = reference.vocabulary.encode(prompt), [p.token for p in choice.logprobs]
    assert len(output) >= 8
    reference.truncate(0, 0)
    span = Span(seq=0, start=0, tokens=tokens + output[:-1], logits=len(output))
    logits = reference.forward([span])
    return max(logits.max(axis=1) - logits[np.arange(len(output)), output])


def test_drafted_text_is_what_the_model_would_write(engine, reference):
    before = engine.stats()[0].accepted_tokens
    answer = ask(engine, REWRITE, Sampling(temperature=0, seed=1))
    assert engine.stats()[0].accepted_tokens - before >= 20
    assert worst_shortfall(reference, REWRITE, answer.choices[0]) < NEAR_TIE


def test_the_check_for_near_ties_does_catch_a_wrong_context(engine, reference):
    assert worst_shortfall(reference, "Once", ask(engine, REWRITE).choices[0]) > 5


def test_forked_choices_are_what_the_model_would_write(engine, reference):
    prompt, before = f"{CODE}\nThis function", engine.stats()[0]
    answer, after = ask(engine, prompt, n=3, max_tokens=12), engine.stats()[0]
    computed = after.computed_tokens - before.computed_tokens
    assert (
        computed - (after.drafted_tokens - before.drafted_tokens)
        < len(engine.tokenize(prompt)) + 40
    )
    assert max(worst_shortfall(reference, prompt, choice) for choice in answer.choices) < NEAR_TIE


@pytest.mark.long
def test_a_draft_model_guesses_and_changes_nothing(smollm2, backend, reference):
    prompt = "The three largest rivers of Europe are"
    with engine_of(smollm2, backend=backend, drafters={"model": {"model": str(smollm2)}}) as engine:
        answer = ask(engine, prompt)
        assert engine.stats()[0].accepted_tokens > 0
    assert worst_shortfall(reference, prompt, answer.choices[0]) < NEAR_TIE


def test_a_seeded_request_repeats_to_the_last_bit(engine):
    """Log-probabilities show any change of rounding, long before the text would."""
    seeded = Sampling(temperature=0.8, seed=7)
    ask(engine, "def read_scores(name):", n=3, max_tokens=5)
    first = ask(engine, REWRITE, seeded).choices
    assert ask(engine, REWRITE, seeded).choices[0].logprobs == first[0].logprobs
    for other in (REWRITE, "A list of rivers:", "Dear Anna,"):
        ask(engine, other, Sampling(temperature=1), n=4, max_tokens=6)
    assert ask(engine, REWRITE, seeded).choices[0].logprobs == first[0].logprobs


def test_after_sigterm_and_a_restart_the_prefix_is_there_and_the_answer_the_same(
    smollm2, backend, tmp_path
):
    body = {"prompt": CODE * 5, "max_tokens": 12, "seed": 3, "logprobs": 1}
    answers = []
    for _ in range(2):
        with Server(
            "--model", smollm2, "--backend", backend, "--context", 512, "--swap", tmp_path
        ) as server:
            answers.append(server.call("POST", "/v1/completions", body)[1])
    usage = answers[1]["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1 > 256
    assert answers[0]["choices"] == answers[1]["choices"]
    assert list(tmp_path.glob("prefixes/*/*.prefix"))


SAMPLERS = [
    Sampling(temperature=0.8, top_p=0.95, repetition_penalty=1.02, frequency_penalty=0.01),
    Sampling(sampler="mirostat1"),
    Sampling(sampler="mirostat2"),
    Sampling(sampler="janus"),
]


def test_every_sampler_gives_the_same_tokens_with_drafts_as_without(tiny):
    """A bias to three tokens makes repeats, and so drafts, both right and wrong."""
    bias = {"logit_bias": {100: 30, 101: 28, 102: 27}, "seed": 5}
    texts, stats = [], []
    for drafters in ({}, {"suffix": {}}):
        options = {"flash_attention": False, "cache_type": "f32"}  # so that no near-tie is near
        with engine_of(tiny, drafters=drafters, backend_options=options) as engine:
            samplings = [sampling.model_copy(update=bias) for sampling in SAMPLERS]
            texts.append(
                [ask(engine, "ab", sampling, max_tokens=150).text for sampling in samplings]
            )
            stats += engine.stats()
    assert texts[0] == texts[1]
    assert all(len(Counter(text)) > 1 for text in texts[0])
    assert stats[0].drafted_tokens == 0 < stats[1].accepted_tokens < stats[1].drafted_tokens


@pytest.mark.long
@pytest.mark.parametrize("arch", ["mamba", "gemma2", "jamba"])
def test_a_model_that_forgets_reuses_a_conversation_after_a_restart_too(arch, tmp_path):
    model, end = write_tiny_model(tmp_path / "m.gguf", arch), 2
    history = [1, *range(10, 60), end, *range(100, 130), end]

    def turn(engine, opening):
        tokens = (*history, opening, opening)
        request = GenerateRequest(prompt_tokens=tokens, sampling=GREEDY, max_tokens=20, logprobs=0)
        answer = engine.answer(request)
        return answer.usage.cached_tokens, [p.logprob for p in answer.choices[0].logprobs]

    with engine_of(model) as engine:
        turn(engine, 70)
    with engine_of(model) as engine:
        cached, restored = turn(engine, 71)
    with engine_of(model, prefix_disk_mb=0) as engine:
        assert turn(engine, 71) == (0, pytest.approx(restored, abs=0.02))
    assert cached == len(history)


@pytest.mark.parametrize("arch", ["mamba", "gemma2", "jamba"])
def test_seeded_choices_of_a_model_that_forgets_repeat_too(arch, tmp_path):
    seeded = Sampling(seed=1, logit_bias={100: 9, 101: 8})
    with engine_of(write_tiny_model(tmp_path / "m.gguf", arch)) as engine:
        answers = []
        for other in ("one", "two", "three"):
            answer = ask(engine, "abc" * 30, seeded, n=3)
            answers.append([choice.logprobs for choice in answer.choices])
            ask(engine, other * 9, Sampling(), n=3, max_tokens=5)
    assert answers[0] == answers[1] == answers[2]


def test_a_draft_model_goes_on_guessing_when_the_cache_is_full(tiny, caplog):
    drafters = {"model": {"model": str(tiny)}}
    with engine_of(tiny, context=256, cache_tokens=256, drafters=drafters) as engine:
        for letter in "abcdef":
            ask(engine, letter * 70, Sampling(temperature=0, logit_bias={100: 9}), max_tokens=60)
    assert "failed" not in caplog.text


def test_a_worker_that_gets_sigterm_itself_saves_first(tmp_path):
    model = write_tiny_model(tmp_path / "m.gguf", "mamba")  # which is saved only when it must be
    with Server("--model", model, "--swap", tmp_path) as server:
        server.call("POST", "/v1/completions", {"prompt": "abc" * 30, "max_tokens": 2})
        (worker,) = psutil.Process(server.process.pid).children()
        assert not list(tmp_path.glob("prefixes/*/*"))
        os.kill(worker.pid, signal.SIGTERM)
        worker.wait(30)
        assert len(list(tmp_path.glob("prefixes/*/*.prefix"))) == 1


def test_a_draft_model_of_another_family_is_refused(smollm2, tiny):
    result = booster("--model", smollm2, "--context", 64, "--draft-model", tiny, "--prompt", "x")
    assert (result.returncode, "has another vocabulary" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("write", "arch"), [(write_tiny_model, "mamba"), (write_transformer, "lfm2")]
)
def test_a_recurrent_draft_model_is_refused(tiny, tmp_path, write, arch):
    recurrent = write(tmp_path / "m.gguf", arch)
    with pytest.raises(InvalidSettings, match="cannot take back"):
        engine_of(tiny, drafters={"model": {"model": str(recurrent)}}).__enter__()
