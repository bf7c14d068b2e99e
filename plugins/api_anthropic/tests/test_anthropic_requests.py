"""What a body becomes for the Engine. No model runs."""

import base64

import pytest

from booster_api_anthropic._request import ParsedRequest
from booster_api_anthropic._thinking import signature
from booster_core import Image, InvalidRequest, Message, ToolCall

HELLO = {"role": "user", "content": "Hello"}
TOOL = {"name": "look", "input_schema": {"type": "object"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}
USE = {"type": "tool_use", "id": "a", "name": "look", "input": {"at": "é"}}
RESULT = {"type": "tool_result", "tool_use_id": "a"}
CACHED = {"cache_control": {"type": "ephemeral"}}
FORMAT = {"type": "json_schema", "schema": {"type": "object"}}


def text(words):
    return {"type": "text", "text": words}


def image(data):
    encoded = base64.b64encode(data).decode()
    source = {"type": "base64", "media_type": "image/png", "data": encoded}
    return {"type": "image", "source": source}


def thought(words, signed=""):
    return {"type": "thinking", "thinking": words, "signature": signed}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def request(*messages, **fields):
    return ParsedRequest({"messages": list(messages or [HELLO]), **fields}).request


def said(request):
    return [(message.role, message.content) for message in request.messages]


def test_what_claude_code_sends():
    def ask(nonce):
        billing = f"x-anthropic-billing-header: cc_version=2.1; cc_entrypoint=cli; cch={nonce};"
        return request(
            user(text("Hello") | CACHED),
            {"role": "system", "content": "Today is Friday."},
            system=[text(billing), text("You write code.") | CACHED, text("Be brief.")],
            tools=[TOOL | CACHED | {"eager_input_streaming": True}, {"type": "advisor_20260301"}],
            metadata={"user_id": "someone"},
            max_tokens=128_000,
            thinking={"type": "adaptive"},
            output_config={"effort": "high"},
            context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        )

    first = ask("fa690")
    assert first == ask("71fea")
    assert said(first) == [
        ("system", "You write code.\n\nBe brief."),
        ("user", "Hello\n\nToday is Friday."),
    ]
    assert [(tool.name, tool.strict) for tool in first.tools] == [("look", None)]


def test_the_billing_line_also_leaves_a_string():
    system = "x-anthropic-billing-header: cch=1;\nBe brief."
    assert said(request(system=system))[0] == ("system", "Be brief.")


def test_system_messages_at_the_start_join_the_system_prompt():
    asked = request({"role": "system", "content": "Two."}, HELLO, system="One.")
    assert said(asked) == [("system", "One.\n\nTwo."), ("user", "Hello")]


def test_a_system_message_can_expire():
    note = {"role": "system", "content": "Hurry.", "clear_at": "next_user_message"}
    asked = request(HELLO, note, assistant(text("Hi")), HELLO, note)
    assert [content for _, content in said(asked)] == ["Hello", "Hi", "Hello\n\nHurry."]


def test_turns_of_one_role_are_one_turn():
    asked = request(HELLO, HELLO, assistant(text("Good")), assistant(text(" day")))
    assert said(asked) == [("user", "Hello\n\nHello"), ("assistant", "Good day")]


def test_images_keep_their_places():
    (message,) = request(user(image(b"1"), text("or"), image(b"2"), text("?"))).messages
    assert message.content == "or\n\n?"
    assert message.images == (Image(data=b"1", at=0), Image(data=b"2", at=2))


def test_an_image_may_be_an_address():
    block = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/a.png"}}
    assert request(user(block)).messages[0].images == (Image(url="http://127.0.0.1/a.png"),)


def test_documents_and_search_results_become_text():
    plain = {"type": "text", "media_type": "text/plain", "data": "One."}
    asked = request(
        user(
            {"type": "document", "title": "A", "context": None, "source": plain},
            {"type": "document", "source": {"type": "content", "content": [text("Two.")]}},
            {"type": "search_result", "title": "C", "source": "c.md", "content": [text("Three.")]},
        )
    )
    expected = "Title: A\n\nOne.\n\nTwo.\n\nTitle: C\nSource: c.md\n\nThree."
    assert said(asked) == [("user", expected)]


def test_a_tool_loop_goes_back_in():
    result = RESULT | {"content": [text("Seen"), image(b"1")]}
    asked = request(HELLO, assistant(thought("Hm"), text("So"), USE), user(result, text("Well?")))
    call = ToolCall(id="a", name="look", arguments='{"at": "é"}')
    seen = (Image(data=b"1", at=4),)
    assert asked.messages[1:] == (
        Message(role="assistant", content="So", reasoning="Hm", tool_calls=(call,)),
        Message(role="tool", content="Seen", name="look", tool_call_id="a", images=seen),
        Message(role="user", content="Well?"),
    )


@pytest.mark.parametrize("failure", [{"is_error": True}, {"status": "failed"}])
def test_the_model_learns_that_a_tool_failed(failure):
    asked = request(HELLO, assistant(USE), user(RESULT | {"content": "No file"} | failure))
    assert said(asked)[2:] == [("tool", "The tool failed.\n\nNo file")]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "auto"}, ("auto", (), True)),
        ({"type": "none"}, ("none", (), True)),
        ({"type": "any", "disable_parallel_tool_use": True}, ("required", (), False)),
        ({"type": "tool", "name": "look"}, ("required", ("look",), True)),
    ],
)
def test_tool_choice(choice, expected):
    asked = request(tools=[TOOL], tool_choice=choice)
    assert (asked.tool_choice, asked.allowed_tools, asked.parallel_tool_calls) == expected


