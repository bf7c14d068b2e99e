"""Hybrid models take drafts back. The reference is a model that never sees a rejected token."""

import random
from dataclasses import replace

import numpy as np
import pytest

from booster_backend_llamacpp._costs import _ROLLBACK_ARCHITECTURES, costs
from booster_backend_llamacpp._options import Options
from booster_core import CacheFull, GenerateRequest, ModelSettings, Sampling, Span, SyncEngine
from support.core import backend_setup
from support.random_transformers import write_transformer

EXACT = {"cache_type": "f32", "flash_attention": False}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrids")

    def model(arch="qwen35"):
        path = folder / f"{arch}.gguf"
        return path if path.exists() else write_transformer(path, arch)

    return model


class Checked:
    """Drives a backend, and compares each row of logits with the reference's."""

    def __init__(self, load, path, **settings):
        self.backend = load(path, EXACT, **{"sequences": 5, "context": 512} | settings)
        self.reference = load(path, EXACT, sequences=1, context=512, drafters={})
        self.held = {seq: [] for seq in range(self.backend.limits.sequences)}
        self.random = random.Random(0)

    def run(self, *shapes):
        """Each shape is a sequence, its number of new tokens, and its number of rows."""
        spans = []
        for seq, count, rows in shapes:
            tokens = self.random.choices(range(3, 250), k=count)
            spans.append(Span(seq=seq, start=len(self.held[seq]), tokens=tokens, logits=rows))
        logits, expected = self.backend.forward(spans), []
        for span in spans:
            self.held[span.seq] = tokens = self.held[span.seq] + span.tokens
            self.reference.truncate(0, 0)
            whole = Span(seq=0, start=0, tokens=tokens, logits=span.logits)
            expected.append(self.reference.forward([whole]).copy())
        np.testing.assert_allclose(logits, np.concatenate(expected), atol=1e-3 * logits.std())

    def truncate(self, seq, n):
        if n < len(self.held[seq]):
            self.backend.truncate(seq, n)
            self.held[seq] = self.held[seq][:n]

    def copy(self, source, target, way):
        length = len(self.held[source])
        assert self.backend.reusable(source, length) == length
        self.truncate(target, 0)
        if way == "fork":
            self.backend.fork(source, target, length)
        else:
            self.backend.load(target, 0, self.backend.save(source, 0, length))
        self.held[target] = self.held[source]


@pytest.mark.parametrize("arch", _ROLLBACK_ARCHITECTURES)
def test_logits_are_those_without_drafts_whatever_happens_between(load, model, arch, long):
    checked = Checked(load, model(arch))
    backend, held, rng = checked.backend, checked.held, checked.random
    assert backend.limits.draft_tokens == 4
    for _ in range(120 if long else 25):
        shapes = []
        for seq in sorted(rng.sample(list(held), rng.randint(1, 5))):
            if len(held[seq]) > 30:
                checked.truncate(seq, 0)
            count = rng.choice([1, 1, 2, 3, 3, 4, 5, 7, 12])
            shapes.append((seq, count, count if count <= 5 else 1))
        checked.run(*shapes)
        for seq, _, rows in shapes:
            checked.truncate(seq, len(held[seq]) - rng.randrange(rows))
        source = rng.choice(shapes)[0]
        target = rng.choice([seq for seq in held if seq != source])
        action = rng.choice(["fork", "save", "checkpoint", "rewind", "nothing"])
        if action in ("fork", "save"):
            checked.copy(source, target, action)
        elif action == "checkpoint":
            backend.checkpoint(source)
        elif action == "rewind":
            checked.truncate(source, backend.reusable(source, len(held[source]) - 1))


def test_a_draft_is_taken_back_after_others_ran_around_its_cell(load, model):
    checked = Checked(load, model())
    checked.run((0, 6, 1), (1, 6, 1), (2, 6, 1))
    checked.run((1, 2, 2), (0, 4, 4), (2, 4, 4))
    checked.truncate(1, 7)
    checked.run((0, 1, 1), (1, 1, 1), (2, 1, 1))


