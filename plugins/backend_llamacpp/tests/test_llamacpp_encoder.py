"""Embedding and reranking: BERT against its originals, and decoders as small random files."""

from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from booster_backend_llamacpp._encoder_input import SegmentEmbeddings
from booster_core import BoosterError, InvalidModel, InvalidSettings, Span, TensorInfo
from support.assets import MINILM, RERANKER, original_folder
from support.tiny_models import TOKENS

FACTS = {
    "how tall is mount everest": "Everest's summit stands 8,849 metres above sea level.",
    "who wrote pride and prejudice": "Jane Austen published Pride and Prejudice in 1813.",
    "why is the sky blue": "Air scatters short wavelengths of sunlight more than long ones.",
    "how long to boil an egg": "A soft egg needs six minutes in boiling water, a hard one ten.",
    "capital of australia": "Canberra was chosen as a compromise between Sydney and Melbourne.",
    "what do pandas eat": "Giant pandas spend most of the day chewing bamboo shoots and leaves.",
    "symptoms of the flu": "Influenza brings a sudden fever, a dry cough and aching muscles.",
    "how to undo a git commit": "Run git revert to make a new commit that cancels an earlier one.",
    "when did the berlin wall fall": "The border in Berlin opened on the night of 9 November 1989.",
    "what is inflation": "When prices rise across an economy, each coin buys less than before.",
    "how do bees make honey": "Bees gather nectar and fan it in the comb until it thickens.",
    "distance from earth to the moon": "The Moon orbits about 384,000 km from our planet.",
    "how many players in a football team": "Each side fields eleven, one of them a goalkeeper.",
    "what causes tides": "The pull of the Moon and the Sun raises the sea twice a day.",
    "best way to store bread": "A loaf keeps longest in a cloth bag, and goes stale in a fridge.",
    "who painted the mona lisa": "Leonardo da Vinci worked on the portrait for many years.",
    "how does a vaccine work": "It shows the immune system a harmless piece of a germ to learn.",
    "longest river in africa": "The Nile flows north for 6,650 km into the Mediterranean.",
    "what is a prime number": "A prime has exactly two divisors: one and the number itself.",
    "how to fix a flat tyre": "Take out the inner tube, find the hole and glue a patch over it.",
}
QUERIES, DOCUMENTS = list(FACTS), list(FACTS.values())
PAIRS = [(query, DOCUMENTS[(at + k) % 20]) for at, query in enumerate(QUERIES) for k in range(10)]
TEXTS = [
    *DOCUMENTS[:6],
    QUERIES[0],
    "Crème brûlée, naïve café!",
    "東京 is 3.5× Москва",
    "안녕하세요, नमस्ते",
    " ".join(DOCUMENTS),
]
A = np.random.default_rng(1).integers(3, 259, 700).tolist()


def frame(encoder, *texts):
    return encoder.frame(*map(encoder.vocabulary.encode, texts))


def alone(encoder, passages):
    return np.concatenate([encoder.encode([passage]) for passage in passages])


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def spearman(a, b):
    return np.corrcoef(a.argsort().argsort(), b.argsort().argsort())[0, 1]


def test_minilm_gives_the_originals_tokens_and_vectors(load, minilm):
    encoder, folder = load(minilm.path), original_folder(MINILM)
    texts = [text[:1000] for text in TEXTS]
    inputs = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(folder)(**inputs).last_hidden_state
    mask = inputs.attention_mask.bool()
    passages = [frame(encoder, text) for text in texts]
    assert [p.tokens for p in passages] == [
        ids[kept].tolist() for ids, kept in zip(inputs.input_ids, mask, strict=True)
    ]
    expected = (states * mask[..., None]).sum(1).numpy()
    print(f"Least cosine: {(least := cosines(alone(encoder, passages), expected).min()):.6f}")
    assert least >= 0.999


def test_a_batch_gives_each_passage_what_it_gets_alone(load, minilm):
    encoder = load(minilm.path)
    passages = [frame(encoder, text) for text in TEXTS[:-1]]
    batched = encoder.encode(passages)
    assert batched.shape == (10, encoder.dimensions)
    assert cosines(batched, alone(encoder, passages)).min() > 0.9995


