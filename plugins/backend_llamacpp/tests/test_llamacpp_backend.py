import ctypes
import re
from dataclasses import replace

import numpy as np
import pytest

from booster_backend_llamacpp import _gpus, _load, _native, _single_stream, _weights
from booster_backend_llamacpp._costs import costs
from booster_backend_llamacpp._native import GpuDevice, ggml
from booster_backend_llamacpp._options import Options, Placement, check_shares, place
from booster_backend_llamacpp._quantizer import LlamaCppQuantizer
from booster_core import (
    CacheFull,
    Conversion,
    Gpu,
    InvalidModel,
    InvalidSettings,
    Layout,
    ModelSettings,
    Span,
)
from support.core import backend_setup, read_model_file
from support.random_transformers import write_transformer
from support.tiny_models import write_tiny_model

A, B = (np.random.default_rng(seed).integers(3, 259, 40).tolist() for seed in (1, 2))


def load(path, options=None, free_bytes=2**33, **settings):
    settings = ModelSettings(model=path, **{"sequences": 4, "cache_tokens": 512} | settings)
    setup = backend_setup(path, settings, Options(**options or {}), free_bytes=free_bytes)
    return _load(replace(setup, costs=costs(setup), gpus=_gpus(setup)))


def feed(backend, seq, tokens, start=0):
    return backend.forward([Span(seq=seq, start=start, tokens=tokens, logits=1)])[0].copy()


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.fixture
def llama(tmp_path):
    return write_tiny_model(tmp_path / "llama.gguf")


@pytest.mark.parametrize("arch", ["llama", "gemma2", "mamba"])
def test_only_a_recurrent_model_cannot_reuse_part_of_a_sequence(tmp_path, arch):
    feed(backend := load(write_tiny_model(tmp_path / "m.gguf", arch)), 0, A)
    expected = [0, 0, 40] if arch == "mamba" else [5, 30, 40]
    assert [backend.reusable(0, n) for n in (5, 30, 40)] == expected


def test_a_window_whose_cells_were_given_away_is_not_reusable(tmp_path):
    backend = load(write_tiny_model(tmp_path / "m.gguf", "gemma2"), cache_tokens=256)
    feed(backend, 0, A * 5)
    feed(backend, 1, B)
    backend.truncate(1, 0)
    for _ in range(3):
        feed(backend, 1, B)
        backend.truncate(1, 0)
    kept = backend.reusable(0, 20)
    backend.truncate(0, kept)
    assert distance(feed(backend, 0, A[kept:21], kept), feed(backend, 2, A[:21])) < 0.005


@pytest.mark.parametrize("arch", ["mamba", "gemma2", "jamba"])
@pytest.mark.parametrize("way", ["truncate", "fork", "fork by copying"])
def test_a_checkpoint_is_gone_back_to_after_saving_and_loading(tmp_path, arch, way):
    path = write_tiny_model(tmp_path / "m.gguf", arch)
    first, second = load(path), load(path)
    expected = feed(first, 1, A[:20] + B[:3])
    feed(first, 0, A[:20])
    first.checkpoint(0)
    feed(first, 0, A[20:], 20)
    second.load(3, 0, first.save(0, 0, 40))
    assert [second.reusable(3, n) for n in (19, 20, 25, 40)] == [0, 20, 20, 40]
    second._loaded.defers_sharing = way == "fork by copying"
    if way != "truncate":
        second.fork(3, 2, 20)
        assert distance(feed(second, 3, B[:3], 40), feed(first, 0, B[:3], 40)) < 0.005
    else:
        second.truncate(3, 20)
    assert distance(feed(second, 3 if way == "truncate" else 2, B[:3], 20), expected) < 0.005


def test_a_hybrid_model_tells_a_full_cache_from_damaged_state(tmp_path):
    backend = load(write_tiny_model(tmp_path / "m.gguf", "jamba"), cache_tokens=256)
    feed(backend, 0, A * 3)
    feed(backend, 1, B * 3)
    with pytest.raises(CacheFull):
        feed(backend, 2, A)
    with pytest.raises(CacheFull):
        backend.load(2, 0, backend.save(0, 0, 120))


def test_a_draft_can_be_taken_back_where_a_window_seems_too_short(tmp_path):
    """Chunked attention saves only the present chunk, which may be less than its window."""
    backend = load(write_tiny_model(tmp_path / "m.gguf", "gemma2"))
    expected = feed(backend, 1, [*A, B[0], 9])
    feed(backend, 0, A)
    backend.load(2, 0, backend.save(0, 0, 40))
    backend._loaded.window_tokens = 30
    backend.forward([Span(seq=2, start=40, tokens=B[:3], logits=3)])
    backend.truncate(2, 41)
    assert distance(feed(backend, 2, [9], 41), expected) < 0.005


