"""Every HTTP route of a real server, with requests that schemathesis makes from its description.

Few wholly random bodies would get past validation. So most cases are a working body with a few of
the generated fields, or with one awkward value somewhere inside.
"""

import copy
import json
import random
import re
from collections import Counter
from contextlib import suppress
from urllib.parse import quote

import hypothesis
import numpy as np
import pytest
import requests
import schemathesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode

from fuzz.harness import AWKWARD, SCALE, SEED
from support import random_transformers
from support.loopback import Handler, Site
from support.ollama_registry import Registry
from support.server import Server, wait_until

GENERATED = max(2, round(4 * SCALE))
"""For each route, both of requests that fit its schema and of those that do not."""
MIXED = max(24, round(30 * SCALE))
HANG_S = 120
ADMIN = {"x-api-key": "fuzzing-key-0123456789"}
VALUES = [
    *AWKWARD,
    *(0, 1, -1, 2, 259, 260, 2**31, 2**63, -(2**63) - 1, 10**400, 0.5, 1e-320, 1e308, -1e308),
    *(None, True, False, [], {}, [[]], [None], [{}], [""], [-1], {"": None}, {"type": []}),
    *("<s>", "</s>", "{{ 1 / 0 }}", "{{ .X", "(a|", "a{99999}", "data:", "data:;base64,AA", "1"),
    *({"$ref": "#"}, {"enum": []}, {"type": "string", "pattern": "("}, {"not": {}}),
]
LATE_REFUSAL = "the grammar cannot be followed further"
"""The one mistake in a request that shows only once its answer has begun."""
# These run a model, so an answer from them shows that a case got past validation.
WORKING = re.compile(
    r"POST .*/(completions?|responses|input_tokens|embeddings|rerank|(de)?tokenize|infill"
    r"|apply-template|messages|count_tokens|chat|generate|embed|jobs/?)"
)

HI = {"role": "user", "content": "Hi"}
SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer", "minimum": 0}, "b": {"enum": ["x", 1]}},
    "required": ["a"],
}
FUNCTION = {"name": "f", "description": "d", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
SAMPLING = {"temperature": 1, "top_k": 5, "seed": 1, "logit_bias": {"5": 1}, "stop": ["x"]}
# Deeper bodies than the description's examples, by the ends of their paths.
SAMPLES = {
    "/chat/completions": [
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
                {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}}]},
                {"role": "tool", "tool_call_id": "1", "content": "2"},
            ],
            "tools": TOOLS,
            "tool_choice": {"type": "function", "function": {"name": "f"}},
            "stream": True,
        },
        {"messages": [HI], "json_schema": SCHEMA, "n": 2, "logprobs": True, **SAMPLING},
    ],
    "/completions": [
        {"prompt": [[5, 6], [7]], "echo": True, "stream": True, **SAMPLING},
        {"prompt": "a", "suffix": "b", "logprobs": 2, "grammar": 'root ::= "a"+'},
        {"prompt": "a", "guided_regex": "a+", "sampler": "mirostat2", "sampler_options": {}},
        {"prompt": ["a", [5]], "echo": True, "logprobs": 1, "prompt_logprobs": 2, "max_tokens": 0},
    ],
    "/infill": [
        {
            "input_prefix": "a",
            "input_suffix": "b",
            "input_extra": [{"filename": "f", "text": "c"}],
            "samplers": ["top_k", "infill"],
            "response_fields": ["timings/prompt_n"],
            **{"n_indent": 1, "t_max_predict_ms": 1, "n_cmpl": 2, "n_probs": 1, **SAMPLING},
        }
    ],
    "/responses": [
        {
            "input": [
                HI,
                {"type": "reasoning", "summary": [{"text": "Hm"}]},
                {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "1", "output": "2"},
            ],
            "tools": [{"type": "function", **FUNCTION}],
            "tool_choice": {"type": "allowed_tools", "tools": [{"type": "function", "name": "f"}]},
            "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
            "stream": True,
        }
    ],
    "/v1/messages": [
        {
            "messages": [
                HI,
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]},
            ],
            "system": [{"type": "text", "text": "Be brief."}],
            "tools": [{"name": "f", "input_schema": SCHEMA}],
            "tool_choice": {"type": "any"},
            "stream": True,
        }
    ],
    "/api/chat": [{"messages": [HI], "tools": TOOLS, "format": SCHEMA, "options": SAMPLING}],
    "/api/generate": [
        {"prompt": "a", "context": [5], "logprobs": True, "options": {"mirostat": 2}}
    ],
    "/api/create": [
        {"model": "new", "template": "{{ .Prompt }}", "parameters": SAMPLING, "messages": [HI]}
    ],
    "/api/copy": [{"source": "tiny", "destination": "twin"}],
}
STORED = {
    "/v1/responses": {"input": "Hi"},
    "/responses": {"input": "Hi"},
    "/jobs": {"id": "stored", "prompt": "Hi"},
}


