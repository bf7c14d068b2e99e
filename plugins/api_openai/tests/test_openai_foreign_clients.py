"""What clients written for other servers send: their fields, their histories and custom tools."""

import json
import logging
import random

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response, ResponseItem, ResponseStreamEvent

from booster_api_openai._free_form import InputReader
from booster_core import FreeForm, Reasoning, Text, ToolCall, ToolCallPart

CHAT = "chat/completions"
USER = {"role": "user", "content": "Hi"}
BODIES = {
    CHAT: {"messages": [USER]},
    "responses": {"input": "Hi"},
    "completions": {"prompt": "Hi"},
    "completion": {"prompt": "Hi"},
}
chatting = pytest.mark.parametrize("path", [CHAT, "responses"])
generating = pytest.mark.parametrize("path", BODIES)


def ignored(scripted, path, more):
    response = scripted.http.post(f"/v1/{path}", json=BODIES[path] | more)
    assert response.status_code == 200, response.text
    return response.headers.get("x-ignored-fields")


def settings(request):
    return request.model_dump() | request.sampling.model_dump()


@generating
def test_other_servers_spellings_are_honoured(scripted, path):
    mirostat = {"sampler": "mirostat2", "options": {"entropy": 3}, "top_k": None}
    for more, wanted in [
        ({"num_predict": 3}, {"max_tokens": 3}),
        ({"options": {"num_ctx": 99, "top_k": 2, "num_gpu": 1}}, {"context": 99, "top_k": 2}),
        ({"options": {"temperature": 1}, "temperature": 0}, {"temperature": 0}),
        ({"keep_alive": "2m"}, {"keep_alive_s": 120}),
        ({"stop_sequences": ["."]}, {"stop": (".",)}),
        ({"transforms": ["middle-out"]}, {"overflow": "trim"}),
        ({"seed": -1}, {"seed": None}),
        ({"logit_bias": [[5, 1.5], [6, False]]}, {"logit_bias": {5: 1.5, 6: -100}}),
        ({"mirostat": 2, "mirostat_tau": 3, "top_k": 40}, mirostat),
        ({"mirostat": 0, "mirostat_tau": 3}, {"sampler": None, "options": None}),
    ]:
        assert settings(scripted.translated(path, BODIES[path] | more)).items() >= wanted.items()


@chatting
def test_each_way_to_switch_reasoning_is_honoured(scripted, path):
    for more, effort, budget in [
        ({"enable_thinking": False}, "none", None),
        ({"enable_thinking": True}, "medium", None),
        ({"enable_thinking": False, "reasoning_effort": "high"}, "none", None),
        ({"think": "low"}, "low", None),
        ({"think": False}, "none", None),
        ({"reasoning": {"effort": "high", "max_tokens": "9"}}, "high", 9),
        ({"reasoning": {"enabled": False}}, "none", None),
        ({"thinking": {"type": "enabled", "budget_tokens": 9}}, "medium", 9),
        ({"thinking": {"type": "disabled"}}, "none", None),
        ({"thinking_budget": "0"}, "none", None),
        ({"reasoning_effort": ""}, None, None),
    ]:
        asked = scripted.translated(path, BODIES[path] | more)
        assert (asked.reasoning_effort, asked.max_reasoning_tokens) == (effort, budget), more


@chatting
@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_can_be_left_out_of_the_answer(scripted, path, stream):
    scripted.script = [Reasoning(choice=0, text="Secret"), Text(choice=0, text="Hi")]
    hiding = [{"include_reasoning": False}, {"reasoning": {"exclude": True}}]
    for more in [{}, *hiding]:
        answer = scripted.http.post(f"/v1/{path}", json=BODIES[path] | more | {"stream": stream})
        assert ("Secret" in answer.text, "Hi" in answer.text) == (more not in hiding, True)


def test_openrouters_usage_field_adds_the_usage_to_a_stream(scripted):
    last = scripted.events(CHAT, BODIES[CHAT] | {"usage": {"include": True}})[-1]
    assert last["usage"]["completion_tokens"] == 5


@generating
def test_numbers_in_quotes_are_numbers_and_a_blank_is_unset(scripted, path):
    more = {"temperature": "0.5", "max_tokens": "7", "seed": "-1", "top_p": "", "top_a": "0"}
    wanted = {"temperature": 0.5, "max_tokens": 7, "seed": None, "top_p": None}
    assert settings(scripted.translated(path, BODIES[path] | more)).items() >= wanted.items()
    assert scripted.translated(path, BODIES[path] | {"max_tokens": "-1"}).max_tokens is None


