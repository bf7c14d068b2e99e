"""What the Responses API asks of the Engine, and what it makes of its events."""

import pytest
from openai.types.responses import Response, ResponseItem, ResponseStreamEvent

from booster_core import (
    InvalidRequest,
    Logprob,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolCallPart,
    Unavailable,
)

HI = {"input": "Hi"}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,MQ==", "detail": "high"}
SHELL = {"type": "function", "name": "shell", "strict": False, "parameters": {"type": "object"}}
DOCS = {
    "type": "namespace",
    "name": "mcp__docs__",
    "description": "The manuals.",
    "tools": [{"type": "function", "name": "find"}, {"type": "custom", "name": "free"}],
}


def call(index, name, *pieces):
    return [
        ToolCallPart(choice=0, index=index, id=f"call_{index}", name=name, arguments=piece)
        for piece in ("", *pieces)
    ]


BUSY = [
    Reasoning(choice=0, text="Hm"),
    Reasoning(choice=0, text="m."),
    Text(choice=0, text="Wait."),
    *call(0, "shell", '{"x"', ":1}"),
    *call(1, "mcp__docs__find", "{}"),
]


def said(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


CODEX = {
    "model": "script",
    "instructions": "You are Codex.",
    "input": [
        said("developer", "Sandbox: none."),
        said("user", "<environment_context/>"),
        said("user", "Fix it."),
        {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Hm"}],
            "encrypted_content": None,
        },
        said("assistant", "Looking.") | {"phase": "commentary"},
        {"type": "function_call", "name": "find", "namespace": "mcp__docs__", "call_id": "a"},
        {"type": "custom_tool_call", "name": "apply_patch", "input": "***", "call_id": "b"},
        {"type": "function_call_output", "call_id": "a", "output": [IMAGE]},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "done"},
        said("developer", "Sandbox: strict."),
        said("user", "Go on."),
    ],
    "tools": [SHELL, {"type": "custom", "name": "apply_patch"}, {"type": "web_search"}, DOCS],
    "tool_choice": "auto",
    "parallel_tool_calls": False,
    "reasoning": {"effort": "low", "summary": "auto"},
    "store": False,
    "stream_options": {"reasoning_summary_delivery": "sequential_cutoff"},
    "include": ["reasoning.encrypted_content"],
    "prompt_cache_key": "0199",
    "client_metadata": {"x-codex-installation-id": "1"},
}


def test_codexs_conversation_becomes_alternating_turns(scripted):
    calls = [
        ToolCall(id="a", name="mcp__docs__find"),
        ToolCall(id="b", name="apply_patch", arguments='{"input": "***"}'),
    ]
    assert scripted.translated("responses", CODEX).messages == (
        Message(role="system", content="You are Codex.\n\nSandbox: none."),
        Message(role="user", content="<environment_context/>\n\nFix it."),
        Message(role="assistant", content="Looking.", reasoning="Hm", tool_calls=calls),
        Message(role="tool", content="", tool_call_id="a", images=[{"data": b"1"}]),
        Message(role="tool", content="done", tool_call_id="b"),
        Message(role="user", content="Sandbox: strict.\n\nGo on."),
    )


def test_hosted_tools_are_left_out_and_the_response_says_so(scripted, strictly):
    shell, patch, docs = strictly(Response, scripted.post("responses", CODEX)).tools
    assert (shell.name, patch.type, docs.name) == ("shell", "custom", DOCS["name"])
    assert [tool.name for tool in docs.tools] == ["find", "free"]
    assert [(t.name, t.description, bool(t.free_form)) for t in scripted.asked[0].tools] == [
        ("shell", "", False),
        ("apply_patch", "", True),
        ("mcp__docs__find", "The manuals.", False),
        ("mcp__docs__free", "", True),
    ]


