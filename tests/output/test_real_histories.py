"""Ordinary histories render on every real chat template, and no text is lost."""

import json
import random
import re
from types import SimpleNamespace

import pytest

from booster_core import (
    FreeForm,
    GenerateRequest,
    Message,
    PromptFormatSetup,
    Tool,
    ToolCall,
    Vocabulary,
)
from booster_core._text.chat_renderer import ChatRenderer
from booster_core._text.output_format import OutputFormat
from booster_core._text.tokenizer import Tokenizer, unescape
from booster_prompt_chat_template.chat_template import ChatTemplate, ChatTemplateOptions
from support.foreign_tools import ARGUMENTS, PARAMETERS, PATCH
from support.real_templates import names
from support.scripted import template

# The others are for speech, or take nothing but a text to translate.
CHATTING = [name for name in names() if not name.endswith(("-tts", "translategemma-4b-it"))]
VOCABULARY = Vocabulary(
    pieces=[b"<s>", b"</s>", b"<|tool_call_start|>"],
    encode=lambda text: [],
    control_tokens=frozenset({0, 1, 2}),
    end_tokens=frozenset({1}),
    bos=0,
    eos=1,
)
PROPERTIES = {"x": {"type": "string", "description": "Any."}, "y": {"type": ["integer", "null"]}}
TOOL = Tool(name="f", description="Finds.", parameters={"type": "object", "properties": PROPERTIES})


def renderer(name):
    file = SimpleNamespace(metadata={"tokenizer.chat_template": template(name)})
    setup = PromptFormatSetup(file=file, vocabulary=VOCABULARY, options=ChatTemplateOptions())
    prompt_format = ChatTemplate(setup)
    output_format = OutputFormat(prompt_format, VOCABULARY)
    chats = ChatRenderer(prompt_format, output_format, Tokenizer(VOCABULARY))

    def render(messages, **fields):
        read = chats.prepare(GenerateRequest(messages=messages, **fields))
        return unescape(chats.render(read, read.chat.messages)[0].text)

    return render


def turns(roles):
    return [Message(role=role, content=f"<{role}{at}>") for at, role in enumerate(roles.split())]


def random_history(rng, with_tools):
    """Its messages, and the texts in them. Results follow their calls, or are missing."""
    messages, texts = [], []

    def text():
        texts.append(f"<text{len(texts)}>")
        return texts[-1]

    for _ in range(rng.randint(1, 7)):
        kind = rng.choice(
            ["system", "user", "user", "assistant", "empty", *["calls"] * 2 * with_tools]
        )
        if kind == "calls":
            calls = [
                ToolCall(name="f", arguments=json.dumps({"x": text()}), id=f"call_{len(texts)}")
                for _ in range(rng.randint(1, 2))
            ]
            said, thought = text() if rng.random() < 0.5 else "", rng.choice(["", "Hm."])
            messages.append(
                Message(role="assistant", content=said, reasoning=thought, tool_calls=calls)
            )
            if rng.random() < 0.9:
                messages += [Message(role="tool", content=text(), tool_call_id=c.id) for c in calls]
        elif kind == "empty":
            messages.append(Message(role="assistant", content=""))
        else:
            messages.append(Message(role=kind, content=text()))
    return messages, texts


@pytest.mark.parametrize("name", CHATTING)
def test_every_text_of_a_history_is_in_the_prompt(name):
    render, rng = renderer(name), random.Random(0)
    for number in range(60):
        messages, texts = random_history(rng, with_tools=number % 3 > 0)
        roles = [(m.role, len(m.tool_calls), bool(m.content)) for m in messages]
        prompt = render(messages, tools=[TOOL] * (number % 3 == 1), continue_turn=False)
        assert [text for text in texts if text not in prompt] == [], roles