@pytest.mark.parametrize("options", [{}, {"flash_attention": False}, {"cache_type": "q8_0"}])
def test_parts_saved_from_among_other_sequences_load_as_one(llama, options):
    first, second = load(llama, options), load(llama, options)
    for start in range(0, 40, 5):
        feed(first, 0, A[start : start + 5], start)
        feed(first, 1, B[start : start + 5], start)
    second.load(2, 0, first.save(0, 0, 20))
    second.truncate(2, 13)
    second.load(2, 13, first.save(0, 13, 40))
    assert distance(feed(second, 2, B[:3], 40), feed(first, 0, B[:3], 40)) < 1e-5


def test_a_load_that_does_not_fit_or_is_foreign_changes_nothing(llama):
    first, second = load(llama), load(llama, cache_tokens=256)
    feed(first, 0, A * 7)
    second.load(0, 0, first.save(0, 0, 40))
    with pytest.raises(CacheFull):
        second.load(0, 40, first.save(0, 40, 280))
    feed(other := load(llama, {"cache_type": "q8_0"}), 0, A * 2)
    assert other.state_format != first.state_format == second.state_format
    with pytest.raises(ValueError, match="cannot load it"):
        second.load(0, 40, other.save(0, 40, 80))
    assert distance(feed(second, 0, B, 40), feed(first, 1, A + B)) < 0.005


def test_the_most_sequences_leave_no_scratch_sequence_and_are_saved_whole(llama):
    backend = load(llama, sequences=256)
    feed(backend, 255, A)
    assert not backend.saves_parts
    backend.load(0, 0, backend.save(255, 0, 40))
    assert distance(feed(backend, 0, B, 40), feed(backend, 255, B, 40)) < 1e-5


def test_a_draft_can_be_taken_back_past_the_window(tmp_path):
    backend = load(write_tiny_model(tmp_path / "m.gguf", "gemma2"), cache_tokens=256)
    feed(backend, 0, A * 5)
    backend.forward([Span(seq=0, start=200, tokens=B, logits=40)])
    backend.truncate(0, 201)
    alone = load(tmp_path / "m.gguf")
    assert distance(feed(backend, 0, [9], 201), feed(alone, 0, [*A * 5, B[0], 9])) < 0.005


def decode_alone(backend, seq, start, tokens):
    """One token at a time, as an answer is written."""
    return [feed(backend, seq, [token], at) for at, token in enumerate(tokens, start)]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))]
)
def test_the_decode_context_matches_the_main_one_whatever_happens_between(tmp_path, seed):
    path, rng = write_tiny_model(tmp_path / "m.gguf", context=2048), np.random.default_rng(seed)
    pair = [load(path, o, cache_tokens=8192) for o in ({}, {"flash_attention": True})]
    lengths, rounds_without_flash = [0] * 4, 0

    def run(*shapes):
        spans = [
            Span(seq=seq, start=lengths[seq], tokens=rng.integers(3, 259, n).tolist(), logits=rows)
            for seq, n, rows in shapes
        ]
        assert distance(*(backend.forward(spans).copy() for backend in pair)) < 0.005
        for seq, n, _ in shapes:
            lengths[seq] += n

    def cut(seq, n):
        lengths[seq] = n
        for backend in pair:
            backend.truncate(seq, n)

    for _ in range(25):
        seq, other = map(int, rng.permutation(4)[:2])
        cut(seq, int(rng.integers(0, min(lengths[seq], 1400) + 1)))
        if lengths[other] and rng.random() < 0.5:
            cut(seq, 0)
            lengths[seq] = int(rng.integers(1, min(lengths[other], 1400) + 1))
            for backend in pair:
                backend.fork(other, seq, lengths[seq])
        run((seq, int(rng.integers(2, 500)), 1))
        for _ in range(8):
            run((seq, count := int(rng.integers(1, 6)), count))
            cut(seq, lengths[seq] - int(rng.integers(0, count)))
        rounds_without_flash += pair[0]._copied_tokens.get(seq) == lengths[seq]
        run((seq, 1, 1), (other, 1, 1))
    assert rounds_without_flash >= 10


def test_a_full_cache_stops_the_decode_context_and_changes_nothing(llama):
    backend = load(llama)
    feed(backend, 0, A * 12)
    decode_alone(backend, 0, 480, B[:8])
    feed(backend, 1, B[:18])
    decode_alone(backend, 0, 488, B[8:14])
    with pytest.raises(CacheFull):
        feed(backend, 0, [9], 494)
    backend.truncate(1, 0)
    assert distance(feed(backend, 0, [7], 494), feed(load(llama), 0, A * 12 + B[:14] + [7])) < 0.005
    assert backend._copied_tokens[0] == 495


