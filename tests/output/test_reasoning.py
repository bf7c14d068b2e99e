"""Reasoning comes apart from the answer, and a turn that has begun is continued."""

import random

import pytest

from booster_core import InvalidRequest, Message, Text, Tool
from support.real_templates import model
from support.scripted import Scripted, family, template
from support.vocabularies import vocabulary

QUESTION = Message(role="user", content="Go.")
YES_OR_NO = {"choice": ["yes", "no"]}


def begun(content, reasoning=""):
    return [QUESTION, Message(role="assistant", content=content, reasoning=reasoning)]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("qwen3", "<think>\nOne.\n\nДва.\n</think>\n\nThree </think> <think>"),
        ("qwen2.5", "\n<think>One.\n\nДва.</think>Three </think> <think>"),  # spelt out
        ("qwq", "One.\n\nДва.\n</think>\n\nThree </think> <think>"),  # the template opens it
        ("ministral", "[THINK]One.\n\nДва.[/THINK]Three </think> <think>"),
    ],
)
def test_reasoning_comes_apart_however_it_is_split(name, script):
    for rng in (None, *map(random.Random, range(5))):
        run = family(name).run(script, rng=rng, template_options={"enable_thinking": True})
        assert run.choice.reasoning == "One.\n\nДва."
        assert run.choice.text.startswith("Three ")
        assert 0 < run.answer.usage.reasoning_tokens < run.answer.usage.output_tokens


@pytest.mark.parametrize("text", ["<thin", "<b>x</b>", " a <think>b</think>", "\n\n\n\n\n"])
def test_text_without_leading_reasoning_is_left_whole(text):
    choice = family("qwen2.5").run(text).choice
    assert (choice.reasoning, choice.text) == ("", text)


def test_stops_apply_to_the_answer_alone():
    choice = family("qwen3").run("<think>a END b</think>c END d", stop=["END"]).choice
    assert (choice.reasoning, choice.text, choice.stop) == ("a END b", "c ", "END")


def test_reasoning_cut_by_the_limit_ends_with_length():
    choice = family("qwen3").run("<think>one two three four", max_tokens=3).choice
    assert (choice.reasoning, choice.text, choice.reason) == ("one two", "", "length")


@pytest.mark.parametrize("name", ["qwen3", "qwq"])
def test_a_constraint_begins_after_the_reasoning(name):
    script = ["<think>" * (name == "qwen3") + "Maybe?</think>Well", "no"]
    run = family(name).run(script, constraint=YES_OR_NO, reasoning_effort="low")
    assert (run.choice.reasoning, run.choice.text) == ("Maybe?", "no")
    assert run.written.endswith("</think>\n\nno")


def test_an_answer_that_is_owed_cannot_end_inside_the_reasoning():
    fields = {"tools": [Tool(name="f")], "tool_choice": "required", "max_reasoning_tokens": 9}
    assert family("qwen3").run("<think>Hm", **fields).choice.reason == "tool_calls"


def test_reasoning_is_closed_at_its_limit():
    run = family("qwen3").run(["<think>one two three four five", "Done."], max_reasoning_tokens=3)
    assert (run.choice.reasoning, run.choice.text) == ("one two", "Done.")
    assert run.written.startswith("<think>one two\n</think>\n\nDone.")


@pytest.mark.parametrize("name", ["qwen3", "qwq"])
@pytest.mark.parametrize(
    "fields", [{"reasoning_effort": "none"}, {"template_options": {"enable_thinking": False}}]
)
def test_reasoning_can_be_turned_off(name, fields):
    assert family(name).prompt("Go.", **fields).rstrip().endswith("</think>")
    assert family(name).run("Plain.", **fields).choice.text == "Plain."


def test_template_options_cannot_replace_the_conversation():
    with pytest.raises(InvalidRequest, match="messages is not an option"):
        family("qwen3").plan(template_options={"messages": []})


def test_template_options_reach_the_template_as_text():
    model = family("llama3.1")
    plain, marked = (model.plan(template_options={"date_string": d}) for d in ("X", "<|eot_id|>"))
    (end,) = model.vocabulary.encode("<|eot_id|>")
    assert "Today Date: X" in plain.prompt.text
    assert marked.prompt.tokens.count(end) == plain.prompt.tokens.count(end)


@pytest.mark.parametrize("name", ["qwen2.5", "llama3.1", "nemo", "gemma2"])
def test_a_last_assistant_message_is_continued(name):
    model = family(name)
    assert model.prompt(begun("It is ")) == model.prompt("Go.") + "It is "
    assert model.run(" so.", begun("It is")).choice.text == " so."


