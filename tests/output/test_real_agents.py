"""The real Granite 4.0 350M calls tools through the real SDKs."""

import json

import anthropic
import httpx
import ollama
import openai
import pytest

from support.server import Server

QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}
RESULT = "17 degrees and windy"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the weather in a city"}
TOOLS = [{"type": "function", "function": {**WEATHER, "parameters": CITY}}]


@pytest.fixture(scope="module")
def url(specialists, granite):
    yield specialists.url
    # Other tests share this server, and should not have to carry the model's memory.
    unload = {"model": granite.name, "keep_alive": 0}
    httpx.post(f"{specialists.url}/api/generate", json=unload, timeout=120).raise_for_status()


@pytest.fixture
def ask_openai(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none") as client:

        def ask(messages, tools=TOOLS):
            fields = {"messages": messages, "tools": tools, "temperature": 0, "max_tokens": 60}
            with client.chat.completions.stream(model="granite", **fields) as stream:
                return stream.get_final_completion().choices[0].message

        yield ask


def test_a_tool_loop_through_the_openai_sdk(ask_openai):
    turn = ask_openai([QUESTION])
    (call,) = turn.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == (
        "get_weather",
        {"city": "Oslo"},
    )
    answer = ask_openai(
        [QUESTION, turn, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    )
    assert ("17" in answer.content, answer.tool_calls) == (True, None)


def test_the_banner_names_the_tool_format(granite):
    with Server("--model", granite.path, "--context", 256) as server:
        assert "; tool format hermes." in server.log


def test_a_tool_loop_through_the_anthropic_sdk(url):
    fields = {"model": "granite", "max_tokens": 60, "extra_body": {"temperature": 0}}
    fields["tools"] = [{**WEATHER, "input_schema": CITY}]
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        with client.messages.stream(messages=[QUESTION], **fields) as stream:
            turn = stream.get_final_message()
        (call,) = turn.content
        assert (turn.stop_reason, call.name, call.input) == (
            "tool_use",
            "get_weather",
            {"city": "Oslo"},
        )
        result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
        history = [QUESTION, {"role": "assistant", "content": turn.content}]
        answer = client.messages.create(
            messages=[*history, {"role": "user", "content": [result]}], **fields
        )
    assert ("17" in answer.content[0].text, answer.stop_reason) == (True, "end_turn")


def test_a_tool_loop_through_the_ollama_sdk(url):
    fields = {"model": "granite", "tools": TOOLS, "options": {"temperature": 0, "num_predict": 60}}
    with ollama.Client(url) as client:
        turn = client.chat(messages=[QUESTION], **fields).message
        (call,) = turn.tool_calls
        assert (call.function.name, call.function.arguments) == ("get_weather", {"city": "Oslo"})
        result = {"role": "tool", "tool_name": "get_weather", "content": RESULT}
        answer = client.chat(messages=[QUESTION, turn, result], **fields).message
    assert ("17" in answer.content, answer.tool_calls) == (True, None)


def test_arguments_in_another_order_than_the_schemas_are_all_kept(ask_openai):
    number = {"type": "integer"}
    properties = {"path": {"type": "string"}, "limit": number, "offset": number}
    parameters = {"type": "object", "properties": properties, "required": ["path"]}
    function = {"name": "read_file", "description": "Read part of a file", "parameters": parameters}
    earlier = {"name": "read_file", "arguments": '{"path": "a.txt", "offset": 5, "limit": 2}'}
    messages = [
        {"role": "user", "content": "Read a.txt from offset 5 with limit 2"},
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": earlier}]},
        {"role": "tool", "tool_call_id": "a", "content": "hello"},
        {"role": "assistant", "content": "It says hello."},
        {"role": "user", "content": "Read notes.txt with offset 40 and limit 10"},
    ]
    (call,) = ask_openai(messages, [{"type": "function", "function": function}]).tool_calls
    assert call.function.arguments == '{"path": "notes.txt", "offset": 40, "limit": 10}'