def test_a_stream_has_every_event_in_order(scripted, strictly):
    scripted.script, scripted.reason = BUSY, "tool_calls"
    events = [strictly(ResponseStreamEvent, e) for e in scripted.events("responses", CODEX)]

    def item(*inside):
        return ["output_item.added", *inside, "output_item.done"]

    def part(kind, deltas):
        inside = [*[f"{kind}.delta"] * deltas, f"{kind}.done"]
        return item("content_part.added", *inside, "content_part.done")

    delta, done = "function_call_arguments.delta", "function_call_arguments.done"
    assert [event.type.removeprefix("response.") for event in events] == [
        *("created", "in_progress", *part("reasoning_text", 2), *part("output_text", 1)),
        *(*item(delta, delta, done), *item(delta, done), "completed"),
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    items = [event.item for event in events if event.type == "response.output_item.done"]
    assert items == events[-1].response.output
    assert (items[0].content[0].text, items[2].arguments) == ("Hmm.", '{"x":1}')
    assert (items[3].name, items[3].namespace) == ("find", "mcp__docs__")
    assert events[-1].response.usage.output_tokens_details.reasoning_tokens == 2


def test_each_event_is_named_on_a_line_of_its_own(scripted):
    text = scripted.http.post("/v1/responses", json=HI | {"stream": True}).text
    assert text.startswith('event: response.created\ndata: {"type": "response.created"')


def test_a_silent_stream_repeats_that_it_is_in_progress(scripted, monkeypatch):
    monkeypatch.setattr("booster_core._server.streams._SILENCE_S", 0.01)
    scripted.script = [0.2, *BUSY[:3], 0.1, Text(choice=0, text="..")]
    with scripted.client.responses.stream(model="", **HI) as stream:
        events = list(stream)
        assert stream.get_final_response().output_text == "Wait..."
    assert [event.type for event in events[1:3]] == ["response.in_progress"] * 2
    assert [event.sequence_number for event in events] == list(range(len(events)))


def test_a_failure_ends_the_stream_without_finishing_a_call(scripted, strictly):
    scripted.script = [*call(0, "shell", "{"), Unavailable("the worker died")]
    *before, last = [strictly(ResponseStreamEvent, e) for e in scripted.events("responses", HI)]
    assert (last.type, last.response.error.message) == ("response.failed", "the worker died")
    assert not any(event.type.endswith(".done") for event in before)
    assert scripted.post("responses", HI, 503)["error"]["message"] == "the worker died"


def test_a_call_cut_short_is_incomplete_and_is_not_replayed(scripted, strictly):
    scripted.script, scripted.reason = call(0, "shell", "{"), "length"
    last = strictly(ResponseStreamEvent, scripted.events("responses", HI)[-1])
    assert (last.type, last.response.output[0].status) == ("response.incomplete", "incomplete")
    asked = scripted.translated("responses", HI | {"previous_response_id": last.response.id})
    assert [message.role for message in asked.messages] == ["user"]


def test_an_empty_answer_is_still_a_message(scripted):
    scripted.script = []
    assert scripted.client.responses.create(model="", **HI).output[0].content[0].text == ""


def test_logprobs_come_when_they_are_included(scripted, strictly):
    logprob = Logprob(token=1, piece=b"Hi", logprob=-1.0)
    scripted.script = [Text(choice=0, text="Hi", logprobs=(logprob,))]
    events = scripted.events("responses", HI | {"include": ["message.output_text.logprobs"]})
    *_, last = [strictly(ResponseStreamEvent, event, but=["bytes"]) for event in events]
    assert scripted.asked[0].logprobs == 0
    assert last.response.output[0].content[0].logprobs[0].bytes == list(b"Hi")


def test_input_items_have_the_sdks_types(scripted, strictly):
    made = scripted.post("responses", CODEX | {"store": True})
    listed = scripted.http.get(f"/v1/responses/{made['id']}/input_items?order=asc").json()
    items = [strictly(ResponseItem, item) for item in listed["data"]]
    assert (len(items), items[2].content[0].text) == (len(CODEX["input"]), "Fix it.")


ALLOWED = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}, SHELL]}
SCHEMA = {"type": "json_schema", "name": "a", "schema": {"type": "array"}, "strict": True}