SCHEMAS = [
    {"type": "string"},
    {"description": "Any."},
    {"type": ["string", "null"]},
    {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
    {"oneOf": [{"type": "string"}, {"type": "integer"}]},
    {"type": "array"},
    {"type": "array", "items": {"type": "object", "properties": PROPERTIES}},
    {"type": "object"},
    {"type": "object", "additionalProperties": True},
    {"type": "integer", "enum": [1, 2], "default": 1},
    {"type": "string", "enum": ["a"], "default": "a"},
    {"$ref": "#/$defs/place"},
]


@pytest.mark.parametrize("name", CHATTING)
def test_the_schemas_that_clients_send_are_shown(name):
    render = renderer(name)
    for schema in SCHEMAS:
        parameters = {"type": "object", "properties": {"zork": schema}}
        if "$ref" in schema:
            parameters["$defs"] = {"place": TOOL.parameters}
        assert "zork" in render(turns("user"), tools=[Tool(name="f", parameters=parameters)])
    assert "frob" in render(turns("user"), tools=[Tool(name="frob")])


@pytest.mark.parametrize("name", CHATTING)
def test_sloppy_schemas_render_and_what_may_not_be_enforced_is_shown(name):
    render = renderer(name)
    members = {f"zork{at}": schema for at, (schema, *_) in enumerate(ARGUMENTS)}
    tools = [Tool(name="f", parameters={"type": "object", "properties": members})]
    tools += [Tool(name=f"g{at}", parameters=one) for at, (one, *_) in enumerate(PARAMETERS)]
    tools += [Tool(name="apply_patch", free_form=FreeForm(syntax="lark", definition=PATCH))]
    prompt = render(turns("user"), tools=tools)
    wanted = [*members, "uniqueItems", "(?!", "dependentRequired", "*** Add File: "]
    assert [text for text in wanted if text not in prompt] == []


@pytest.mark.parametrize("name", CHATTING)
def test_no_call_or_result_that_a_client_replays_is_refused(name):
    cut_short = ['{"on": tr', '{"x": "<begun', "", "null", "[1]", "<raw>", '"{\\"x\\": 1}"']
    calls = [ToolCall(name="f", arguments=text, id=f"c{at}") for at, text in enumerate(cut_short)]
    messages = [
        Message(role="tool", content="<trimmed>", tool_call_id="gone"),
        LOOP[0],
        Message(role="assistant", content="", tool_calls=[*calls, ToolCall(name="", id="n")]),
        Message(role="tool", content="<other>", tool_call_id="unknown"),
        Message(role="user", content="<next>"),
        Message(role="tool", content="<late>", tool_call_id="c0"),
    ]
    prompt = renderer(name)(messages, tools=[TOOL])
    texts = ["<trimmed>", "<begun", "<raw>", "<other>", "<next>", "<late>"]
    assert [text for text in texts if text not in prompt] == []


def test_a_result_with_an_unknown_id_is_not_taken_for_another_calls():
    stray = Message(role="tool", content="<stray>", tool_call_id="call_9")
    prompt = renderer("google-gemma-2-2b-it")([*LOOP[:2], stray], tools=[TOOL])
    assert "Result of the tool:\n<stray>" in prompt


def test_gemma_2_gets_the_system_text_before_the_first_question():
    prompt = renderer("google-gemma-2-2b-it")(turns("system user"))
    assert "<start_of_turn>user\n<system0>\n\n<user1><end_of_turn>" in prompt


def test_mistral_gets_two_questions_as_one():
    prompt = renderer("mistralai-Mistral-Nemo-Instruct-2407")(turns("user user"))
    assert prompt == "<s>[INST]<user0>\n\n<user1>[/INST]"


@pytest.mark.parametrize(
    "name", ["Qwen3.5-4B", "openai-gpt-oss-120b", "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"]
)
def test_a_later_system_message_stays_in_its_place(name):
    messages = turns("system user assistant system user")
    render = renderer(name)
    prompt = render(messages)
    assert re.findall(r"<[a-z]+\d>", prompt) == [message.content for message in messages]
    assert prompt.partition("<user1>")[0] == render(messages[:2]).partition("<user1>")[0]


LOOP = [
    Message(role="user", content="<question>"),
    Message(
        role="assistant",
        content="<said>",
        reasoning="<thought>",
        tool_calls=[ToolCall(name="f", arguments='{"x": "<value>"}', id="call_1")],
    ),
    Message(role="tool", content="<result>", tool_call_id="call_1"),
]


@pytest.mark.parametrize("later", [[], [Message(role="system", content="Be quick.")]])
@pytest.mark.parametrize(
    "name",
    [
        *("google-gemma-4-31B-it", "openai-gpt-oss-120b", "GLM-4.7-Flash", "Kimi-K2-Thinking"),
        *("deepseek-ai-DeepSeek-V4", "MiniMax-M2", "LFM2.5-8B-A1B", "Qwen3.5-4B", "Cohere2MoE"),
        *("mistralai-Ministral-3-14B-Reasoning-2512", "ByteDance-Seed-OSS", "Apertus-8B-Instruct"),
    ],
)
def test_a_tool_loop_keeps_its_reasoning_and_its_order(name, later):
    prompt = renderer(name)([*LOOP, *later], tools=[TOOL], reasoning_effort="high")
    order = ["<question>", "<thought>", "<said>", "<value>", "<result>"]
    assert re.findall("|".join(order), prompt) == order


def test_gpt_oss_gets_text_beside_a_call_as_a_preamble():
    assert (
        "<thought><|end|><|start|>assistant<|channel|>commentary<|message|><said><|end|>"
        "<|start|>assistant to=functions.f<|channel|>"
    ) in renderer("openai-gpt-oss-120b")(LOOP, tools=[TOOL])


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("LFM2-8B-A1B", '<|tool_call_start|>[f(x="<value>")]<|tool_call_end|>'),
        (
            "ibm-granite-granite-3.3-2B-Instruct",
            '<|tool_call|>[{"name": "f", "arguments": {"x": "<value>"}}]',
        ),
    ],
)
def test_calls_that_a_template_does_not_write_are_written_in_the_models_own_way(name, call):
    assert f"<said>\n{call}" in renderer(name)(LOOP, tools=[TOOL])


def test_tools_that_a_template_does_not_show_are_listed_with_its_way_of_calling():
    prompt = renderer("deepseek-ai-DeepSeek-V3.1")(turns("system user"), tools=[TOOL])
    assert re.search(
        r'<system0>.*"Finds\.".*TOOL<.tool.sep.>\{"KEY": "VALUE"\}.*<user1>', prompt, re.S
    )


def test_a_list_that_is_printed_as_python_does_shows_no_marks():
    call = ToolCall(name="f", arguments=json.dumps({"x": ["a < b", r"\ufdd0"]}))
    messages = [LOOP[0], Message(role="assistant", content="", tool_calls=[call])]
    assert r"['a < b', '\\ufdd0']" in renderer("ByteDance-Seed-OSS")(messages, tools=[TOOL])