class Tripwire(Handler):
    """The server's proxy and its hub, so that it can reach no other machine."""

    def do_GET(self):
        self.server.site.asked.append(self.path)
        self.answer(403)

    do_CONNECT = do_HEAD = do_GET


def write_models(folder, patch):
    """One that generates and fills in the middle, one that embeds, and one that reranks."""
    tokens = [*random_transformers.TOKENS, "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    patch.setattr(random_transformers, "TOKENS", tokens)
    patch.setattr(random_transformers, "TOKEN_TYPES", [*random_transformers.TOKEN_TYPES, 3, 3, 3])
    small = {"width": 64, "hidden": 64, "heads": 1, "kv_heads": 1, "layers": 1}
    head = {"cls.output.weight": np.eye(2, 64, dtype=np.float32)}
    ranks = {"pooling_type": 4, "classifier.output_labels": ["yes", "no"]}
    kinds = {
        "tiny": {"keys": {"context_length": 2048}},
        "embedder": {"keys": {"pooling_type": 1}},
        "reranker": {"keys": ranks, "tensors": head},
    }
    return {
        name: random_transformers.write_transformer(
            folder / f"{name}.gguf", "qwen3", **small, **own
        )
        for name, own in kinds.items()
    }


@pytest.fixture(scope="module")
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory, registry):
    folder = tmp_path_factory.mktemp("fuzzed")
    with Site(Tripwire) as outside:
        outside.asked = []
        with pytest.MonkeyPatch.context() as patch:
            files = write_models(folder, patch)
            registry.publish("me/far:latest", model=files["tiny"].read_bytes())
            for name in ("http_proxy", "https_proxy", "all_proxy", "hf_endpoint", "no_proxy"):
                for spelling in name, name.upper():
                    patch.setenv(spelling, "127.0.0.1" if name == "no_proxy" else outside.url)
            config = {"models": {name: {"path": str(path)} for name, path in files.items()}}
            config["pods"] = {name: {"model": name} for name in files}
            (folder / "config.json").write_text(json.dumps(config))
            flags = ["--predict=4", "--threads=1", "--limit=choices=4", "--ignore"]
            server = Server(*flags, "--admin-key", ADMIN["x-api-key"], home=folder, cwd=folder)
        with server:
            yield server
        assert not outside.asked


@pytest.fixture(scope="module")
def api(fuzzed, tmp_path_factory):
    set_hypothesis_home_dir(tmp_path_factory.mktemp("hypothesis"))
    api = schemathesis.openapi.from_dict(fuzzed.call("GET", "/openapi.json", None, ADMIN)[1])
    api.config.update(base_url=fuzzed.url)
    api.config.generation.update(with_security_parameters=False)
    return api


@pytest.fixture
def send(fuzzed, registry):
    """Sends a case, and gives its status and what is wrong with the answer, if anything."""
    # A pull goes only to the stand-in, and a base is one that is there and cannot be deleted.
    pinned = {
        "/api/pull": {"model": f"{registry.host}/me/far", "insecure": True},
        "/pulls": {"model": f"ollama+http://{registry.host}/me/far"},
        "/api/create": {"from": "tiny"},
    }

    def send(case):
        if isinstance(case.body, dict) and (pins := pinned.get(case.path)):
            case.body = {k: v for k, v in case.body.items() if k.lower() not in pins} | pins
        elif case.path in pinned and not isinstance(case.body, list | int | float | None):
            case.body = []  # text or bytes could be sent as they are, and hold an object
        response = case.call(session=session, headers=ADMIN, timeout=HANG_S, allow_redirects=False)
        status, text = response.status_code, response.content.decode(errors="replace")
        if status >= 500 and (case.path, status) != ("/api/push", 501):
            return status, text
        # After its headers, a stream can only say that it failed.
        if status == 200 and case.method == "POST" and re.search(r'"error": ?[{"]', text):
            is_refusal = "internal" not in text if case.path in pinned else LATE_REFUSAL in text
            return status, None if is_refusal else text
        is_answer = status < 300 and response.content
        return status, misfit(case.operation, response) if is_answer else None

    with requests.Session() as session:
        session.trust_env = False
        yield send


def misfit(operation, response):
    """How an answer differs from its description. schemathesis's own check fails on tuples."""
    described = operation.definition.raw["responses"][str(response.status_code)]["content"]
    media_type = response.headers["content-type"][0].partition(";")[0]
    if not described.keys() & {media_type, "*/*"}:
        return f"{media_type} is not described"
    if schema := described.get(media_type, {}).get("schema"):
        schema = schema | {"components": operation.schema.raw_schema["components"]}
        return next(
            (e.message for e in Draft202012Validator(schema).iter_errors(response.json())), None
        )
    return None


def operations(api):
    return [result.ok() for result in api.get_all_operations()]


def example_of(operation):
    content = operation.definition.raw.get("requestBody", {}).get("content", {})
    return copy.deepcopy(content.get("application/json", {}).get("example"))


