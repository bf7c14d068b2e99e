"""What each real template writes for a turn is read back as that turn."""

import json
import random
import re

import pytest

from booster_core import Message, Reasoning, Text, Tool, ToolCall, ToolCallPart
from support.real_templates import QUESTION, model, names, own_words, written_turn

TEXT = {"type": "string", "description": "Any."}


def tool(name, **properties):
    described = {key: {"description": "Any.", **value} for key, value in properties.items()}
    schema = {"type": "object", "properties": described, "required": list(properties)[:1]}
    return Tool(name=name, description=f"Does {name}.", parameters=schema)


PLACE = {"city": TEXT, "floor": {"type": "integer"}, "tags": {"type": "array", "items": TEXT}}
TOOLS = [
    tool("send", code=TEXT, urgent={"type": "boolean"}, count={"type": "number"}),
    tool("send_note", note=TEXT, to={"type": "object", "properties": PLACE}, zip=TEXT),
    tool("ping"),
]
NOTE = "She said \"go\", so it's {done}.\n\n  print('a', 1 < 2)\nПривет 🙂"
# No call has its arguments in the order of its schema.
CALLS = [
    (
        "send_note",
        {"zip": "01234", "to": {"tags": ["7", 'a "b"'], "floor": 3, "city": "12"}, "note": NOTE},
    ),
    ("send", {"count": -1.5, "urgent": True, "code": "42"}),
]
REASONING = "First one thing.\n\nThen ещё one."
ANSWER = "It is 1 < 2,\n\nand so on."
FAMILIES = ["gemma-4", "gpt-oss", "GLM", "DeepSeek", "Kimi", "MiniMax", "LFM2"]
CALLING = [name for name in names() if written_turn(name, calls=CALLS[:1], tools=TOOLS)]


def run(name, script, **fields):
    return model(name).run(
        script, QUESTION, tools=TOOLS, reasoning_effort="high", max_tokens=2000, **fields
    )


def calls_of(choice):
    return [(call.name, json.loads(call.arguments)) for call in choice.tool_calls]


def streamed(events):
    """The reasoning, the text and the calls, as a client puts them together from the pieces."""
    reasoning, text = (
        "".join(event.text for event in events if isinstance(event, kind))
        for kind in (Reasoning, Text)
    )
    calls = {}
    for part in events:
        if isinstance(part, ToolCallPart):
            calls[part.index] = (part.name, calls.get(part.index, ("", ""))[1] + part.arguments)
    return reasoning, text, [(name, json.loads(arguments)) for name, arguments in calls.values()]


def turn_with_calls(name, **parts):
    """The script, and the calls that the template wrote in it."""
    script = written_turn(name, calls=CALLS, tools=TOOLS, **parts)
    if script and "-1.5" in script:
        return script, CALLS
    return written_turn(name, calls=CALLS[:1], tools=TOOLS, **parts), CALLS[:1]


def as_booster_renders(name):
    call = ToolCall(name=CALLS[0][0], arguments=json.dumps(CALLS[0][1]), id="abcdefghi")
    turn = Message(role="assistant", content=ANSWER, reasoning=REASONING, tool_calls=[call])
    messages = [Message(role="user", content=QUESTION), turn, Message(role="tool", content="Sent.")]
    asked, looped = (
        model(name).prompt(part, tools=TOOLS, reasoning_effort="high").partition(QUESTION)[2]
        for part in (messages[:1], messages)
    )
    return own_words(name, asked, looped, REASONING)


def test_the_templates_that_write_calls_are_found():
    assert len(CALLING) >= 59
    assert all(any(family in name for name in CALLING) for family in FAMILIES)


@pytest.mark.parametrize("name", CALLING, scope="class")  # so that each model is made once
class TestEachTemplate:
    def test_reasoning_and_calls_come_back_however_they_are_split(self, name):
        script, calls = turn_with_calls(name, reasoning=REASONING)
        expected = (REASONING if REASONING in script else "", "", calls)
        for rng, tool_choice in [(None, "auto"), (random.Random(0), "auto"), (None, "required")]:
            done = run(name, script, rng=rng, tool_choice=tool_choice)
            choice = done.choice
            assert (choice.reasoning, choice.text, calls_of(choice)) == expected, done.written
            assert streamed(done.events) == expected
            assert choice.reason == "tool_calls"

    def test_text_before_calls_is_the_answers(self, name):
        script, calls = turn_with_calls(name, text=ANSWER, reasoning=REASONING)
        if not re.search(f"{re.escape(ANSWER)}.*01234", script or "", re.DOTALL):
            # This template writes no text there, so the turn is the one that Booster renders.
            script, calls = as_booster_renders(name), CALLS[:1]
        choice = run(name, script).choice
        assert (choice.text.strip(), calls_of(choice)) == (ANSWER, calls)

    def test_an_answer_has_no_markup(self, name):
        script = written_turn(name, text=ANSWER, reasoning=REASONING, tools=TOOLS)
        for rng in (None, random.Random(1)):
            choice = run(name, script, rng=rng).choice
            assert (choice.reasoning, choice.text.strip()) == (
                REASONING * (REASONING in script),
                ANSWER,
            )
