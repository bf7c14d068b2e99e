"""The forwarding base class, and wrappers in a real server."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager
from unittest.mock import create_autospec

import anthropic
import grpc
import ollama
import openai
import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from booster_core import Engine, EngineWrapper
from booster_core.testing._recording_engine import RecordingEngine
from support.plugins import install_plugin
from support.server import Server, booster

METHODS = [name for name in vars(Engine) if not name.startswith("_") and name != "answer"]
REFUSAL = "the filter refuses this prompt; reword it"
REFUSED = {"model": "default", "messages": [{"role": "user", "content": "My password is 1"}]}


@pytest.mark.parametrize("name", METHODS)
def test_the_base_class_forwards_each_method_with_every_argument(name):
    signature = inspect.signature(getattr(Engine, name))
    assert inspect.signature(vars(EngineWrapper)[name]) == signature
    inner = create_autospec(Engine, instance=True)
    inner.library = None
    arguments = {parameter: object() for parameter in list(signature.parameters)[1:]}
    result = getattr(EngineWrapper(inner), name)(**arguments)
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    getattr(inner, name).assert_called_once_with(**arguments)
    assert result is (getattr(inner, name).return_value if signature.return_annotation else None)


def test_the_base_class_shares_the_library():
    inner = RecordingEngine()
    assert EngineWrapper(inner).library is inner.library


def test_running_lies_within_the_engines_life_and_outlasts_its_requests():
    class Noting(EngineWrapper):
        @asynccontextmanager
        async def running(self):
            self.engine.life.append("enter")
            yield
            self.engine.life.append("leave")

    async def run():
        async with Noting(RecordingEngine()) as wrapper:
            return wrapper.engine.life

    assert asyncio.run(run()) == ["start", "enter", "close", "leave", "stop"]


def test_the_engine_stops_if_running_fails():
    class Failing(EngineWrapper):
        def running(self):
            raise OSError("no list of words")

    inner = RecordingEngine()
    with pytest.raises(OSError, match="no list"):
        asyncio.run(Failing(inner).__aenter__())
    assert inner.life == ["start", "stop"]


@pytest.fixture(scope="module")
def configure(tmp_path_factory):
    """Installs the wrappers, and gives the flags that set the word of each one that is named."""
    folder = tmp_path_factory.mktemp("wrappers")

    def configure(**words):
        wrappers = {name: {"word": word} for name, word in words.items()}
        config = tmp_path_factory.mktemp("config") / "config.yaml"
        config.write_text(json.dumps({"wrappers": wrappers}))
        return "--config", config

    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "wrappers", module="support.wrapper_plugins")
        install_plugin(folder, patch, "faults", module="support.fault_plugin")
        yield configure


@pytest.fixture(scope="module")
def wrapped(configure, tiny, tmp_path_factory):
    flags = configure(signer_b=" B", filter="password", signer_a=" A")
    home = tmp_path_factory.mktemp("home")
    with Server(*flags, "--model", tiny, "--backend", "slow", home=home) as running:
        yield running


def test_the_first_wrapper_of_the_config_is_outermost(wrapped):
    answer = wrapped.call("POST", "/v1/completions", {"prompt": "Hi", "max_tokens": 2})[1]
    assert answer["choices"][0]["text"][2:] == " A B"


@pytest.mark.parametrize("stream", [False, True])
def test_a_filters_refusal_reaches_openais_client(wrapped, stream):
    with (
        openai.OpenAI(base_url=f"{wrapped.url}/v1", api_key="none") as client,
        pytest.raises(openai.PermissionDeniedError) as refusal,
    ):
        client.chat.completions.create(**REFUSED, stream=stream)
    assert refusal.value.body["message"] == REFUSAL


@pytest.mark.parametrize("stream", [False, True])
def test_a_filters_refusal_reaches_anthropics_client(wrapped, stream):
    with (
        anthropic.Anthropic(base_url=wrapped.url, api_key="none") as client,
        pytest.raises(anthropic.PermissionDeniedError) as refusal,
    ):
        client.messages.create(**REFUSED, max_tokens=2, stream=stream)
    assert refusal.value.body["error"] == {"type": "permission_error", "message": REFUSAL}


def test_a_filters_refusal_reaches_ollamas_client(wrapped):
    with ollama.Client(wrapped.url) as client, pytest.raises(ollama.ResponseError) as refusal:
        list(client.chat(**REFUSED, stream=True))
    assert (refusal.value.status_code, refusal.value.error) == (403, REFUSAL)


def test_a_filters_refusal_reaches_a_grpc_client(wrapped):
    with Client(wrapped.grpc_address) as client, pytest.raises(grpc.RpcError) as refusal:
        client.generate(pb.GenerateRequest(prompt="My password is 1"))
    assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert refusal.value.details() == REFUSAL


def test_a_wrapper_whose_factory_fails_stops_the_start(configure):
    result = booster("serve", "--port", "0", *configure(unready="words.txt"))
    assert result.returncode != 0
    assert "engine wrapper unready failed to start: FileNotFoundError" in result.stderr
    assert "--disable-plugin wrappers" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.long
def test_a_wrapper_that_the_config_names_must_be_installed(configure):
    result = booster("serve", "--port", "0", *configure(absent="password"))
    assert result.returncode != 0
    assert "wrappers.absent" in result.stderr
