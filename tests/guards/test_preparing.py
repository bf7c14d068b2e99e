"""Work that prepares one caller's request neither costs the others nor tells about them."""

import json
import random
import threading
import weakref
from contextlib import ExitStack, closing
from dataclasses import replace
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from booster_core import Constraint, EmbedRequest, GenerateRequest, ModelStats, Tool
from booster_core._contracts.prefix_store import Origin
from booster_core._text.tokenizer import Tokenizer
from booster_core._worker.encoder_worker import EncoderWorker
from booster_core._worker.protocol import Ask, Cancel, Generate
from booster_core._worker.worker import Worker
from support.fake_backend import VOCABULARY
from support.scripted import Scripted
from support.server import Server, wait_until
from support.vocabularies import vocabulary


@pytest.mark.parametrize(
    ("name", "markers"),
    [
        ("llama-spm", ["<s>", "</s>"]),
        ("phi-3", ["<|end|>", "<|user|>"]),  # they strip the spaces after them
        ("gpt-neox", ["<|endoftext|>", " " * 30]),  # runs of spaces are added tokens
    ],
)
def test_many_control_tokens_are_encoded_a_few_at_a_time_to_the_same_ids(name, markers):
    real, counts = vocabulary(name), []
    whole = real.control_tokens | real.added_tokens

    def encode(text):
        tokens = real.encode(text)
        counts.append(sum(token in whole for token in tokens))
        return tokens

    bits = [*markers, *markers, "a", " word", " ", "  ", "\n", "<", "я"]
    text = "".join(random.Random(0).choices(bits, k=20_000))
    assert Tokenizer(replace(real, encode=encode)).encode(text) == real.encode(text)
    assert max(counts) < 1100 < sum(counts) / 4


@pytest.mark.parametrize("task", ["generate", "embed"])
def test_a_call_that_is_cancelled_while_it_waits_leaves_nothing_behind(task):
    released, replies, seen = threading.Event(), SimpleQueue(), []

    def encode(text):
        seen.append(text)
        if text == "first":
            released.wait(30)
        return VOCABULARY.encode(text)

    gated, pipe = (
        replace(VOCABULARY, encode=encode),
        SimpleNamespace(send=lambda call_id, reply: replies.put(call_id)),
    )
    blank = ModelStats(model="m", pod="m", sequences=1)
    if task == "generate":
        scheduler = SimpleNamespace(cancel=print, cache=SimpleNamespace(store=None))
        worker = Worker(blank, pipe, scheduler, SimpleNamespace(tokenizer=Tokenizer(gated)))
        message = Generate(GenerateRequest(prompt="a"), Origin())
        request = weakref.ref(message.request)
    else:
        worker = EncoderWorker(blank, pipe, SimpleNamespace(vocabulary=gated), 8)
        message = Ask("encode", EmbedRequest(texts=["a"]))
        request = weakref.ref(message.argument)
    worker.receive(0, Ask("tokenize", "first"))
    worker.receive(1, message)
    worker.receive(2, Ask("tokenize", "unwanted"))
    worker.receive(1, Cancel())
    worker.receive(2, Cancel())
    worker.receive(3, Ask("tokenize", "last"))
    del message
    is_held = request() is not None
    released.set()
    assert [replies.get(timeout=30) for _ in range(2)] == [0, 3]
    assert not is_held
    assert "unwanted" not in seen


def test_a_compiled_grammar_is_kept_for_its_tenant_alone():
    model = Scripted(VOCABULARY, "{{ messages[0].content }}")

    def compilations_after(tenant):
        model.plan(constraint=Constraint(regex="a+"), tools=[Tool(name="f")], tenant=tenant)
        return model.preparer.grammar_engine._cached_grammar.cache_info().misses

    assert list(map(compilations_after, ["ann", "ann", "bob"])) == [2, 2, 4]


@pytest.mark.parametrize("padding", [0, 100_000], ids=["short texts", "long texts"])
def test_one_keys_texts_do_not_hold_up_anothers_token_counts(faults, tiny, tmp_path, padding):
    def tokenize(key, text):
        return server.send("POST", "/tokenize", {"content": text}, {"x-api-key": key})

    keys, gate = ["--api-key", "ann:a", "--api-key", "bob:b"], tmp_path / "gate"
    with Server("--model", tiny, "--backend", "slow", *keys) as server, ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(closing(tokenize("a", f"wait for {gate} " + "x" * padding)))
        stack.callback(gate.touch)
        wait_until(gate.with_suffix(".reached").exists)
        with closing(tokenize("b", "y" * (padding + 1))) as connection:
            connection.sock.settimeout(20)
            assert len(json.load(connection.getresponse())["tokens"]) == padding + 1
