"""Against the real `ollama`: the prompts that it renders, and the folder that it writes."""

import pytest

from booster_api_ollama._models.catalog import OllamaCatalog
from booster_api_ollama._models.modelfile import Modelfile
from booster_api_ollama._models.presets import describe, modelfile
from booster_api_ollama._models.template import translate
from booster_prompt_chat_template.jinja import compile_template
from support.real_ollama import running_ollama
from support.server import Server, booster
from support.tiny_models import write_tiny_model

TEMPLATES = {
    "turns": "{{ if .System }}<S>{{ .System }}</S>\n{{ end }}{{ if .Prompt }}<U>{{ .Prompt }}</U>\n"
    "{{ end }}<A>{{ .Response }}</A>\n",
    "no-response": "[I] {{ with .System }}{{ . }} {{ else }}- {{ end }}{{ .Prompt }} [/I]",
    "cut-in-block": "{{ .System }}|{{ .Prompt }}{{ if .Response }}={{ .Response }};{{ end }} end",
    "no-cut": "{{ .System }}|{{ .Prompt }}={{ $.Response }};",
    "trims": "a \n{{- .System -}} \t b {{- /* c }} */ -}} d {{/* e */}} {{-3}} {{ .Prompt\n-}}\n!",
    "strings": '{{ "\\t\\u00e9\\xc3\\xa9\\101\\"}}" }}{{ `\\n"` }}{{ print 1 2 "a" true 3 }}'
    '{{ printf "%d%% %s %v" 5 .System false }}{{ .Prompt | printf "<%s>" }}',
    "messages": "{{ range .Messages }}<{{ .Role }}>{{ .Content }}\n{{ end }}<assistant>",
    "last": """{{- if or .System .Tools }}<sys>{{ .System }}
{{- if .Tools }}Tools: {{ range .Tools }}{{ json . }}{{ end }}{{ end }}</sys>
{{ end }}
{{- range $i, $_ := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 -}}
{{- if eq .Role "user" }}<u>{{ if and $.Tools $last }}{{ $.Tools }}{{ end }}{{ .Content }}</u>
{{ else if eq .Role "assistant" }}<a>
{{- if .ToolCalls }}{{ range .ToolCalls }}{{ .Function.Name }}{{ end }}
{{- else }}{{ .Content }}{{ end }}{{ if not $last }}</a>{{ end }}
{{- else if eq .Role "tool" }}<t>{{ .Content }}</t>
{{ end }}
{{- if and (ne .Role "assistant") $last }}<a>{{ end }}
{{- end }}""",
    "thinking": """{{- $asked := -1 }}{{ $calls := false }}
{{- range $n, $m := .Messages }}{{ if eq $m.Role "user" }}{{ $asked = $n }}{{ end }}
{{- if $m.ToolCalls }}{{ $calls = true }}{{ end }}{{ end }}
{{- if or $calls (gt (len .Tools) 0) }}{{ json .Tools }}{{ end }}
{{- range $n, $m := .Messages }}{{ .Role }}{{ if ge $n $asked }}*{{ end }}: {{ .Content }}
{{- if and $.IsThinkSet (eq $n $asked) }}{{ if $.Think }} +{{ else }} -{{ end }}{{ end }}
{{- if and .Thinking (gt $n $asked) }}{{ .Thinking }}{{ end }}
{{ end }}""",
    "gathered-system": """{{- $s := "" }}{{ range .Messages }}
{{- if eq .Role "system" }}{{ if $s }}{{ $s = printf "%s\\n%s" $s .Content }}
{{- else }}{{ $s = .Content }}{{ end }}{{ continue }}{{ end }}
{{- if eq .Role "user" "tool" }}[{{ with $s }}{{ . }}: {{ $s = "" }}{{ end }}{{ .Content }}]
{{- else }}{{ .Content }}{{ end }}{{ else }}none{{ end }}""",
    "both-styles": "{{ if .Suffix }}<P>{{ .Prompt }}<S>{{ .Suffix }}{{ else if .Messages }}"
    "{{ range .Messages }}{{ .Content }};{{ end }}{{ else }}{{ .Prompt }}{{ end }}{{ .Response }}.",
    "lists": """{{ (index .Messages 0).Role }}/{{ len .Messages }}/{{ or .System "none" }}
{{ range $m := slice .Messages 1 }}{{ $m.Content }}{{ break }}{{ else }}alone{{ end }}
{{ range $i, $a := .Messages }}{{ range slice $.Messages 0 $i }}{{ .Role }},{{ end }}{{ $i }}
{{ if $n := len $a.Content }}{{ lt $i 2 }}{{ end }}{{ end }}
{{ with gt (len .System) 0 }}s{{ else with $x := 2 }}{{ $x }}{{ . }}{{ end }}""",
}
CONVERSATIONS = [
    "user",
    "system user",
    "system user assistant user",
    "user assistant",
    "system system user user assistant assistant user",
    "user assistant system user",
    "assistant user system",
    "user assistant tool tool",
]
MODELFILE = '''# in any letter case
from ./tiny.gguf
template """{{ .System }}
{{ .Prompt }} > {{ .Response }}
"""
System "Two
"quoted" lines."
PARAMETER temperature 0
PARAMETER top_p 0.5
PARAMETER num_predict 4
PARAMETER stop "a b "
PARAMETER stop <end>
MESSAGE user Is it # so?
MESSAGE assistant """ Yes. """
LICENSE "Ours"
'''
QUOTED = [
    '"""Be brief."""  \t',
    '"""\n# Rules\nFrom now on say "hi" # always\nPARAMETER stop "x"\n"""',
    '"""A docstring is """so""" # in Python\nfrom then on."""',
    '""""a" and "b""""',
    '"Use "#" for headings.\nFrom now on, too."',
    '"A 5" nail\nis long."',
    '"a\\"b\\n"',
    "'a' # \u201cb\u201d",
    'say """a"""',
]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """With the models `plain` and `me/made:v1`, which MODELFILE describes."""
    with running_ollama(home := tmp_path_factory.mktemp("ollama")) as real:
        write_tiny_model(home / "tiny.gguf", context=2048)
        for name, text in (("plain", "FROM ./tiny.gguf\n"), ("me/made:v1", MODELFILE)):
            (home / "Modelfile").write_text(text)
            real.run("create", name, "-f", home / "Modelfile")
        yield real