@generating
def test_hints_and_features_that_are_off_pass_without_a_word(scripted, path):
    more = {"id_slot": 1, "priority": 0, "provider": {"sort": "price"}, "dry_base": 1.75}
    more |= {"dry_multiplier": 0.0, "ignore_eos": False, "min_tokens": 0, "top_n_sigma": -1}
    assert ignored(scripted, path, more) is None


@generating
def test_a_misspelling_and_a_feature_that_is_lacking_are_refused(scripted, path):
    for field, value, message in [
        ("temprature", 1, "did you mean 'temperature'"),
        ("topP", 1, "did you mean 'top_p'"),
        ("sotp", ".", "did you mean 'stop'"),
        ("min_tokens", 5, "not supported"),
        ("dynatemp_range", "0.8", "not supported"),
        ("cache_salt", "a", "not supported"),
    ]:
        error = scripted.post(path, BODIES[path] | {field: value}, 400)["error"]
        assert (error["param"], message in error["message"]) == (field, True)
    error = scripted.post(path, BODIES[path] | {"options": {"top_k": "many"}}, 400)["error"]
    assert error["param"] == "options.top_k"


@generating
@pytest.mark.parametrize("stream", [False, True])
def test_any_other_field_is_named_in_a_header(scripted, path, stream):
    more = {"chat_id": "a", "user_id": 1, "promptCacheKey": "b", "options": {"mine": 1}}
    more |= {"maxTokens": 3, "max_tokens": 3, "stream": stream}
    named = "chat_id, user_id, promptCacheKey, maxTokens, options.mine"
    assert ignored(scripted, path, more) == named
    assert ignored(scripted, path, {}) is None


def test_an_ignored_name_is_logged_once_and_stays_text(scripted, caplog):
    with caplog.at_level(logging.WARNING):
        names = [ignored(scripted, CHAT, {"é\r\nSet-Cookie: a": 1}) for _ in range(2)]
    assert ignored(scripted, CHAT, {"a": 1, "": 1}) == 'a, ""'
    assert names == ["%C3%A9%0D%0ASet-Cookie%3A%20a"] * 2
    assert sum(names[0] in record.getMessage() for record in caplog.records) == 1


def test_a_flood_of_unknown_fields_is_refused(scripted):
    error = scripted.post(CHAT, BODIES[CHAT] | {f"x{at}": 1 for at in range(65)}, 400)["error"]
    assert "more than 64 fields are unknown" in error["message"]


FILE = {"type": "file", "file": {"file_id": "a"}}
THOUGHT = {"type": "thinking", "thinking": "Hm."}


def test_a_chats_earlier_turns_never_block_it(scripted):
    calls = [{"id": "a", "function": {"name": "f", "arguments": '{"on": tr'}}, {"id": "b"}]
    messages = [
        {"role": "user", "content": [FILE]},
        {"role": "assistant", "content": [THOUGHT], "tool_calls": calls, "audio": {"id": "a"}},
        {"role": "tool", "tool_call_id": "a", "content": [FILE]},
    ]
    named = "messages.0.content.0, messages.1.audio, messages.1.content.0, messages.2.content.0"
    assert ignored(scripted, CHAT, {"messages": [*messages, USER]}) == named
    question, answer, result, _ = scripted.asked[0].messages
    assert "cannot see" in question.content == result.content
    assert (answer.content, len(answer.tool_calls)) == ("", 2)
    error = scripted.post(CHAT, {"messages": messages}, 400)["error"]
    assert error["param"] == "messages.0.content.0"  # the user has only just sent this one


def test_another_providers_items_never_block_a_response(scripted):
    items = [
        {"role": "user", "content": [{"type": "input_file", "file_id": "a"}]},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {}},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "a.txt"}]},
        {"type": "compaction", "encrypted_content": "?"},
        USER,
    ]
    assert ignored(scripted, "responses", {"input": items}) == "input.0.content.0, input.1, input.4"
    _, answer, result, _ = scripted.asked[0].messages
    call = ToolCall(id="a", name="shell", arguments='{"action": {"commands": ["ls"]}}')
    assert (answer.tool_calls, "a.txt" in result.content) == ((call,), True)


