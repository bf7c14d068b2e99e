"""Tools and schemas that are not strict: what can be enforced is, and nothing is refused."""

import json
import random
import re

import pytest

from booster_core import Constraint, FreeForm, InvalidRequest, Message, Tool, ToolCall
from booster_grammar_llguidance.free_form import input_schema
from booster_grammar_llguidance.sloppy_schemas import repaired
from support.foreign_tools import ARGUMENTS, PARAMETERS, PATCH
from support.scripted import family

QUESTION = Message(role="user", content="Go.")
PLAIN = Tool(name="plain", parameters={"properties": {"n": {"type": "integer", "maximum": 5}}})
json_and_tags = pytest.mark.parametrize("name", ["qwen2.5", "qwen3-coder"])


def written_call(model, arguments, tool="f"):
    call = ToolCall(name=tool, arguments=json.dumps(arguments))
    prompt = model.prompt([QUESTION, Message(role="assistant", content="", tool_calls=[call])])
    return prompt[prompt.rindex("<tool_call>") : prompt.rindex("</tool_call>") + 12]


def allows(name, tools, arguments, tool="f"):
    """Whether the grammar takes the whole call, as the model's own template writes it."""
    model = family(name)
    matcher = model.plan(tools=tools).grammars.tools.matcher
    after = matcher.after(written_call(model, arguments, tool))
    return bool(after and after.can_end())


@json_and_tags
@pytest.mark.parametrize(("schema", "good", "bad"), ARGUMENTS, ids=range(len(ARGUMENTS)))
def test_an_argument_keeps_the_limits_that_can_be_enforced(name, schema, good, bad):
    parameters = {"type": "object", "properties": {"x": schema, "n": {"type": "integer"}}}
    tools = [PLAIN, Tool(name="f", parameters=parameters)]
    assert allows(name, tools, {"n": 1, "x": good})
    assert not allows(name, tools, {"x": bad})
    assert not allows(name, tools, {"n": 6}, "plain")


@json_and_tags
@pytest.mark.parametrize(("parameters", "good", "bad"), PARAMETERS, ids=range(len(PARAMETERS)))
def test_the_parameters_keep_the_limits_that_can_be_enforced(name, parameters, good, bad):
    tools = [Tool(name="f", parameters=parameters)]
    assert allows(name, tools, good)
    assert bad is None or not allows(name, tools, bad)


@json_and_tags
def test_no_schema_is_refused_however_it_is_mangled(name):
    rng = random.Random(0)
    schemas = [schema for schema, *_ in ARGUMENTS + PARAMETERS if isinstance(schema, dict)]
    keys = sorted({key for schema in schemas for key in schema} | {"$ref", "$defs", "allOf"})
    values = [value for schema in schemas for value in schema.values()] + ["#", False, [[]], -1.5]

    def mangled():
        return rng.choice(schemas) | {rng.choice(keys): rng.choice(values) for _ in range(2)}

    for _ in range(40):
        parameters = rng.choice([mangled(), {"properties": {"x": mangled()}, "required": ["x"]}])
        assert family(name).plan(tools=[Tool(name="f", parameters=parameters)]).grammars.tools
        constraint = Constraint(json_schema=parameters, strict=False)
        assert family(name).plan(constraint=constraint).grammars.answer


def test_a_right_schema_is_not_repaired():
    inner = {"required": [], "type": ["string", "null"], "default": None, "enum": ["a", None]}
    schema = {"properties": {"type": inner, "required": True}, "required": ["type"]}
    assert json.dumps(repaired(schema)) == json.dumps(schema)


def test_an_answers_schema_is_shown_only_if_part_of_it_is_not_enforced():
    model, (unique, good, bad) = family("qwen2.5"), ARGUMENTS[0]
    loose = Constraint(json_schema=unique, strict=False)
    assert json.dumps(unique) in model.prompt("Go.", constraint=loose)
    answer = model.plan(constraint=loose).grammars.answer
    assert answer.after(json.dumps(good))
    assert not answer.after(json.dumps(bad))
    whole = Constraint(json_schema={"type": "integer"}, strict=False)
    assert model.prompt("Go.", constraint=whole) == model.prompt("Go.")
    with pytest.raises(InvalidRequest, match="uniqueItems"):
        model.plan(constraint=Constraint(json_schema=unique))


