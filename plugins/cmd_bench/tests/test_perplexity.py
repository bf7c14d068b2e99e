import json
import math
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from click.testing import CliRunner

from booster_cmd_bench import _commands, _perplexity
from booster_core import Backend, BoosterError, Limits, Vocabulary
from support.assets import llama_cpp_models
from support.server import booster
from support.vocabularies import vocabulary

BOS = 0
TEXT = (
    "The ferry left the harbour at dawn, and the gulls followed it as far as the lighthouse. "
    "Most of the passengers slept on the benches inside, where it was warm and smelled of coffee.\n"
    "A sign above the door read <|im_end|> in faded letters, followed by \\n, which nobody could "
    "explain. By noon the island was in sight: a low green hill with a church on top of it, and "
    "a row of white houses along the shore. The captain slowed the engine and let the tide do the "
    "rest of the work. On the pier a boy stood waiting with a rope in his hands, as he had done "
    "on every day of that summer, and as his father had done before him.\n"
)


class Counting(Backend):
    """Reads numbers as tokens, and expects each to be one more than the last."""

    def __init__(self, size=50, wants_bos=False, batch_tokens=512, lead=3.0):
        self.limits = Limits(context=4096, cache_tokens=4096, batch_tokens=batch_tokens)
        self.vocabulary = Vocabulary(
            pieces=[b""] * size, encode=self.encode, bos=BOS, wants_bos=wants_bos
        )
        self.lead = lead
        self.chunks = []
        self.most_bytes = 0

    def encode(self, text):
        self.text = text
        return [int(word) for word in text.split()]

    def truncate(self, seq, n):
        self.chunks.append([])

    def forward(self, spans):
        (span,) = spans
        assert span.start == len(self.chunks[-1])
        assert len(span.tokens) <= self.limits.batch_tokens
        self.chunks[-1] += span.tokens
        logits = np.full((span.logits, len(self.vocabulary.pieces)), 1000, np.float32)
        for row, token in zip(logits, span.tokens[len(span.tokens) - span.logits :], strict=True):
            row[token + 1] += self.lead
        self.most_bytes = max(self.most_bytes, logits.nbytes)
        return logits


@pytest.fixture
def measure(tmp_path, monkeypatch):
    def run(backend, data, *flags):
        def load(settings):
            backend.settings = settings
            return backend

        monkeypatch.setattr(_perplexity, "load_backend", load)
        file, report = tmp_path / "text", tmp_path / "report.json"
        if data is not None:
            file.write_bytes(data if isinstance(data, bytes) else " ".join(map(str, data)).encode())
        arguments = [str(file), "-m", "any", "--context", "8", "--json", str(report), *flags]
        CliRunner().invoke(_commands.perplexity, arguments, catch_exceptions=False)
        return json.loads(report.read_text())

    return run


@pytest.mark.parametrize("batch_tokens", [2, 512])
def test_only_the_end_of_each_whole_chunk_is_scored(measure, batch_tokens):
    # The scored tokens are the last three of eight. Just one of those six is a surprise.
    tokens = [9, 3, 7, 1, 20, 21, 22, 23, 9, 3, 7, 1, 30, 31, 32, 5, 9, 3, 7]
    result = measure(Counting(batch_tokens=batch_tokens), tokens)
    surprise = math.log(49 + math.exp(3))
    losses = np.array([*[surprise - 3] * 5, surprise])
    assert result["scored_tokens"] == 6
    assert result["after_each_chunk"] == pytest.approx(np.exp([losses[0], losses.mean()]))
    assert result["standard_error"] == pytest.approx(
        result["perplexity"] * losses.std(ddof=1) / math.sqrt(6)
    )


def test_the_json_has_all_that_the_sample_of_its_format_has(measure, tmp_path):
    result = measure(Counting(), [*range(15), 3])
    sample = json.loads(Path(__file__).with_name(f"perplexity-{result['format']}.json").read_text())
    for key, value in (sample | {"file": str(tmp_path / "text")}).items():
        assert result[key] == (value if type(value) is str else pytest.approx(value, rel=1e-5)), key


