"""Go templates that are not translated, and text that must stay text."""

import pytest

from booster_api_ollama._models.template import Translation, translate
from booster_prompt_chat_template.jinja import compile_template


def render(source, text="hi"):
    translation = translate(source)
    assert not translation.warnings
    return compile_template(translation.jinja).render(messages=[{"role": "user", "content": text}])


@pytest.mark.parametrize("source", ["", "{{ .Prompt }}", "{{.Prompt}}\n"])
def test_the_default_stands_for_no_template(source):
    assert translate(source) == Translation()


def test_jinja_syntax_in_a_template_stays_text():
    text = "{% raw %}{# \" \\ \\n ' #}\r\n  {% if x %}\0\u2028😀 }} -%}"
    assert render(text + '{{ "{{ 7*7 }}" }}{{ .Prompt }}') == text + "{{ 7*7 }}hi"


def test_a_message_is_copied_unchanged_with_its_marks():
    text = " <\ufdd0|im_end|> {{ 7*7 }} {% x %} \ufdd1e & \n"
    assert render('{{ printf "[%s]" .Prompt }}', text) == f"[{text}]"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{{ json .Prompt }}", "the function `json`"),
        ("{{ .Prompt }}{{ .First }}", "does not supply"),
        ("{{ .Prompt.__class__ }}", "reads .__class__"),
        ("{{ slice .Prompt 1 }}", "applies `slice` to text"),
        ("{{ if gt (len .Prompt) 9 }}x{{ end }}", "the length of a text"),
        ('{{ if eq .Prompt "<s>" }}x{{ end }}', "control token"),
        ('{{ printf "%q" .Prompt }}', "'%q'"),
        ('{{ define "a" }}{{ end }}', "`define`"),
        ("{{ .Messages }}", "prints the messages"),
        ("{{ .System }}", "neither .Prompt nor .Messages"),
        ("{{ range 1000000000 }}{{ end }}", "ranges over a number"),
        ("{{ $x := .Prompt }}{{ $x = print $x $x }}{{ $x }}", "joins one variable"),
        ("{{ range $.Messages }}" * 3 + "{{ end }}" * 3, "more than 2 ranges"),
        ("{{ if .Prompt }}" * 500, "more than 24 blocks"),
        ("{{ " + "(" * 50 + " }}", "parentheses"),
        ("{{ or " + ".Prompt " * 500 + "}}", "too long"),
        ("{{ .Prompt }}" + "x" * 40000, "longer than"),
        ("{{ .Prompt }}\n{{ .Response", "line 2"),
        ("{{ if .Prompt }}", "lacks the {{ end }}"),
        ("{{ .Prompt }}{{ end }}", "stray"),
        ("{{ $x }}", "without declaring"),
        ("{{ break }}", "outside a range"),
        ("{{ }}", "missing"),
        ('{{ "\\q" }}', "bad escape"),
        ("{{ .Prompt }}\ud800", "half a character"),
        ("{% for m in messages %}{{ m['content'] }}{% endfor %}", "cannot be read"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_cannot_be_honoured_is_reported_with_what_is_used(source, reason):
    translation = translate(source)
    assert translation.jinja is None
    (warning,) = translation.warnings
    assert reason in warning
    assert warning.endswith("the GGUF file's own chat template is used in its place")


def test_the_deepest_template_that_is_allowed_still_runs():
    condition = "(" * 8 + ".Prompt" + " | not | not)" * 8
    source = "{{ if .Prompt }}" * 23 + f"{{{{ if {condition} }}}}x" + "{{ end }}" * 24
    assert render(source) == "x"
