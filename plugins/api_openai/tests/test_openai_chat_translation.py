"""What chat completions ask of the Engine, and what they make of its events."""

import base64

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from booster_core import (
    Constraint,
    InvalidRequest,
    Message,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolCallPart,
    Unavailable,
)

CHAT = "chat/completions"
USER = {"role": "user", "content": "Hi"}
HI = {"messages": [USER]}
BEGUN = {"messages": [USER, {"role": "assistant", "content": "Well,"}]}
SCHEMA = {"type": "object", "properties": {"a": {"const": None}}}
LOOSE = {"json_schema": SCHEMA, "strict": False}
STRICT = {"schema": SCHEMA, "strict": True}
NAMED = {"type": "function", "function": {"name": "f"}}
REASONING = ("reasoning", "reasoning_content")
BUSY = [
    Reasoning(choice=0, text="Hm"),
    Reasoning(choice=0, text="m."),
    Text(choice=0, text="Wait."),
    *(ToolCallPart(choice=0, index=0, id="a", name="f", arguments=a) for a in ("", '{"x"', ":1}")),
    *(ToolCallPart(choice=0, index=1, id="b", name="g", arguments=a) for a in ("", "{}")),
]


def image(data):
    url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": "low"}}


def text(words):
    return {"type": "text", "text": words}


def user(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


@pytest.mark.parametrize("path", [CHAT, "completions"])
@pytest.mark.parametrize(
    ("more", "form"),
    [
        ({"response_format": {"type": "json_object"}}, {"json_schema": {"type": "object"}}),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}, LOOSE),
        ({"response_format": {"type": "json_schema", "json_schema": STRICT}}, None),
        ({"format": SCHEMA}, LOOSE),
        ({"format": "json"}, {"json_schema": {"type": "object"}}),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, LOOSE),
        ({"response_format": {"type": "json_object"}, "guided_json": SCHEMA}, None),
        ({"json_schema": SCHEMA, "grammar": ""}, None),
        ({"json_schema": {}}, {"json_schema": {}}),
        ({"guided_json": '{"type": "array"}'}, {"json_schema": {"type": "array"}}),
        ({"structured_outputs": {"json": SCHEMA, "regex": None}}, None),
        ({"structured_outputs": {"choice": ["a"]}}, {"choice": ["a"]}),
        ({"guided_choice": ["a"]}, {"choice": ["a"]}),
        ({"guided_regex": "a+"}, {"regex": "a+"}),
        ({"grammar": 'root ::= "a"'}, {"grammar": 'root ::= "a"'}),
    ],
)
def test_each_spelling_of_a_constraint_is_understood(scripted, path, more, form):
    asked = scripted.translated(path, (HI if path == CHAT else {"prompt": "a"}) | more)
    assert asked.constraint == Constraint(**form or {"json_schema": SCHEMA})


def allowed(mode, *tools):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(tools)}}


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [
        (None, ("auto", ())),
        ("none", ("none", ())),
        ("required", ("required", ())),
        (NAMED, ("required", ("f",))),
        (allowed("auto", NAMED), ("auto", ("f",))),
        (allowed("auto"), ("none", ())),
    ],
)
def test_the_choice_of_tools_is_passed_on(scripted, choice, wanted):
    tool = {"type": "function", "function": {"name": "f", "description": None, "strict": False}}
    more = {"tools": [tool], "tool_choice": choice, "parallel_tool_calls": False}
    asked = scripted.translated(CHAT, HI | more)
    assert (asked.tool_choice, asked.allowed_tools) == wanted
    assert (asked.tools, asked.parallel_tool_calls) == ((Tool(name="f", strict=False),), False)


@pytest.mark.parametrize("name", REASONING)
@pytest.mark.parametrize("arguments", ['{"x": "é"}', {"x": "é"}])
def test_calls_results_and_reasoning_go_back_in(scripted, name, arguments):
    call = {"id": "a", "index": 0, "function": {"name": "f", "arguments": arguments}}
    reply = {"role": "assistant", "content": None, name: "Hm", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "a", "content": [text("1")]}
    calls = [ToolCall(id="a", name="f", arguments='{"x": "é"}')]
    assert scripted.translated(CHAT, {"messages": [USER, reply, result]}).messages[1:] == (
        Message(role="assistant", content="", reasoning="Hm", tool_calls=calls),
        Message(role="tool", content="1", tool_call_id="a"),
    )


