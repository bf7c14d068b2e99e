"""Schemas, patterns, choices and grammars, against a model that wants to write something else."""

import json
import re
from calendar import monthrange
from itertools import product
from typing import Annotated, Literal

import pytest
from pydantic import UUID4, BaseModel, Field, TypeAdapter, ValidationError

from booster_core import Constraint, InvalidRequest
from booster_grammar_llguidance.json_schema import DATE_FORMATS
from support.scripted import family


def fits(text, **constraint):
    choice = family("qwen2.5").run(text, constraint=constraint, max_tokens=60).choice
    return choice.text == text and choice.reason == "stop"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


def obj(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def test_forced_text_takes_no_steps_of_its_own():
    schema = obj(first_name_of_the_applicant={"enum": ["Ann", "Bob"]}, agrees_to_the_terms={})
    text = '{"first_name_of_the_applicant": "Bob", "agrees_to_the_terms": true}'
    run = family("qwen2.5").run(text, constraint={"json_schema": schema})
    assert (run.choice.text, run.choice.reason) == (text, "stop")
    assert run.steps <= 6 < 18 <= run.answer.usage.output_tokens


def test_with_logprobs_each_token_is_sampled_and_the_text_is_the_same():
    constraint = {"json_schema": {"const": {"some": "long constant"}}}
    run = family("qwen2.5").run("", constraint=constraint, logprobs=1)
    assert b"".join(p.piece for p in run.choice.logprobs) == b'{"some": "long constant"}'


@pytest.mark.parametrize("limit", range(1, 6))
def test_the_token_limit_cuts_forced_text_too(limit):
    constraint = {"choice": ["one two three four five"]}
    run = family("qwen2.5").run("", constraint=constraint, max_tokens=limit)
    assert run.choice.text.split() == constraint["choice"][0].split()[:limit]
    assert run.choice.reason == ("stop" if limit == 5 else "length")


@pytest.mark.parametrize("name", ["qwen2.5", "gemma2", "nemo"])
@pytest.mark.parametrize(
    "text", [" lead", "<|im_end|></s>[TOOL_CALLS]", 'é\\"/\n\x7f🙂', "<think>"]
)
def test_any_text_can_be_forced_exactly(name, text):
    for constraint in ({"choice": [text]}, {"regex": re.sub(r"([][|\\])", r"\\\1", text)}):
        choice = family(name).run("", constraint=constraint).choice
        assert (choice.text, choice.reason) == (text, "stop")


def test_a_number_that_runs_on_ends_after_40_digits_but_other_digits_do_not():
    digits = "7" * 50
    run = family("qwen2.5").run(digits, constraint={"json_schema": {"type": "integer"}})
    assert (run.choice.text, run.choice.reason) == (digits[:40], "stop")
    assert fits(f'"{digits}"', json_schema={"type": "string"})
    assert fits(f'"{digits}"', json_schema={"type": "string", "pattern": r"^\d{50}$"})
    assert fits(digits, regex=r"\d+")


def test_an_object_may_have_many_optional_properties():
    schema = {"type": "object", "properties": {f"p{n}": {"type": "integer"} for n in range(700)}}
    assert fits('{"p3": 1, "p650": 2}', json_schema=schema)


def test_the_space_that_sentencepiece_begins_with_is_not_the_answers():
    run = family("gemma2").run(" no", constraint={"choice": ["yes", "no"]})
    assert (run.choice.text, run.written) == ("no", " no")


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object"}, {"any": [1, {}]}, [1]),
        (obj(a={}), {"a": 1}, {"a": 1, "b": 2}),
        (obj(a={}) | {"additionalProperties": True}, {"a": 1, "b": 2}, {"b": 2}),
        ({"allOf": [obj(a={}), obj(b={})]}, {"a": 1, "b": 2}, {"a": 1}),
        (obj(a={}) | {"required": ["a", "b"]}, {"a": 1, "b": 2}, {"a": 1}),
        ({"oneOf": [obj(k={"const": "a"}), obj(k={"const": "b"})]}, {"k": "b"}, {"k": 3}),
        ({"type": "object", "propertyNames": {"type": "string"}}, {"a": 1}, 1),
        ({"const": {"properties": {}, "x-guidance": 1}}, {"properties": {}, "x-guidance": 1}, {}),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[[]]]], [[1]]),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}, 0.001, 0),
        ({"type": "number", "minimum": -1.5, "exclusiveMaximum": -1}, -1.25, -1),
        ({"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}, -5, 0.5),
        ({"anyOf": [{"not": {}}, {"type": "string", "format": "path"}]}, "a", 1),
        (TypeAdapter(dict[Literal["a", "b"], int]).json_schema(), {"b": 1}, {"c": 1}),
        (TypeAdapter(UUID4).json_schema(), "0" * 8 + "-0000-4000-8000-" + "0" * 12, "0"),
        (TypeAdapter(Pet).json_schema(), {"kind": "dog"}, {}),
        (obj(uniqueItems={"type": "integer"}), {"uniqueItems": 1}, {"uniqueItems": "1"}),
    ],
)
def test_a_schema_lets_through_what_it_describes(schema, good, bad):
    assert fits(json.dumps(good), json_schema=schema)
    assert not fits(json.dumps(bad), json_schema=schema)


