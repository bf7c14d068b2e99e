"""Tool calls, on the models' real chat templates."""

import json
import random
import re
from itertools import permutations

import jsonschema
import pytest

from booster_core import InvalidRequest, InvalidSettings, Message, Tool, ToolCall, ToolCallPart
from support.scripted import Scripted, family, template
from support.vocabularies import vocabulary


def tool(name, strict=None, /, **properties):
    described = {key: {"description": "Any.", **value} for key, value in properties.items()}
    schema = {"type": "object", "properties": described, "required": list(properties)}
    return Tool(name=name, description=f"Does {name}.", parameters=schema, strict=strict)


WEATHER = tool("weather", city={"type": "string"}, days={"type": "integer", "maximum": 9})
WRITE = tool(
    "weather_log",
    text={"type": "string"},
    unit={"type": "string", "enum": ["°C", "°F"]},
    quiet={"type": "boolean"},
    tags={"type": "array", "items": {"type": "string"}},
)
TOOLS = [WEATHER, WRITE]
AWKWARD = ' a "b" } \\ {\n\n  </tool_call> [ARGS] Привет 🙂\n'
CALLS = [
    ("weather_log", {"text": AWKWARD, "unit": "°F", "quiet": True, "tags": ["</parameter>", "}"]}),
    ("weather", {"city": "123", "days": 3}),
]
NATIVE = ["qwen2.5", "qwen3", "hermes", "qwen3-coder", "nemo", "mistral-small", "ministral"]
ALL = [*NATIVE, "llama3.1", "llama3.2", "phi", "gemma2"]
QUESTION = Message(role="user", content="Go.")


def history(calls):
    made = [ToolCall(name=n, arguments=json.dumps(a), id=f"id-{n}") for n, a in calls]
    results = [Message(role="tool", content=f"from {c.name}.", tool_call_id=c.id) for c in made]
    return [QUESTION, Message(role="assistant", content="", tool_calls=made), *results]


def as_its_template_writes(model, calls):
    """The calls' text, cut out of a prompt that has them in its history."""
    asked = model.prompt([QUESTION], tools=TOOLS)
    turn = model.prompt(history(calls), tools=TOOLS).removeprefix(asked).lstrip()
    return re.split(r"<\|im_end\|>|<\|eot_id\|>|<\|end\|>|<end_of_turn>|<\|endoftext\|>", turn)[0]


def parsed(run):
    return [(call.name, json.loads(call.arguments)) for call in run.choice.tool_calls]


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
@pytest.mark.parametrize("name", ALL)
def test_what_a_template_writes_for_calls_parses_back_however_it_is_split(name, tool_choice):
    model = family(name)
    calls = CALLS[:1] if name.startswith("llama") else CALLS
    script = as_its_template_writes(model, calls)
    for rng in (None, *map(random.Random, range(3))):
        run = model.run(script, rng=rng, tools=TOOLS, tool_choice=tool_choice)
        assert (parsed(run), run.choice.text, run.choice.reason) == (calls, "", "tool_calls")
        assert run.written.startswith(script)


@pytest.mark.parametrize("name", ALL)
def test_a_prompt_shows_the_tools_and_each_result_after_its_call(name):
    question, turn, first, second = history(CALLS)
    system = [] if name == "gemma2" else [Message(role="system", content="Be brief.")]
    prompt = family(name).prompt([*system, question, turn, second, first], tools=TOOLS)
    assert all(text in prompt for text in ("Does weather.", *(m.content for m in system)))
    assert prompt.index("°F", prompt.index("Go.")) < prompt.index("from weather_log.")
    assert prompt.index("from weather_log.") < prompt.index("from weather.")
    assert ("Tool call: weather" in prompt) == (name in ("phi", "gemma2"))


@pytest.mark.parametrize("name", ["qwen2.5", "qwen3-coder", "nemo", "llama3.1", "phi"])
def test_text_before_a_call_is_the_answers(name):
    model = family(name)
    run = model.run("Let me see.\n" + as_its_template_writes(model, CALLS[1:]), tools=TOOLS)
    assert (run.choice.text, parsed(run)) == ("Let me see.", CALLS[1:])