def test_a_padded_draft_that_was_accepted_can_sit_out_a_pass(load, model):
    checked = Checked(load, model())
    checked.run((0, 4, 4), (1, 2, 2), (2, 4, 4))
    checked.run((0, 4, 4), (2, 4, 4))
    checked.run((1, 1, 1))


@pytest.mark.parametrize("way", ["fork", "save"])
@pytest.mark.parametrize("kept", [7, 8])
def test_a_copy_has_neither_rejected_tokens_nor_padding(load, model, way, kept):
    checked = Checked(load, model())
    checked.run((0, 6, 1))
    checked.run((0, 2, 2), (1, 5, 5))
    checked.truncate(0, kept)
    checked.copy(0, 2, way)
    checked.run((2, 1, 1))
    checked.run((0, 1, 1))


def test_padding_may_exceed_the_batch_size(load, model):
    checked = Checked(load, model(), sequences=3, batch_tokens=16)
    checked.run((0, 2, 2), (1, 5, 5), (2, 9, 1))
    checked.truncate(0, 1)
    checked.run((0, 1, 1), (1, 1, 1), (2, 1, 1))


def test_drafts_that_do_not_fit_the_cache_change_nothing(load, model):
    checked = Checked(load, model(), context=256, cache_tokens=256)
    checked.run((0, 245, 1))
    checked.run((1, 5, 5))
    checked.truncate(1, 3)
    with pytest.raises(CacheFull):
        checked.run((0, 5, 5), (1, 2, 2))
    checked.copy(1, 2, "fork")
    checked.run((0, 1, 1), (1, 1, 1), (2, 1, 1))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"drafters": {}}, 0), ({"batch_tokens": 2}, 0), ({"batch_tokens": 5}, 3)],
)
def test_there_are_no_snapshots_that_drafts_could_not_use(load, model, settings, expected):
    assert load(model(), sequences=1, **settings).limits.draft_tokens == expected


@pytest.mark.parametrize(("spare_states", "expected"), [(3, 0), (9, 2), (100, 4)])
def test_snapshots_take_at_most_half_of_the_spare_memory(
    load, model, monkeypatch, spare_states, expected
):
    plain = load(model(), drafters={}, context=256)
    plain.forward([Span(seq=0, start=0, tokens=[5], logits=1)])
    state_bytes = plain._context.state_bytes(0, partial=True)
    setup = backend_setup(model(), ModelSettings(model=model()), Options())
    layout = replace(setup.layout, spare_bytes=spare_states * state_bytes)
    monkeypatch.setattr(type(setup), "layout", layout)
    backend = load(model(), sequences=2, context=256)
    assert backend.limits.draft_tokens == expected
    assert backend._loaded.spare_bytes == (spare_states - 2 * expected) * state_bytes


def test_the_estimate_counts_snapshots_only_with_drafts(model):
    def states(**settings):
        settings = ModelSettings(model=model(), **settings)
        return costs(backend_setup(model(), settings, Options())).checkpoints

    assert states() - states(drafters={}) == 4


def test_a_served_answer_is_the_same_with_drafts(model):
    def answer(**settings):
        settings = ModelSettings(
            model=model(), backend="llamacpp", backend_options=EXACT, threads=1, **settings
        )
        # With so few tokens to choose from, the answer repeats itself and prompt lookup guesses.
        sampling = Sampling(temperature=1, seed=1, logit_bias={70: 100, 71: 100})
        with SyncEngine(settings) as engine:
            text = engine.answer(
                GenerateRequest(prompt="a", max_tokens=150, sampling=sampling)
            ).text
            return text, engine.stats()[0]

    (text, stats), (plain_text, _) = answer(), answer(drafters={})
    assert 0 < stats.accepted_tokens < stats.drafted_tokens
    assert text == plain_text