@pytest.mark.parametrize(
    ("schema", "keyword"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"uniqueItems": True, "x-guidance": {"lenient": True}}, "uniqueItems"),
        (obj(a={"not": {"type": "string"}}), "not"),
        ({"if": {}, "then": {}}, "if, then"),
        ({"type": "array", "contains": {}}, "contains"),
        ({"oneOf": [obj(a={}), obj(b={})]}, "oneOf"),
        ({"type": "string", "format": "isbn"}, "format"),
        ({"enum": [1234567890123456789]}, "enum"),
        ({"type": "object", "minProperties": 2}, "minProperties"),
        ({"type": "string", "pattern": "a?" * 5000}, "pattern"),
        ({"type": "string", "pattern": "(?=a)"}, "pattern"),
        ({"type": "text"}, "type"),
        ({"$ref": "#/nowhere"}, "$ref"),
        ({"$ref": "other.json"}, "$ref"),
    ],
)
def test_a_keyword_that_cannot_be_enforced_is_named(schema, keyword):
    with pytest.raises(InvalidRequest, match=re.escape(f"the keyword {keyword} ")) as refusal:
        family("qwen2.5").plan(constraint={"json_schema": schema})
    assert refusal.value.field == "constraint.json_schema"
    assert "%json" not in str(refusal.value)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"json_schema": {"type": "integer", "minimum": 2, "maximum": 1}}, "minimum"),
        ({"json_schema": {"$ref": "#"}}, "no text fits"),
        ({"json_schema": {"const": "x" * 2**20}}, "more than 1 MiB"),
        ({"regex": "a?" * 5000}, "more than 8192 characters"),
        ({"regex": "a{20000}"}, "dictates more than"),
        ({"grammar": 'root ::= "a"\n' * 1001}, "1000 rules"),
        ({"grammar": r'root ::= "\UFFFFFFFF"'}, "not usable"),
        ({"regex": "(a"}, "unclosed group"),
        ({"regex": 'a/\nstart: "b" //('}, "not usable"),
        ({"choice": ["\ud800"]}, "half a character"),
        ({"grammar": 'start ::= "a"'}, "root"),
        ({"grammar": "root ::= missing"}, "missing"),
        ({"grammar": 'root ::= "a'}, "end of input"),
        ({"grammar": "root ::= " + "(" * 5000}, "nested too deeply"),
    ],
)
def test_a_faulty_constraint_is_refused_with_the_cause(constraint, message):
    with pytest.raises(InvalidRequest, match=message):
        family("qwen2.5").plan(constraint=constraint)


def test_a_schema_past_the_depth_limit_is_refused():
    schema = {}
    for _ in range(63):
        schema = {"items": schema}
    assert family("qwen2.5").plan(constraint={"json_schema": schema}).grammars.answer
    with pytest.raises(ValidationError, match="deeper than 64 levels"):
        Constraint(json_schema={"items": schema})


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('root ::= word "s"\nword ::= [a-z]+', "cats", "cat"),
        ('\ufeff# note\r\nroot ::= "(" root ")" | "x"\r\n', "((x))", "((x)"),
        (r'root ::= "\u0410a\u00e9\x41\]\\u0041" [\]\-x] [\u0430-\u044f]', "АaéA]\\u0041-я", "A"),
        ('root ::= [0-9]{2,3} ("," [^"/]*)?', "123,ok", "1"),
    ],
)
def test_a_grammar_lets_through_what_it_describes(grammar, good, bad):
    assert fits(good, grammar=grammar)
    assert not fits(bad, grammar=grammar)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("date", "2024-02-29", "2023-02-29"),
        ("date", "2000-02-29", "1900-02-29"),
        ("date", "0001-01-01", "0000-01-01"),
        ("date-time", "2024-02-29T23:59:59.5+01:00", "2023-02-29T23:59:59.5+01:00"),
        ("date-time", "2023-05-01T10:00:59Z", "2023-05-01T10:00:60Z"),
        ("time", "10:00:59Z", "10:00:60Z"),
    ],
)
def test_a_date_or_time_is_one_that_exists(kind, good, bad):
    plain = {"type": "string", "format": kind}
    elsewhere = {"$ref": "#/components/a~1b/0", "components": {"a/b": [plain]}}
    for schema in (plain, plain | {"pattern": "0"}, elsewhere):
        assert fits(json.dumps(good), json_schema=schema)
        assert not fits(json.dumps(bad), json_schema=schema)


def test_a_dates_own_pattern_holds_too():
    schema = {"type": "string", "format": "date", "pattern": "^2024"}
    assert not fits('"2025-01-01"', json_schema=schema)


def test_the_dates_are_exactly_those_of_the_calendar():
    days = [(year, 2, 29) for year in range(10_000)]
    days += product((0, 1, 2023, 2024, 9999), range(14), range(33))
    for year, month, day in days:
        exists = year > 0 and 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]
        text = f"{year:04}-{month:02}-{day:02}"
        assert bool(re.fullmatch(DATE_FORMATS["date"], text)) == exists, text
