"""Constraints on a real model, with each backend and sampler."""

import asyncio
import json
import random
import re

import jsonschema
import pytest

from booster_core import GenerateRequest, LocalEngine, Message, ModelSettings, Sampling, Tool

SAMPLERS = ["standard", "janus", "mirostat1", "mirostat2"]
LEAVES = {
    "name": {"type": "string"},
    "city": {"type": "string", "minLength": 2, "maxLength": 20},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "count": {"type": "integer"},
    "price": {"type": "number", "exclusiveMinimum": 0},
    "active": {"type": "boolean"},
    "code": {"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"},
    "born": {"type": "string", "format": "date"},
    "цвет": {"enum": ["красный", "синий", "зелёный"]},
    "天気": {"enum": ["晴れ", "雨", "☔"]},
    "nickname": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "address": {"$ref": "#/$defs/address"},
    "contact": {"anyOf": [{"$ref": "#/$defs/address"}, {"type": "string", "format": "ipv4"}]},
    "order": {"$ref": "#/$defs/order"},
}
DEFINITIONS = {
    "address": {
        "type": "object",
        "properties": {
            "street": {"type": "string"},
            "zip": {"type": "string", "pattern": r"^\d{5}$"},
        },
        "required": ["street", "zip"],
    },
    "order": {
        "type": "object",
        "properties": {"value": {"type": "integer"}, "to": {"$ref": "#/$defs/address"}},
        "required": ["value"],
    },
}


def random_schema(rng, depth=0):
    properties = dict(rng.sample(list(LEAVES.items()), rng.randint(1, 3)))
    if depth < 2 and rng.random() < 0.5:
        inner = random_schema(rng, depth + 1)
        listed = {"type": "array", "items": inner, "minItems": 1, "maxItems": 2}
        properties |= {"details": inner} if rng.random() < 0.6 else {"items": listed}
    required = [name for name in properties if rng.random() < 0.85]
    return {"type": "object", "properties": properties, "required": required}


def request(text, seed=0, **fields):
    sampling = Sampling(seed=seed, sampler=SAMPLERS[seed % 4], temperature=0.7)
    messages = [Message(role="user", content=text)]
    return GenerateRequest(messages=messages, sampling=sampling, max_tokens=400, **fields)


def answers(path, backend, requests):
    async def main():
        async with LocalEngine(ModelSettings(model=path, backend=backend, context=1024)) as engine:
            whole = await asyncio.gather(*map(engine.answer, requests))
            return [answer.choices[0] for answer in whole]

    return asyncio.run(main())


@pytest.mark.long
def test_over_varied_schemas_95_percent_of_generations_stop_and_those_are_valid(smollm2, long):
    count, on_opencl = (200, 160) if long else (40, 32)
    schemas = [random_schema(random.Random(seed)) | {"$defs": DEFINITIONS} for seed in range(count)]
    requests = [
        request("Describe a customer, as JSON.", seed, constraint={"json_schema": schema})
        for seed, schema in enumerate(schemas)
    ]
    choices = answers(smollm2, "opencl", requests[:on_opencl])
    choices += answers(smollm2, "llamacpp", requests[on_opencl:])
    stopped = [(c, s) for c, s in zip(choices, schemas, strict=True) if c.reason == "stop"]
    for choice, schema in stopped:
        checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
        jsonschema.validate(json.loads(choice.text), schema, format_checker=checker)
    assert len(stopped) >= 0.95 * count


@pytest.mark.parametrize("backend", ["opencl", "llamacpp"])
def test_every_kind_of_constraint_holds_with_every_sampler(smollm2, backend):
    forms = {
        r"\d{3}-[а-я]{2}": {"regex": r"\d{3}-[а-я]{2}"},
        "yes|нет": {"choice": ["yes", "нет"]},
        r"(\d[+*]){1,3}\d": {"grammar": "root ::= (digit [+*]){1,3} digit\ndigit ::= [0-9]"},
    }
    wanted = [regex for regex in forms for _ in SAMPLERS]
    requests = [request("Go.", at, constraint=forms[regex]) for at, regex in enumerate(wanted)]
    for regex, choice in zip(wanted, answers(smollm2, backend, requests), strict=True):
        assert re.fullmatch(regex, choice.text)
        assert choice.reason == "stop"


def test_a_model_that_knows_no_tools_calls_one_and_uses_its_result(smollm2):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = Tool(name="get_weather", description="Get the weather in a city", parameters=schema)
    messages = [Message(role="user", content="What is the weather in Oslo?")]
    fields = {"tools": [tool], "sampling": Sampling(temperature=0), "max_tokens": 60}

    async def main():
        async with LocalEngine(ModelSettings(model=smollm2, context=1024)) as engine:
            first = await engine.answer(GenerateRequest(messages=messages, **fields))
            messages.extend([first.choices[0].message, Message(role="tool", content="17 degrees")])
            request = GenerateRequest(messages=messages, **fields)
            return first, await engine.count_tokens(request), await engine.answer(request)

    first, count, second = asyncio.run(main())
    (call,) = first.choices[0].tool_calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})
    assert "17" in second.text
    assert count == second.usage.prompt_tokens
    assert second.usage.cached_tokens >= first.usage.prompt_tokens + first.usage.output_tokens - 2