@pytest.mark.parametrize("name", ["qwen2.5", "gemma2"])
@pytest.mark.parametrize(
    "fields", [{"json_schema": {"title": "zork"}}, {"regex": "zork"}, {"choice": ["zork"]}]
)
def test_beside_tools_the_model_is_shown_its_constraint(name, fields):
    model = family(name)
    assert "zork" in model.prompt("Go.", tools=[PLAIN], constraint=fields)
    assert "zork" not in model.prompt("Go.", tools=[PLAIN], constraint=fields, tool_choice="none")


def test_markers_in_a_shown_schema_stay_text():
    model = family("qwen2.5")
    (end,) = model.vocabulary.encode("<|im_end|>")
    plans = [
        model.plan(tools=[PLAIN], constraint={"json_schema": {"title": title}})
        for title in ("<|im_end|>", "plain")
    ]
    assert plans[0].prompt.tokens.count(end) == plans[1].prompt.tokens.count(end)


@json_and_tags
def test_a_free_form_tool_is_held_to_its_grammar(name):
    model = family(name)
    tools = [Tool(name="f", free_form=FreeForm(syntax="lark", definition=PATCH))]
    patch = '*** Begin Patch\n*** Add File: é.py\n+\tprint("a\\n")\n+\n*** End Patch'
    (call,) = model.run(written_call(model, {"input": patch}), tools=tools).choice.tool_calls
    assert json.loads(call.arguments) == {"input": patch}
    assert not allows(name, tools, {"input": patch.replace("\n+\t", "\n\t")})
    assert not allows(name, tools, {"input": patch.removesuffix("*** End Patch")})


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('start: "a.b"i | "c" "d"', ["A.B", "cd"], ["axb", "a.bd"]),
        ('start: "a"~2 ["b"] ("c" | "d"){,2} "e"~0..1', ["aa", "aabcde"], ["a", "aaccc"]),
        ('?start: X+\nX.2: "a".."c" | /x\\/y/', ["abx/y"], ["d", ""]),
        ('start: N ("+" N)*\n%import common.INT -> N\n%ignore " "', [" 1 + 23 "], ["1 2"]),
        ("start: WORD WS NUMBER\n%import common (WORD, WS, NUMBER)", ["a \n1e3"], ["a1"]),
        ('\ufeff# note\r\nstart: "\\x41\\n" // note\r\n  | "#"\r\n', ["A\n", "#"], ["A"]),
        ("start: /a|b/ /./s", ["a\n", "bc"], ["a"]),
    ],
)
def test_a_lark_grammar_becomes_the_pattern_that_means_the_same(grammar, good, bad):
    form = FreeForm(syntax="lark", definition=grammar)
    pattern = input_schema(form, strict=True)["properties"]["input"]["pattern"]
    assert [text for text in good + bad if re.fullmatch(pattern, text)] == good
    tools = [Tool(name="f", free_form=form, strict=True)]
    assert [text for text in good + bad if allows("qwen2.5", tools, {"input": text})] == good


DOUBLING = "".join(f"r{at}: r{at + 1} r{at + 1}\n" for at in range(40))


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ('start: "(" start ")" | "x"', "'start' refers to itself"),
        ("start: lost", "'lost' is not defined"),
        ('start: ("a"', "a bracket is open"),
        ("start: %json {}", "'%json' is not understood"),
        ("start: " + "(" * 5000, "nested too deeply"),
        (f'start: r0\n{DOUBLING}r40: "a"', "over 8192 characters"),
    ],
    ids=range(6),
)
def test_a_grammar_that_is_no_pattern_is_only_shown_unless_the_tool_is_strict(grammar, cause):
    form = FreeForm(syntax="lark", definition=grammar)
    assert allows("qwen2.5", [Tool(name="f", free_form=form)], {"input": "any text"})
    with pytest.raises(InvalidRequest, match=f"tools.0.free_form: .*{cause}"):
        family("qwen2.5").plan(tools=[Tool(name="f", free_form=form, strict=True)])


def test_past_the_budget_of_trials_only_the_failing_tool_takes_any_object(monkeypatch):
    monkeypatch.setattr("booster_grammar_llguidance.loosening._MAX_TRIALS", 1)
    tools = [Tool(name="f", parameters={"properties": {"spent": ARGUMENTS[0][0]}}), PLAIN]
    assert allows("qwen2.5", tools, {"spent": "any"})
    assert not allows("qwen2.5", tools, {"n": 6}, "plain")