@pytest.mark.long
def test_the_reranker_ranks_as_the_original_only_with_segments(load, reranker):
    encoder, folder = load(reranker.path, threads=2), original_folder(RERANKER)
    queries, documents = map(list, zip(*PAIRS, strict=True))
    inputs = AutoTokenizer.from_pretrained(folder)(
        queries, documents, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        model = AutoModelForSequenceClassification.from_pretrained(folder)
        expected = model(**inputs).logits[:, 0].sigmoid().numpy()

    def scores(passages):
        return np.concatenate([encoder.encode(passages[at : at + 5]) for at in range(0, 200, 5)])

    passages = [frame(encoder, *pair) for pair in PAIRS]
    found = scores(passages)[:, 0]
    without = scores([replace(p, first_segment=len(p.tokens)) for p in passages])[:, 0]
    print(f"Spearman: {spearman(found, expected):.5f}, without {spearman(without, expected):.4f}")
    assert np.abs(found - expected).max() < 0.03
    assert spearman(found, expected) > 0.99 > 0.9 > spearman(without, expected)


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0", "Q4_K", "IQ4_NL"])
def test_embeddings_are_read_from_a_table_of_any_type(tmp_path, kind):
    size_bytes = gguf.quant_shape_to_byte_shape(
        (3, 256), ggml_type := gguf.GGMLQuantizationType[kind]
    )
    # Bytes below 60 make no infinite or undefined number.
    stored = np.random.default_rng(0).integers(0, 60, size_bytes, np.uint8)
    (path := tmp_path / "table").write_bytes(bytes(32) + stored.tobytes())
    table, rows = (
        TensorInfo(kind, (3, 256), path, 32, stored.size),
        gguf.dequantize(stored, ggml_type),
    )
    found = SegmentEmbeddings(table, table).embed(
        np.array([2, 2], np.int32), np.array([False, True])
    )
    assert np.allclose(found, [rows[2], rows[2] + (rows[1] - rows[0])], atol=1e-4)


@pytest.fixture
def write_bert(write_gguf, tmp_path):
    """As llama.cpp's converter leaves a plain BERT: with no pooling type and no pooler."""

    def write(head=None):
        own = {"context_length": 64, "embedding_length": 64, "feed_forward_length": 64}
        own |= {"block_count": 1, "attention.head_count": 2, "attention.causal": False}
        keys = {f"bert.{key}": value for key, value in own.items()} | {
            "bert.attention.layer_norm_epsilon": 1e-5,
            "tokenizer.ggml.model": "bert",
            "tokenizer.ggml.tokens": TOKENS,
            "tokenizer.ggml.token_type_count": 2,
        }
        matrices = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down")
        shapes = {f"blk.0.{name}.weight": (64, 64) for name in matrices}
        for name in ("token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"):
            shapes |= {f"{name}.weight": (64,), f"{name}.bias": (64,)}
        for name, rows in (("token_embd", len(TOKENS)), ("token_types", 2), ("position_embd", 64)):
            shapes[f"{name}.weight"] = (rows, 64)
        write_gguf(path := tmp_path / "bert.gguf", "bert", keys, shapes | (head or {}))
        return path

    return write


@pytest.mark.parametrize("sequences", [1, 7, 256])
def test_a_file_that_names_no_pooling_embeds_whatever_the_sequences(load, write_bert, sequences):
    encoder = load(write_bert(), {"cache_type": "q8_0"}, sequences=sequences)
    rows = encoder.encode([encoder.frame([])] * min(sequences, 128))
    assert rows.shape == (min(sequences, 128), 64)
    assert np.allclose(rows, rows[0], atol=0.01)


RERANKER_HEAD = {"cls.weight": (64, 64), "cls.output.weight": (1, 64)}


def test_a_reranker_frames_a_pair_as_two_segments(load, write_bert):
    encoder = load(write_bert(RERANKER_HEAD))
    passage = encoder.frame([5], [6, 7])
    assert (passage.tokens, passage.first_segment) == ([101, 5, 102, 6, 7, 102], 3)
    assert 0 < encoder.encode([passage])[0, 0] < 1


def test_a_rerankers_adapter_is_applied_or_refused(load, write_bert, write_gguf, tmp_path):
    path = write_bert(RERANKER_HEAD)

    def score(shapes):
        keys = {"general.type": "adapter", "adapter.type": "lora"}
        write_gguf(adapter := tmp_path / "a.gguf", "bert", keys, shapes)
        encoder = load(path, adapters=[adapter] if shapes else [])
        return encoder.encode([encoder.frame([5], [6])])[0, 0]

    values = {"blk.0.attn_v.weight.lora_a": (4, 64), "blk.0.attn_v.weight.lora_b": (64, 4)}
    assert abs(score(values) - score({})) > 0.001
    with pytest.raises(InvalidModel, match="adapts the embeddings"):
        score({"token_embd.weight.lora_a": (len(TOKENS), 4), "token_embd.weight.lora_b": (64, 4)})


def test_the_context_is_the_least_of_the_models_and_the_settings(load, minilm):
    trained = load(minilm.path, context=4096).limits.context
    assert trained in (256, 512)
    limits = load(minilm.path, context=100, batch_tokens=40, sequences=3).limits
    assert (limits.context, limits.batch_tokens, limits.sequences) == (100, 40, 3)


def test_the_longest_passage_runs_and_a_longer_one_is_an_error(load, minilm):
    encoder = load(minilm.path, batch_tokens=8)
    longest = encoder.limits.context - 2
    assert np.isfinite(encoder.encode([encoder.frame([2000] * longest)])).all()
    with pytest.raises(BoosterError, match="beyond"):
        encoder.encode([encoder.frame([2000] * (longest + 1))])


def test_a_setting_that_cannot_apply_is_refused(load, minilm, smolvlm):
    with pytest.raises(InvalidSettings, match="takes no projector"):
        load(minilm.path, projector=smolvlm.projector_path)
    with pytest.raises(InvalidSettings, match="does not use RoPE"):
        load(minilm.path, options={"rope_scaling": "linear", "rope_scale": 2})


def test_a_decoder_gives_the_state_of_its_last_token(load, write_decoder, tmp_path):
    """The same weights as a generating model turn that state into logits."""
    head = write_decoder(tmp_path / "g.gguf", "qwen3")["output.weight"]
    ending = {"tokenizer.ggml.add_eos_token": True}
    write_decoder(tmp_path / "e.gguf", "qwen3", {"pooling_type": 3}, ending)
    generator, encoder = load(tmp_path / "g.gguf"), load(tmp_path / "e.gguf", batch_tokens=64)
    passages = [encoder.frame(tokens) for tokens in (A[:9], A[9:40], A[:400])]
    assert passages[0].tokens == [1, *A[:9], 2]
    vectors = np.concatenate([encoder.encode(passages[:2]), encoder.encode(passages[2:])])
    spans = [Span(seq=n, start=0, tokens=p.tokens, logits=1) for n, p in enumerate(passages)]
    assert cosines(vectors @ head.T, generator.forward(spans)).min() > 0.9999


def test_a_decoders_mean_is_over_the_whole_of_a_long_passage(load, write_decoder, tmp_path):
    write_decoder(path := tmp_path / "e.gguf", "qwen3", {"pooling_type": 1})
    small, large = (load(path, batch_tokens=tokens) for tokens in (32, 1024))
    assert cosines(*(e.encode([e.frame(A)]) for e in (small, large))) > 0.9999


def test_a_long_context_is_had_only_by_asking(load, write_decoder, tmp_path):
    own = {"pooling_type": 1, "context_length": 2**20}
    write_decoder(path := tmp_path / "e.gguf", "qwen3", own)
    assert load(path).limits.context == 8192
    assert load(path, context=9000).limits.context == 9000
    with pytest.raises(InvalidSettings, match="lower the context"):
        load(path, context=2**17)


@pytest.fixture
def write_reranker(write_decoder, tmp_path):
    def write(template, keys=None, labels=("yes", "no")):
        own = {"pooling_type": 4, "classifier.output_labels": list(labels)}
        keys = {"tokenizer.chat_template.rerank": template} | (keys or {})
        path = tmp_path / "r.gguf"
        return path, write_decoder(path, "qwen3", own, keys, {"cls.output": (len(labels), 256)})

    return write


def test_a_decoder_reranks_by_its_template(load, write_reranker, write_decoder, tmp_path):
    path, tensors = write_reranker("<s>{document}</s>{query}</s>")
    write_decoder(tmp_path / "e.gguf", "qwen3", {"pooling_type": 3})
    encoder = load(path)
    passages = [encoder.frame(A[:5], A[5:n]) for n in (9, 30)]
    assert passages[0].tokens == [1, *A[5:9], 2, *A[:5], 2]
    yes, no = np.exp(tensors["cls.output.weight"] @ load(tmp_path / "e.gguf").encode(passages).T)
    assert encoder.encode(passages)[:, 0] == pytest.approx(yes / (yes + no), abs=0.001)


def test_a_template_is_tokenized_whole_unless_that_makes_a_marker(load, write_reranker):
    byte_level = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": [*TOKENS[:-5], "<", "s", ">", "!", "!!"],
        "tokenizer.ggml.token_type": [2, 3, 3, *[1] * 257],
        "tokenizer.ggml.merges": ["! !"],
    }
    encoder = load(write_reranker("!{query}<s>{document}", byte_level)[0])
    assert encoder.frame([258], [256]).tokens == [259, 1, 256]
    assert encoder.frame([258], [255, 256, 257]).tokens == [258, 258, 1, 255, 256, 257]


def test_a_reranker_without_one_score_is_refused(load, write_reranker, write_decoder, tmp_path):
    with pytest.raises(InvalidModel, match="into 3 classes"):
        load(write_reranker("{query}{document}", labels="abc")[0])
    write_decoder(path := tmp_path / "headless.gguf", "qwen3", {"pooling_type": 4})
    with pytest.raises(InvalidModel, match="no head"):
        load(path)
