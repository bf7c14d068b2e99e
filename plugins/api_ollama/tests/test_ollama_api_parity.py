"""The same requests go to Booster and to a real Ollama server."""

import hashlib
import json
from datetime import datetime

import pytest

FRANCE = "What is the capital of France?"
CHAT = {"model": "smol", "messages": [{"role": "user", "content": FRANCE}]}
GENERATE = {"model": "smol", "prompt": FRANCE}
END_TOKEN = 2
TIMES = {"created_at", "modified_at", "expires_at"}
DURATIONS = {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}


@pytest.fixture
def both(stand_in, real_ollama):
    """Sends one request to each server, and checks that status and content type agree."""

    def send(method, path, body=None, **more):
        ours, theirs = (
            api.request(method, path, json=body, **more) for api in (stand_in, real_ollama)
        )
        assert ours.status_code == theirs.status_code, (ours.text, theirs.text)
        if method != "HEAD":
            types = {r.headers.get("content-type", "").partition(";")[0] for r in (ours, theirs)}
            assert len(types) == 1
        return ours, theirs

    return send


def steady(fields, *unsteady):
    """The fields, with only a type in place of what differs from run to run."""
    result = dict(fields)
    result.pop("prompt_eval_cached_count", None)  # from a later release of Ollama
    if result.get("context", [])[-1:] == [END_TOKEN]:  # Ollama leaves the last turn open
        result["context"] = result["context"][:-1]
    for key in result.keys() & TIMES:
        assert datetime.fromisoformat(result[key]).tzinfo
    for key in result.keys() & {*TIMES, *DURATIONS, *unsteady}:
        assert result[key]
        result[key] = type(result[key])
    return result


def smol_in(response):
    return next(model for model in response.json()["models"] if model["name"] == "smol:latest")


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_the_greeting(both, method):
    ours, theirs = both(method, "/")
    assert ours.text == theirs.text


def test_the_version_is_one_that_codex_takes(both):
    ours, theirs = both("GET", "/api/version")
    assert ours.json().keys() == theirs.json().keys()
    assert [int(part) for part in ours.json()["version"].split(".")] >= [0, 13, 4]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("chat", CHAT),
        ("chat", CHAT | {"model": "smol:latest", "options": {"num_predict": 3}}),
        ("chat", CHAT | {"format": "", "tools": [], "think": False, "options": None}),
        ("chat", {"Model": "smol", "Messages": [{"Role": "USER", "Content": FRANCE}], "x": 1}),
        ("generate", GENERATE),
        ("generate", GENERATE | {"system": "Be brief.", "template": "", "images": []}),
        ("generate", {"model": "smol", "prompt": "1, 2, 3, 4,", "raw": True}),
        ("chat", {"model": "smol"}),
        ("generate", {"model": "smol", "prompt": "", "keep_alive": "10m"}),
    ],
)
def test_whole_answers(both, route, body):
    ours, theirs = both("POST", f"/api/{route}", body | {"stream": False})
    assert steady(ours.json()) == steady(theirs.json())


@pytest.mark.parametrize(("route", "body"), [("chat", CHAT), ("generate", GENERATE)])
def test_streams(both, route, body):
    ours, theirs = (
        [steady(json.loads(line)) for line in response.iter_lines()]
        for response in both("POST", f"/api/{route}", body)
    )
    assert ours == theirs


def test_a_stop_string(both):
    body = CHAT | {"stream": False, "options": {"stop": [" is"]}}
    ours, theirs = both("POST", "/api/chat", body)
    assert steady(ours.json()) == steady(theirs.json())


def test_a_context_continues_the_conversation(both, real_ollama):
    context = real_ollama.ask("generate", **GENERATE)["context"]
    body = {"model": "smol", "prompt": "And of Italy?", "context": context, "stream": False}
    ours, theirs = (response.json() for response in both("POST", "/api/generate", body))
    assert "Rome" in ours["response"]
    assert ours["response"] == theirs["response"]
    assert ours["context"][: len(context)] == context


def test_logprobs(both):
    body = CHAT | {"stream": False, "logprobs": True, "top_logprobs": 1}
    ours, theirs = (response.json()["logprobs"] for response in both("POST", "/api/chat", body))
    for our, their in zip(ours, theirs, strict=True):
        near = {"logprob": pytest.approx(their["logprob"], abs=0.15)}
        assert our == their | near | {"top_logprobs": [their["top_logprobs"][0] | near]}


