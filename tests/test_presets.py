"""What a stored model adds to its weights, and prompts that go on from tokens or around a gap."""

import asyncio
import hashlib

import gguf
import numpy as np
import pytest

from booster_cmd_models.pull import pull
from booster_core import (
    GenerateRequest,
    InvalidModel,
    InvalidRequest,
    LocalEngine,
    Message,
    ModelSettings,
    Preset,
    Sampling,
    SyncEngine,
    load_backend,
)
from booster_core._models.request_defaults import numbered_as_asked, with_defaults
from booster_core._text.infill import find_infill_tokens
from support import random_transformers
from support.core import open_store
from support.logits import TOKENS, error, feed, llamacpp
from support.random_transformers import write_transformer
from support.server import Server, booster, wait_until
from support.vocabularies import vocabulary

SYSTEM, OWN = (Message(role="system", content=text) for text in ("preset", "own"))
USER, ASSISTANT = Message(role="user", content="q"), Message(role="assistant", content="a")
PRESET = Preset(
    system="preset",
    messages=[USER, ASSISTANT],
    sampling=Sampling(temperature=0.1, top_k=3),
    stop=["!"],
    max_tokens=7,
    context=99,
)
GREEDY = Sampling(temperature=0)


def applied(settings=None, suggested=None, **request):
    request = GenerateRequest(**{"messages": [USER]} | request)
    return with_defaults(
        request, ModelSettings(model="m", **settings or {}), PRESET, Sampling(**suggested or {})
    )


def create(name, adapter=None, **fields):
    async def work():
        async def chunks():
            yield adapter.read_bytes()

        digest = adapter and hashlib.sha256(adapter.read_bytes()).hexdigest()
        async with LocalEngine() as engine:
            if adapter:
                await engine.library.upload(digest, chunks())
            async for _ in engine.library.create(name, adapters=adapter and [digest], **fields):
                pass

    asyncio.run(work())


def tokens_of(engine, **fields):
    fields = {"max_tokens": 3, "sampling": GREEDY, "return_tokens": True} | fields
    started, *_, finished = engine.generate(GenerateRequest(**fields))
    return started, list(finished.tokens)


def test_a_preset_fills_what_the_request_leaves_open():
    request = applied()
    assert request.messages == (SYSTEM, USER, ASSISTANT, USER)
    assert (request.sampling, request.stop, request.max_tokens, request.context) == (
        Sampling(sampler="standard", temperature=0.1, top_k=3),
        ("!",),
        7,
        99,
    )


def test_the_request_and_then_the_settings_outrank_a_preset():
    request = applied(
        messages=[OWN, USER], sampling={"top_k": 0}, stop=["?"], max_tokens=1, context=5
    )
    assert request.messages == (OWN, USER, ASSISTANT, USER)
    assert (request.sampling.top_k, request.stop, request.max_tokens, request.context) == (
        0,
        ("?",),
        1,
        5,
    )
    request = applied({"sampling": {"temperature": 1}, "max_tokens": 2, "context": 50})
    assert (request.sampling, request.max_tokens, request.context) == (
        Sampling(sampler="standard", temperature=1, top_k=3),
        None,
        None,
    )


def test_a_presets_sampling_does_not_go_to_another_sampler():
    assert applied(sampling={"sampler": "janus"}).sampling == Sampling(sampler="janus")
    assert applied({"sampling": {"sampler": "janus"}}).sampling == Sampling(sampler="janus")


def test_the_files_suggestion_comes_last_and_only_for_the_standard_sampler():
    suggested = {"top_k": 1, "min_p": 0.5}
    merged = applied(suggested=suggested).sampling
    assert (merged.top_k, merged.min_p) == (3, 0.5)
    assert applied(suggested=suggested, sampling={"min_p": 0}).sampling.min_p == 0
    assert applied(suggested=suggested, sampling={"sampler": "janus"}).sampling.min_p is None


