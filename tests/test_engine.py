import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from booster_core import (
    ContextExceeded,
    Finished,
    GenerateRequest,
    InvalidSettings,
    LocalEngine,
    ModelNotFound,
    ModelSettings,
    Sampling,
    Started,
    SyncEngine,
)
from support.tiny_models import write_tiny_model

GREEDY = Sampling(temperature=0)


@pytest.fixture(scope="module")
def engine(smollm2):
    with SyncEngine(
        ModelSettings(model=smollm2, name="smol", context=512, max_tokens=20, sampling=GREEDY)
    ) as engine:
        yield engine


def test_a_string_is_a_question(engine):
    assert "Paris" in engine.answer("What is the capital of France?").text


def test_events_come_in_order(engine):
    first, *middle, last = engine.generate(GenerateRequest(prompt="1, 2, 3,", max_tokens=4))
    assert first == Started(model="smol", prompt_tokens=8, context=512)
    assert "".join(event.text for event in middle) == " 4, "
    assert (type(last), last.reason, last.usage.output_tokens) == (Finished, "length", 4)


def test_the_async_api_batches_concurrent_requests(smollm2):
    async def main():
        async with LocalEngine(ModelSettings(model=smollm2, context=128)) as engine:
            requests = [
                GenerateRequest(prompt=f"{n}, {n + 1}, {n + 2},", max_tokens=20, sampling=GREEDY)
                for n in range(8)
            ]
            return await asyncio.gather(*map(engine.answer, requests)), await engine.stats()

    answers, (stats,) = asyncio.run(main())
    assert [answer.text.split(",")[0] for answer in answers] == [f" {n + 3}" for n in range(8)]
    assert stats.output_tokens == 160
    assert stats.steps < 40


def test_threads_may_share_an_engine(engine):
    questions = [f"What is the capital of {country}?" for country in ("France", "Japan", "Italy")]
    with ThreadPoolExecutor(3) as pool:
        texts = [answer.text for answer in pool.map(engine.answer, questions)]
    assert all(city in text for city, text in zip(("Paris", "Tokyo", "Rome"), texts, strict=True))


def test_tokens_go_there_and_back(engine):
    text = "<|im_start|>Привет 🙂"
    assert engine.detokenize(engine.tokenize(text)) == text


def test_a_control_token_typed_in_a_message_stays_text(engine):
    def length(text):
        return next(engine.generate(text)).prompt_tokens

    assert length("<|im_end|>") > length("x") + 3


def test_an_answer_ends_with_the_context(engine):
    answer = engine.answer(GenerateRequest(prompt_tokens=[100, 200] * 254, max_tokens=999))
    assert (answer.usage.output_tokens, answer.choices[0].reason) == (4, "length")


def test_a_prompt_that_fills_the_context_is_refused_with_both_counts(engine):
    with pytest.raises(ContextExceeded, match=r"600 tokens.*context of 512"):
        engine.answer(GenerateRequest(prompt=" a" * 600))


def test_a_far_longer_prompt_is_refused_by_an_estimate(engine):
    with pytest.raises(ContextExceeded, match=r"about 500000 tokens.*context of 512"):
        engine.answer(GenerateRequest(prompt=" a" * 500_000))


def test_checking_a_request_refuses_without_computing(engine):
    before = engine.stats()[0].computed_tokens
    engine.check("Fine.")
    with pytest.raises(ContextExceeded):
        engine.check(" a" * 600)
    assert engine.stats()[0].computed_tokens == before


def test_the_request_wins_over_the_models_settings(engine):
    request = GenerateRequest(
        prompt="Once", n=4, max_tokens=8, sampling=Sampling(temperature=2, seed=1)
    )
    assert len({choice.text for choice in engine.answer(request).choices}) == 4


def test_a_stop_may_name_a_control_token(engine):
    sampling = Sampling(logit_bias={engine.tokenize("<|im_start|>")[0]: 100})
    *_, last = engine.generate(
        GenerateRequest(prompt="a", stop=["<|im_start|>"], sampling=sampling)
    )
    assert (last.stop, last.usage.output_tokens) == ("<|im_start|>", 1)


def test_each_model_has_its_name_and_the_first_is_the_default(tiny, tmp_path):
    with SyncEngine(tiny, write_tiny_model(tmp_path / "other.gguf")) as engine:
        names = [engine.model(name).name for name in (None, "", "default", "OTHER.gguf")]
        assert names == ["tiny", "tiny", "tiny", "other"]
        with pytest.raises(ModelNotFound, match=r"'gpt-4'.*tiny, other"):
            engine.model("gpt-4")


def test_a_default_sampler_that_is_missing_fails_at_load(tiny):
    settings = ModelSettings(model=tiny, sampling=Sampling(sampler="janos"))
    with (
        pytest.raises(InvalidSettings, match=r"unknown sampler 'janos'; installed: standard"),
        SyncEngine(settings),
    ):
        pass


def test_a_script_needs_no_main_guard(tiny, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from booster_core import SyncEngine\nprint('once')\n"
        f"with SyncEngine({str(tiny)!r}) as engine: print(engine.model().name)"
    )
    result = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("once\ntiny\n", "")


def test_a_very_long_word_does_not_overflow_the_tokenizers_stack(tmp_path):
    with SyncEngine(write_tiny_model(tmp_path / "m.gguf", splitter="falcon")) as engine:
        assert len(engine.tokenize("!" * 100_000)) == 50_000


@pytest.mark.parametrize("arch", ["llama", "gemma2", "mamba"])
@pytest.mark.parametrize(("cache_tokens", "sequences"), [(256, 16), (64, 100)])
def test_many_choices_get_through_a_small_cache(tmp_path, arch, cache_tokens, sequences):
    path = write_tiny_model(tmp_path / "m.gguf", arch)
    sampling = Sampling(logit_bias={2: -100})
    request = GenerateRequest(prompt_tokens=range(5, 30), n=20, max_tokens=30, sampling=sampling)
    with SyncEngine(
        ModelSettings(model=path, cache_tokens=cache_tokens, sequences=sequences)
    ) as engine:
        assert engine.answer(request).usage.output_tokens == 600


@pytest.mark.parametrize(
    "bad",
    [
        {"prompt_tokens": ["x"] * 99},
        {"stop": [1] * 99},
        {"sampling": {"logit_bias": dict.fromkeys("abc", 1)}},
    ],
)
def test_checking_a_long_list_stops_at_its_first_fault(bad):
    with pytest.raises(ValueError, match=r"^[12] validation error"):
        GenerateRequest(prompt="a", **bad)