def test_a_deferred_tool_is_offered_once_a_search_finds_it():
    def offered(*messages, more=()):
        tools = [TOOL, TOOL | {"name": "rare", "defer_loading": True}, *more]
        return [tool.name for tool in request(*messages, tools=tools).tools]

    found = RESULT | {"content": [{"type": "tool_reference", "tool_name": "rare"}]}
    assert offered(HELLO) == ["look"]
    assert offered(HELLO, assistant(USE), user(found)) == ["look", "rare"]
    assert offered(HELLO, more=[{"type": "tool_search_tool_bm25_20251119"}]) == ["look", "rare"]


def test_null_in_a_tools_schema_means_absent():
    tool = TOOL | {"input_schema": {"type": "object", "properties": None, "required": None}}
    assert request(tools=[tool]).tools[0].parameters == {"type": "object"}


def test_a_tools_examples_are_shown():
    tool = TOOL | {"description": "Looks.", "input_examples": [{"at": "me"}]}
    assert request(tools=[tool]).tools[0].description == 'Looks.\nExample: {"at": "me"}'


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ("none", None)),
        ({"thinking": {"type": "enabled", "budget_tokens": 9}}, ("medium", 9)),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}, ("max", None)),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}, ("none", None)),
        ({"output_config": {"effort": "low"}}, ("low", None)),
    ],
)
def test_thinking_and_effort(fields, expected):
    asked = request(**fields)
    assert (asked.reasoning_effort, asked.max_reasoning_tokens) == expected


def test_no_earlier_turn_blocks_a_conversation():
    pdf = {"type": "document", "source": {"type": "base64", "data": "JVBERg=="}}
    cited = {"type": "document", "source": {"type": "text", "data": "Text."}}
    searched = [{"type": "server_tool_use", "id": "s"}, {"type": "web_search_tool_result"}]
    asked = request(
        user(RESULT | {"tool_use_id": "trimmed"}, pdf, cited | {"citations": {"enabled": True}}),
        assistant(thought("", "booster:?"), *searched, USE | {"input": '{"at": tr'}),
        user(RESULT | {"content": [pdf]}, text("Go on")),
    )
    note = "[An attachment was here, which you cannot see.]"
    assert said(asked) == [
        *[("tool", ""), ("user", f"{note}\n\nText."), ("assistant", "")],
        *[("tool", note), ("user", "Go on")],
    ]
    assert asked.messages[2].tool_calls[0].arguments == '{"at": tr'


