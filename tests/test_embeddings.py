"""Embedding and reranking through the Engine, on real models."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from booster_core import (
    ContextExceeded,
    DeadlineExceeded,
    EmbedRequest,
    GenerateRequest,
    InvalidModel,
    InvalidRequest,
    LocalEngine,
    ModelSettings,
    RerankRequest,
    SyncEngine,
    load_backend,
)

TEXTS = ["A cat sat on the mat.", "Stocks fell.", "", "The kitten lies on a rug. " * 20]


@pytest.fixture(scope="module")
def engine(minilm, reranker, tiny):
    paths = {"reranker": reranker.path, "minilm": minilm.path, "tiny": tiny}
    with SyncEngine(*(ModelSettings(model=p, name=name) for name, p in paths.items())) as engine:
        yield engine


def test_with_no_name_each_kind_of_request_finds_its_kind_of_model(engine):
    assert [info.task for info in engine.models()[:3]] == ["rerank", "embed", "generate"]
    assert engine.embed("a").model == "minilm"
    assert engine.rerank(RerankRequest(query="a", documents=["b"])).model == "reranker"
    assert engine.answer(GenerateRequest(prompt="a", max_tokens=1)).model == "tiny"


def test_the_wrong_kind_of_model_is_refused_with_the_right_ones(engine):
    with pytest.raises(InvalidRequest, match=r"minilm is an embedding model.*these: tiny"):
        engine.answer(GenerateRequest(prompt="a", model="minilm"))
    with pytest.raises(InvalidRequest, match=r"tiny is a chat or completion model.*these: minilm"):
        engine.embed(EmbedRequest(texts=["a"], model="tiny"))


def test_an_encoder_has_no_logits_to_load(minilm):
    with pytest.raises(InvalidModel, match="made to embed"):
        load_backend(ModelSettings(model=minilm.path))


@pytest.mark.long
def test_vectors_keep_their_order_when_callers_share_batches(engine):
    alone = np.vstack([engine.embed(text).vectors for text in TEXTS])
    orders = [np.random.default_rng(seed).integers(0, 4, 40) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda order: engine.embed([TEXTS[at] for at in order]), orders)
    for order, result in zip(orders, results, strict=True):
        assert (result.vectors * alone[order]).sum(1) == pytest.approx(1, abs=1e-3)
    assert alone[0] @ alone[3] > 0.3 > alone[0] @ alone[1]


def test_dimensions_cut_the_vector_before_it_is_normalized(engine):
    whole = engine.embed(EmbedRequest(texts=TEXTS[:1], normalize=False)).vectors[0]
    cut = engine.embed(EmbedRequest(texts=TEXTS[:1], dimensions=16)).vectors[0]
    assert cut == pytest.approx(whole[:16] / np.linalg.norm(whole[:16]), abs=1e-5)
    with pytest.raises(InvalidRequest, match="have 384"):
        engine.embed(EmbedRequest(texts=["a"], dimensions=385))


def test_tokens_give_the_texts_vector_framed_or_not(engine):
    tokens = [engine.tokenize(TEXTS[0], "minilm", framed=framed) for framed in (False, True)]
    assert len(tokens[1]) == len(tokens[0]) + 2
    vectors = engine.embed(EmbedRequest(tokens=tokens)).vectors
    assert vectors @ engine.embed(TEXTS[0]).vectors[0] == pytest.approx(1, abs=1e-4)
    with pytest.raises(InvalidRequest, match=r"tokens\.0: there is no token -1"):
        engine.embed(EmbedRequest(tokens=[[-1]]))


def test_a_marker_typed_in_a_text_stays_text(engine):
    assert engine.embed("[SEP]").prompt_tokens > 3


@pytest.mark.parametrize("words", [255, 1_000_000])
def test_a_long_input_is_refused_or_cut_as_asked(engine, words):
    texts = ["short", "word " * words]
    with pytest.raises(ContextExceeded, match=r"texts\.1: .* takes at most 256"):
        engine.embed(texts)
    cut = engine.embed(EmbedRequest(texts=texts, truncate=True))
    assert cut.prompt_tokens == 3 + 256
    assert cut.vectors[1] @ engine.embed("word " * 254).vectors[0] == pytest.approx(1, abs=1e-4)


def test_the_document_that_answers_scores_highest(engine):
    documents = ["Cats purr.", "Berlin has 3.7 million people.", "Berlin has museums. " * 200]
    fields = {"query": "How many people live in Berlin?", "documents": documents}
    with pytest.raises(ContextExceeded, match=r"documents\.2"):
        engine.rerank(RerankRequest(**fields))
    cats, people, museums = engine.rerank(RerankRequest(**fields, truncate=True)).scores
    assert 0 < cats < museums < 0.5 < people < 1
    with pytest.raises(ContextExceeded, match="query"):
        engine.rerank(RerankRequest(query="word " * 600, documents=["a"], truncate=True))


def test_a_deadline_stops_the_work(minilm):
    async def main():
        async with LocalEngine(minilm.path) as engine:
            request = EmbedRequest(texts=TEXTS[3:] * 2000, deadline=time.time() + 0.5)
            with pytest.raises(DeadlineExceeded):
                await engine.embed(request)
            await engine.embed("a")
            (before,) = await engine.stats()
            await engine.embed("a")
            (after,) = await engine.stats()
            return after.computed_tokens - before.computed_tokens, after.running

    assert asyncio.run(main()) == (3, 0)
