"""Whatever tokens a model prefers, its answer comes apart into reasoning, text and valid calls."""

import json
import random
from functools import cache

import jsonschema
import numpy as np
import pytest

from booster_core import Answer, BoosterError, InvalidRequest, Tool, Vocabulary
from booster_core._contracts.prefix_store import Origin
from booster_core._worker.generation import Generation
from booster_prompt_chat_template.known import SYNTAXES
from fuzz.harness import fuzz, mutate
from support.real_templates import controls as controls_of
from support.real_templates import end_tokens, written_turn
from support.scripted import Scripted, template

# For each syntax: a real template, its control tokens, and how a call is written.
FAMILIES = {
    "hermes": (
        "Qwen-Qwen3-0.6B",
        [],
        '<tool_call>\n{"name": "NAME", "arguments": BODY}\n</tool_call>\n',
    ),
    "qwen3_coder": (
        "Qwen3-Coder",
        [],
        "<tool_call>\n<function=NAME>\nBODY</function>\n</tool_call>\n",
    ),
    "llama3": (
        "meta-llama-Llama-3.1-8B-Instruct",
        ["<|python_tag|>"],
        '{"name": "NAME", "parameters": BODY}',
    ),
    "mistral": (
        "mistralai-Ministral-3-14B-Reasoning-2512",
        ["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"],
        "[TOOL_CALLS]NAME[ARGS]BODY",
    ),
    "mistral_nemo": (
        "mistralai-Mistral-Nemo-Instruct-2407",
        ["[TOOL_CALLS]"],
        '[TOOL_CALLS][{"name": "NAME", "arguments": BODY}]',
    ),
    "generic": ("google-gemma-2-2b-it", [], "Tool call: NAME BODY\n"),
}
# One template for each other way of writing arguments or framing a turn.
LEARNED = ["google-gemma-4-31B-it", "openai-gpt-oss-120b", "GLM-4.7-Flash", "LFM2.5-8B-A1B"]
LEARNED += ["deepseek-ai-DeepSeek-V4", "Kimi-K3", "MiniMax-M3", "openbmb-MiniCPM5-1B"]
MARKS = ["<think>", "</think>", "[THINK]", "[/THINK]", "<tool_call>", "</tool_call>", "[ARGS]"]
MARKS += ["[TOOL_CALLS]", "<|python_tag|>", "</parameter>", "\n</parameter>\n", "<parameter=x>\n"]
MARKS += [
    "</function>",
    "<function=f>",
    '"}',
    "\\",
    '\\"',
    "\\u00e9",
    "\\ud800",
    "🙂",
    "\n\n",
    "END",
]
TEXTS = ["", "a", "null", "5", ' "b" } \\ {\n', "Привет 🙂", "<tool_call>", "</parameter", "[ARGS]"]
MEMBERS = [
    *(({"type": "string"}, text) for text in TEXTS),
    *(({}, value) for value in ("a", 1.5, {"a": [None, "}"]}, "1e999")),
    ({"type": "integer", "maximum": 9}, 3),
    ({"type": "boolean"}, True),
    ({"enum": ["°C", "°CC", ""]}, "°C"),
    ({"type": ["string", "null"]}, None),
    ({"type": ["string", "number", "array"]}, [1]),
    ({"type": "string", "minLength": 2, "maxLength": 20}, "a\nb"),
    ({"type": "string", "pattern": "^[a-z\\n]+$"}, "ab"),
    ({"type": "string"}, "it's, 'a', (\"b\") \\"),
    ({"type": "object", "properties": {"a": {"type": "integer"}, "b": {}}}, {"b": [], "a": 1}),
    ({"type": "array", "items": {"type": "string"}}, ["</parameter>", "}"]),
]


def written(syntax, name, arguments):
    if syntax in LEARNED:
        return written_turn(syntax, reasoning="Hm.", calls=[(name, arguments)]) or ""
    text = json.dumps(arguments, ensure_ascii=False)
    if syntax == "qwen3_coder":
        bare = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
        text = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in bare.items())
    return FAMILIES[syntax][2].replace("NAME", name).replace("BODY", text)


@cache
def model(syntax):
    """Its tokens are all bytes, and slices that cut anywhere through markers and characters."""
    source, controls, _ = FAMILIES.get(syntax) or (syntax, controls_of(syntax), None)
    rng, slices = random.Random(0), set()
    calls = [written(syntax, "f", {"x": value}) for _, value in MEMBERS]
    for _ in range(600):
        text = "".join(rng.choices([*MARKS, *TEXTS, *calls], k=3)).encode()
        at = rng.randrange(len(text) + 1)
        slices.add(text[at : at + rng.choice([2, 3, 5, 9, 20])])
    slices = {s for s in slices if len(s) > 1 and not any(c.encode() in s for c in controls)}
    ends = ["<|endoftext|>", *(end for end in end_tokens(source) if end in template(source))]
    special = list(map(str.encode, [*ends, *controls]))
    pieces = [*special, *(bytes([byte]) for byte in range(256)), *sorted(slices)]
    ids = {piece: token for token, piece in enumerate(pieces)}

    def encode(text):
        data, tokens, at = text.encode(), [], 0
        while at < len(data):
            size = next(
                n for n in range(min(32, len(data) - at), 0, -1) if data[at : at + n] in ids
            )
            tokens.append(ids[data[at : at + size]])
            at += size
        return tokens

    vocabulary = Vocabulary(
        pieces=pieces,
        encode=encode,
        end_tokens=frozenset(range(len(ends))),
        control_tokens=frozenset(range(len(special))),
    )
    return Scripted(vocabulary, template(source)), ids


