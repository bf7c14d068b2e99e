"""Driving Booster over gRPC."""

import shlex
from contextlib import closing

import pytest

from booster_cmd_bench._bench import specs
from booster_cmd_bench._client import Request, ServerError
from booster_cmd_bench._grpc_client import GrpcClient
from booster_cmd_bench._openai_client import OpenAIClient
from support.certificates import self_signed
from support.server import BOOSTER, Server
from support.tiny_models import write_tiny_model


def test_both_protocols_ask_for_the_same_work(server):
    schema = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
    request = Request("Fill it in.", 12, system="Be brief.", temperature=0, schema=schema)
    client = GrpcClient(f"grpc://{server.grpc_address}")
    ours, theirs = client.chat(request), OpenAIClient(server.url).chat(request)
    client.close()
    assert ours.answer == theirs.answer
    assert (ours.prompt_tokens, ours.output_tokens) == (theirs.prompt_tokens, theirs.output_tokens)


@pytest.mark.long
def test_a_command_with_a_grpc_port_is_driven_there(bench, smollm2):
    flags = ["-m", str(smollm2), "--context=1024", "--port=0", "--grpc-port={grpc_port}"]
    result = bench(shlex.join([*BOOSTER, "serve", *flags]), "-w", "chat", "--output-tokens", 16)
    assert not result.error
    assert result.json["complete"]


def test_both_protocols_reach_a_server_with_a_key_and_tls(tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    flags = ["--api-key", "secret", "--tls-cert", certificate, "--tls-key", key]
    with Server("--model", write_tiny_model(tmp_path / "tiny.gguf"), *flags) as server:
        (spec,) = specs.parse_specs([f"grpcs://{server.grpc_address}"], (), ())
        assert spec.grpc
        for kind, url in (GrpcClient, spec.url), (OpenAIClient, server.url):
            with closing(kind(url, api_key="secret")) as client:
                assert client.chat(Request("Hello", 4, temperature=0)).output_tokens == 4
            with closing(kind(url)) as client, pytest.raises(ServerError, match="--api-key-env"):
                client.model()


@pytest.mark.parametrize("url", ["grpc://127.0.0.1", "grpc://127.0.0.1:1/v1"])
def test_a_grpc_url_is_a_host_and_a_port(bench, url):
    assert "a port and no path" in bench(url).error


def test_without_the_plugin_it_says_what_to_install(bench, monkeypatch):
    monkeypatch.setattr(specs, "find_spec", lambda name: None)
    assert "booster install grpc" in bench("grpc://127.0.0.1:1").error