@pytest.mark.parametrize(
    ("more", "wanted"),
    [
        ({"reasoning_effort": "high"}, {"reasoning_effort": "high"}),
        ({"thinking_token_budget": 7}, {"max_reasoning_tokens": 7}),
        ({"reasoning_budget_tokens": 0}, {"reasoning_effort": "none"}),
        ({"thinking_budget_tokens": -1}, {"max_reasoning_tokens": None}),
        ({"chat_template_kwargs": {"a": 1}}, {"template_options": {"a": 1}}),
        ({}, {"continue_turn": True}),
        ({"continue_final_message": True, "add_generation_prompt": False}, {"continue_turn": True}),
        ({"continue_final_message": False}, {"continue_turn": False}),
        ({"add_generation_prompt": True}, {"continue_turn": False}),
    ],
)
def test_settings_of_the_template_are_passed_on(scripted, more, wanted):
    assert scripted.translated(CHAT, BEGUN | more).model_dump(include=set(wanted)) == wanted


def test_images_keep_their_place_among_the_text(scripted):
    body = user(image(b"1"), text("ab"), text("c"), image(b"2"), text("d"))
    (message,) = scripted.translated(CHAT, body).messages
    assert message.content == "ab\ncd"
    assert [(i.data, i.at) for i in message.images] == [(b"1", 0), (b"2", 4)]


def test_a_whole_answer_has_reasoning_text_and_calls(scripted, strictly):
    scripted.script, scripted.reason = BUSY, "tool_calls"
    answer = strictly(ChatCompletion, scripted.post(CHAT, HI), but=REASONING)
    message = answer.choices[0].message
    assert (message.reasoning_content, message.reasoning) == ("Hmm.", "Hmm.")
    assert (message.content, answer.choices[0].finish_reason) == ("Wait.", "tool_calls")
    assert [(c.id, c.function.arguments) for c in message.tool_calls] == [
        ("a", '{"x":1}'),
        ("b", "{}"),
    ]
    assert answer.usage.completion_tokens_details.reasoning_tokens == 2


def test_the_sdk_gathers_a_stream_into_the_same_answer(scripted, strictly):
    scripted.script, scripted.reason = BUSY, "tool_calls"
    for chunk in scripted.events(CHAT, HI):
        strictly(ChatCompletionChunk, chunk, but=REASONING)
    with scripted.client.chat.completions.stream(model="", **HI) as stream:
        message = stream.get_final_completion().choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm.", "Wait.")
    assert [(c.id, c.type, c.function.name, c.function.arguments) for c in message.tool_calls] == [
        ("a", "function", "f", '{"x":1}'),
        ("b", "function", "g", "{}"),
    ]


def test_the_older_functions_get_the_older_answer(scripted, strictly):
    scripted.script, scripted.reason = BUSY[3:6], "tool_calls"
    body = HI | {"functions": [{"name": "f"}], "function_call": {"name": "f"}}
    answer = scripted.post(CHAT, body)
    choice = strictly(ChatCompletion, answer).choices[0]
    assert (choice.finish_reason, choice.message.content) == ("function_call", None)
    assert (scripted.asked[0].allowed_tools, scripted.asked[0].parallel_tool_calls) == (("f",), 0)
    chunks = [strictly(ChatCompletionChunk, chunk) for chunk in scripted.events(CHAT, body)]
    assert "".join(c.choices[0].delta.function_call.arguments for c in chunks[1:-1]) == '{"x":1}'
    result = {"role": "function", "name": "f", "content": "1"}
    asked = scripted.translated(CHAT, {"messages": [USER, answer["choices"][0]["message"], result]})
    assert asked.messages[1].tool_calls == (ToolCall(name="f", arguments='{"x":1}'),)
    assert asked.messages[2] == Message(role="tool", name="f", content="1")


def test_a_silent_stream_gets_a_heartbeat(scripted, monkeypatch):
    monkeypatch.setattr("booster_core._server.streams._SILENCE_S", 0.01)
    scripted.script.insert(0, 0.2)
    assert "\n\n: waiting\n\n" in scripted.http.post(CHAT, json=HI | {"stream": True}).text
    with scripted.client.chat.completions.stream(model="", **HI) as stream:
        assert stream.get_final_completion().choices[0].message.content == "Hi"


