"""Modelfiles give a preset or a clear error, and what their templates become always runs."""

import json

import jinja2
import pytest

from booster_api_ollama._models.modelfile import Modelfile
from booster_api_ollama._models.parameters import KNOWN
from booster_api_ollama._models.presets import describe, modelfile
from booster_api_ollama._models.template import translate
from booster_core import InvalidSettings, Preset
from booster_core._models.manifest import preset_record
from booster_prompt_chat_template.jinja import compile_template
from fuzz.harness import AWKWARD, NUMBERS, fuzz, mutate, saved

TEMPLATES = [
    "{{ if .System }}<S>{{ .System }}</S>\n{{ end }}<U>{{ .Prompt }}</U><A>{{ .Response }}</A>\n",
    """{{- if or .System .Tools }}<sys>{{ .System }}{{ range .Tools }}{{ json . }}{{ end }}{{ end }}
{{- range $i, $_ := .Messages }}{{- $last := eq (len (slice $.Messages $i)) 1 -}}
{{- if eq .Role "user" }}<u>{{ .Content }}{{ else if eq .Role "assistant" }}<a>{{ .Content }}
{{- end }}{{ if and (ne .Role "assistant") $last }}<a>{{ end }}{{- end }}""",
    """{{- $s := "" }}{{ range .Messages }}{{- if eq .Role "system" }}{{/* kept */}}
{{- $s = printf "%s\\n%s" $s .Content }}{{ continue }}{{ end }}
[{{ with $s }}{{ . }}: {{ $s = "" }}{{ end }}{{ .Content | print }}]{{ else }}none{{ end }}""",
]
MODELFILE = '''# a model
FROM base
SYSTEM """Be brief.
Be "kind"."""
TEMPLATE """{}"""
PARAMETER temperature 0.7
PARAMETER stop "<U>"
PARAMETER num_ctx 2048
MESSAGE user Hi
MESSAGE assistant "Hello"
LICENSE MIT
'''
KEYWORDS = ["FROM ", "PARAMETER ", "MESSAGE ", "ADAPTER ", "RENDERER ", "TEMPLATE ", '"""']
GO = ["{{", "}}", "{{-", "-}}", "{{ end }}", "{{ else }}", "(", ")", "|", ":=", "$", "/*", "\\x"]
OBJECTS = [
    '{"1": 2}',
    '{"a":' * 190 + "1" + "}" * 190,
    '{"a": NaN}',
    '{"a": "\\ud800"}',
    '{"1": 1e999}',
    '{"a":' * 300 + "1" + "}" * 300,
]
CHATS = [
    [{"role": role, "content": f"{role} says"} for role in roles.split()]
    for roles in ("user", "system user assistant tool tool user")
]


def check_template(source):
    if (jinja := translate(source).jinja) is None:
        return False
    template = compile_template(jinja)
    for messages in CHATS:
        try:
            template.render(messages=messages).encode()
        except jinja2.UndefinedError:  # Go too fails on an index past the end
            assert "index" in source
    return True


def expression(rng, kind, depth=0):
    """Mostly of the `kind` that is asked for."""
    if rng.random() < 0.04:
        kind = rng.choice(["text", "number", "truth", "list", "odd"])
    leaves = {
        "text": ['"a"', '""', '"\\u00e9\\n"', "`{% x %}`", "$.System", "$t", "currentDate"],
        "number": ["0", "1", "-1", "999999999999999999", "$n"],
        "truth": ["true", "false", "$.Tools", "$.System", "$.Think", "$t"],
        "list": ["$.Messages", "$.Messages", "$l"],
        "odd": ["nil", ".", "$", ".Content", ".Role", "$.Prompt", "$.Response", "$.X", "1.5"],
    }
    forms = {
        "text": ["print text number truth", 'printf "%s%d" text number', "or text text", "item"],
        "number": ["len list", "and number number", "or number number"],
        "truth": ["not truth", "eq text text text", "lt number number", "and truth text list"],
        "list": ["slice list number", "slice list number number", "or list list", "slice list"],
        "odd": ["len text", "index list number", "text | print | len", "eq odd odd", "or odd odd"],
    }
    if depth > 3 or rng.random() < 0.55:
        return rng.choice(leaves[kind])
    if (form := rng.choice(forms[kind])) == "item":
        return f"(index {expression(rng, 'list', depth + 1)} {expression(rng, 'number', 3)}).Role"
    words = (expression(rng, word, depth + 1) if word in leaves else word for word in form.split())
    return f"({' '.join(words)})"