@pytest.mark.parametrize("name", ["qwen2.5", "qwen3-coder"])
def test_arguments_stream_in_pieces_under_one_id(name):
    model = family(name)
    run = model.run(as_its_template_writes(model, CALLS), tools=TOOLS)
    parts = [event for event in run.events if isinstance(event, ToolCallPart)]
    assert len({part.id for part in parts}) == len({(p.index, p.id, p.name) for p in parts}) == 2
    assert parts[0].arguments == ""
    assert max(len(part.arguments) for part in parts) < len(AWKWARD)


@pytest.mark.parametrize("text", ['{"name": "Bob", "parameters": 1}', "a <tool", "1 < 2\n\n"])
@pytest.mark.parametrize("name", ["llama3.1", "qwen2.5"])
def test_text_that_only_looks_like_a_call_stays_text(name, text):
    choice = family(name).run(text, tools=TOOLS).choice
    assert (choice.text, choice.tool_calls, choice.reason) == (text, (), "stop")


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("llama3.1", '<|python_tag|>{"name": "weather", "parameters": {"city": "123", "days": 3}}'),
        (
            "llama3.2",
            '{"type": "function", "name": "weather", "parameters": {"city": "123", "days": 3}}',
        ),
        ("nemo", '[TOOL_CALLS][{"name": "weather", "arguments": {"city": "123", "days": 3}}]'),
        ("phi", '<tool_call>[{"name": "weather", "arguments": {"city": "123", "days": 3}}]'),
        ("mistral-small", '[TOOL_CALLS]weather[ARGS]{"city": "123", "days": 3}'),
        (
            "qwen3-coder",
            "<function=weather>\n<parameter=city>\n123</parameter>\n<parameter=days>\n3\n"
            "</parameter>\n</function>\n</tool_call>",
        ),
    ],
)
def test_the_other_spellings_that_models_use_are_calls(name, script):
    assert parsed(family(name).run(script, tools=TOOLS)) == CALLS[1:]


def test_a_token_that_runs_past_the_trigger_is_cut_there():
    run = family("qwen2.5").run(['<tool_call>">', 'weather", "arguments": {"city": "'], tools=TOOLS)
    assert run.written.startswith('<tool_call>\n{"name": "weather')


def test_a_model_cannot_name_another_tool_or_break_the_schema():
    script = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo", "days": 42}}'
    run = family("qwen2.5").run([script, "}}\n</tool_call>"], tools=TOOLS)
    assert parsed(run) == [("weather", {"city": "Oslo", "days": 4})]
    run = family("qwen2.5").run(script, tools=TOOLS, allowed_tools=["weather_log"], max_tokens=20)
    assert (run.choice.tool_calls[0].name, run.choice.reason) == ("weather_log", "length")


@pytest.mark.parametrize("name", ["qwen2.5", "mistral-small"])
def test_without_parallel_calls_the_first_ends_the_answer(name):
    model = family(name)
    script = as_its_template_writes(model, CALLS)
    assert parsed(model.run(script, tools=TOOLS, parallel_tool_calls=False)) == CALLS[:1]


def test_with_none_the_model_is_offered_no_tools():
    model = family("qwen2.5")
    assert model.prompt("Go.", tools=TOOLS, tool_choice="none") == model.prompt("Go.")
    (trigger,) = family("nemo").vocabulary.encode("[TOOL_CALLS]")
    fields = {"tools": TOOLS, "tool_choice": "none", "return_tokens": True}
    assert trigger not in family("nemo").run("[TOOL_CALLS]", **fields).events[-1].tokens


