"""Reasoning comes apart from the answer, and a turn that has begun is continued."""

import random

import pytest

from booster_core import InvalidRequest, Message, Text, Tool
from support.scripted import family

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
    assert "Today Date: X" in plain.text
    assert marked.prompt.count(end) == plain.prompt.count(end)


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
