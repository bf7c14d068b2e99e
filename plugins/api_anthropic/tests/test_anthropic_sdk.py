"""The `anthropic` SDK, pointed at Booster with real models."""

import base64
import re
from typing import Literal

import anthropic
import pytest
from anthropic.types import ErrorResponse, Message
from pydantic import BaseModel

from support.assets import picture
from support.server import Server

GREEDY = {"model": "default", "max_tokens": 60, "extra_body": {"temperature": 0}}
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
WEATHER = [{"role": "user", "content": "What is the weather in Paris?"}]
TOOL = {
    "name": "get_weather",
    "description": "Get the current weather in a city",
    "input_schema": {
        "type": "object",
        "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}},
        "required": ["city"],
    },
}
ONE_CALL = {"type": "any", "disable_parallel_tool_use": True}
THINKING_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n<think>"
)


class Capital(BaseModel):
    city: Literal["Paris", "Rome"]
    in_europe: bool


def connect(server):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(base_url=server.url, api_key="any", max_retries=0, http_client=http)


@pytest.fixture
def client(server):
    with connect(server) as client:
        yield client


@pytest.fixture(scope="module")
def thinker(smollm2, tmp_path_factory):
    home = tmp_path_factory.mktemp("thinker")
    (template := home / "template.jinja").write_text(THINKING_TEMPLATE)
    flags = ["--model", smollm2, "--context", 256, "--chat-template", template]
    with Server(*flags, home=home) as server, connect(server) as client:
        yield client


def whole(client, messages, **fields):
    if "output_format" in fields:
        return client.messages.parse(messages=messages, **GREEDY | fields)
    body = client.messages.with_raw_response.create(messages=messages, **GREEDY | fields).json()
    return Message.model_validate(body, strict=True, extra="forbid")


def streamed(client, messages, **fields):
    with client.messages.stream(messages=messages, **GREEDY | fields) as stream:
        return stream.get_final_message()


both_ways = pytest.mark.parametrize("ask", [whole, streamed])


def refusal(client, messages, **fields):
    """The message of a 400, which must come in place of a stream."""
    with pytest.raises(anthropic.BadRequestError) as caught:
        client.messages.create(messages=messages, stream=True, **GREEDY | fields)
    error = ErrorResponse.model_validate(caught.value.body, strict=True).error
    assert error.type == "invalid_request_error"
    return error.message


def showing(data):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    question = {"type": "text", "text": "What colour is this image?"}
    return [{"role": "user", "content": [{"type": "image", "source": source}, question]}]


@both_ways
def test_an_answer(client, ask):
    message = ask(client, FRANCE, system="Answer in one sentence.")
    assert "Paris" in message.content[0].text
    assert (message.model, message.stop_reason) == ("smollm2", "end_turn")


@both_ways
def test_a_stop_sequence(client, ask):
    message = ask(client, FRANCE, stop_sequences=["?!", " is"])
    assert message.content[0].text == "The capital of France"
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", " is")


@both_ways
def test_a_tool_loop(client, ask):
    first = ask(client, WEATHER, tools=[TOOL], tool_choice=ONE_CALL)
    (use,) = first.content
    assert (first.stop_reason, use.name) == ("tool_use", "get_weather")
    assert use.input == {"city": "Paris"}
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "It is sunny, 21 degrees."}
    history = [*WEATHER, first.to_param(), {"role": "user", "content": [result]}]
    last = ask(client, history, tools=[TOOL], tool_choice={"type": "none"})
    assert re.search("sunny|21", last.content[0].text)


def test_a_named_tool_is_the_one_called(client):
    clock = {"name": "get_time", "input_schema": {"type": "object", "properties": {}}}
    choice = ONE_CALL | {"type": "tool", "name": "get_time"}
    message = whole(client, WEATHER, tools=[TOOL, clock], tool_choice=choice)
    assert [block.name for block in message.content] == ["get_time"]


@both_ways
def test_a_call_that_is_cut_short(client, ask):
    essay = {"properties": {"text": {"type": "string", "minLength": 999}}, "required": ["text"]}
    tools = [{"name": "write", "input_schema": {"type": "object", **essay}}]
    message = ask(client, WEATHER, tools=tools, tool_choice=ONE_CALL, max_tokens=30)
    assert (message.stop_reason, message.content[-1].input) == ("max_tokens", {})


