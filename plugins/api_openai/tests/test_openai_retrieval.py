"""Embeddings, reranking and tokenizing, on real models."""

import numpy as np
import openai
import pytest
from openai.types import CreateEmbeddingResponse

TEXTS = ["A cat sits on the mat.", "A kitten lies on the rug.", "Interest rates rose again."]
OPENAIS_IDS = [3923, 374, 279, 1670, 2700, 30]  # LangChain's for "What is the default port?"
RERANK = {"model": "reranker", "query": "Did interest rates change?", "documents": TEXTS}


def vectors(client, given, **more):
    answer = client.embeddings.create(model="minilm", input=given, **more)
    return np.array([row.embedding for row in answer.data])


@pytest.fixture
def embedder(specialists, minilm):
    # Not the strict client: it would check base64 as floats, before the SDK has decoded it.
    with openai.OpenAI(base_url=f"{specialists.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def test_like_texts_get_like_vectors(specialists, minilm, strictly):
    body = {"model": "minilm", "input": TEXTS}
    answer = strictly(CreateEmbeddingResponse, specialists.call("POST", "/v1/embeddings", body)[1])
    cat, kitten, rates = np.array([row.embedding for row in answer.data])
    assert cat @ kitten > cat @ rates + 0.3
    assert ([row.index for row in answer.data], answer.model) == ([0, 1, 2], "minilm")
    assert answer.usage.total_tokens == answer.usage.prompt_tokens > 15


def test_base64_holds_the_same_numbers(embedder):
    floats = vectors(embedder, TEXTS, encoding_format="float")
    np.testing.assert_allclose(vectors(embedder, TEXTS), floats, atol=1e-6)


def test_fewer_dimensions_still_have_unit_length(embedder):
    (vector,) = vectors(embedder, TEXTS[0], dimensions=32)
    assert (len(vector), np.linalg.norm(vector)) == (32, pytest.approx(1, abs=1e-5))


def test_the_models_own_token_ids_embed_as_their_text(embedder, specialists):
    body = {"model": "minilm", "content": TEXTS[0]}
    tokens = specialists.call("POST", "/tokenize", body)[1]["tokens"]
    own = {"extra_body": {"own_token_ids": True}}
    found = np.vstack([vectors(embedder, given, **own) for given in (tokens, [tokens, tokens])])
    assert (found @ vectors(embedder, TEXTS[0])[0]).tolist() == pytest.approx([1] * 3, abs=1e-3)


@pytest.mark.parametrize("given", [OPENAIS_IDS, [OPENAIS_IDS], [[100_000]]])
def test_token_ids_of_unknown_origin_are_refused_with_langchains_setting(embedder, given):
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False") as caught:
        vectors(embedder, given)
    assert caught.value.param == "input"


def test_a_long_input_is_cut_only_if_asked(embedder):
    with pytest.raises(openai.BadRequestError, match=r"tokens.*--truncate-inputs") as caught:
        vectors(embedder, ["short", "word " * 600])
    assert caught.value.param == "input.1"
    assert vectors(embedder, "word " * 600, extra_body={"truncate": True}).shape == (1, 384)


@pytest.mark.parametrize(
    ("more", "kept"),
    [
        ({"truncate": "END"}, "cat " * 254),
        ({"truncate": "start"}, "tax " * 254),
        ({"truncate_prompt_tokens": -1}, "cat " * 254),
        ({"truncate_prompt_tokens": 8192}, "cat " * 254),
        ({"truncate_prompt_tokens": 5}, "cat " * 3),
        ({"truncate_prompt_tokens": 5, "truncation_side": "left"}, "tax " * 3),
    ],
    ids=lambda value: str(value)[:56],
)
def test_coheres_and_vllms_fields_say_what_is_kept(embedder, more, kept):
    (cut,) = vectors(embedder, "cat " * 300 + "tax " * 300, extra_body=more)
    assert cut @ vectors(embedder, kept)[0] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("more", [{"truncate": "NONE"}, {"truncation_side": "left"}])
def test_fields_that_ask_for_no_cut_get_the_refusal(embedder, more):
    with pytest.raises(openai.BadRequestError, match="takes at most 256"):
        vectors(embedder, "word " * 600, extra_body=more)


def test_vllm_can_ask_for_a_vector_that_is_not_normalized(embedder):
    (vector,) = vectors(embedder, TEXTS[0], extra_body={"use_activation": False})
    assert np.linalg.norm(vector) > 2


@pytest.mark.parametrize(
    ("more", "tokens"),
    [
        ({"max_tokens_per_doc": 10, "priority": 1}, 3 + 4 + 10),
        ({"max_tokens_per_doc": 10, "max_tokens_per_query": 2}, 3 + 2 + 10),
        ({"truncate_prompt_tokens": 20, "max_tokens_per_doc": 0}, 20),
        ({"max_tokens_per_doc": 4096}, 512),
        ({"max_chunks_per_doc": 1, "rank_fields": ["text"]}, 512),
    ],
)
def test_coheres_and_vllms_limits_cut_a_document(specialists, reranker, more, tokens):
    body = {"model": "reranker", "query": "one two three four", "documents": ["word " * 600]}
    assert specialists.call("POST", "/v2/rerank", body | more)[1]["usage"]["total_tokens"] == tokens


def test_a_limit_that_is_too_low_is_named_as_the_client_spelt_it(specialists, reranker):
    status, answer = specialists.call("POST", "/rerank", RERANK | {"truncate_prompt_tokens": 3})
    assert (status, answer["error"]["param"]) == (400, "truncate_prompt_tokens")


def test_chat_on_an_embedding_model_is_refused(embedder):
    with pytest.raises(openai.BadRequestError, match="embed"):
        embedder.chat.completions.create(
            model="minilm", messages=[{"role": "user", "content": "Hi"}], stream=True
        )


def test_documents_come_back_best_first(specialists, reranker):
    results = specialists.call("POST", "/v1/rerank", RERANK)[1]["results"]
    scores = [result.pop("relevance_score") for result in results]
    assert 1 >= scores[0] > scores[1] >= scores[2] >= 0
    assert results[0] == {"index": 2}


def test_the_best_documents_can_be_returned(specialists, reranker):
    more = {"documents": [{"text": text} for text in TEXTS], "top_n": 1, "return_documents": True}
    (best,) = specialists.call("POST", "/v2/rerank", RERANK | more)[1]["results"]
    assert best["document"] == {"text": TEXTS[2]}


@pytest.mark.parametrize("name", ["content", "prompt"])
def test_text_goes_to_tokens_and_back_in_both_spellings(server, name):
    answer = server.call("POST", "/tokenize", {name: "The capital<|im_end|>"})[1]
    assert answer == {"tokens": [504, 3575, 2], "count": 3, "max_model_len": 2048}
    text = server.call("POST", "/detokenize", {"tokens": answer["tokens"]})[1][name]
    assert text == "The capital<|im_end|>"


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("embeddings", {}, "input"),
        ("embeddings", {"input": []}, "input"),
        ("embeddings", {"input": ["a", 1]}, "input.1"),
        ("embeddings", {"input": [1, "a"], "own_token_ids": True}, "input.1"),
        ("embeddings", {"input": ["a"] * 3000}, "input"),
        ("embeddings", {"input": "a", "dimensions": 0}, "dimensions"),
        ("embeddings", {"input": "a", "encoding_format": "int8"}, "encoding_format"),
        ("embeddings", {"input": "a", "keep_alive": "soon"}, "keep_alive"),
        ("embeddings", {"input": "a", "truncate": "MIDDLE"}, "truncate"),
        ("embeddings", {"input": "a", "truncate_prompt_tokens": 0}, "truncate_prompt_tokens"),
        ("rerank", RERANK | {"truncate": "END", "truncation_side": "left"}, "truncation_side"),
        ("rerank", RERANK | {"max_chunks_per_doc": 2}, "max_chunks_per_doc"),
        ("rerank", RERANK | {"rank_fields": ["title"]}, "rank_fields"),
        ("rerank", {"documents": ["a"]}, "query"),
        ("rerank", {"query": "a", "documents": []}, "documents"),
        ("rerank", {"query": "a", "documents": [{"text": "a", "image": "b"}]}, "documents.0"),
        ("rerank", {"query": "a", "documents": ["a"], "top_n": -1}, "top_n"),
        ("tokenize", {}, "content"),
        ("tokenize", {"content": "a", "parse_special": False}, "parse_special"),
        ("tokenize", {"messages": []}, "messages"),
        ("detokenize", {"tokens": [True]}, "tokens.0"),
        ("detokenize", {"tokens": [10**30]}, "tokens"),
        ("infill", {"input_prefix": "a", "input_suffix": "b"}, "input_suffix"),
    ],
)
def test_a_bad_value_is_named(server, path, body, param):
    status, answer = server.call("POST", f"/v1/{path}", body)
    assert (status, answer["error"]["param"]) == (400, param)


def test_tokens_come_with_their_pieces_and_the_models_framing(specialists, minilm):
    body = {"model": "minilm", "content": "a cat", "add_special": True, "with_pieces": True}
    tokens = specialists.call("POST", "/tokenize", body)[1]["tokens"]
    assert [token["piece"].strip() for token in tokens] == ["[CLS]", "a", "cat", "[SEP]"]