def test_a_decode_context_that_disagrees_with_the_main_one_is_given_up(llama, monkeypatch):
    def spoil(state, tokens, to_flash, transpose=_single_stream.transpose_values):
        transpose(state, tokens, to_flash=to_flash)
        state[-tokens * 256 :] = bytes([0x50]) * (tokens * 256)  # the last layer's values
        return state

    monkeypatch.setattr(_single_stream, "transpose_values", spoil)
    feed(backend := load(llama), 0, A * 12)
    last = decode_alone(backend, 0, 480, B[:8])[-1]
    assert backend._decode_context is None
    assert distance(last, feed(load(llama), 0, A * 12 + B[:8])) < 0.005


def test_a_fork_takes_no_cache(llama):
    backend = load(llama, cache_tokens=256)
    feed(backend, 0, A * 5)
    for seq in (1, 2, 3):
        backend.fork(0, seq, 200)
    assert distance(feed(backend, 1, B, 200), feed(load(llama), 0, A * 5 + B)) < 0.005


@pytest.mark.parametrize("kind", [{"dtype": np.float16}, {"split": 7}])
def test_half_precision_and_split_files_give_the_same_logits(llama, tmp_path, kind):
    other = write_tiny_model(tmp_path / "other.gguf", **kind)
    assert distance(feed(load(other), 0, A), feed(load(llama), 0, A)) < 0.005


def quantize(source, target, quant):
    LlamaCppQuantizer().quantize(
        Conversion(source=source, target=target, quant=quant, progress=lambda _: None)
    )


@pytest.mark.parametrize("quant", LlamaCppQuantizer.quants)
def test_each_quantization_is_written_and_runs(llama, tmp_path, quant):
    quantize(llama, target := tmp_path / "q.gguf", quant)
    assert read_model_file(target).quant == quant
    assert (
        0.005
        < distance(feed(load(target), 0, A), feed(load(llama), 0, A))
        < (0.7 if quant < "Q4" else 0.25)
    )


def test_a_failed_quantization_gives_llama_cpps_reason(tmp_path):
    (source := tmp_path / "bad.gguf").write_bytes(b"nonsense" * 10)
    with pytest.raises(InvalidModel, match="magic"):
        quantize(source, tmp_path / "q.gguf", "Q4_K_M")


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [
        ({"cache_type": "Q8_0"}, 0.002, 0.03),
        ({"cache_type_v": "q4_0"}, 0.03, 0.3),
        ({"flash_attention": False}, 1e-7, 0.005),
        ({"rope_freq_base": 100}, 0.05, 2),
        ({"rope_scaling": "linear", "rope_scale": 4}, 0.05, 2),
        ({"rope_scaling": "yarn", "rope_scale": 4}, 0.05, 2),
    ],
)
def test_an_option_reaches_llama_cpp(llama, options, least, most):
    assert least < distance(feed(load(llama, options), 0, A), feed(load(llama), 0, A)) < most


@pytest.mark.parametrize(("mmap", "mapped"), [(None, False), (True, True), (False, False)])
def test_a_small_model_is_read_into_memory_unless_mmap_is_asked_for(llama, caplog, mmap, mapped):
    with caplog.at_level("DEBUG"):
        load(llama, {"mmap": mmap})
    assert ("CPU_Mapped" in caplog.text) == mapped


def test_rope_scaling_allows_a_longer_context(llama):
    backend = load(
        llama, {"rope_scaling": "yarn", "rope_scale": 2}, context=1024, cache_tokens=1024
    )
    assert backend.limits.context == 1024


def test_a_gpu_that_is_not_there_is_said_so(llama, monkeypatch, caplog):
    monkeypatch.setattr(_weights, "list_gpus", list)
    assert load(llama, gpus=[100]).device.startswith("CPU")
    assert "running on the CPU" in caplog.text


def pretend_gpus(monkeypatch, **free_bytes):
    """ggml's CPU device stands in for each GPU. That checks the structures, not any GPU."""
    cpu = ggml("ggml_backend_dev_by_type", ctypes.c_void_p, ctypes.c_int)(0)
    found = [
        GpuDevice(cpu, Gpu(vendor="other", name=name, memory_bytes=10**9, free_bytes=free))
        for name, free in free_bytes.items()
    ]
    for module in (_weights, _native):
        monkeypatch.setattr(module, "list_gpus", lambda: found)


@pytest.mark.parametrize(("head", "mode"), [(64, "disabled"), (128, "auto")])
def test_a_gpu_gets_no_flash_attention_that_would_abort(tmp_path, monkeypatch, caplog, head, mode):
    pretend_gpus(monkeypatch, only=10**9)
    with caplog.at_level("DEBUG"):
        load(write_transformer(tmp_path / "m.gguf", "gemma2", head=head))
    assert re.search(r"flash_attn += (\w+)", caplog.text)[1] == mode