@both_ways
def test_a_pydantic_model(client, ask):
    assert ask(client, FRANCE, output_format=Capital).parsed_output.city == "Paris"


def test_a_prefill_is_continued(client):
    message = whole(client, [*FRANCE, {"role": "assistant", "content": "The capital of France is"}])
    assert message.content[0].text.startswith(" Paris")


def test_max_tokens_0_warms_the_cache_and_counts_agree(client):
    fields = {"system": "You know the capital of every country there is. " * 5, "tools": [TOOL]}
    count = client.messages.count_tokens(model="default", messages=FRANCE, **fields).input_tokens
    warmed = whole(client, FRANCE, max_tokens=0, **fields)
    assert (warmed.content, warmed.usage.output_tokens) == ([], 0)
    usage = streamed(client, FRANCE, max_tokens=1, **fields).usage
    assert usage.cache_read_input_tokens > usage.input_tokens > 0
    assert usage.cache_read_input_tokens + usage.input_tokens == count


def test_an_agents_request_to_a_model_that_does_not_think(client):
    schema = {"type": "object", "propertyNames": {"pattern": "^(?!x)"}, "not": {"required": ["x"]}}
    with client.beta.messages.stream(
        messages=[*FRANCE, {"role": "system", "content": "Be brief."}],
        tools=[{"name": "run", "input_schema": schema}],
        tool_choice={"type": "none"},
        thinking={"type": "enabled", "budget_tokens": 31_999},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        betas=["context-management-2025-06-27"],
        stop_sequences=["Paris"],
        **GREEDY | {"max_tokens": 128_000},
    ) as stream:
        assert stream.get_final_message().stop_sequence == "Paris"


@both_ways
def test_thinking_comes_out_and_goes_back_in(thinker, ask):
    message = ask(thinker, FRANCE, thinking={"type": "enabled", "budget_tokens": 4}, max_tokens=16)
    thinking, text = message.content
    assert thinking.thinking.strip()
    assert "think>" not in thinking.thinking + text.text

    def count(*content):
        history = [*FRANCE, {"role": "assistant", "content": content}, *FRANCE]
        return thinker.messages.count_tokens(model="default", messages=history).input_tokens

    assert count(thinking, text) > count(text)


def test_a_model_thinks_only_when_asked(thinker):
    assert [block.type for block in whole(thinker, FRANCE, max_tokens=6).content] == ["text"]


def test_a_long_prompt_is_refused_in_the_words_that_agents_look_for(client):
    message = refusal(client, [{"role": "user", "content": "word " * 3000}])
    assert re.match(r"prompt is too long: 30\d\d tokens > 2047 maximum", message)


UNIQUE = {"type": "array", "uniqueItems": True}


@pytest.mark.parametrize(
    ("fields", "field", "word"),
    [
        (
            {"output_config": {"format": {"type": "json_schema", "schema": UNIQUE}}},
            "output_config.format.schema",
            "uniqueItems",
        ),
        (
            {"tools": [TOOL | {"input_schema": {"properties": {"a": UNIQUE}}, "strict": True}]},
            "tools.0.input_schema",
            "uniqueItems",
        ),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "x"}}, "tool_choice.name", "x"),
        ({"tool_choice": {"type": "any"}}, "tool_choice", "tools"),
    ],
)
def test_the_engines_refusals_name_the_callers_field(client, fields, field, word):
    message = refusal(client, FRANCE, **fields)
    assert message.startswith(field)
    assert word in message


def test_an_unknown_model_is_not_found(client):
    with pytest.raises(anthropic.NotFoundError, match="smollm2") as caught:
        client.messages.count_tokens(model="absent", messages=FRANCE)
    assert ErrorResponse.model_validate(caught.value.body).error.type == "not_found_error"


def test_a_text_model_refuses_an_image(client):
    assert "image" in refusal(client, showing(picture("red")))


def test_an_embedding_model_refuses_to_chat(specialists, minilm):
    with connect(specialists) as client:
        assert "embed" in refusal(client, FRANCE, model="minilm")


@pytest.mark.long
def test_a_model_that_sees(specialists, smolvlm):
    with connect(specialists) as client:
        message = whole(client, showing(picture("red")), model="smolvlm", max_tokens=12)
        assert "red" in message.content[0].text.lower()
        broken = refusal(client, showing(b"not a picture"), model="smolvlm", system="Look.")
        assert broken.startswith("messages.0.content.0.source")
