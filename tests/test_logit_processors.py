"""The hook for logit processors, with a plugin that is not one of Booster's."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import BaseModel

from booster_core import (
    Answer,
    BoosterError,
    GenerateRequest,
    InvalidRequest,
    LogitProcessor,
    ModelSettings,
    SamplerSetup,
    Sampling,
    StandardSampler,
    hookimpl,
)
from booster_core._contracts.prefix_store import Origin
from booster_core._hooks.registry import Plugins
from booster_core._models.request_defaults import merge_sampling
from booster_core._worker.generation import Generation
from booster_core._worker.logit_processors import parse_processor_options
from booster_core._worker.preparer import RequestPreparer
from booster_core.testing import LogitProcessorSuite
from booster_core.testing._logit_processor_suite import _Answers
from support.fake_backend import END, VOCABULARY, FullFakeBackend, ShortlistingFakeBackend
from support.scheduling import make, run
from support.scripted import template

SIZE = len(VOCABULARY.pieces)
FAVOURITE = VOCABULARY.pieces.index(b"q")


class Options(BaseModel):
    trick: str = "off"


class Tricks(LogitProcessor):
    def __init__(self, vocabulary):
        self.calls = 0

    def start(self, setup):
        trick = setup.options.trick

        def adjust(logits, output):
            self.calls += 1
            match trick:
                case "favour":
                    logits[FAVOURITE] += 1000
                case "noise":
                    logits += 100 * setup.rng.random(SIZE)
                case "draw":
                    setup.rng.random()
                case "revive":
                    logits[FAVOURITE] = 1000
                case "forbid all":
                    logits[:] = -np.inf
                case "nan":
                    logits[logits.argmax()] = np.nan
                case "raise":
                    raise KeyError("oops")
                case "share state":
                    logits[self.calls % SIZE] += 1

        return None if trick == "off" else adjust


@hookimpl
def register_logit_processors(register):
    register("tricks", Tricks, options=Options)


@cache
def preparer():
    plugins = Plugins()
    module = type("Plugin", (), {"register_logit_processors": register_logit_processors})
    plugins.add("tricks", lambda: module)
    metadata = {"tokenizer.chat_template": template("Qwen-Qwen2.5-7B-Instruct")}
    file = SimpleNamespace(metadata=metadata, parameters=10**10)
    vocabulary = replace(VOCABULARY, banned_tokens=frozenset())
    backend = SimpleNamespace(vocabulary=vocabulary, limits=make(FullFakeBackend)[1].limits)
    return RequestPreparer("fake", file, ModelSettings(model="fake"), backend, plugins)


def generate(options, sampling=None, drafters=None, **fields):
    """The events of a request, and the backend that ran it."""
    sampling = {"temperature": 0, "logit_bias": {END: -100}} | (sampling or {})
    fields = {"prompt": "abc", "max_tokens": 12} | fields
    request = GenerateRequest(sampling=Sampling(processor_options=options, **sampling), **fields)
    prepared, events = preparer().prepare(request, 0), []
    scheduler, backend = make(ShortlistingFakeBackend, drafters=drafters)
    jobs = [Generation(0, Origin(), prepared, at, events.append) for at in range(request.n)]
    run(scheduler, *jobs)
    if isinstance(events[-1], BoosterError):
        raise events[-1]
    return SimpleNamespace(
        choices=Answer.gather(events).choices,
        tokens=[job.tokens for job in jobs],
        backend=backend,
        accepted=scheduler.speculator.accepted_tokens,
    )


def test_register_logit_processors_adjusts_every_row():
    assert generate({"trick": "favour"}).choices[0].text == "q" * 12


@pytest.mark.parametrize("options", [None, {"trick": "off"}, {"trick": None, "dry_multiplier": 0}])
def test_a_request_with_none_on_keeps_its_shortlists(options):
    backend = generate(options).backend
    assert (backend.listed, backend.fetched) == (12, 0)


def test_a_seed_repeats_each_choice_and_the_choices_differ():
    first, again, other = (generate({"trick": "noise"}, {"seed": s}, n=2).tokens for s in (1, 1, 2))
    assert first == again != other
    assert first[0] != first[1]


def test_a_processors_draws_leave_the_samplers_alone():
    sampling = {"seed": 1, "temperature": 2}
    assert generate({"trick": "draw"}, sampling).tokens == generate(None, sampling).tokens


def test_logprobs_are_the_models_own():
    plain, favoured = (
        generate(options, logprobs=2).choices[0].logprobs[0]
        for options in (None, {"trick": "favour"})
    )
    assert (favoured.token, favoured.top) == (FAVOURITE, plain.top)


@pytest.mark.parametrize("options", [{"trick": "favour"}, {"trick": "forbid all"}])
def test_a_constraint_wins(options):
    text = generate(options, constraint={"regex": "[ab]{3}"}).choices[0].text
    assert (len(text), text.strip("ab")) == (3, "")


def test_dry_sees_forced_tokens_and_yields_to_a_constraint():
    options = {"dry_multiplier": 100, "top_n_sigma": 1, "xtc_probability": 1}
    sampling = {"logit_bias": {VOCABULARY.pieces.index(b"x"): 30}}
    constraint = {"regex": "[ab]mmmmxmmmm[xy]"}
    assert generate(None, sampling, constraint=constraint).choices[0].text.endswith("x")
    assert generate(options, sampling, constraint=constraint).choices[0].text.endswith("y")


def test_drafts_change_no_answer():
    options, sampling = (
        {"dry_multiplier": 2, "dry_allowed_length": 0, "trick": "noise"},
        {"seed": 1},
    )
    expected = generate(options, sampling).tokens[0]

    def guess(tokens):
        for at in range(len(tokens), len(expected)):
            yield (expected[at] if at % 4 else FAVOURITE), 0.99

    guesser = SimpleNamespace(guess=guess, finish=lambda tokens: None)
    drafters = {"script": SimpleNamespace(start=lambda setup: guesser)}
    drafted = generate(options, sampling, drafters)
    assert drafted.tokens[0] == expected
    assert drafted.accepted


@pytest.mark.parametrize(
    ("trick", "words"),
    [
        ("revive", "forbidden token .* these were on: tricks"),
        ("nan", "'tricks' made a logit nan"),
        ("raise", "'tricks' failed: KeyError"),
    ],
)
def test_a_faulty_processor_fails_its_request_by_name(trick, words):
    with pytest.raises(BoosterError, match=words):
        generate({"trick": trick}, constraint={"regex": "[ab]{3}"})


@pytest.mark.parametrize(
    ("options", "words"),
    [({"trik": "x"}, "did you mean 'trick'"), ({"trick": 1}, "options.trick: should be")],
)
def test_a_bad_option_is_refused(options, words):
    with pytest.raises(InvalidRequest, match=words):
        generate(options)


@pytest.fixture
def without_extras(monkeypatch):
    monkeypatch.setenv("BOOSTER_DISABLE_PLUGINS", "logits_extras")
    return Plugins()


@pytest.mark.parametrize("name", ["dry_multiplier", "xtc_probability", "top_n_sigma"])
def test_a_missing_plugin_is_named(without_extras, name):
    with pytest.raises(InvalidRequest, match="run: booster install logits"):
        parse_processor_options(without_extras, {name: 0.5})


def test_off_values_need_no_plugin(without_extras):
    off = {"dry_multiplier": "0", "dry_base": 1.75, "xtc_probability": 0.0, "top_n_sigma": -1}
    assert parse_processor_options(without_extras, off) == {}


def test_default_options_hold_for_every_sampler_and_merge_by_key():
    server = Sampling(processor_options={"a": "server", "b": "server"})
    preset = Sampling(processor_options={"b": "preset", "c": "preset"})
    request = Sampling(sampler="janus", processor_options={"a": 0, "b": None})
    merged = merge_sampling(request, ModelSettings(model="m", sampling=server), preset, Sampling())
    assert merged.processor_options == {"a": 0, "b": "server", "c": "preset"}


@pytest.mark.parametrize(
    ("trick", "words"),
    [
        ("off", "turn the processor on"),
        ("revive", "that was -inf"),
        ("forbid all", "forbade every token"),
        ("nan", "NaN or inf"),
        ("raise", "raised KeyError"),
        ("share state", "same seed gave two answers"),
    ],
)
def test_the_suite_catches_a_fault(trick, words):
    suite, answers = LogitProcessorSuite(), _Answers(Tricks(VOCABULARY), Options(trick=trick), SIZE)

    def check():
        suite.test_it_respects_forbidden_tokens(answers, "half masked")
        suite.test_a_seed_repeats_an_answer(answers)

    with pytest.raises(pytest.fail.Exception, match=words):
        check()


def test_a_plugins_sampler_can_delegate_to_the_standard_one():
    def picks(sampler, options):
        rng, sampling = np.random.default_rng(0), Sampling(temperature=2, top_k=5)
        pick = sampler.start(
            SamplerSetup(sampling=sampling, options=options, prompt=[1], max_tokens=30, rng=rng)
        )
        return [pick(np.linspace(0, 1, SIZE, dtype=np.float32), []) for _ in range(30)]

    standard = Plugins().get("sampler", "standard").factory(VOCABULARY)
    delegated = picks(StandardSampler(VOCABULARY), Options())
    assert delegated == picks(standard, None)
    assert set(delegated) == set(range(SIZE - 5, SIZE))
