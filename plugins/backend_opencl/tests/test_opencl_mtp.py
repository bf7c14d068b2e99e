"""Drafts from a model's multi-token-prediction head."""

from itertools import islice

import numpy as np
import pytest

from booster_backend_opencl import _loading
from booster_backend_opencl._plan import pools
from booster_core import DrafterSetup, Drafting, InvalidSettings, ModelSettings, Span
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import plan_load, survey_backends
from booster_core._models.locate import find_model
from booster_core._worker.scheduler import Scheduler
from booster_defaults.mtp_drafter import MtpDrafter
from support.llamacpp_head import head_logits
from support.logits import EXACT, TOKENS, error, feed, opencl, read_through
from support.random_transformers import write_transformer
from support.scheduling import Job, run
from support.server import Server
from support.tiny_models import TOKENS as PIECES

ASSISTANT = {"arch": "gemma4-assistant", "width": 128}
# The arguments for the model's file, and for the head's if it has one of its own.
PAIRS = {
    "qwen35": ({"arch": "qwen35", "mtp": True, "tied": True}, None),
    "qwen35moe apart": (
        {"arch": "qwen35moe", "mtp": "model"},
        {"arch": "qwen35moe", "mtp": "head"},
    ),
    "gemma4": ({"arch": "gemma4"}, ASSISTANT),
}


def write_pair(folder, model, head, **shared):
    path = write_transformer(folder / "m.gguf", **model, **shared)
    return path, head and write_transformer(folder / "mtp-m.gguf", **head, **shared)


@pytest.fixture(scope="module", params=PAIRS)
def pair(request, tmp_path_factory):
    return write_pair(tmp_path_factory.mktemp("pair"), *PAIRS[request.param])


def load(pair, options=None, **settings):
    backend = opencl(pair[0], options, mtp_head=pair[1], **settings)
    assert isinstance(backend, Drafting)
    return backend


def guesses(backend, seq, token, count=3):
    return list(islice(backend.guess(seq, token), count))


def compare_with_llamacpp(pair, backend, monkeypatch, length=62):
    """By default the guesses cross into a new page, and the prompt is longer than a window."""
    rows, run_head = [], backend._model.run_head

    def watched(*arguments):
        logits, hidden = run_head(*arguments)
        rows.append(logits[: len(PIECES)])
        return logits, hidden

    monkeypatch.setattr(backend._model, "run_head", watched)
    feed(backend, 1, 0, TOKENS[:40], 0)
    feed(backend, 1, 40, TOKENS[40 : length - 1], 1)
    feed(backend, 1, length - 1, TOKENS[length - 1 : length], 1)
    tokens, chances = zip(*guesses(backend, 1, 9, 4), strict=True)
    expected = head_logits(pair[0], pair[1] or pair[0], TOKENS[:length], [9, *tokens[:-1]])
    assert error(np.array(rows), expected) < 2 * EXACT
    weights = np.exp(expected - expected.max(axis=1, keepdims=True))
    assert list(tokens) == expected.argmax(axis=1).tolist()
    assert chances == pytest.approx(1 / weights.sum(axis=1), rel=0.02)


def test_the_head_computes_what_llamacpps_does(pair, monkeypatch):
    compare_with_llamacpp(pair, load(pair), monkeypatch)


@pytest.mark.long
def test_the_head_is_right_on_the_gpu_kernels(pair, monkeypatch):
    compare_with_llamacpp(pair, load(pair, {"kernels": "gpu"}), monkeypatch)


def test_a_head_attends_to_evicting_windows_from_the_end_of_a_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "REWIND_TOKENS", 0)
    pair = write_pair(tmp_path, *PAIRS["gemma4"])
    backend = load(pair)
    compare_with_llamacpp(pair, backend, monkeypatch, length=256)
    assert backend._window_pool.first_held(1) > 0