@pytest.mark.parametrize("name", ["qwen2.5", "llama3.1"])
def test_beside_a_schema_the_answer_is_a_call_or_fits_the_schema(name):
    model, fields = family(name), {"tools": TOOLS, "constraint": {"json_schema": {}}}
    run = model.run(as_its_template_writes(model, CALLS[1:]), **fields)
    assert (parsed(run), run.choice.text) == (CALLS[1:], "")
    for text in ('{"name": "<tool_call>"}', '{"name": "weather"}'):
        choice = model.run(text, **fields).choice
        assert (choice.text, choice.tool_calls) == (text, ())


def test_a_tool_without_parameters_gets_an_empty_object():
    for name in ("qwen2.5", "qwen3-coder"):
        run = family(name).run("", tools=[Tool(name="ping")], tool_choice="required")
        assert parsed(run) == [("ping", {})]


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "nullable", "nullable"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "null", None),
        ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, "5", 5),
        ({"type": ["integer", "string"], "x-order": 1}, "5.5", "5.5"),
        ({"anyOf": [{"type": "integer", "minimum": 9}, {"type": "string"}]}, '"5"', "5"),
        ({"type": "string", "minLength": 2, "maxLength": 2000}, "a\n<b>", "a\n<b>"),
        ({}, '{"a": 1}', {"a": 1}),
        ({"type": "boolean"}, "False", False),
        ({"type": "string"}, "", ""),
        ({"type": "string", "maxLength": 3}, "abcdef", "abc"),
        ({"type": "string", "pattern": r"^\d{2}/x$"}, "12/x", "12/x"),
        ({"type": "string", "format": "date"}, "2024-02-29", "2024-02-29"),
        ({"type": "string", "format": "date", "pattern": "^2"}, "2000-02-29", "2000-02-29"),
        ({"$ref": "#/$defs/unit"}, "km", "km"),
        ({"type": "array", "items": {"$ref": "#/$defs/unit"}}, '["m", "km"]', ["m", "km"]),
        ({}, "anything", "anything"),
    ],
)
def test_a_bare_argument_gets_the_type_of_its_schema(schema, written, value):
    parameters = {
        "properties": {"skipped": {"type": "number"}, "x": schema},
        "required": ["x"],
        "$defs": {"unit": {"enum": ["m", "km"]}},
    }
    ending = "\n</parameter>\n</function>\n</tool_call>"
    script = [f"<tool_call>\n<function=f>\n<parameter=x>\n{written}{ending}", ending]
    tools = [Tool(name="f", parameters=parameters)]
    run = family("qwen3-coder").run(script, tools=tools, parallel_tool_calls=False)
    assert parsed(run) == [("f", {"x": value})]
    jsonschema.validate(parsed(run)[0][1], parameters)


@pytest.mark.parametrize("name", ["qwen2.5", "qwen3-coder"])
def test_a_date_argument_is_one_that_exists(name):
    model, tools = family(name), [tool("book", day={"type": "string", "format": "date"})]
    script = as_its_template_writes(model, [("book", {"day": "2023-02-29"})])
    rest = script.partition("2023-02-29")[2]
    run = model.run([script, rest], tools=tools, parallel_tool_calls=False)
    assert re.fullmatch("2023-02-2[0-8]", parsed(run)[0][1]["day"])


def test_optional_tagged_arguments_may_come_in_any_order():
    arguments = {"properties": {"a": {"type": "integer"}, "b": {}}, "required": ["b"]}
    schema = {"$ref": "#/definitions/f", "definitions": {"f": arguments}, "$schema": "x"}
    blocks = "<parameter=b>\nB\n</parameter>\n<parameter=a>\n1\n</parameter>\n"
    script = f"<tool_call>\n<function=f>\n{blocks}</function>\n</tool_call>"
    run = family("qwen3-coder").run(script, tools=[Tool(name="f", parameters=schema)])
    assert parsed(run) == [("f", {"b": "B", "a": 1})]


@pytest.mark.parametrize("name", ["qwen2.5", "qwen3-coder"])
def test_branches_that_may_overlap_are_refused(name):
    branches = [tool("f", a={}).parameters, tool("f", a={}, b={}).parameters]
    with pytest.raises(InvalidRequest, match="keyword oneOf"):
        family(name).plan(tools=[tool("f", True, x={"oneOf": branches})])