@pytest.mark.parametrize(("head", "keeps_scores"), [(64, True), (128, False)])
def test_the_estimate_allows_for_going_without_flash_attention(tmp_path, head, keeps_scores):
    path = write_transformer(tmp_path / "m.gguf", "gemma2", head=head)
    setup = backend_setup(path, ModelSettings(model=path), Options())
    assert costs(setup).keeps_scores == keeps_scores


def test_the_gpu_settings_are_passed_in_a_form_that_llama_cpp_takes(tmp_path, monkeypatch, caplog):
    path = write_tiny_model(tmp_path / "m.gguf", experts=4)
    expected = feed(load(path), 0, A)
    pretend_gpus(monkeypatch, first=10**8, second=10**9)
    assert load(path).device == "second (3 of 3 layers)"
    with caplog.at_level("DEBUG"):
        backend = load(path, {"cpu_moe_layers": 1}, gpus=[0, 100])
    assert backend.device == "second (3 of 3 layers, with the experts of the first 1 on the CPU)"
    overridden = [line for line in caplog.messages if "overridden" in line]
    assert len(overridden) == 3
    assert all("blk.0.ffn" in line for line in overridden)
    assert distance(feed(backend, 0, A), expected) < 0.005


@pytest.mark.parametrize(
    ("options", "layers", "moved"),
    [
        ({}, "3 of 3 layers, with the experts of the first 2 on the CPU", 6),
        ({"cpu_moe_layers": 0}, "1 of 3 layers", 0),
        ({"gpu_layers": 2}, "2 of 3 layers", 0),
    ],
)
def test_experts_leave_a_small_gpu_unless_an_option_says_otherwise(
    tmp_path, monkeypatch, caplog, options, layers, moved
):
    path = write_tiny_model(tmp_path / "m.gguf", experts=16)
    expected = feed(load(path, batch_tokens=40), 0, A)
    # Beside its driver, the GPU has room for a little more than one layer's experts.
    pretend_gpus(monkeypatch, small=400_000_000 + path.stat().st_size * 2 // 3)
    with caplog.at_level("DEBUG"):
        backend = load(path, options, batch_tokens=40)
    assert backend.device == f"small ({layers})"
    overridden = [line for line in caplog.messages if "overridden" in line]
    assert len(overridden) == moved
    assert all("_exps.weight" in line for line in overridden)
    assert distance(feed(backend, 0, A), expected) < 0.005


def test_a_device_that_cannot_split_rows_names_the_option(llama, monkeypatch):
    pretend_gpus(monkeypatch, only=10**9)
    with pytest.raises(InvalidModel, match="leave out split_mode=row"):
        load(llama, {"split_mode": "row"})


def layout(owners, cpu_expert_layers=0):
    return Layout(
        owners=owners,
        pages=False,
        token_bytes=0,
        spare_bytes=0,
        cpu_expert_layers=cpu_expert_layers,
    )


def test_only_the_routed_experts_of_the_first_layers_are_moved():
    pattern = place(layout([0] * 30, cpu_expert_layers=2), None, Options(), 1).cpu_tensors
    moved = ["0.ffn_gate_up_exps.weight", "1.ffn_down_exps.bias", "1.ffn_up_chexps.weight"]
    kept = ["2.ffn_up_exps.weight", "10.ffn_up_exps.weight", "21.ffn_up_exps.weight"]
    kept += ["0.ffn_up_shexp.weight", "0.ffn_gate_inp.weight", "0.ffn_norm_exps.weight"]
    assert [name for name in moved + kept if re.search(pattern, f"blk.{name}")] == moved


@pytest.mark.parametrize(
    ("owners", "gpus", "expected"),
    [
        ([None] * 3, 0, Placement()),
        ([None, 0, 0], 1, Placement(2, (2,))),
        ([None, 0, 2, 2], 3, Placement(3, (1, 0, 2))),
    ],
)
def test_layers_are_counted_for_each_gpu(owners, gpus, expected):
    assert place(layout(owners), None, Options(), gpus) == expected


def test_a_share_below_one_layer_is_said_so():
    assert "100 is all" in place(layout([None] * 31), [1], Options(), 1).warning


def test_a_share_for_a_gpu_that_is_missing_is_refused():
    with pytest.raises(InvalidSettings, match="sees 1 GPU"):
        check_shares([50, 50], Options(), 1)


def test_a_model_larger_than_memory_is_mapped(smollm2, caplog):
    with caplog.at_level("DEBUG"):
        load(smollm2, free_bytes=150_000_000, prefix_memory_mb=0)
    assert "CPU_Mapped" in caplog.text