def make(syntax, rng):
    tools, calls = [], []
    for name in rng.sample(["f", "f.g", "é f"], rng.randint(1, 2)):
        members = dict(zip(["x", 'y"', "é"], rng.sample(MEMBERS, rng.randrange(4)), strict=False))
        schema = {"properties": {key: each[0] for key, each in members.items()}}
        schema = rng.choice([schema, {**schema, "required": [*members]}, {"type": "object"}])
        tools.append({"name": name, "parameters": schema})
        calls.append(written(syntax, name, {key: each[1] for key, each in members.items()}))
    tags = ("[THINK]", "[/THINK]") if syntax == "mistral" else ("<think>", "</think>")
    thought = f"{tags[0]}\n{rng.choice(TEXTS)}\n{tags[1]}{rng.choice(['', chr(10) * 2])}"
    script = rng.choice(["", thought]) + rng.choice(["", "", *TEXTS]) + "".join(calls)
    marks = MARKS
    if syntax in LEARNED:
        answer = written_turn(syntax, text=rng.choice(TEXTS), reasoning="Hm.")
        script, marks = rng.choice([*calls, *calls, answer]), MARKS + controls_of(syntax)
    script = mutate(rng, script, marks) if rng.random() < 0.6 else script
    options = {
        "tool_choice": rng.choice(["required", "required", "none"]),
        "parallel_tool_calls": False,
        "stop": rng.sample(["END", "\n\n", "<", "🙂", "<tool_call>", "é"], 2),
        "constraint": rng.choice([{"json_schema": {}}, {"choice": ["a", "<tool", '{"name']}]),
        "max_reasoning_tokens": rng.randint(1, 9),
        "max_tokens": rng.randint(1, 60),
        "logprobs": 0,
    }
    fields = {name: value for name, value in options.items() if rng.random() < 0.2}
    return (
        syntax,
        script,
        {"tools": tools, "max_tokens": 250, "reasoning_effort": "high", **fields},
        rng.random(),
    )


def generate(syntax, script, fields, seed):
    """The model follows the script in tokens of any length, and strays where it is overruled."""
    scripted, ids = model(syntax)
    plan, events, pieces = scripted.plan(**fields), [], scripted.vocabulary.pieces
    job = Generation(0, Origin(), plan, 0, events.append)
    rng = np.random.default_rng(int(seed * 2**32))
    job.start(0)
    left, seen, goes_on = script.encode(errors="surrogatepass"), len(job.tokens), True
    while goes_on:
        logits = rng.random(len(pieces), np.float32)
        logits[0] = 1.5
        logits[ids[rng.choice([b'"', b"}", b"\n", b"]"])]] += 0.3  # so that calls end
        if rng.random() > 0.005:
            logits[[ids[left[:n]] for n in range(1, 33) if left[:n] in ids]] += 2
        goes_on = job._advance(logits)  # `advance` would word a crash as the sampler's
        fresh, seen = b"".join(pieces[token] for token in job.tokens[seen:]), len(job.tokens)
        at = left.find(fresh, 0, len(fresh) + 12)
        left = left[at + len(fresh) :] if at >= 0 else left[rng.integers(2) :]
    return Answer.gather(events).choices[0]


def check(case):
    try:
        choice = generate(*case)
    except InvalidRequest:
        raise
    except BoosterError as error:
        raise AssertionError(error) from error
    fields = case[2]
    (choice.text + choice.reasoning).encode()
    if "constraint" not in fields:
        assert not any(stop in choice.text for stop in fields.get("stop", ()))
    assert len(choice.tool_calls) <= (32 if fields.get("parallel_tool_calls", True) else 1)
    if choice.reason == "stop":
        assert not choice.tool_calls
        assert fields.get("tool_choice") != "required"
    schemas = {tool["name"]: Tool(**tool).parameters for tool in fields["tools"]}
    for call in choice.tool_calls[: -1 if choice.reason == "length" else None]:
        jsonschema.Draft202012Validator(schemas[call.name]).validate(json.loads(call.arguments))
    return choice.reason == "tool_calls"


@pytest.mark.parametrize("syntax", [*SYNTAXES, "generic", *LEARNED])
def test_answers(syntax):
    model(syntax)
    fuzz(lambda rng: make(syntax, rng), check, cases=25, accepted=0.2)