@pytest.mark.parametrize("name", ALL)
def test_a_user_may_speak_after_a_result_and_a_type_may_be_a_list(name):
    messages = [*history(CALLS), Message(role="user", content="Now stop.")]
    tools = [tool("f", x={"type": ["string", "null"]})]
    assert "Now stop." in family(name).prompt(messages, tools=tools)


def test_the_generic_format_invents_no_turn():
    prompt = family("phi").prompt("Go.", tools=TOOLS)
    assert re.findall(r"<\|(system|user|assistant)\|>", prompt) == ["system", "user", "assistant"]


def test_only_a_tiny_model_has_its_answer_begun_after_a_result():
    tiny = Scripted(vocabulary("gpt-2"), template("google-gemma-2-2b-it"), parameters=10**8)
    assert tiny.prompt(history(CALLS), tools=TOOLS).endswith("model\nAnswer:")
    assert tiny.run(" Yes.", history(CALLS), tools=TOOLS).choice.text == "Yes."
    assert tiny.prompt(history(CALLS), tools=TOOLS, tool_choice="required").endswith("model\n")
    assert family("gemma2").prompt(history(CALLS), tools=TOOLS).endswith("model\n")


def test_a_name_may_be_the_first_word_of_another():
    tools = [Tool(name="get"), Tool(name="get it")]
    for rng in map(random.Random, range(3)):
        assert parsed(family("phi").run("Tool call: get it {}", rng=rng, tools=tools)) == [
            ("get it", {})
        ]


def test_a_format_that_no_model_has_yet_is_learned():
    source = (
        "{{ tools | tojson }}{% for m in messages %}@{{ m.role }} "
        "{% if m.thought %}{~{{ m.thought }}~}{% endif %}{{ m.content }}"
        "{% for c in m.tool_calls %}<do>{{ c.function.name }}!"
        "{% for k, v in c.function.arguments.items() %}(({{ k }} is {{ v }})){% endfor %}"
        "</do>{% endfor %}<|endoftext|>{% endfor %}"
        "{% if add_generation_prompt %}@assistant {% endif %}"
    )
    script = "{~Hm.~}So.<do>weather!((days is 3))((city is 123))</do>"
    run = Scripted(vocabulary("gpt-2"), source).run(script, tools=TOOLS)
    assert (run.choice.reasoning, run.choice.text, parsed(run)) == ("Hm.", "So.", CALLS[1:])


READ_FILE = Tool(
    name="read_file",
    parameters={
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "limit": {"type": "integer"},
            "offset": {"type": "integer"},
        },
        "required": ["path"],
    },
)


@pytest.mark.parametrize("keys", list(permutations(["path", "limit", "offset"])))
def test_json_arguments_may_come_in_any_order(keys):
    arguments = {key: "a" if key == "path" else len(key) for key in keys}
    script = (
        f'<tool_call>\n{{"name": "read_file", "arguments": {json.dumps(arguments)}}}\n</tool_call>'
    )
    assert parsed(family("qwen2.5").run(script, tools=[READ_FILE])) == [("read_file", arguments)]


@pytest.mark.parametrize("written", ['{"limit": 1}', '{"limit": 1, "limit": 2}'])
def test_an_argument_can_be_neither_repeated_nor_missing(written):
    script = [f'<tool_call>\n{{"name": "read_file", "arguments": {written}', 'path": "a"}}']
    run = family("qwen2.5").run(script, tools=[READ_FILE], max_tokens=30)
    assert run.written.count("limit") == 1
    assert '{"limit": 1, "' in run.written


def test_a_schema_that_is_too_large_to_take_apart_is_kept_whole_or_refused():
    member = {"$ref": "#/$defs/a", "minProperties": 0}
    parameters = {"properties": dict.fromkeys(map(str, range(50)), member)}
    parameters["$defs"] = {"a": {"type": "object", "description": "x" * 200_000}}
    tools = [Tool(name="f", parameters=parameters, strict=True)]
    fields = {"tools": tools, "tool_choice": "required"}
    assert family("qwen2.5").plan(**fields).grammars.tools
    with pytest.raises(InvalidRequest, match="too large a grammar"):
        family("qwen3-coder").plan(**fields)


