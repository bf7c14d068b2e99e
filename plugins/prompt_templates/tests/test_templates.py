import datetime
import re

import pytest

from booster_core import Chat, Message, PromptFormatSetup, Vocabulary
from booster_prompt_templates import _format
from booster_prompt_templates._format import Options, Templates, repair_newlines

VOCABULARY = Vocabulary(
    pieces=[b"<|im_start|>", b"<|im_end|>"], encode=list, control_tokens=frozenset({0, 1})
)
PLAIN = {
    "prompt": "Be kind.",
    "system": "S({PROMPT})",
    "user": "U({USER})",
    "assistant": "A({ASSISTANT})",
}


def render(*turns, **options):
    setup = PromptFormatSetup(file=None, vocabulary=VOCABULARY, options=Options(**PLAIN | options))
    return Templates(setup).render(
        Chat(messages=[Message(role=r, content=text) for r, text in turns or [("user", "q")]])
    )


def test_a_conversation_ends_where_the_models_turn_opens():
    prompt = render(("user", "a"), ("assistant", "b"), ("user", "c"))
    assert prompt.text == "S(Be kind.)U(a)A(b)U(c)A("


def test_a_requests_system_text_replaces_the_default():
    assert render(("system", "x"), ("user", "q"), system="{SYSTEM}!").text == "x!U(q)A("


def test_a_template_without_its_placeholder_is_a_prefix():
    prompt = render(system="S: ", user=" U: ", assistant=" A:")
    assert (prompt.text, prompt.stop) == ("S: Be kind. U: q A:", [])


def test_braces_that_a_user_types_stay_as_typed():
    typed = r"{USER} {ASSISTANT} {DATE} {PROMPT} {0} \1"
    assert render(("system", typed), ("user", typed)).text == f"S({typed})U({typed})A("


@pytest.mark.parametrize(
    ("closing", "stop"),
    [
        ("<|im_end|>", "<|im_end|>"),
        (" <|im_end|>\n", "<|im_end|>"),
        ("\n### End\n", "\n### End"),
        ("\n", "\n"),
    ],
)
def test_what_closes_the_turn_stops_generation(closing, stop):
    assert render(assistant="{ASSISTANT}" + closing).stop == [stop]


@pytest.mark.parametrize(
    ("locale", "expected"),
    [
        ("en_US", "Tuesday 5 March 2024"),
        ("ru_RU", "вторник 5 марта 2024"),
        ("de-de", "Dienstag 5 März 2024"),
    ],
)
def test_the_date_is_in_its_locale(monkeypatch, locale, expected):
    class Fixed(datetime.date):
        @classmethod
        def today(cls):
            return datetime.date(2024, 3, 5)

    monkeypatch.setattr(_format, "date", Fixed)
    assert render(prompt="{DATE}", locale=locale).text == f"S({expected})U(q)A("


def test_an_unknown_locale_is_refused():
    with pytest.raises(ValueError, match="like en_US"):
        Options(locale="klingon")


def test_markers_of_another_model_get_a_warning(caplog):
    render(user="<|im_start|>{USER}<|eot_id|>")
    assert "use <|eot_id|>, which" in caplog.text


@pytest.mark.parametrize(
    ("role", "template", "problem"),
    [
        ("user", "U({USR})", "{USR} is not a placeholder; write {USER}"),
        ("user", "U({user_input})", "{user_input} is not"),
        ("user", "U({{ .Prompt }})", "{ .Prompt } is not"),
        ("user", "U({USER)", "{USER is not"),
        ("assistant", "A({ ASSISTANT })", "write {ASSISTANT}"),
        ("system", "{DATE}: {prompt}", "write {PROMPT}"),
        ("user", "U({USER})A({ASSISTANT})", "{ASSISTANT} is not filled in here"),
        ("user", "{DATE} {USER}", "{DATE} is not filled in here"),
    ],
)
def test_a_stray_placeholder_is_refused(role, template, problem):
    with pytest.raises(ValueError, match=re.escape(problem)):
        Options(**{role: template})


def test_other_braces_in_a_template_stay_text():
    prompt = render(system='Answer as {"a": 1} or {}. ', user="To {name}: {USER}")
    assert prompt.text == 'Answer as {"a": 1} or {}. Be kind.To {name}: qA('


def test_the_system_template_may_hold_the_date():
    prompt = render(("system", "{DATE}"), system="{DATE}. {PROMPT}")
    assert re.fullmatch(r"\w+day \d+ \w+ \d{4}\. \{DATE\}A\(", prompt.text)


@pytest.mark.parametrize(
    "template",
    [
        "<|start_header_id|>user<|end_header_id|>\n\n{USER}<|eot_id|>",
        "<start_of_turn>model\n{ASSISTANT}<end_of_turn>\n",
        "\n### User:\n{USER}",
        "\nUSER: {USER}",
        "\n<|im_start|>User\n{USER}<|im_end|>",
        "<|user|>\n{USER}\n<|end|>\n",
        "[INST] <<SYS>>\n{PROMPT}\n<</SYS>>\n\n",
    ],
)
def test_other_families_lost_backslashes_are_repaired(template):
    assert repair_newlines(template.replace("\n", "n")) == template


@pytest.mark.parametrize(
    "template",
    [
        "<|im_start|>human{USER}",
        "<|a|>note: {USER}",
        "Question{USER}",
        "{USER} then<|end|>",
        "n{USER}n",
        r"<|a|>user\n{USER}",
        "<|a|>\nusern{USER}",
    ],
)
def test_any_other_n_is_left_alone(template):
    assert repair_newlines(template) == template
