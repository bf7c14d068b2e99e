"""Tools, schemas, reasoning and images, through the official SDK, on real models."""

import base64
import json
import re
from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field

from support.assets import picture
from support.server import Server

SMALL = {"model": "smollm2", "temperature": 0}
WEATHER = [{"role": "user", "content": "What is the weather in Paris?"}]
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Weather(BaseModel):
    """Get the weather in a city."""

    city: Literal["Paris", "Tokyo"]


class Capital(BaseModel):
    city: str = Field(max_length=12)
    is_large: bool


def chat(client, stream, messages, **more):
    settings = SMALL | {"messages": messages, "max_tokens": 80} | more
    if not stream:
        return client.chat.completions.parse(**settings).choices[0]
    with client.chat.completions.stream(**settings) as events:
        return events.get_final_completion().choices[0]


def respond(client, stream, given, **more):
    settings = SMALL | {"input": given, "max_output_tokens": 80} | more
    if not stream:
        return client.responses.parse(**settings)
    with client.responses.stream(**settings) as events:
        return events.get_final_response()


def data_url(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def looking_at(data):
    image = {"type": "image_url", "image_url": {"url": data_url(data)}}
    return [{"role": "user", "content": [image, {"type": "text", "text": "What colour is this?"}]}]


@both_ways
def test_chat_completes_a_tool_loop(client, stream):
    tools = [openai.pydantic_function_tool(Weather)]
    named = {"type": "function", "function": {"name": "Weather"}}
    first = chat(client, stream, WEATHER, tools=tools, tool_choice=named, parallel_tool_calls=False)
    (call,) = first.message.tool_calls
    assert first.finish_reason == "tool_calls"
    assert call.function.parsed_arguments == Weather(city="Paris")
    result = {"role": "tool", "tool_call_id": call.id, "content": "It is 17 degrees in Paris."}
    history = [*WEATHER, first.message, result]
    assert "17" in chat(client, stream, history, tools=tools, tool_choice="none").message.content


@both_ways
def test_chat_parses_a_pydantic_model(client, stream):
    assert "Paris" in chat(client, stream, FRANCE, response_format=Capital).message.parsed.city


@both_ways
def test_responses_completes_a_tool_loop(client, stream):
    tools = {"tools": [openai.pydantic_function_tool(Weather)], "parallel_tool_calls": False}
    first = respond(client, stream, WEATHER, tool_choice="required", **tools)
    (call,) = first.output
    assert call.parsed_arguments == Weather(city="Paris")
    output = "It is 17 degrees in Paris."
    result = {"type": "function_call_output", "call_id": call.call_id, "output": output}
    tools["tool_choice"] = "none"
    stored = respond(client, stream, [result], previous_response_id=first.id, **tools)
    resent = respond(client, stream, [*WEATHER, call, result], store=False, **tools)
    assert "17" in stored.output_text
    assert resent.usage.input_tokens == stored.usage.input_tokens


@both_ways
def test_responses_parses_a_pydantic_model(client, stream):
    assert "Paris" in respond(client, stream, FRANCE, text_format=Capital).output_parsed.city


def test_output_cut_by_the_limit_says_so(client):
    with pytest.raises(openai.LengthFinishReasonError):
        chat(client, False, FRANCE, response_format=Capital, max_tokens=3)
    cut = client.responses.create(input=FRANCE, max_output_tokens=6, **SMALL)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.output_text == "The capital of France is Paris"


def test_input_tokens_are_counted_as_a_response_counts_them(client):
    asked = {"model": "smollm2", "input": "Hi", "instructions": "Be brief."}
    asked["tools"] = [{"type": "function", "name": "f", "parameters": {}, "strict": None}]
    used = client.responses.create(max_output_tokens=1, **asked).usage.input_tokens
    assert client.responses.input_tokens.count(**asked).input_tokens == used


def test_truncation_drops_the_oldest_turns(client):
    old = [{"role": "user", "content": "word " * 2100}, {"role": "assistant", "content": "Yes."}]
    asked = SMALL | {"input": old + FRANCE, "max_output_tokens": 1}
    assert client.responses.create(truncation="auto", **asked).dropped_messages == 2
    with pytest.raises(openai.BadRequestError) as caught:
        client.responses.create(truncation="disabled", **asked)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "input")