def test_it_gets_a_new_turn_if_the_caller_says_so():
    prompt = family("qwen2.5").prompt(begun("Hi."), continue_turn=False)
    assert prompt.endswith("Hi.<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize("messages", [begun("<think>\nHm,"), begun("", reasoning="Hm,")])
def test_reasoning_that_has_begun_is_continued(messages):
    assert family("qwen3").prompt(messages).endswith("assistant\n<think>\nHm,")
    choice = family("qwen3").run(" yes.</think>Yes.", messages).choice
    assert (choice.reasoning, choice.text) == (" yes.", "Yes.")


def test_an_answer_that_has_begun_closes_the_templates_reasoning():
    prompt = family("qwq").prompt(begun("It is"), reasoning_effort="high")
    assert prompt.endswith("<think>\n\n</think>\n\nIt is")


def test_a_constraint_covers_what_has_begun():
    constraint = {"regex": "ab[0-9]c"}
    assert family("qwen2.5").run("7", begun("ab"), constraint=constraint).choice.text == "7c"
    with pytest.raises(InvalidRequest, match="no answer that begins with 'x'"):
        family("qwen2.5").plan(begun("x"), constraint=constraint)


def test_logprobs_cover_the_answers_text_and_nothing_else():
    run = family("qwen3").run("<think>a b</think>\n\nc d e STOP", logprobs=0, stop=[" STOP"])
    texts = [event for event in run.events if isinstance(event, Text)]
    assert b"".join(p.piece for text in texts for p in text.logprobs) == b"c d e"


PING = [Tool(name="ping")]
GPT_OSS, GEMMA_4 = "openai-gpt-oss-120b", "google-gemma-4-31B-it"
ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"


def outcome(run):
    choice = run.choice
    return choice.reasoning, choice.text, [call.name for call in choice.tool_calls]


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("Qwen3.5-4B", "Hm.\n\n<tool_call>\n<function=ping>\n</function>\n</tool_call>"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "[THINK]Hm.[TOOL_CALLS]ping[ARGS]{}"),
        (GEMMA_4, "<|channel>thought\nHm.<|tool_call>call:ping{}<tool_call|>"),
    ],
)
def test_a_call_that_opens_inside_reasoning_ends_it(name, script, tool_choice):
    for rng in (None, random.Random(0)):
        fields = {"tools": PING, "tool_choice": tool_choice, "reasoning_effort": "high"}
        assert outcome(model(name).run(script, rng=rng, **fields)) == ("Hm.", "", ["ping"])


def test_reasoning_that_only_speaks_of_a_call_stays_reasoning():
    thought = "I could use <tool_call> tags, or\n<tool_call>\n<tool_call>"
    for rng in (None, random.Random(0)):
        run = model("Qwen3.5-4B").run(f"{thought}</think>No.", rng=rng, tools=PING)
        assert outcome(run) == (thought, "No.", [])


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("<|channel|>commentary to=functions.ping <|constrain|>json<|message|>{}", ""),
        ("<|channel|>analysis to=functions.ping json<|message|>{}", ""),
        (" to=functions.ping<|channel|>commentary<|message|>{}", ""),
        (
            "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
            "<|channel|>commentary to=functions.ping<|message|>{}",
            "Wait.",
        ),
    ],
)
def test_harmony_calls_are_read_in_each_of_their_spellings(script, text):
    for rng in (None, random.Random(0)):
        run = model(GPT_OSS).run(ANALYSIS + script, rng=rng, tools=PING)
        assert outcome(run) == ("Hm.", text, ["ping"])


def test_messages_on_the_same_channel_are_set_apart():
    script = (
        f"{ANALYSIS}<|channel|>commentary<|message|>A<|end|><|start|>assistant{ANALYSIS}{FINAL}B"
    )
    assert outcome(model(GPT_OSS).run(script)) == ("Hm.\n\nHm.", "A\n\nB", [])


def test_a_model_cannot_invent_a_header():
    run = model(GPT_OSS).run([f"{ANALYSIS}<|channel|>finally", "Yes."])
    assert (outcome(run), run.written[: -len("<|endoftext|>")]) == (
        ("Hm.", "Yes.", []),
        f"{ANALYSIS}{FINAL}Yes.",
    )


