"""Tools, formats, thinking, images and embeddings, through the `ollama` SDK on real models."""

import re
from typing import Literal

import numpy as np
import ollama
import pytest
from pydantic import BaseModel

from support.assets import picture
from support.server import Server

GREEDY = {"temperature": 0, "num_predict": 60}
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
THINKING_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>"
)
LONG = "word " * 600
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Capital(BaseModel):
    city: Literal["Paris", "Rome"]
    in_europe: bool


def get_weather(city: str) -> str:
    """Get the current weather in a city.

    Args:
        city: The name of the city
    """
    return f"It is sunny in {city}, 21 degrees."


def connect(server):
    # The SDK offers no way to close its connections, so it keeps none open.
    return ollama.Client(server.url, headers={"Connection": "close"}, trust_env=False)


@pytest.fixture
def client(server):
    return connect(server)


@pytest.fixture
def embedder(specialists, minilm):
    return connect(specialists)


def chat(client, messages, stream=False, model="default", options=GREEDY, **fields):
    """The answer's message, put together as the SDK's examples do."""
    reply = client.chat(model, messages, stream=stream, options=options, **fields)
    parts = [part.message for part in (reply if stream else [reply])]
    return ollama.Message(
        role="assistant",
        content="".join(part.content for part in parts),
        thinking="".join(part.thinking or "" for part in parts),
        tool_calls=[call for part in parts for call in part.tool_calls or ()],
    )


def refusal(function, *arguments, **fields):
    with pytest.raises(ollama.ResponseError) as caught:
        function(*arguments, **fields)
    assert caught.value.status_code == 400
    return caught.value.error


@both_ways
def test_a_tool_loop(client, stream):
    messages = [{"role": "user", "content": "Get me the weather in Paris."}]
    messages.append(chat(client, messages, stream, tools=[get_weather]))
    call = messages[-1].tool_calls[0].function
    assert (call.name, call.arguments) == ("get_weather", {"city": "Paris"})
    result = get_weather(**call.arguments)
    messages.append({"role": "tool", "tool_name": call.name, "content": result})
    assert re.search("sunny|21", chat(client, messages, stream, tools=[get_weather]).content)


@both_ways
def test_a_pydantic_model(client, stream):
    message = chat(client, FRANCE, stream, format=Capital.model_json_schema())
    assert Capital.model_validate_json(message.content).city == "Paris"


def test_json_mode(client):
    brief = GREEDY | {"num_predict": 4}  # left to itself, so small a model never closes it
    answer = client.generate("default", "Say hello.", format="json", options=brief)
    assert answer.response.startswith("{")


def test_a_last_message_of_the_assistants_is_continued(client):
    begun = {"role": "assistant", "content": "The capital of France is"}
    assert chat(client, [*FRANCE, begun]).content.startswith(" Paris")


def test_thinking_is_apart_and_can_be_turned_off(smollm2, tmp_path):
    (template := tmp_path / "template.jinja").write_text(THINKING_TEMPLATE)
    with Server("--model", smollm2, "--context", 128, "--chat-template", template) as server:
        client, brief = connect(server), GREEDY | {"num_predict": 5}
        assert "thinking" in client.show("default").capabilities
        for stream, think in [(False, None), (True, True), (False, False)]:
            message = chat(client, FRANCE, stream, options=brief, think=think)
            assert (bool(message.content), bool(message.thinking)) == (
                think is False,
                think is not False,
            )


@pytest.mark.long
def test_a_model_that_sees(specialists, smolvlm):
    client = connect(specialists)
    assert client.show("smolvlm").capabilities == ["completion", "tools", "vision"]
    question = {"role": "user", "content": "What colour is this?", "images": [picture("blue")]}
    message = chat(client, [question], model="smolvlm", options=GREEDY | {"num_predict": 12})
    assert "blue" in message.content.lower()
    broken = refusal(client.generate, "smolvlm", "Look", system="Hi", images=[b"not a picture"])
    assert broken.startswith("images.0")


def test_embed_puts_like_texts_together(embedder):
    reply = embedder.embed("minilm", ["A cat sleeps.", "The kitten naps.", "Taxes rose."])
    cat, kitten, taxes = np.array(reply.embeddings)
    assert cat @ cat == pytest.approx(1, abs=1e-4)
    assert cat @ kitten > cat @ taxes + 0.3
    assert reply.prompt_eval_count > 9


def test_dimensions(embedder):
    (vector,) = embedder.embed("minilm:latest", "A cat.", dimensions=8).embeddings
    assert (len(vector), np.linalg.norm(vector)) == (8, pytest.approx(1, abs=1e-4))
    assert refusal(embedder.embed, "minilm", "A cat.", dimensions=999).startswith("dimensions")


def test_the_older_route_does_not_normalize(embedder):
    old = np.array(embedder.embeddings("minilm", "A cat.").embedding)
    (new,) = embedder.embed("minilm", "A cat.").embeddings
    assert np.linalg.norm(old) > 2
    assert old / np.linalg.norm(old) == pytest.approx(new, abs=1e-3)


def test_a_long_input_is_cut_unless_that_is_turned_off(embedder):
    assert embedder.embed("minilm", LONG).prompt_eval_count <= 512
    assert refusal(embedder.embed, "minilm", ["Hi", LONG], truncate=False).startswith("input.1")


def test_the_older_route_refuses_a_long_input(embedder):
    assert refusal(embedder.embeddings, "minilm", LONG).startswith("prompt")


def test_no_input_loads_and_unloads(embedder):
    for keep_alive, loaded in [(0, False), ("1m", True)]:
        assert embedder.embed("minilm", keep_alive=keep_alive).embeddings == []
        assert ("minilm:latest" in [model.model for model in embedder.ps().models]) == loaded
    assert embedder.embeddings("minilm").embedding == []


def test_each_kind_of_model_keeps_to_its_work(embedder, client):
    assert embedder.show("minilm").capabilities == ["embedding"]
    assert "embed" in refusal(embedder.chat, "minilm", FRANCE)
    assert "embed" in refusal(client.embed, "smollm2", "Hello")
