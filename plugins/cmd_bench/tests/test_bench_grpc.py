"""Driving Booster over gRPC."""

import shlex

import pytest

from booster_cmd_bench._bench import specs
from booster_cmd_bench._client import Request
from booster_cmd_bench._grpc_client import GrpcClient
from booster_cmd_bench._openai_client import OpenAIClient
from support.server import BOOSTER


def test_both_protocols_ask_for_the_same_work(server):
    schema = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
    request = Request("Fill it in.", 12, system="Be brief.", temperature=0, schema=schema)
    client = GrpcClient(f"grpc://{server.grpc_address}")
    ours, theirs = client.chat(request), OpenAIClient(server.url).chat(request)
    client.close()
    assert ours.answer == theirs.answer
    assert (ours.prompt_tokens, ours.output_tokens) == (theirs.prompt_tokens, theirs.output_tokens)


def test_a_command_with_a_grpc_port_is_driven_there(bench, smollm2):
    flags = ["-m", str(smollm2), "--context=1024", "--port=0", "--grpc-port={grpc_port}"]
    result = bench(shlex.join([*BOOSTER, "serve", *flags]), "-w", "chat", "--output-tokens", 16)
    assert not result.error
    assert result.json["complete"]


@pytest.mark.parametrize("url", ["grpc://127.0.0.1", "grpc://127.0.0.1:1/v1"])
def test_a_grpc_url_is_a_host_and_a_port(bench, url):
    assert "a port and no path" in bench(url).error


def test_without_the_plugin_it_says_what_to_install(bench, monkeypatch):
    monkeypatch.setattr(specs, "find_spec", lambda name: None)
    assert "booster install grpc" in bench("grpc://127.0.0.1:1").error