def test_a_failure_during_a_stream_is_its_last_event(scripted):
    scripted.script.append(Unavailable("the worker died"))
    assert scripted.events(CHAT, HI)[-1]["error"]["message"] == "the worker died"


@pytest.mark.parametrize(
    ("more", "param", "message"),
    [
        ({"tools": [{"type": "function"}]}, "tools.0.function", "is required"),
        ({"tools": [{"type": "funtion"}]}, "tools.0.type", "mean 'function'"),
        ({"tools": [{"type": "web_search"}]}, "tools", "only functions"),
        ({"tools": [{"function": {"name": "a\nb"}}]}, "tools.0.function.name", "letters"),
        ({"functions": [{"name": ""}]}, "functions.0.name", "letters"),
        ({"functions": [{"name": "f"}], "tools": [NAMED]}, "functions", "only one"),
        ({"tool_choice": "any"}, "tool_choice", "'required'"),
        ({"tool_choice": {"type": "function"}}, "tool_choice", "a function"),
        ({"tool_choice": allowed("required")}, "tool_choice.allowed_tools.tools", "at least one"),
        ({"response_format": "json"}, "response_format", "an object"),
        ({"response_format": {"type": "xml"}}, "response_format.type", "'json_schema'"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema", "req"),
        ({"guided_json": "{"}, "guided_json", "not valid JSON"),
        ({"guided_choice": []}, "guided_choice", "empty"),
        ({"guided_regex": "a", "grammar": "b"}, "guided_regex", "this or grammar"),
        ({"structured_outputs": {"regexp": "a"}}, "structured_outputs.regexp", "mean 'regex'"),
        ({"structured_outputs": []}, "structured_outputs", "an object"),
        ({"reasoning_effort": "great"}, "reasoning_effort", "'high'"),
        ({"thinking_token_budget": -5}, "thinking_token_budget", "greater"),
        ({"chat_template_kwargs": 1}, "chat_template_kwargs", "an object"),
        ({"continue_final_message": True}, "continue_final_message", "an assistant's"),
        ({"add_generation_prompt": False}, "add_generation_prompt", "an assistant's"),
        (user({"type": "input_audio"}), "messages.0.content.0", "only text and images"),
        (user({"type": "image_url"}), "messages.0.content.0.image_url", "data:image/png"),
        (
            user(text("a"), {"type": "image_url", "image_url": "data:image/png;base64,?"}),
            "messages.0.content.1.image_url",
            "not base64",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_named_as_the_caller_sent_it(scripted, more, param, message):
    error = scripted.post(CHAT, HI | {"stream": True} | more, 400)["error"]
    assert error["param"] == param
    assert message in error["message"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("constraint.json_schema", "structured_outputs.json"),
        ("tools.0.parameters", "tools.0.function.parameters"),
        ("allowed_tools.0", "tool_choice"),
        ("messages.0.images.0", "messages.0.content.1.image_url"),
    ],
)
def test_the_engines_refusal_names_the_clients_field(scripted, ours, theirs):
    scripted.refusal = InvalidRequest(f"{ours}: no", ours)
    more = {"tools": [NAMED], "tool_choice": NAMED, "structured_outputs": {"json": {}}}
    error = scripted.post(CHAT, user(text("a"), image(b"1")) | more, 400)["error"]
    assert (error["param"], error["message"]) == (theirs, f"{theirs}: no")


@pytest.mark.parametrize(("suffix", "wanted"), [("b", "b"), ("", None)])
def test_a_suffix_asks_to_fill_in_the_middle(scripted, suffix, wanted):
    assert scripted.translated("completions", {"prompt": "a", "suffix": suffix}).suffix == wanted


def test_llama_servers_infill_is_served(scripted):
    body = {"input_prefix": "a", "prompt": "b", "input_suffix": "", "n_predict": 3}
    answer = scripted.post("infill", body | {"input_extra": [{"filename": "f", "text": "x"}]})
    asked = scripted.asked[0]
    assert (asked.prompt, asked.suffix, asked.max_tokens) == ("ab", "", 3)
    assert (answer["content"], answer["stop_type"], answer["tokens_predicted"]) == ("Hi", "eos", 5)
    chunks = scripted.events("infill", body)
    assert [(chunk["content"], chunk["stop"]) for chunk in chunks] == [("Hi", False), ("", True)]
