"""The paged cache: batches, forks, truncation, and saved state."""

import random

import numpy as np
import psutil
import pytest

from booster_backend_opencl._kv_cache import PageTable
from booster_core import CacheFull, Forking, Saving, Span
from support.logits import EXACT, TOKENS, error, feed, llamacpp, opencl, read_through
from support.random_transformers import write_transformer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.gguf"
    return write_transformer(path, "gemma2", kind="Q8_0", keys={"attention.sliding_window": 100})


def test_it_offers_the_whole_contract(model):
    backend = opencl(model)
    assert isinstance(backend, Forking)
    assert isinstance(backend, Saving)
    assert backend.limits.draft_tokens
    assert backend.reusable(0, 17) == 17


@pytest.mark.parametrize("kernels", [None, "portable"])
def test_on_a_cpu_no_batch_shape_or_thread_count_changes_a_bit(model, kernels):
    backend = opencl(model, {"kernels": kernels})
    expected = read_through(backend, (512, 88))
    assert np.array_equal(read_through(backend, (1, 2, 3, 31, 33, 200, 300, 25, 4, 1)), expected)
    alone = opencl(model, {"kernels": kernels}, threads=1)
    assert np.array_equal(read_through(alone, (300, 299, 1)), expected)


@pytest.mark.parametrize(("seed", "kernels"), [(0, None), (1, None), (2, None), (3, "gpu")])
def test_random_use_gives_what_a_fresh_sequence_does(tmp_path, model, seed, kernels):
    if kernels:  # with quantized weights, a GPU's rounding would need a far looser tolerance
        keys = {"attention.sliding_window": 100}
        model = write_transformer(tmp_path / "floats.gguf", "gemma2", keys=keys)
    rng, backend = random.Random(seed), opencl(model, {"kernels": kernels}, cache_tokens=256)
    fresh, held, refused = (
        opencl(model, {"kernels": "portable" if kernels else None}),
        [[], [], [], []],
        0,
    )
    for _ in range(30 if kernels else 120):
        seq, other = rng.sample(range(4), 2)
        n = rng.randint(len(held[other]) // 2, len(held[other]))
        try:
            match rng.choice(["truncate", "fork", "load", "forward", "forward", "forward"]):
                case "truncate":
                    backend.truncate(other, n)
                    del held[other][n:]
                case "fork":
                    backend.truncate(seq, 0)
                    backend.fork(other, seq, n)
                    held[seq] = held[other][:n]
                case "load" if n:
                    start = rng.randrange(n)
                    state = backend.save(other, start, n)
                    backend.truncate(seq, 0)
                    backend.fork(other, seq, start)
                    held[seq] = held[other][:start]
                    backend.load(seq, start, state)
                    held[seq] = held[other][:n]
                case "forward":
                    spans = [
                        Span(seq=s, start=len(held[s]), tokens=rng.sample(TOKENS, count), logits=1)
                        for s in rng.sample(range(4), rng.randint(1, 4))
                        if len(held[s]) + (count := rng.choice([1, 1, 5, 32, 60])) <= 256
                    ]
                    for span, row in zip(
                        spans, backend.forward(spans) if spans else (), strict=True
                    ):
                        held[span.seq] += span.tokens
                        fresh.truncate(0, 0)
                        assert error(
                            row[None], feed(fresh, 0, 0, held[span.seq], 1)
                        ) <= 0.002 * bool(kernels)
        except CacheFull:
            refused += 1
    assert refused or kernels


def test_the_cache_holds_its_tokens_however_they_are_divided(model):
    backend = opencl(model, cache_tokens=260, sequences=8)
    for seq, count in enumerate([1, 1, 1, 1, 33, 33, 33, 157]):
        assert feed(backend, seq, 0, TOKENS[:count], 1).shape == (1, 260)


def test_a_fork_takes_no_page_until_it_writes():
    copies = []
    pages = PageTable(4, 3, lambda *pair: copies.append(pair))
    pages.grow([(0, 40)])
    pages.fork(0, 1, 40)
    pages.fork(0, 2, 35)
    assert not copies
    pages.grow([(0, 1), (1, 1), (2, 1)])  # the last to write keeps the shared page
    assert copies == [(1, 2), (1, 3)]
    assert [list(own) for own in pages.pages_of] == [[0, 2], [0, 3], [0, 1]]


def test_saved_state_continues_in_another_backend(model):
    first, second = opencl(model), opencl(model, cache_tokens=512)
    expected = feed(first, 1, 0, TOKENS[:100], 1)
    for start, end in ((0, 45), (45, 50), (50, 99)):
        second.load(3, start, first.save(1, start, end))
    assert second.state_format == first.state_format
    assert second.state_bytes(3) == len(second.save(3, 0, 99))
    assert np.array_equal(feed(second, 3, 99, TOKENS[99:100]), expected)


@pytest.mark.parametrize("kernels", [None, pytest.param("gpu", marks=pytest.mark.long)])
def test_a_q8_0_cache_is_half_the_size_and_as_close_as_llamacpps(tmp_path, kernels):
    path = write_transformer(tmp_path / "m.gguf")
    full, small = opencl(path), opencl(path, {"cache_type": "Q8_0", "kernels": kernels})
    truth, ours = read_through(full), read_through(small)
    theirs = read_through(llamacpp(path, {"cache_type": "q8_0"}))
    assert EXACT < error(ours, truth) < 1.1 * error(theirs, truth) < 0.05
    assert small.state_bytes(0) / full.state_bytes(0) == 17 / 32
    assert small.state_format != full.state_format


def test_saved_state_holds_nothing_of_a_pages_earlier_owner(model):
    used, fresh = opencl(model), opencl(model)
    feed(used, 0, 0, TOKENS[100:164])
    used.truncate(0, 0)
    for backend in (used, fresh):
        feed(backend, 1, 0, TOKENS[:40])
    assert used.save(1, 0, 40) == fresh.save(1, 0, 40)


@pytest.mark.parametrize(("start", "cut"), [(0, slice(-2)), (0, slice(0)), (3, slice(None))])
def test_state_that_does_not_fit_the_sequence_is_refused(model, start, cut):
    backend = opencl(model)
    feed(backend, 0, 0, TOKENS[:10])
    with pytest.raises(ValueError, match="whole tokens"):
        backend.load(1, start, backend.save(0, 0, 10)[cut])
    assert backend.state_bytes(1) == 0


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ({"tokens": [260]}, "from 0 to 259"),
        ({"tokens": [-1]}, "from 0 to 259"),
        ({"start": 1}, "no sequence 0 of 1 tokens"),
        ({"seq": 4}, "no sequence 4"),
        ({"logits": 2}, "no more logits"),
        ({"tokens": [5] * 513}, "1 to 512 tokens"),
    ],
)
def test_a_span_that_would_send_a_kernel_astray_is_refused(model, span, message):
    with pytest.raises(ValueError, match=message):
        opencl(model).forward([Span(**{"seq": 0, "start": 0, "tokens": [5], "logits": 1} | span)])


def test_memory_is_the_file_and_the_cache_in_use(smollm2):
    opencl(smollm2)  # the driver and its compiler are the fixed overhead
    before = psutil.Process().memory_info().rss
    backend = opencl(smollm2, cache_tokens=32768)
    feed(backend, 0, 0, TOKENS[:30], 1)
    grown = psutil.Process().memory_info().rss - before
    assert grown < 1.2 * smollm2.stat().st_size + backend.state_bytes(0) + 30e6