@pytest.fixture
def made(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama.models))
    return next(model for model in OllamaCatalog().installed() if model.name == "me/made:v1")


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_gives_the_prompts_that_ollama_gives(ollama, name):
    ollama.ask("create", model=name, template=TEMPLATES[name], **{"from": "plain"})
    translation = translate(TEMPLATES[name])
    assert not translation.warnings
    template = compile_template(translation.jinja)
    for roles in CONVERSATIONS:
        messages = [{"role": r, "content": f" {r[0]}{n}é\n"} for n, r in enumerate(roles.split())]
        assert template.render(messages=messages) == ollama.prompt(name, messages), roles


@pytest.mark.usefixtures("made")
def test_models_have_the_names_that_ollama_lists(ollama):
    listed = {model["name"] for model in ollama.client.get("/api/tags").json()["models"]}
    assert {model.name for model in OllamaCatalog().installed()} == listed


def test_a_modelfile_means_what_it_means_to_ollama(ollama, made):
    assert Modelfile(ollama.home / "Modelfile").preset(None) == made.preset


def test_quotes_mean_what_they_mean_to_ollama(ollama):
    messages = [f"MESSAGE user {text}" for text in QUOTED]
    stops = ["### User:", '"a # b"', '"""a", "b"""', "[INST]"]
    lines = ["FROM plain", *messages, *(f"PARAMETER stop {stop}" for stop in stops)]
    (file := ollama.home / "Quoted").write_text("\n".join(lines), encoding="utf-8")
    ollama.run("create", "quoted", "-f", file)
    theirs, ours = ollama.ask("show", model="quoted"), Modelfile(file).preset(None)
    assert len(ours.messages) == len(QUOTED)
    assert [m.content for m in ours.messages] == [m["content"] for m in theirs["messages"]]
    assert describe(ours)["parameters"] == theirs["parameters"]


def test_a_model_is_described_as_ollama_describes_it(ollama, made):
    theirs, ours = ollama.ask("show", model=made.name), describe(made.preset)
    assert (ours["template"], ours["license"]) == (theirs["template"], theirs["license"])
    assert sorted(ours["parameters"].splitlines()) == sorted(theirs["parameters"].splitlines())


def test_ollama_makes_the_same_model_from_our_modelfile(ollama, made):
    (ollama.home / "Again").write_text(modelfile("plain", made.preset))
    ollama.run("create", "again", "-f", ollama.home / "Again")
    presets = {model.name: model.preset for model in OllamaCatalog().installed()}
    assert presets["again:latest"] == made.preset


def test_a_model_of_ollama_answers_in_place_and_cannot_be_deleted(ollama, made, tmp_path):
    def contents():
        files = (path for path in ollama.models.rglob("*") if path.is_file())
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    before, messages = contents(), [{"role": "user", "content": "Hi"}]
    prompt = ollama.prompt(made.name, messages)
    with Server(home=tmp_path) as server:
        assert made.name in [m["name"] for m in server.call("GET", "/api/tags")[1]["models"]]
        ask = {"model": made.name, "stream": False}
        chat = server.call("POST", "/api/chat", ask | {"messages": messages})[1]
        raw = server.call("POST", "/api/generate", ask | {"prompt": prompt, "raw": True})[1]
        assert (chat["message"]["content"], chat["eval_count"]) == (raw["response"], 4)
        assert chat["prompt_eval_count"] == raw["prompt_eval_count"]
        assert server.call("DELETE", "/api/delete", {"model": made.name})[0] == 403
    assert booster("rm", made.name).returncode == 1
    assert contents() == before
    assert not list(tmp_path.rglob("*.gguf"))