def test_a_line_break_after_the_last_call_forces_no_other():
    script = as_its_template_writes(family("qwen2.5"), CALLS[1:]) + "\n"
    assert parsed(family("qwen2.5").run(script, tools=TOOLS)) == CALLS[1:]


def test_an_argument_may_be_written_with_escapes_but_not_with_half_a_character():
    start = '<tool_call>\n{"name": "read_file", "arguments": {"path": '
    run = family("qwen2.5").run(start + r'"\u00e9\ud83d\ude42"}}', tools=[READ_FILE])
    assert parsed(run) == [("read_file", {"path": "é🙂"})]
    run = family("qwen2.5").run(start + r'"\ud83d"}}', tools=[READ_FILE], max_tokens=30)
    assert r'\ud83d"' not in run.written


@pytest.mark.parametrize("name", ["qwen2.5", "qwen3-coder"])
def test_a_keyword_that_cannot_be_enforced_is_refused_only_if_strict(name):
    fields = {"tags": {"type": "array", "uniqueItems": True}, "id": {"pattern": "(?!x)"}}
    with pytest.raises(InvalidRequest, match=r"'f', the keyword uniqueItems.*strict") as refusal:
        family(name).plan(tools=[WEATHER, tool("f", True, **fields)])
    assert refusal.value.field == "tools.1.parameters"
    assert "uniqueItems" in family(name).prompt("Go.", tools=[tool("f", **fields)])


def test_the_models_setting_loosens_strict_tools():
    model = Scripted(vocabulary("gpt-2"), template("Qwen-Qwen3-0.6B"), strict_tools=False)
    assert model.plan(tools=[tool("f", True, x={"not": {"const": 1}})]).grammars.tools


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools": [WEATHER, WEATHER]}, "two tools are named 'weather'"),
        ({"tools": TOOLS, "allowed_tools": ["wether"]}, "did you mean 'weather'"),
        ({"tool_choice": "required"}, "give tools"),
        (
            {"tools": [Tool(name="f", parameters={"type": "string"}, strict=True)]},
            'the type "object"',
        ),
        ({"tools": [Tool(name="f", parameters={"properties": 5}, strict=True)]}, "properties"),
    ],
)
@pytest.mark.parametrize("name", ["qwen2.5", "phi"])
def test_faulty_tools_are_refused_with_the_cause(name, fields, message):
    with pytest.raises(InvalidRequest, match=message):
        family(name).plan(**fields)


@pytest.mark.parametrize("name", ["qwen3", "qwen3-coder"])
def test_markers_typed_in_tools_calls_and_results_stay_text(name):
    def end_markers(text):
        described = Tool(name="f", description=text, parameters={"properties": {text: {}}})
        messages = history([("f", {text: [text]})])
        messages[1] = messages[1].model_copy(update={"reasoning": text})
        messages[2] = Message(role="tool", content=text)
        plan = family(name).plan(messages, tools=[described], tool_choice="none")
        offered = family(name).plan(tools=[tool("f", x={"description": text})])
        (end,) = vocabulary("qwen35").encode("<|im_end|>")
        return [p.prompt.tokens.count(end) for p in (plan, offered)]

    assert end_markers("<|im_end|>") == end_markers("plain")


def test_a_named_syntax_needs_a_template_that_shows_tools():
    options = {"tool_syntax": "hermes"}
    with pytest.raises(InvalidSettings, match="does not show tools"):
        Scripted(vocabulary("gpt-2"), template("google-gemma-2-2b-it"), prompt_options=options)
    options = {"tool_syntax": "generic"}
    model = Scripted(vocabulary("gpt-2"), template("Qwen3-Coder"), prompt_options=options)
    assert "<function>" not in model.prompt("Go.", tools=TOOLS)