def test_a_head_with_tables_of_its_own_uses_them(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    tensors = {
        f"blk.4.nextn.{name}.weight": rng.standard_normal((len(PIECES), 256), "f4") / 16
        for name in ("embed_tokens", "shared_head_head")
    }
    tensors["blk.4.nextn.shared_head_norm.weight"] = None
    pair = write_pair(tmp_path, *PAIRS["qwen35"], tensors=tensors)
    compare_with_llamacpp(pair, load(pair), monkeypatch)


def test_neither_a_head_nor_its_guesses_change_a_bit_of_the_logits(pair):
    backend, plain = load(pair), opencl(pair[0], drafters={"suffix": {}})
    assert not isinstance(plain, Drafting)
    expected, length = read_through(plain, (30, 1, 1, 4, 30)), 0
    for count in (30, 1, 1, 4, 30):
        logits = feed(backend, 0, length, TOKENS[length : length + count])
        assert np.array_equal(logits, expected[length : length + count])
        assert len(guesses(backend, 0, 9, 5)) == 5
        length += count


def test_guesses_follow_from_a_sequences_tokens_however_it_got_them(pair):
    backend = load(pair)
    feed(backend, 0, 0, TOKENS[:33], 1)
    expected = guesses(backend, 0, 9)
    backend.truncate(0, 0)
    feed(backend, 0, 0, TOKENS[:28], 1)
    feed(backend, 0, 28, TOKENS[28:30] + TOKENS[:3])
    backend.truncate(0, 30)
    guesses(backend, 0, 5)
    backend.fork(0, 1, 30)
    backend.load(2, 0, backend.save(0, 0, 30))
    draft = TOKENS[30:33] + TOKENS[:2]
    backend.forward([Span(seq=seq, start=30, tokens=draft, logits=5 - seq) for seq in range(3)])
    for seq in range(3):
        backend.truncate(seq, 33)
        assert guesses(backend, seq, 9) == expected


@pytest.mark.parametrize("mode", ["layer", "head"])
def test_a_head_over_two_devices_guesses_as_on_one(pair, mode):
    whole, split = load(pair), load(pair, {"split_mode": mode}, gpus=[60, 40])
    assert " + " in split.device
    for backend in (whole, split):
        feed(backend, 0, 0, TOKENS[:45], 2)
    assert guesses(split, 0, 9) == guesses(whole, 0, 9)


def test_there_are_no_guesses_without_a_hidden_state_or_past_the_cache(tmp_path):
    backend = load(write_pair(tmp_path, *PAIRS["qwen35"]), cache_tokens=64, sequences=2)
    feed(backend, 0, 0, TOKENS[:20], 1)
    feed(backend, 1, 0, TOKENS[:62], 1)
    assert [len(guesses(backend, seq, 9)) for seq in (0, 1)] == [0, 2]
    backend.truncate(1, 0)
    backend.fork(0, 1, 20)
    assert guesses(backend, 1, 9) == []


def write_agreeing_pair(folder, arch):
    """A model whose next token mostly follows from its last, and a head that knows how."""
    rng, ones = np.random.default_rng(2), np.ones(256, "f4")
    embeddings, output = rng.standard_normal((2, len(PIECES), 256), "f4")
    output[:3] = 0  # so that no answer ends early
    copies_the_token = np.eye(256, 512, dtype="f4")
    tensors = {"token_embd.weight": 8 * embeddings, "output.weight": output}
    tensors["output_norm.weight"] = ones
    if arch == "qwen35":
        tensors["blk.4.nextn.eh_proj.weight"] = 8 * copies_the_token
        tensors |= {f"blk.4.nextn.{name}.weight": ones for name in ("enorm", "shared_head_norm")}
        return write_pair(folder, {"arch": arch, "mtp": True, "tensors": tensors}, None)
    own = {"token_embd.weight": output, "output_norm.weight": ones}
    own["nextn.pre_projection.weight"] = copies_the_token
    model = {"arch": arch, "tensors": tensors | {"token_embd.weight": 3 * embeddings}}
    model["keys"] = {"final_logit_softcapping": 100.0}
    return write_pair(folder, model, {"arch": "gemma4-assistant", "tensors": own})


def answer(backend, monkeypatch, drafts=True, **job):
    """Two answers at once, on a clock by which a draft token and a guess each take 5% of a step."""
    now, forward = [0.0], backend.forward

    def timed_forward(spans):
        now[0] += 1 + 0.05 * sum(len(span.tokens) for span in spans)
        return forward(spans)

    monkeypatch.setattr(backend, "forward", timed_forward)
    drafters = {}
    if drafts:
        run_head = backend._model.run_head

        def timed_head(*arguments):
            now[0] += 0.05
            return run_head(*arguments)

        monkeypatch.setattr(backend._model, "run_head", timed_head)
        unused = dict.fromkeys(("settings", "limits", "vocabulary", "options", "load_backend"))
        drafters["mtp"] = MtpDrafter(DrafterSetup(head=backend, **unused))
    scheduler = Scheduler(backend, drafters, clock=lambda: now[0])
    run(scheduler, *(jobs := [Job(TOKENS[:count], 100, **job) for count in (20, 45)]))
    return [job.output for job in jobs], scheduler


@pytest.mark.parametrize("arch", ["qwen35", "gemma4"])
def test_a_good_heads_drafts_are_accepted_and_change_no_answer(tmp_path, monkeypatch, arch):
    pair = write_agreeing_pair(tmp_path, arch)
    expected, plain = answer(opencl(pair[0], drafters={}), monkeypatch, drafts=False)
    outputs, scheduler = answer(load(pair), monkeypatch)
    assert outputs == expected
    assert 100 < scheduler.speculator.accepted_tokens < scheduler.speculator.drafted_tokens
    assert scheduler.steps < plain.steps / 2


def test_a_useless_heads_guesses_are_not_run(tmp_path, monkeypatch):
    _, scheduler = answer(load(write_pair(tmp_path, *PAIRS["gemma4"])), monkeypatch)
    assert scheduler.speculator.drafted_tokens < 10


def test_a_seeded_answer_gets_no_drafts_from_a_head(tmp_path, monkeypatch):
    backend = load(write_agreeing_pair(tmp_path, "qwen35"))
    assert answer(backend, monkeypatch, repeatable=True)[1].speculator.drafted_tokens == 0


NANS = {"blk.0.ffn_norm.weight": np.full(128, np.nan, "f4")}


@pytest.mark.parametrize(
    ("head", "warning"),
    [
        ({"arch": "llama"}, "cannot run a llama head on a gemma4 model"),
        (ASSISTANT | {"model_width": 128}, "a model of another width"),
        (ASSISTANT | {"head": 32}, "a model of another attention"),
        (ASSISTANT | {"tensors": {"blk.1.attn_q.weight": None}}, "lacks the tensor blk.1.attn_q"),
        (ASSISTANT | {"tensors": {"new": np.ones(4, "f4")}}, "a variant of this head with new"),
        (ASSISTANT | {"tensors": NANS}, "its results are not numbers"),
    ],
)
@pytest.mark.long
def test_a_model_runs_without_a_bad_head(tmp_path, caplog, head, warning):
    model, head = write_pair(tmp_path, {"arch": "gemma4"}, head)
    backend = opencl(model, mtp_head=head)
    assert not isinstance(backend, Drafting)
    assert np.isfinite(feed(backend, 0, 0, TOKENS[:3])).all()
    assert f"the MTP head in {head} is not used" in caplog.text
    assert warning in caplog.text


def test_a_model_runs_without_its_own_head_if_that_is_damaged(tmp_path, caplog):
    tensors = {"blk.4.nextn.enorm.weight": np.full(256, np.nan, "f4")}
    backend = opencl(write_transformer(tmp_path / "m.gguf", "qwen35moe", mtp=True, tensors=tensors))
    assert not isinstance(backend, Drafting)
    assert "is not used: its results are not numbers" in caplog.text


def test_the_models_own_head_stands_in_for_a_bad_file(tmp_path):
    load(write_pair(tmp_path, PAIRS["qwen35"][0], ASSISTANT))


def test_a_model_runs_without_a_head_that_its_device_cannot_hold(pair, monkeypatch, caplog):
    max_cache_tokens = _loading._max_cache_tokens

    def too_small_for_a_head(setup, graph, *others):
        if graph.head:
            raise InvalidSettings("too large")
        return max_cache_tokens(setup, graph, *others)

    monkeypatch.setattr(_loading, "_max_cache_tokens", too_small_for_a_head)
    assert not isinstance(opencl(pair[0], mtp_head=pair[1]), Drafting)
    assert "is not used: too large" in caplog.text


def test_the_estimate_counts_a_heads_file_and_drops_it_where_memory_is_short(tmp_path):
    model, head = write_pair(tmp_path, *PAIRS["qwen35moe apart"])
    plugins = Plugins()

    def plan(free_bytes, mtp_head):
        settings = ModelSettings(model=model, mtp_head=mtp_head, backend="opencl", cache_tokens=512)
        files = find_model(settings, plugins)[1]
        survey = survey_backends(plugins, files, settings, free_bytes, assumed_gpus=())
        return plan_load(survey, free_bytes).backends[0].memory

    plain, both = (plan(1 << 32, each).required_main_bytes for each in (None, head))
    assert both - plain == pytest.approx(head.stat().st_size, rel=0.15)
    assert plan(both, head).estimate.settings.mtp_head == head
    tight = plan(both - 1, head)
    assert (tight.problem, tight.estimate.settings.mtp_head) == (None, None)


@pytest.mark.long
def test_a_server_drafts_with_a_head_by_default(tmp_path):
    model, head = write_agreeing_pair(tmp_path, "gemma4")
    body = {"prompt": "Hello", "max_tokens": 60, "temperature": 0}
    texts = []
    for flags in (["--drafters", "none"], []):
        with Server("--model", model, "--mtp-head", head, *flags) as server:
            texts.append(server.call("POST", "/v1/completions", body)[1]["choices"][0]["text"])
            assert ("with an MTP head" in server.log) == (not flags)
    assert texts[0] == texts[1]