def test_a_named_sampling_replaces_all_defaults_but_the_seed():
    settings = {"sampling": {"seed": 7, "top_p": 0.5}, "samplings": {"wild": {"temperature": 2}}}
    merged = applied(settings, sampling={"sampler": "wild"}).sampling
    assert merged == Sampling(sampler="standard", temperature=2, seed=7)


def test_a_preset_may_choose_a_named_sampling():
    settings = ModelSettings(model="m", samplings={"wild": {"temperature": 2, "top_k": 9}})
    preset = Preset(sampling=Sampling(sampler="wild", top_k=3))
    request = with_defaults(GenerateRequest(prompt="a"), settings, preset, Sampling())
    assert request.sampling == Sampling(sampler="standard", temperature=2, top_k=3)


def test_a_presets_own_sampler_holds_under_a_servers_defaults(tiny):
    pull(str(tiny), open_store(), name="base")
    create("odd", base="base", preset=Preset(sampling=Sampling(sampler="mirostat2")))
    with Server("--debug", "--top-k", 5) as server:
        assert (
            server.call("POST", "/completions", {"model": "odd", "prompt": "a", "max_tokens": 1})[0]
            == 200
        )
        wait_until(lambda: "tokens by mirostat2" in server.log, 10)


def test_only_the_callers_messages_count_as_dropped(tiny):
    pull(str(tiny), open_store(), name="base")
    create("primed", base="base", preset=Preset(messages=[USER, ASSISTANT]))
    messages = [Message(role="user", content="x" * 90), ASSISTANT, USER]
    with SyncEngine("primed") as engine:
        assert (
            tokens_of(engine, messages=messages, context=64, overflow="trim")[0].dropped_messages
            == 2
        )


def test_a_derived_model_shares_its_bases_process_unless_its_template_differs(tiny):
    pull(str(tiny), open_store(), name="base")
    create("pirate", base="base", preset=Preset(system="Arr"))
    create("terse", base="base", preset=Preset(template="{{ messages[-1].content }}="))
    with SyncEngine("base") as engine:
        for name, prompt, pods in (
            ("base", "user: q\nassistant:", 1),
            ("pirate", "system: Arr\nuser: q\nassistant:", 1),
            ("terse", "q=", 2),
        ):
            started, tokens = tokens_of(engine, model=name, messages=[USER])
            assert engine.detokenize(tokens[1 : started.prompt_tokens]) == prompt
            assert (started.model, len(engine.stats())) == (name, pods)
    assert (
        "system: Arr" in booster("-m", "pirate", "--prompt", "q", "--predict", 1, "--debug").stderr
    )


def write_adapter(path, down, up):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 2.0 * len(down))
    writer.add_tensor("blk.0.attn_v.weight.lora_a", down)
    writer.add_tensor("blk.0.attn_v.weight.lora_b", up)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_an_adapter_gives_what_merged_weights_do(tmp_path):
    rng = np.random.default_rng(0)
    values, down, up = (rng.standard_normal(s, "f4") / 16 for s in ((128, 256), (8, 256), (128, 8)))
    base = write_transformer(tmp_path / "base.gguf", tensors={"blk.0.attn_v.weight": values})
    merged = write_transformer(
        tmp_path / "merged.gguf", tensors={"blk.0.attn_v.weight": values + 2 * up @ down}
    )
    pull(str(base), open_store(), name="base")
    create("tuned", write_adapter(tmp_path / "lora.gguf", down, up), base="base")

    def logits(backend):  # deep and alone, so that the decode context takes over
        feed(backend, 0, 0, TOKENS[:500], 0)
        return np.concatenate([feed(backend, 0, at, [TOKENS[at]]) for at in range(500, 508)])

    with_adapter, without = logits(llamacpp(merged)), logits(llamacpp(base))
    for backend in ("llamacpp", "opencl"):
        tuned = logits(
            load_backend(ModelSettings(model="tuned", backend=backend, cache_tokens=1024))
        )
        assert error(tuned, with_adapter) < 0.02 < error(tuned, without) / 5

    request = {"prompt_tokens": TOKENS[:300], "max_tokens": 1}
    with SyncEngine(defaults={"backend": "llamacpp"}) as engine:
        for name, cached in (("base", 0), ("tuned", 0), ("tuned", 299)):
            assert (
                engine.answer(GenerateRequest(model=name, **request)).usage.cached_tokens == cached
            )
            engine.unload(name)