@pytest.mark.parametrize(
    ("more", "pattern"),
    [
        ({"guided_regex": "[0-9]{3}"}, "[0-9]{3}"),
        ({"structured_outputs": {"choice": ["да", "нет"]}}, "да|нет"),
        ({"grammar": 'root ::= "<" [a-c] ">"'}, "<[a-c]>"),
    ],
)
def test_a_completion_follows_its_constraint(server, more, pattern):
    choice = server.call("POST", "/v1/completions", {"prompt": "Say"} | more)[1]["choices"][0]
    assert re.fullmatch(pattern, choice["text"])
    assert choice["finish_reason"] == "stop"


def test_a_prefilled_turn_is_continued(client):
    begun = [*FRANCE, {"role": "assistant", "content": "The capital of France is"}]
    answer = client.chat.completions.create(messages=begun, max_tokens=1, **SMALL)
    assert answer.choices[0].message.content == " Paris"


def test_reasoning_comes_apart_from_the_answer(client):
    begun = [*FRANCE, {"role": "assistant", "content": "<think>", "status": "incomplete"}]
    budget = SMALL | {"extra_body": {"max_reasoning_tokens": 4, "guided_choice": ["Paris"]}}
    answer = client.chat.completions.create(messages=begun, **budget)
    message = answer.choices[0].message
    assert (bool(message.reasoning_content), message.content) == (True, "Paris")
    assert answer.usage.completion_tokens_details.reasoning_tokens >= 4
    thought, said = client.responses.create(input=begun, **budget).output
    assert (thought.content[0].text, said.content[0].text) == (message.reasoning_content, "Paris")


def test_a_real_server_continues_a_response_after_a_restart(smollm2, tmp_path):
    (tmp_path / "config.yaml").write_text("frontends: {openai: {store_mb: 8}}")
    body, used = {"input": "Hi", "max_output_tokens": 2}, []
    for _ in range(2):
        with Server("--model", smollm2, "--context", 256, cwd=tmp_path) as server:
            made = server.call("POST", "/v1/responses", body)[1]
        body["previous_response_id"] = made["id"]
        used.append(made["usage"]["input_tokens"])
    assert used[1] > used[0] + 2


def test_chat_sees_a_picture(specialist, smolvlm):
    answer = specialist.chat.completions.create(
        model="smolvlm", messages=looking_at(picture("red")), temperature=0, max_tokens=12
    )
    assert "red" in answer.choices[0].message.content.lower()


def test_responses_sees_a_picture(specialist, smolvlm):
    image = {"type": "input_image", "image_url": data_url(picture("blue"))}
    content = [image, {"type": "input_text", "text": "What colour is this?"}]
    answer = specialist.responses.create(
        model="smolvlm",
        input=[{"role": "user", "content": content}],
        temperature=0,
        max_output_tokens=12,
    )
    assert "blue" in answer.output_text.lower()


def test_a_broken_image_is_refused(specialist, smolvlm):
    with pytest.raises(openai.BadRequestError, match="image") as caught:
        specialist.chat.completions.create(model="smolvlm", messages=looking_at(b"no"), stream=True)
    assert caught.value.param == "messages.0.content.0.image_url"


def test_an_image_for_a_text_model_is_refused(client):
    with pytest.raises(openai.BadRequestError, match="image"):
        client.chat.completions.create(messages=looking_at(picture("red")), stream=True, **SMALL)


DEEP = json.loads('{"items":' * 100 + "{}" + "}" * 100)


@pytest.mark.parametrize(
    ("schema", "message"),
    [(DEEP, "deeper than 64"), ({"type": "array", "uniqueItems": True}, "uniqueItems")],
    ids=["deep", "unenforceable"],
)
def test_a_schema_that_cannot_be_enforced_is_refused(client, schema, message):
    form = {"type": "json_schema", "name": "a", "schema": schema, "strict": True}
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        client.responses.create(input="Hi", text={"format": form}, stream=True, **SMALL)
    assert caught.value.param.startswith("text.format.schema")
