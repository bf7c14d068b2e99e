"""The `ollama` SDK and LangChain's ChatOllama, pointed at Booster."""

import asyncio

import ollama
import pytest
from langchain_ollama import ChatOllama

FRANCE = "What is the capital of France?"
MESSAGES = [{"role": "user", "content": FRANCE}]
# The libraries offer no way to close their connections, so they keep none open.
CLOSING = {"headers": {"Connection": "close"}, "trust_env": False}


@pytest.fixture
def client(stand_in):
    return ollama.Client(stand_in.url, **CLOSING)


@pytest.fixture
def chat_model(stand_in):
    return ChatOllama(
        model="smol",
        base_url=stand_in.url,
        num_ctx=256,
        validate_model_on_init=True,
        client_kwargs=CLOSING,
    )


def test_chat_streamed_and_not(client):
    whole = client.chat("smol", MESSAGES)
    parts = list(client.chat("smol", MESSAGES, stream=True))
    assert "Paris" in whole.message.content
    assert "".join(part.message.content for part in parts) == whole.message.content
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    assert parts[-1].eval_count == whole.eval_count > 1


def test_generate_remembers_through_its_context(client):
    first = client.generate("smol", FRANCE)
    parts = client.generate("smol", "And of Italy?", context=first.context, stream=True)
    assert "Rome" in "".join(part.response for part in parts)


def test_the_async_client_streamed_and_not(stand_in):
    client = ollama.AsyncClient(stand_in.url, **CLOSING)

    async def streamed():
        parts = await client.chat("smol", MESSAGES, stream=True)
        return "".join([part.message.content async for part in parts])

    async def ask():
        return await asyncio.gather(streamed(), client.generate("smol", FRANCE))

    text, whole = asyncio.run(ask())
    assert "Paris" in text
    assert "Paris" in whole.response


def test_a_models_life(client, tiny_file):
    files = {"tiny.gguf": client.create_blob(tiny_file)}
    made = client.create("sdk", files=files, system="Hi", parameters={"num_predict": 2})
    assert made.status == client.copy("sdk", "sdk:copy").status == "success"
    assert client.show("sdk:copy").modelinfo["general.architecture"] == "llama"
    assert client.generate("sdk:copy", "Hello").eval_count <= 2
    assert "sdk:copy" in [model.model for model in client.ps().models]
    assert client.delete("sdk").status == client.delete("sdk:copy").status == "success"
    assert not [model for model in client.list().models if model.model.startswith("sdk")]


def test_an_error_has_its_status(client):
    with pytest.raises(ollama.ResponseError, match="model 'absent' not found") as caught:
        list(client.chat("absent", MESSAGES, stream=True))
    assert caught.value.status_code == 404


def test_langchain_invokes(chat_model):
    answer = chat_model.invoke([("system", "Be brief."), ("human", FRANCE)])
    assert "Paris" in answer.content
    assert answer.usage_metadata["input_tokens"] > answer.usage_metadata["output_tokens"] > 0


def test_langchain_streams(chat_model):
    chunks = list(chat_model.stream(FRANCE, stop=[" is"]))
    assert "".join(chunk.content for chunk in chunks) == "The capital of France"