def test_unknown_fields_pass_and_numbers_may_be_in_quotes():
    thinking = {"type": "enabled", "budget_tokens": "8"}
    fields = {"max_tokens": "9", "temperature": "0.5", "top_k": "", "thinking": thinking}
    asked = request(safeguards={"a": 1}, chat_id="a", tools=[TOOL | {"mine": 1}], **fields)
    assert (asked.max_tokens, asked.max_reasoning_tokens) == (9, 8)
    assert (asked.sampling.temperature, asked.sampling.top_k) == (0.5, None)


def test_hidden_thinking_comes_back_in_its_signature():
    foreign = [thought("", "EqQBCg=="), {"type": "redacted_thinking", "data": "EmwK"}]
    kept = "booster:SMOp"  # clients store these, so every later version must read this one
    assert signature("Hé") == kept
    asked = request(HELLO, assistant(*foreign, thought("", kept), text("Hi")), HELLO)
    assert asked.messages[1].reasoning == "Hé"


@pytest.mark.parametrize(
    ("keep", "kept"),
    [("all", "123"), (None, "23"), ({"type": "thinking_turns", "value": 2}, "123")],
)
def test_old_thinking_is_cleared_by_turns(keep, kept):
    asked = request(
        *[HELLO, assistant(thought("1"))],
        *[HELLO, assistant(thought("2"), USE), user(RESULT), assistant(thought("3")), HELLO],
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": keep}]},
    )
    assert "".join(message.reasoning for message in asked.messages) == kept


@pytest.mark.parametrize(
    "fields", [{"output_config": {"format": FORMAT}}, {"output_format": FORMAT}]
)
def test_a_format_has_two_places(fields):
    assert request(**fields).constraint.json_schema == {"type": "object"}


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else {}


def saying(*blocks):
    return {"messages": [user(*blocks)]}


PDF = {"type": "document", "source": {"type": "base64", "data": "JVBERi0="}}
FIRST = "messages.0.content.0"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"messages": []}, "messages"),
        ({"messages": ["Hello"]}, "messages.0"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, "messages"),
        ({"messages": [{"role": "tool", "content": "Hi"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": None}]}, "messages.0.content"),
        ({"messages": [{"role": "user", "content": 1}]}, "messages.0.content"),
        (saying("Hello"), FIRST),
        (saying(text(1)), f"{FIRST}.text"),
        (saying(USE), f"{FIRST}.type"),
        (saying(PDF), f"{FIRST}.source"),
        (saying(PDF | {"citations": {"enabled": True}}), f"{FIRST}.citations"),
        (saying({"type": "image", "source": {"type": "file"}}), f"{FIRST}.source.type"),
        (saying({"type": "image", "source": {"type": "base64"}}), f"{FIRST}.source"),
        (
            saying({"type": "image", "source": {"type": "base64", "data": "?"}}),
            f"{FIRST}.source.data",
        ),
        ({"system": [image(b"1")]}, "system.0.type"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_tokens": True}, "max_tokens"),
        ({"temperature": 3}, "temperature"),
        ({"stop_sequences": [""]}, "stop_sequences.0"),
        ({"stop": ["."]}, "stop"),
        ({"container": "a"}, "container"),
        ({"mcp_servers": [{}]}, "mcp_servers"),
        ({"thinking": {"type": "enabled", "budget_tokens": 0}}, "thinking.budget_tokens"),
        ({"output_config": {"efort": "low"}}, "output_config.efort"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "output_config.format.schema"),
        ({"output_format": FORMAT | {"schema": nested(70)}}, "output_format.schema"),
        ({"tools": [SEARCH]}, "tools"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools.0.type"),
        ({"tools": [SEARCH, TOOL | {"name": "<a>"}]}, "tools.1.name"),
        ({"tools": [TOOL | {"input_schema": nested(70)}]}, "tools.0.input_schema"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool"}}, "tool_choice.name"),
        (
            {"context_management": {"edits": [{"type": "compact_20260112"}]}},
            "context_management.edits.0.type",
        ),
    ],
)
def test_a_refusal_names_the_callers_field(fields, field):
    with pytest.raises(InvalidRequest) as caught:
        ParsedRequest({"messages": [HELLO]} | fields)
    assert caught.value.field == field
    assert field in str(caught.value)