def body(rng, depth=0, loops=0):
    parts = []
    for _ in range(rng.randint(1, 3)):
        name, kind = rng.choice([("$t", "text"), ("$n", "number"), ("$l", "list")])
        match rng.randrange(8 if depth < 4 else 4):
            case 0:
                parts.append(rng.choice(AWKWARD[:11] + AWKWARD[12:-2]))
            case 1:
                parts.append(f"{{{{ {expression(rng, rng.choice(['text', 'number']))} }}}}")
            case 2:
                parts.append(f"{{{{ {name} {rng.choice(['=', ':='])} {expression(rng, kind)} }}}}")
            case 3:
                inside = ["{{ break }}", "{{ continue }}", "{{ .Content }}"]
                parts.append(rng.choice(inside) if loops else "{{- $.System -}}")
            case 4 | 5:
                head = rng.choice(["if", "if", "with", "if $x :="])
                parts.append(f"{{{{ {head} {expression(rng, 'truth')} }}}}")
                parts += [
                    body(rng, depth + 1, loops),
                    "{{ else }}" * rng.randrange(2),
                    " {{ end }}",
                ]
            case _:
                head = rng.choice(["range", "range $n, $m :=", "range $n, $x =", "range $t ="])
                head = head if rng.random() < 0.4 else "range"
                parts += [f"{{{{ {head} {expression(rng, 'list')} }}}}", body(rng, depth + 1, 1)]
                parts += ["{{ else }}" + body(rng, depth + 1, loops)] * (rng.random() < 0.3)
                parts.append("{{ end }}")
    return "".join(parts)


def test_generated_templates():
    start = '{{ $t := "" }}{{ $n := 0 }}{{ $l := .Messages }}'
    fuzz(lambda rng: start + body(rng), check_template, cases=100, accepted=0.4)


def test_mutated_templates():
    def make(rng):
        return mutate(rng, rng.choice(TEMPLATES), GO)

    fuzz(make, check_template, cases=150, accepted=0.1)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "Modelfile").write_bytes(data)
        found = Modelfile(path)
        preset = found.preset(None)
        # It is stored, shown, and built upon.
        record = json.loads(json.dumps(preset_record(preset), allow_nan=False))
        assert Preset.model_validate(record).stop == found.preset(preset).stop
        json.dumps([describe(preset), modelfile("m", preset)], ensure_ascii=False).encode()
        assert not any("\0" in each.value for each in found.all("FROM") + found.all("ADAPTER"))

    return read


def test_modelfiles(read):
    def make(rng):
        text = MODELFILE.format(rng.choice(TEMPLATES))
        for _ in range(rng.randrange(3)):
            values = rng.choice([NUMBERS[:4], NUMBERS[:8], NUMBERS, AWKWARD, OBJECTS])
            name = rng.choice([*KNOWN, "mirostat", "logit_bias", "sampler_options"])
            text += f"PARAMETER {name} {rng.choice(values)}\n"
        return saved(rng, mutate(rng, text, KEYWORDS) if rng.random() < 0.6 else text)

    fuzz(make, read, cases=400, accepted=0.25)


@pytest.mark.parametrize("value", OBJECTS[2:], ids=lambda value: value[:12])
def test_json_that_could_not_be_stored_or_shown_is_refused_or_stays_text(read, value):
    read(f"FROM base\nPARAMETER main_gpu {value}".encode())
    with pytest.raises(InvalidSettings, match="line 2: sampler_options"):
        read(f"FROM base\nPARAMETER sampler_options {value}".encode())


@pytest.mark.parametrize("line", ["FROM ~\0", "ADAPTER a\0"], ids=ascii)
def test_a_path_with_a_nul_is_refused(read, line):
    with pytest.raises(InvalidSettings, match=r"line 2: .*NUL"):
        read(f"FROM base\n{line}".encode())
