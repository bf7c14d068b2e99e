"""Cutting long inputs to embed or rerank: which tokens stay, and who decides."""

import grpc
import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from booster_config_file.deployment import Deployment
from booster_core import (
    ContextExceeded,
    EmbedRequest,
    InvalidRequest,
    ModelSettings,
    Passage,
    RerankRequest,
    SyncEngine,
)
from booster_core._hooks.registry import Plugins
from booster_core._text.passages import PassageBuilder
from support.fake_backend import VOCABULARY
from support.server import Server

CONTEXT = 10
LONG = "abcdefghijklmnopqrstuvwxyz"


class Bracketing:
    """An Encoder with a token for each byte, whose own tokens are `[`, `|` and `]`."""

    vocabulary = VOCABULARY
    dimensions = 1

    def frame(self, text, document=None):
        second = [] if document is None else [ord("|"), *document]
        return Passage([ord("["), *text, *second, ord("]")], len(text) + 1)


def passage(request, *, setting=False):
    (only,) = PassageBuilder(Bracketing(), CONTEXT, truncate=setting).read(request)
    return bytes(only.tokens).decode()


@pytest.mark.parametrize(
    ("text", "fields", "kept"),
    [
        (LONG, {"truncate": True}, "[abcdefgh]"),
        (LONG, {"truncate": True, "truncate_side": "start"}, "[stuvwxyz]"),
        ("-" * 100_000 + LONG, {"truncate": True, "truncate_side": "start"}, "[stuvwxyz]"),
        (LONG, {"max_input_tokens": 5}, "[abc]"),
        (LONG, {"max_input_tokens": 5, "truncate_side": "start"}, "[xyz]"),
        (LONG, {"max_input_tokens": 500, "truncate": True}, "[abcdefgh]"),
        ("ab", {"max_input_tokens": 5, "truncate_side": "start"}, "[ab]"),
    ],
    ids=lambda value: str(value)[-50:],
)
def test_a_text_is_cut_inside_the_models_own_tokens(text, fields, kept):
    assert passage(EmbedRequest(texts=[text], **fields)) == kept


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"truncate": True}, "[123|abcd]"),
        ({"max_document_tokens": 2}, "[123|ab]"),
        ({"max_input_tokens": 7}, "[123|a]"),
        ({"max_query_tokens": 1, "truncate": True}, "[1|abcdef]"),
        ({"max_query_tokens": 1, "max_document_tokens": 2, "truncate_side": "start"}, "[3|yz]"),
    ],
)
def test_a_document_is_cut_and_the_query_only_by_its_own_limit(fields, kept):
    assert passage(RerankRequest(query="123", documents=[LONG], **fields)) == kept


def test_a_limit_that_leaves_no_text_is_refused():
    with pytest.raises(InvalidRequest, match=r"max_input_tokens: leaves no room.* take 6"):
        passage(RerankRequest(query="123", documents=[LONG], max_input_tokens=6))


def test_the_setting_holds_only_for_a_request_that_does_not_say():
    with pytest.raises(ContextExceeded, match="--truncate-inputs"):
        passage(EmbedRequest(texts=[LONG]))
    assert passage(EmbedRequest(texts=[LONG]), setting=True) == "[abcdefgh]"
    with pytest.raises(ContextExceeded, match=r"set truncate to true$"):
        passage(EmbedRequest(texts=[LONG], truncate=False), setting=True)


@pytest.mark.parametrize(
    ("top", "own", "flag", "expected"),
    [
        ("", "", None, [False, False]),
        ("yes", "", None, [True, True]),
        ("yes", "no", None, [False, True]),
        ("", "yes", None, [True, False]),
        ("no", "no", True, [True, True]),
    ],
)
def test_a_models_key_overrides_the_servers_and_the_flag_both(
    tiny, tmp_path, top, own, flag, expected
):
    config = tmp_path / "config.yaml"
    config.write_text(
        f"truncate_inputs: {top}\nmodels:\n  m:\n    path: {tiny}\n    truncate_inputs: {own}\n"
        f"  other:\n    path: {tiny}\n"
    )
    pods = Deployment({"config": config, "truncate_inputs": flag}, Plugins()).pod_settings()
    assert [pod.truncate_inputs for pod in pods] == expected


def test_a_models_settings_reach_its_worker(minilm):
    with SyncEngine(ModelSettings(model=minilm.path, truncate_inputs=True)) as engine:
        assert engine.embed("word " * 600).prompt_tokens == 256


@pytest.mark.long
def test_the_flag_reaches_every_protocol(specialists_home, minilm, reranker):
    text = "word " * 600
    posts = {
        "/v1/embeddings": {"model": "minilm", "input": text},
        "/api/embeddings": {"model": "minilm", "prompt": text},
        "/v2/rerank": {"model": "reranker", "query": "What?", "documents": [text]},
    }
    with Server("--truncate-inputs", home=specialists_home) as server:
        for path, body in posts.items():
            assert server.call("POST", path, body)[0] == 200
            assert server.call("POST", path, body | {"truncate": False})[0] == 400
        with Client(server.grpc_address) as client:
            assert client.embed(pb.EmbedRequest(texts=[text])).prompt_tokens == 256
            with pytest.raises(grpc.RpcError, match="takes at most 256"):
                client.embed(pb.EmbedRequest(texts=[text], truncate=False))