def test_tags(both):
    ours, theirs = (steady(smol_in(r), "digest", "size") for r in both("GET", "/api/tags"))
    assert ours == theirs


def test_show(both):
    ours, theirs = (r.json() for r in both("POST", "/api/show", {"name": "smol"}))
    for fields in (ours, theirs):
        fields["parameters"] = sorted(fields["parameters"].splitlines())
        fields["model_info"] = {k: v for k, v in fields["model_info"].items() if v is not None}
    del ours["model_info"]["tokenizer.ggml.eos_token_ids"]  # Ollama leaves out every array
    ours["capabilities"].remove("tools")  # Ollama needs a template that knows them
    theirs["details"]["parent_model"] = ""
    assert steady(ours, "modelfile") == steady(theirs, "modelfile")


def test_ps(both):
    both("POST", "/api/generate", {"model": "smol"})
    ours, theirs = (steady(smol_in(r), "digest", "size") for r in both("GET", "/api/ps"))
    assert ours == theirs


def test_create_copy_and_delete(both):
    body = {"model": "made", "from": "smol", "system": "Be brief.", "license": ["One", "Two"]}
    body["messages"] = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]
    for response in both("POST", "/api/create", body):
        assert json.loads(response.text.splitlines()[-1]) == {"status": "success"}
    copied = both("POST", "/api/copy", {"source": "made", "destination": "me/copy:v1"})
    ours, theirs = (r.json() for r in both("POST", "/api/show", {"model": "me/copy:v1"}))
    for key in ("system", "license", "messages", "template"):
        assert ours[key] == theirs[key]
    for name in ("made", "me/copy:v1"):
        deleted = both("DELETE", "/api/delete", {"model": name})
    assert [(r.status_code, r.text) for r in (*copied, *deleted)] == [(200, "")] * 4


def test_blobs(both):
    path = f"/api/blobs/sha256:{hashlib.sha256(b'some bytes').hexdigest()}"
    steps = [("HEAD", None), ("POST", b"other"), ("POST", b"some bytes"), ("HEAD", None)]
    statuses = [both(method, path, content=content)[0].status_code for method, content in steps]
    assert statuses == [404, 400, 201, 200]
    assert both("POST", path, content=b"some bytes")[0].status_code == 200


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("chat", CHAT | {"model": "absent"}, 404),
        ("generate", GENERATE | {"model": "absent"}, 404),
        ("generate", {"model": "absent", "keep_alive": 0}, 404),
        ("show", {"model": "absent"}, 404),
        ("copy", {"source": "absent", "destination": "other"}, 404),
        ("delete", {"model": "absent"}, 404),
        ("chat", None, 400),
        ("chat", CHAT | {"model": "../smol"}, 400),
        ("chat", CHAT | {"messages": "Hello"}, 400),
        ("chat", CHAT | {"stream": "no"}, 400),
        ("chat", CHAT | {"keep_alive": "5 minutes"}, 400),
        ("chat", CHAT | {"keep_alive": True}, 400),
        ("chat", CHAT | {"top_logprobs": 21}, 400),
        ("chat", CHAT | {"think": True}, 400),
        ("chat", CHAT | {"tools": "f"}, 400),
        ("embed", {"model": "absent", "input": "Hello"}, 404),
        ("embed", {"model": "smol", "input": [1]}, 400),
        ("embeddings", {"model": "absent", "prompt": "Hello"}, 404),
        ("generate", GENERATE | {"raw": True, "system": "Be brief."}, 400),
        ("generate", GENERATE | {"context": ["a"]}, 400),
        ("generate", GENERATE | {"suffix": "end"}, 400),
        ("create", {"model": "no good", "from": "smol"}, 400),
        ("create", {"model": "made", "stream": False}, 400),
        ("copy", {"source": "smol", "destination": "../up"}, 400),
        ("delete", {"model": "../smol"}, 400),
        ("pull", {"model": "../up"}, 400),
        ("blobs/sha256:abc", None, 400),
    ],
)
def test_errors(both, route, body, status):
    for response in both("DELETE" if route == "delete" else "POST", f"/api/{route}", body):
        assert response.status_code == status
        assert list(response.json()) == ["error"]
        assert status != 404 or "not found" in response.json()["error"]


@pytest.mark.parametrize("route", ["generate", "chat"])
def test_unloading(both, route):
    ours, theirs = both("POST", f"/api/{route}", {"model": "smol", "keep_alive": 0})
    assert steady(ours.json()) == steady(theirs.json())