@pytest.mark.parametrize(
    ("more", "name", "wanted"),
    [
        ({"truncation": "auto"}, "overflow", "trim"),
        ({"truncation": "disabled"}, "overflow", "error"),
        ({"max_output_tokens": 3}, "max_tokens", 3),
        ({"reasoning": {"effort": "none"}}, "reasoning_effort", "none"),
        (
            {"text": {"format": SCHEMA}},
            "constraint",
            {"json_schema": {"type": "array"}, "strict": True},
        ),
        ({"tool_choice": {"type": "function", "name": "shell"}}, "allowed_tools", ("shell",)),
        ({"tool_choice": ALLOWED}, "allowed_tools", ("shell",)),
        ({"input": [said("assistant", "A")]}, "continue_turn", False),
        ({"input": [said("assistant", "A") | {"status": "incomplete"}]}, "continue_turn", True),
    ],
)
def test_settings_are_passed_on_and_repeated(scripted, strictly, more, name, wanted):
    strictly(Response, scripted.post("responses", HI | {"tools": [SHELL]} | more))
    assert scripted.asked[0].model_dump(exclude_none=True)[name] == wanted


def test_the_choice_is_repeated_without_hosted_tools(scripted):
    answer = scripted.post("responses", HI | {"tools": [SHELL], "tool_choice": ALLOWED})
    assert answer["tool_choice"] == ALLOWED | {"tools": [{"type": "function", "name": "shell"}]}


def items(*given):
    return {"input": list(given)}


@pytest.mark.parametrize(
    ("more", "param", "message"),
    [
        ({"input": None}, "input", "is required"),
        ({"input": 5}, "input", "a list of items"),
        ({"messages": []}, "messages", "called input"),
        (items("Hi"), "input.0", "should look like"),
        (items({"role": "robot", "content": ""}), "input.0.role", "not 'robot'"),
        (items({"role": "user"}), "input.0.content", "is required"),
        (items({"role": "system", "content": [IMAGE]}), "input.0.content.0", "only a user"),
        (items({"type": "mesage"}), "input.0.type", "not 'mesage'"),
        (items({"type": "function_call_output", "output": ""}), "input.0.call_id", "is required"),
        (items({"type": "item_reference", "id": "x"}), "input.0.id", "no stored item"),
        (
            items({"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}),
            "input.0.content.0.image_url",
            "no file ids",
        ),
        ({"tools": [{"type": "web_search"}, SHELL | {"name": "?"}]}, "tools.1.name", "letters"),
        ({"tools": [{"type": "web_search"}]}, "tools", "only functions"),
        ({"tools": [SHELL, {"type": "file_search"}]}, "tools.1.type", "your data"),
        ({"tools": [SHELL, {"type": "fuction"}]}, "tools.1.type", "did you mean"),
        ({"tools": [{"type": "custom"}]}, "tools.0.name", "is required"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice", "a function"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema", "is required"),
        ({"reasoning": {"effort": "great"}}, "reasoning.effort", "'high'"),
        ({"max_output_tokens": 0}, "max_output_tokens", "greater"),
        ({"max_token": 5}, "max_token", "does not know"),
        ({"background": True}, "background", "not supported"),
        ({"conversation": "conv_1"}, "conversation", "not supported"),
        ({"metadata": {"a": 1}}, "metadata.a", "string"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_named_before_any_stream(scripted, more, param, message):
    error = scripted.post("responses", HI | {"stream": True} | more, 400)["error"]
    assert error["param"] == param
    assert message in error["message"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("messages", "input"),
        ("messages.3.images.0", "input.7.output.0.image_url"),
        ("messages.4.tool_call_id", "input.8.call_id"),
        ("tools.2.parameters", "tools.3.tools.0.parameters"),
    ],
)
def test_the_engines_refusal_names_the_clients_field(scripted, ours, theirs):
    scripted.refusal = InvalidRequest(f"{ours}: no", ours)
    error = scripted.post("responses", CODEX | {"stream": True}, 400)["error"]
    assert (error["param"], error["message"]) == (theirs, f"{theirs}: no")