def samples_of(operation):
    return next((one for end, one in SAMPLES.items() if operation.path.endswith(end)), [])


def generated(operation, mode):
    cases = []

    @hypothesis.seed(f"{SEED} {operation.label} {mode.value}")
    @hypothesis.settings(
        max_examples=GENERATED,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        cases.append(case)

    collect()
    return cases


def places(node):
    """Each container inside it, with each of its keys."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mixed(rng, samples, fields, names):
    body = copy.deepcopy(rng.choice(samples))
    if fields and rng.random() < 0.5:
        body |= copy.deepcopy(dict(rng.choices(fields, k=rng.randint(1, 3))))
    elif rng.random() < 0.3:
        body[rng.choice(names)] = rng.choice(VALUES)
    else:
        node, key = rng.choice(list(places(body)))
        alike = [value for value in VALUES if type(value) is type(node[key])]
        node[key] = rng.choice(alike if rng.random() < 0.6 else VALUES)
    return body


def cases_of(operation, components, made, *, briefly):
    """`made` has the id of something that a POST to each path has stored."""
    rng, count = random.Random(f"{SEED} {operation.label}"), MIXED // 6 if briefly else MIXED
    cases = [] if briefly and operation.body else generated(operation, GenerationMode.POSITIVE)
    if not briefly and (operation.body or operation.query):
        with suppress(hypothesis.errors.Unsatisfiable):  # nothing breaks a schema that takes all
            cases += generated(operation, GenerationMode.NEGATIVE)
    if names := [parameter.name for parameter in operation.path_parameters]:
        texts = [text for text in AWKWARD if text != "\ud800" and text.strip("./")]
        for text in rng.choices(texts, k=count // 4 + 2):
            cases.append(operation.Case(path_parameters=dict.fromkeys(names, quote(text, safe=""))))
        for path in filter(operation.path.startswith, made):
            for case in cases[::2]:
                case.path_parameters = {"id": made[path]}
    yield from cases
    if example := example_of(operation):
        schema = operation.definition.raw["requestBody"]["content"]["application/json"]["schema"]
        schema = components["schemas"].get(schema.get("$ref", "").rpartition("/")[2], schema)
        fields = [pair for case in cases if type(case.body) is dict for pair in case.body.items()]
        fields = [(key, value) for key, value in fields if key in schema["properties"]]
        for _ in range(count):
            body = mixed(rng, [example, *samples_of(operation)], fields, [*schema["properties"]])
            yield operation.Case(body=fresh(body, example, rng), media_type="application/json")


def fresh(body, example, rng):
    """A job's id can be used once."""
    is_taken = "id" in example and body.get("id") == example["id"]
    return body | {"id": f"{rng.getrandbits(128):032x}"} if is_taken else body


def test_each_example_and_sample_works(api, send):
    rng = random.Random(0)
    for operation in operations(api):
        if (example := example_of(operation)) and WORKING.fullmatch(operation.label):
            for body in example, *samples_of(operation):
                case = operation.Case(body=fresh(body, example, rng), media_type="application/json")
                assert send(case) == (200, None), (operation.label, body)


@pytest.mark.timeout(300 * max(SCALE, 1))
def test_no_request_gets_a_500_hangs_or_crashes_a_worker(api, send, fuzzed, monkeypatch):
    # Hypothesis would mix in the constants of whatever modules other tests have imported.
    monkeypatch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)
    sent, answered, faults = Counter(), Counter(), []
    made = {path: fuzzed.call("POST", path, body, ADMIN)[1]["id"] for path, body in STORED.items()}
    seen = []
    for operation in operations(api):
        # A second path to one handler needs few cases, and so does a pull, which is pinned.
        briefly = operation.definition.raw in seen or operation.path == "/api/pull"
        seen.append(operation.definition.raw)
        for case in cases_of(operation, api.raw_schema["components"], made, briefly=briefly):
            status, fault = send(case)
            sent[operation.label] += 1
            answered[operation.label] += status == 200
            if fault:
                faults.append(
                    f"{case.method} {case.formatted_path} {case.body!a:.1500}: {fault[-400:]}"
                )
    working = list(filter(WORKING.fullmatch, sent))
    share = sum(answered[name] for name in working) / sum(sent[name] for name in working)
    print(f"{sent.total()} requests to {len(sent)} routes; of those for a model, {share:.0%} ran")
    assert not faults, "\n".join(faults)
    assert len(sent) == sum(map(len, api.raw_schema["paths"].values()))
    assert [name for name in working if sent[name] >= MIXED and not answered[name]] == []
    assert share > 0.3

    def pods():
        return fuzzed.call("GET", "/stats", None, ADMIN)[1]["pods"]

    wait_until(lambda: not any(pod["running"] or pod["waiting"] for pod in pods()))
    assert not any(pod["restarts"] for pod in pods())
    assert "Traceback" not in fuzzed.log, fuzzed.log[fuzzed.log.find("Traceback") :][:4000]