@pytest.mark.parametrize("limit", range(1, 12))
def test_markup_that_the_token_limit_cuts_short_is_not_text(limit):
    choice = model(GPT_OSS).run(f"{ANALYSIS}{FINAL}Yes.", max_tokens=limit).choice
    assert "Hm.".startswith(choice.reasoning)
    assert "Yes.".startswith(choice.text)


@pytest.mark.parametrize(
    ("name", "lead"),
    [
        (GPT_OSS, ANALYSIS + FINAL),
        (GEMMA_4, "<|channel>thought\nHm.\n<channel|>"),
        ("Cohere2MoE", "Hm.<|END_THINKING|><|START_TEXT|>"),
        ("Kimi-K3", "Hm.<|close|>think<|sep|><|open|>response<|sep|>"),
    ],
)
@pytest.mark.parametrize("tools", [[], PING])
def test_a_schema_holds_the_answer_after_its_header(name, lead, tools):
    schema = {"properties": {"a": {"const": 1}}, "required": ["a"], "type": "object"}
    fields = {"constraint": {"json_schema": schema}, "reasoning_effort": "high", "tools": tools}
    run = model(name).run(lead + '{"a": 2}', logprobs=0, **fields)
    assert outcome(run) == ("Hm.", '{"a": 1}', [])
    assert run.written == lead + '{"a": 1}'
    assert b"".join(one.piece for one in run.choice.logprobs) == b'{"a": 1}'


def test_a_spent_budget_leads_to_the_answers_header():
    script = ["<|channel|>analysis<|message|>one two three", ANALYSIS, "Yes."]
    run = model(GPT_OSS).run(script, max_reasoning_tokens=3)
    assert run.choice.reasoning == "one two"
    assert run.written.count("analysis") == 1


def test_a_continued_answer_gets_its_header():
    assert model(GPT_OSS).prompt(begun("It is")).endswith(f"<|start|>assistant{FINAL}It is")
    assert model(GPT_OSS).prompt(begun("It", "Hm.")).endswith(f"assistant{ANALYSIS}{FINAL}It")
    assert model(GPT_OSS).run(" so.", begun("It is")).choice.text == " so."


def test_a_plain_prompt_is_never_split():
    fields = {"messages": None, "prompt": "Go."}
    assert outcome(model(GPT_OSS).run(ANALYSIS, **fields)) == ("", "analysisHm.assistant", [])


def test_an_effort_with_tags_of_its_own_is_read():
    run = model("IFM-K2-Horizon").run("Hm.</ifm|think_faster>Yes.", reasoning_effort="low")
    assert outcome(run) == ("Hm.", "Yes.", [])


@pytest.mark.parametrize(
    ("name", "effort", "shown"),
    [
        (GPT_OSS, "max", "Reasoning: high"),
        (GPT_OSS, "none", "Reasoning: low"),
        (GPT_OSS, None, "Reasoning: medium"),
        ("tencent-Hy3", "medium", "reasoning_effort:high"),
        ("tencent-Hy3", "minimal", "reasoning_effort:low"),
        ("tencent-Hy3", "none", "reasoning_effort:no_think"),
        ("IFM-K2-Horizon", "none", "<ifm|think>\n</ifm|think>"),
        ("Kimi-K3", "medium", "thinking_effort=high"),
        ("deepseek-ai-DeepSeek-V4-Flash-0731", "xhigh", "Reasoning Effort: Absolute"),
        ("muse-glimmer", "low", "Reasoning strength: low"),
        ("MiniMax-M3", "none", "ai\n</mm:think>"),
        ("ByteDance-Seed-OSS", "none", "</seed:think>"),
    ],
)
def test_an_effort_becomes_the_nearest_that_the_template_knows(name, effort, shown):
    assert shown in model(name).prompt("Go.", reasoning_effort=effort)


@pytest.mark.parametrize(
    ("effort", "level"),
    [("minimal", "low"), ("medium", "medium"), ("high", "xhigh"), ("max", "xhigh")],
)
def test_an_effort_between_two_levels_gets_the_higher(effort, level):
    """These are Qwen3.8's levels. The pinned llama.cpp lacks its template."""
    source = (
        "{% set effort = reasoning_effort | default('xhigh') %}"
        "{% if effort not in ('low', 'medium', 'xhigh') %}{{ raise_exception('no') }}{% endif %}"
        "Effort {{ effort }}."
    ) + template("Qwen3.5-4B")
    prompt = Scripted(vocabulary("gpt-2"), source).prompt("Go.", reasoning_effort=effort)
    assert prompt.startswith(f"Effort {level}.")
