"""Hybrid models' recurrent states, and sliding windows at long contexts."""

import random

import numpy as np
import pytest

from booster_backend_opencl._architectures import build_graph
from booster_backend_opencl._kv_cache import PageTable
from booster_backend_opencl._plan import pools
from booster_backend_opencl._plan.pools import Pool
from booster_core import CacheFull, Checkpointing, ModelSettings, Span
from booster_core._hooks.registry import Plugins
from booster_core._models.backend_loading import load_here
from booster_core._models.locate import ModelFiles
from support.core import read_model_file
from support.logits import TOKENS, feed, opencl, read_through
from support.random_transformers import write_transformer
from support.server import Server

MODELS = {
    "qwen35moe": {},
    "gemma4": {},
    "lfm2": {"keys": {"attention.sliding_window": 40}},  # both a state and a window
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.gguf"
    return write_transformer(path, request.param, kind="Q8_0", **MODELS[request.param])


@pytest.fixture
def short_rewind(monkeypatch):
    monkeypatch.setattr(pools, "REWIND_TOKENS", 32)


def test_no_batch_shape_thread_count_or_eviction_changes_a_bit(model, monkeypatch):
    expected = read_through(opencl(model), (512, 88))
    monkeypatch.setattr(pools, "REWIND_TOKENS", 0)
    assert np.array_equal(
        read_through(opencl(model), (1, 2, 3, 31, 33, 200, 300, 25, 4, 1)), expected
    )
    assert np.array_equal(read_through(opencl(model, threads=1), (300, 299, 1)), expected)


@pytest.mark.usefixtures("short_rewind")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_random_use_gives_what_a_fresh_sequence_does(model, seed):
    rng, backend = random.Random(seed), opencl(model, cache_tokens=512, batch_tokens=200)
    fresh, held, went_back = opencl(model), [[], [], [], []], 0
    for _ in range(120):
        seq, other = rng.sample(range(4), 2)
        n = backend.reusable(other, rng.randint(len(held[other]) // 3, len(held[other])))
        action = rng.choice(["truncate", "fork", "load", "checkpoint", "draft", *["forward"] * 4])
        went_back += action in ("truncate", "fork") and 0 < n < len(held[other])
        if action in ("fork", "load"):
            backend.truncate(seq, 0)
            held[seq] = []
        try:
            match action:
                case "checkpoint":
                    backend.checkpoint(seq)
                case "truncate":
                    tokens, held[other] = held[other][:n], []
                    backend.truncate(other, n)
                    held[other] = tokens
                case "fork":
                    backend.fork(other, seq, n)
                    held[seq] = held[other][:n]
                case "load" if held[other]:
                    backend.load(seq, 0, backend.save(other, 0, len(held[other])))
                    held[seq] = list(held[other])
                case "draft" if len(held[seq]) < 240:
                    tokens, kept = rng.sample(TOKENS, 8), rng.randint(1, 8)
                    feed(backend, seq, len(held[seq]), tokens)
                    held[seq] += tokens[:kept]
                    backend.truncate(seq, len(held[seq]))
                case "forward":
                    spans = [
                        Span(seq=s, start=len(held[s]), tokens=rng.sample(TOKENS, count), logits=1)
                        for s in rng.sample(range(4), rng.randint(1, 4))
                        if len(held[s]) + (count := rng.choice([1, 2, 5, 32, 50])) <= 256
                    ]
                    rows = backend.forward(spans) if spans else ()
                    for span, row in zip(spans, rows, strict=True):
                        held[span.seq] += span.tokens
                        backend.checkpoint(span.seq)
                        fresh.truncate(0, 0)
                        assert np.array_equal(row, feed(fresh, 0, 0, held[span.seq], 1)[0])
        except CacheFull:
            pass
    assert went_back > 3


@pytest.mark.parametrize(
    "options",
    [{}, *(pytest.param({"kernels": k}, marks=pytest.mark.long) for k in ("portable", "gpu"))],
)
def test_drafts_that_are_taken_back_leave_no_trace(model, options):
    """Both sequences get batches of one shape, since a GPU's rounding depends on that."""
    backend, length = opencl(model, options), 0
    for kept in (8, 1, 3, 7, 2):
        right = TOKENS[length : length + 8]
        drafted = feed(backend, 0, length, right[:kept] + TOKENS[300 + kept : 308])
        backend.truncate(1, 0)
        for start in range(0, length + kept, 8):
            expected = feed(backend, 1, start, TOKENS[start : start + 8])
        length += kept
        backend.truncate(0, length)
        assert np.array_equal(drafted[kept - 1], expected[(length - 1) % 8])


def test_a_saved_state_is_the_same_after_drafts_and_leaves_the_draft_to_take_back(model):
    backend = opencl(model)
    feed(backend, 0, 0, TOKENS[:25], 1)
    plain = bytes(backend.save(0, 0, 25))
    feed(backend, 1, 0, TOKENS[:20], 1)
    feed(backend, 1, 20, TOKENS[20:25] + TOKENS[:3])
    backend.save(1, 0, 28)
    backend.truncate(1, 25)
    assert bytes(backend.save(1, 0, 25)) == plain


def test_the_estimate_counts_the_states_with_their_logs(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "qwen35")
    settings = ModelSettings(model=path, backend="opencl", sequences=3)
    running = load_here(Plugins(), ModelFiles(read_model_file(path)), settings)
    estimate = running.memory.estimate
    counted = sum(estimate.layer_bytes(n, 0, 0)[1] for n in range(3))
    held = 3 * running.backend._model.layout.page_bytes[Pool.STATE_POOL]
    assert counted == pytest.approx(held, abs=10)


@pytest.mark.usefixtures("short_rewind")
def test_a_saved_sequence_brings_its_checkpoints(model):
    first, second = opencl(model), opencl(model)
    feed(first, 0, 0, TOKENS[:100], 0)
    first.checkpoint(0)
    expected = feed(first, 0, 100, TOKENS[100:400])[:5]
    feed(first, 0, 400, TOKENS[400:410], 0)
    saved = first.save(0, 0, 410)
    assert first.state_bytes(0) == pytest.approx(len(saved), abs=100)
    second.load(2, 0, saved)
    assert [second.reusable(2, n) for n in (99, 100, 300, 410)] == [0, 100, 100, 410]
    second.truncate(2, 100)
    assert np.array_equal(feed(second, 2, 100, TOKENS[100:105]), expected)


@pytest.mark.usefixtures("short_rewind")
@pytest.mark.parametrize("cut", [slice(0), slice(64, None), slice(-1)])
def test_damaged_state_is_refused_and_changes_nothing(model, cut):
    backend = opencl(model)
    expected = feed(backend, 0, 0, TOKENS[:50])
    with pytest.raises(ValueError, match=r"cut short|not a whole sequence"):
        backend.load(1, 0, backend.save(0, 0, 50)[cut])
    assert np.array_equal(feed(backend, 1, 0, TOKENS[:50]), expected)


def test_a_window_layer_keeps_little_of_a_long_sequence(tmp_path):
    keys = {"context_length": 65536, "attention.sliding_window_pattern": 0}
    shape = {"layers": 1, "width": 32, "hidden": 32, "heads": 2, "head": 64}
    backend = opencl(
        write_transformer(
            tmp_path / "m.gguf", "gemma2", keys=keys | {"attention.sliding_window": 64}, **shape
        ),
        cache_tokens=65536,
    )
    for start in range(0, 20_000, 500):
        feed(backend, 0, start, TOKENS[:500], 1)
    assert backend._model.pages[Pool.WINDOW_POOL] * 32 < 6000
    assert backend.reusable(0, 16_000) == 16_000
    assert backend.reusable(0, 15_000) == 0
    assert backend.state_bytes(0) < 100 * 2 * 256


def test_with_little_memory_the_windows_of_fewer_sequences_are_held(tmp_path):
    keys = {"context_length": 65536, "attention.sliding_window": 1024}
    graph = build_graph(
        read_model_file(write_transformer(tmp_path / "m.gguf", "gemma4", keys=keys))
    )
    layout = pools.PageLayout(graph, "f16", 65536)
    page_bytes = layout.page_bytes[Pool.WINDOW_POOL]
    sizes = [layout.window_pages(16, 512, pages * page_bytes) for pages in (0, 300, 10_000)]
    assert sizes == [144 + 35, 300, 144 + 16 * 35]


def test_a_short_context_keeps_every_token_and_needs_no_checkpoints(tmp_path):
    backend = opencl(write_transformer(tmp_path / "m.gguf", "gemma4"))
    assert not isinstance(backend, Checkpointing)
    assert backend.saves_parts


def test_evicted_pages_are_free_once_no_fork_holds_them():
    pages = PageTable(4, 2, lambda *pair: None)
    pages.grow([(0, 128)])
    pages.fork(0, 1, 64)
    pages.evict_before(0, 100)
    assert pages.has_room([(0, 32)])
    assert not pages.has_room([(0, 33)])
    pages.truncate(1, 0)
    assert pages.has_room([(0, 96)])
    pages.truncate(0, 0)
    assert pages.has_room([(0, 128)])
    assert not pages.has_room([(0, 129)])


@pytest.mark.long
def test_a_second_turn_and_a_restart_compute_only_what_is_new(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", "qwen35", keys={"context_length": 4096})
    messages = [{"role": "system", "content": "Be brief. " * 60}, {"role": "user", "content": "Hi"}]

    def ask(server):
        body = {"messages": messages, "max_tokens": 4, "temperature": 0}
        usage = server.call("POST", "/v1/chat/completions", body)[1]["usage"]
        messages.extend(
            [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "So?"}]
        )
        return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]

    with Server("--model", path) as server:
        assert "opencl" in server.log
        assert ask(server) > 600
        assert ask(server) < 100
    with Server("--model", path) as server:
        assert ask(server) < 100