GRAMMAR = {"syntax": "lark", "definition": 'start: "a"'}
PATCH = '*** "é" \\n 🙂\n\t'
ARGUMENTS = json.dumps({"input": PATCH})
PATCHING = [
    ToolCallPart(choice=0, index=0, id="c", name="patch", arguments=piece)
    for piece in ("", *ARGUMENTS)
]


def test_the_text_of_a_call_is_read_however_it_is_split():
    rng = random.Random(0)
    for written in (ARGUMENTS, json.dumps({"input": PATCH}, ensure_ascii=False, indent=1)):
        for _ in range(50):
            first, second = sorted(rng.choices(range(len(written)), k=2))
            pieces = (written[:first], written[first:second], written[second:])
            assert "".join(map(InputReader().feed, pieces)) == PATCH


def test_a_response_calls_a_custom_tool_and_goes_on_from_it(scripted, strictly):
    scripted.script, scripted.reason = PATCHING, "tool_calls"
    tool = {"type": "custom", "name": "patch", "format": {"type": "grammar", **GRAMMAR}}
    body = {"input": "Hi", "tools": [tool], "tool_choice": {"type": "custom", "name": "patch"}}
    # OpenAI sends a custom call's `status`, which the SDK has only in listed items.
    events = [
        strictly(ResponseStreamEvent, e, ["status"]) for e in scripted.events("responses", body)
    ]
    (offered,) = scripted.asked[0].tools
    assert (offered.free_form, scripted.asked[0].allowed_tools) == (FreeForm(**GRAMMAR), ("patch",))
    deltas = [one.delta for one in events if one.type == "response.custom_tool_call_input.delta"]
    (call,) = events[-1].response.output
    assert (call.type, call.input, "".join(deltas)) == ("custom_tool_call", PATCH, PATCH)

    result = {"type": "custom_tool_call_output", "call_id": "c", "output": "Done."}
    more = {"input": [result], "previous_response_id": events[-1].response.id}
    second = strictly(Response, scripted.post("responses", body | more), ["status"])
    _, answer, done = scripted.asked[1].messages
    assert (json.loads(answer.tool_calls[0].arguments), done.content) == ({"input": PATCH}, "Done.")
    listed, *_ = scripted.http.get(f"/v1/responses/{second.id}/input_items").json()["data"]
    assert strictly(ResponseItem, listed).type == "custom_tool_call_output"


def test_a_chat_calls_a_custom_tool_and_goes_on_from_it(scripted, strictly):
    scripted.script, scripted.reason = PATCHING, "tool_calls"
    custom = {"name": "patch", "format": {"type": "grammar", "grammar": GRAMMAR}}
    body = {"messages": [USER], "tools": [{"type": "custom", "custom": custom}]}
    answer = scripted.post(CHAT, body)
    (call,) = strictly(ChatCompletion, answer).choices[0].message.tool_calls
    assert (call.custom.name, call.custom.input) == ("patch", PATCH)
    assert scripted.asked[0].tools[0].free_form == FreeForm(**GRAMMAR)
    deltas = [chunk["choices"][0]["delta"] for chunk in scripted.events(CHAT, body)[1:-1]]
    assert "".join(delta["tool_calls"][0]["custom"]["input"] for delta in deltas) == PATCH
    asked = scripted.translated(CHAT, {"messages": [USER, answer["choices"][0]["message"]]})
    assert json.loads(asked.messages[1].tool_calls[0].arguments) == {"input": PATCH}


def test_codex_may_give_its_tools_in_the_input(scripted):
    def given(*tools):
        namespace = {"type": "namespace", "name": "functions", "tools": list(tools)}
        return {"type": "additional_tools", "role": "developer", "tools": [namespace]}

    first, again = ({"type": "custom", "name": "exec", "description": text} for text in "ab")
    items = [given(first, {"type": "function", "name": "wait"}), USER, given(again)]
    more = {"input": items, "text": {"verbosity": "low"}, "reasoning": {"context": "all_turns"}}
    assert ignored(scripted, "responses", more) == "text.verbosity, reasoning.context"
    tools = scripted.asked[0].tools
    assert [(tool.name, tool.description) for tool in tools] == [("exec", "b"), ("wait", "")]