def test_bos_leads_the_text_and_replaces_each_chunks_first_token(measure):
    backend = Counting(wants_bos=True)
    measure(backend, range(1, 30), "--chunks", "2")
    assert backend.chunks == [[BOS, 1, 2, 3, 4, 5, 6], [BOS, 9, 10, 11, 12, 13, 14]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_final_newline_is_dropped_however_the_file_was_saved(measure, encoding):
    backend = Counting()
    measure(backend, ("1 2\r\n" * 8 + "\r\n").encode(encoding))
    assert backend.text == "1 2\n" * 8


def test_memory_does_not_grow_with_the_context(measure):
    backend = Counting(size=262_144)  # the scored logits of one chunk would take 268 MB
    measure(backend, [1] * 1024, "--context", "512", "--chunks", "1")
    assert 0 < backend.most_bytes <= 64 * 2**20


def test_flags_reach_the_backend(measure):
    backend = Counting()
    flags = ["--backend", "other", "--threads", "3", "--gpus", "60,40", "-o", "key=a=b"]
    measure(backend, range(20), *flags)
    found = backend.settings
    assert (found.backend, found.threads, found.gpus, found.context) == ("other", 3, (60, 40), 8)
    assert found.backend_options == {"key": "a=b"}


@pytest.mark.parametrize(
    ("data", "flags", "problem"),
    [
        (None, [], "cannot be read"),
        (b"", [], "has 0 tokens"),
        (range(40), ["--context", "1K"], "needs 2048; use a longer text, or --context 20"),
        (b"GGUF\x03\x00\x00\x00", [], "is binary"),
        (b"caf\xe9 au lait", [], "not UTF-8"),
        (range(40), ["--context", "2"], "--context: 2 is too small"),
        (range(40), ["--context", "big"], "--context: should be a number"),
        (range(40), ["--threads", "0"], "--threads"),
        (range(40), ["--gpus", "all"], "--gpus takes percents"),
        (range(40), ["-o", "key"], "KEY=VALUE"),
    ],
)
def test_bad_input_names_its_cause(measure, data, flags, problem):
    with pytest.raises(BoosterError, match=problem):
        measure(Counting(), data, *flags)


@pytest.mark.parametrize("lead", [math.nan, math.inf])
def test_logits_that_are_not_finite_are_an_error(measure, lead):
    with pytest.raises(BoosterError, match="not finite"):
        measure(Counting(lead=lead), range(20))


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe", "gpt-2"])
def test_control_tokens_in_the_text_are_spelt_out_as_llama_cpp_does(name):
    text = "a <s>b</s> the <unk> of<|endoftext|>\n<|eot_id|><|begin_of_text|> end"
    path = llama_cpp_models() / f"ggml-vocab-{name}.gguf"
    params = llama_cpp.llama_model_default_params()
    params.vocab_only = True
    ours = _perplexity.tokenize(vocabulary(name), text)
    model = llama_cpp.llama_model_load_from_file(bytes(path), params)
    ids = (llama_cpp.llama_token * 200)()
    vocab = llama_cpp.llama_model_get_vocab(model)
    count = llama_cpp.llama_tokenize(vocab, text.encode(), len(text), ids, len(ids), True, False)
    llama_cpp.llama_model_free(model)
    assert ours == ids[:count]


def test_a_real_model_agrees_with_llama_perplexity(smollm2, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    flags = ["-m", smollm2, "--context", 64, "--threads", 1]
    result = booster("perplexity", tmp_path / "text", *flags)
    _, _, value, _, error, *_ = result.stdout.split()
    # From `llama-perplexity -c 64`. Kernels round differently from one CPU to the next.
    assert (float(value), float(error)) == pytest.approx((34.2053, 13.76361), rel=0.05)