def test_an_adapter_of_another_shape_is_named(tiny, tmp_path):
    adapter = write_adapter(tmp_path / "lora.gguf", np.ones((4, 64), "f4"), np.ones((64, 4), "f4"))
    with pytest.raises(InvalidModel, match=r"lora\.gguf as a LoRA adapter of this model: .*shape"):
        load_backend(ModelSettings(model=tiny, backend="llamacpp", adapters=[adapter]))


def test_history_tokens_go_before_the_messages_with_one_bos(tiny):
    with SyncEngine(tiny) as engine:
        started, first = tokens_of(engine, messages=[USER])
        assert len(first) == started.prompt_tokens + 3
        second = tokens_of(engine, messages=[USER], history_tokens=first)[1]
        assert second[:-3] == first + first[1:-3]
        with pytest.raises(InvalidRequest, match="history_tokens: there is no token 260"):
            tokens_of(engine, messages=[USER], history_tokens=[260])


def test_long_history_loses_whole_messages_or_is_refused(tiny):
    history = [token for turn in range(20) for token in (*[100 + turn] * 9, 2)]
    request = {"messages": [USER], "history_tokens": history, "context": 120}
    with SyncEngine(tiny) as engine:
        started, tokens = tokens_of(engine, overflow="trim", **request)
        assert started.dropped_messages == 17
        assert tokens[:31] == [1, *history[170:]]
        with pytest.raises(InvalidRequest, match="context of 120"):
            tokens_of(engine, **request)


def test_a_suffix_goes_between_the_models_own_markers(tiny, tmp_path, monkeypatch):
    spare = [*random_transformers.TOKENS]
    spare[3:6] = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    monkeypatch.setattr(random_transformers, "TOKENS", spare)
    monkeypatch.setattr(random_transformers, "TOKEN_TYPES", [2, *[3] * 5, *[6] * 253, 1])
    coder = ModelSettings(model=write_transformer(tmp_path / "coder.gguf"), backend="llamacpp")
    with SyncEngine(coder, tiny) as engine:
        assert [engine.describe(name).takes_suffix for name in ("coder", "tiny")] == [True, False]
        started, tokens = tokens_of(engine, prompt="a", suffix="<|fim_middle|>")
        prompt = tokens[: started.prompt_tokens]
        assert [token for token in prompt if token < 6] == [1, 3, 4, 5]
        assert engine.detokenize(prompt[5:-1]) == "<|fim_middle|>"
        with pytest.raises(InvalidRequest, match="cannot fill in the middle"):
            tokens_of(engine, model="tiny", prompt="a", suffix="b")


@pytest.mark.parametrize(
    ("name", "first"),
    [("starcoder", "<fim_prefix>"), ("deepseek-coder", "<｜fim▁begin｜>"), ("llama-bpe", None)],
)
def test_real_vocabularies_show_their_markers(name, first):
    pieces = vocabulary(name).pieces
    markers = find_infill_tokens(pieces)
    assert (markers and pieces[markers[0]].decode()) == first


@pytest.mark.parametrize(("sent_at", "asked_at"), [(1, 1), (4, 2)])
def test_an_error_numbers_messages_without_the_presets_examples(sent_at, asked_at):
    messages, field = [OWN, OWN, USER], f"messages.{sent_at}.content"
    with (
        pytest.raises(InvalidRequest, match=rf"^messages\.{asked_at}\.content: bad"),
        numbered_as_asked(GenerateRequest(messages=messages), applied(messages=messages)),
    ):
        raise InvalidRequest(f"{field}: bad", field)
