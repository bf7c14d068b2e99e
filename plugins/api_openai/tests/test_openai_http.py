"""What other clients send, and bad input."""

import json
from contextlib import closing

import pytest

from support.server import Server
from support.tiny_models import write_tiny_model

CHAT = "/v1/chat/completions"
HI = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}


def refusal(server, body, path=CHAT, status=400, method="POST", headers=None):
    got, answer = server.call(method, path, body, headers)
    assert got == status, answer
    assert set(answer["error"]) == {"message", "type", "param", "code"}
    return answer["error"]


@pytest.mark.parametrize("path", [CHAT, "/chat/completions"])
def test_the_smallest_request_works_with_and_without_v1(server, path):
    status, answer = server.call("POST", path, HI | {"temperature": 0.8, "top_p": 0.95})
    assert (status, answer["usage"]["completion_tokens"]) == (200, 1)


@pytest.mark.parametrize(
    "more",
    [
        {"model": ""},
        {"model": "default"},
        dict.fromkeys(["model", "stop", "n", "tools", "stream", "stream_options", "seed"]),
        {"tools": [], "tool_choice": "none", "response_format": {"type": "text"}, "user": "u"},
        {"temperature": "0.5", "stop": "", "top_k": -1, "repeat_penalty": 1.1},
    ],
)
def test_habits_of_clients_are_accepted(server, more):
    assert server.call("POST", CHAT, HI | more)[0] == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"},
    ],
)
def test_the_body_is_read_under_the_headers_of_curl_and_java(server, headers):
    assert server.call("POST", CHAT, HI, headers)[0] == 200


def test_a_body_from_a_windows_file_is_read(server):
    assert server.call("POST", CHAT, json.dumps(HI).encode("utf-8-sig"))[0] == 200


def test_a_stream_ends_with_done(server):
    with closing(server.send("POST", CHAT, HI | {"stream": True})) as connection:
        response = connection.getresponse()
        assert response.headers["content-type"].startswith("text/event-stream")
        assert response.read().endswith(b"}\n\ndata: [DONE]\n\n")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "no body"),
        (b'{"messages": [', "not valid JSON"),
        (b"[1]", "JSON object"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (b'{"messages": "\\ud83d"}', "not valid JSON"),
        (b"[" * 100_000, "nested more than 128 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_is_a_400(server, body, message):
    assert message in refusal(server, body)["message"]


def content(value):
    return {"messages": [{"role": "user", "content": value}]}


@pytest.mark.parametrize(
    ("more", "param", "message"),
    [
        ({"temperature": 3}, "temperature", "less than or equal to 2, not 3"),
        ({"top_p": True}, "top_p", "should be a number"),
        ({"repeat_penalty": 0}, "repeat_penalty", "greater than"),
        ({"max_tokens": 0}, "max_tokens", "greater than"),
        ({"max_completion_tokens": 1.5}, "max_completion_tokens", "integer"),
        ({"n": 1000}, "n", "128"),
        ({"stop": ["x"] * 100}, "stop", "at most 64"),
        ({"stop": 5}, "stop", "should be a list"),
        ({"logit_bias": {"999999": 1}}, "logit_bias", "no token 999999"),
        ({"logit_bias": {"cat": 1}}, "logit_bias.cat", "integer"),
        ({"logprobs": True, "top_logprobs": 21}, "top_logprobs", "20"),
        ({"top_logprobs": 2}, "top_logprobs", "needs logprobs"),
        ({"sampler": "janos"}, "sampler", "installed: standard"),
        ({"temprature": 1}, "temprature", "did you mean 'temperature'"),
        ({"modalities": ["audio"]}, "modalities", "not supported"),
        ({"messages": None}, "messages", "is required"),
        ({"messages": []}, "messages", "may not be empty"),
        ({"messages": ["Hi"]}, "messages.0", "should be an object"),
        ({"messages": [{"role": "robot", "content": "x"}]}, "messages.0.role", "not 'robot'"),
        (content(None), "messages.0.content", "is required"),
        (content([{"type": "file"}]), "messages.0.content.0", "only text"),
        ({"guided_json": "[]" * 500_001}, "guided_json", "json_containers"),
        ({"guided_json": "[" * 129 + "]" * 129}, "guided_json", "json_depth"),
        (content("word " * 200_000), "messages", "context of 2048"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_is_named_before_any_stream(server, more, param, message):
    error = refusal(server, HI | {"stream": True} | more)
    assert error["param"] == param
    assert message in error["message"]
    assert "sampling." not in error["message"]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"prompt": [1, -5]}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"prompt": 5}, "prompt"),
        ({"prompt": ["a"] * 200}, "prompt"),
        ({"prompt": "a", "suffix": "b"}, "suffix"),
        ({"prompt": "a", "best_of": 3}, "best_of"),
        ({"prompt": "a", "suffix": "b", "echo": True, "logprobs": 0}, "echo"),
    ],
)
def test_a_bad_completion_is_refused(server, body, param):
    assert refusal(server, body, "/v1/completions")["param"] == param


def test_a_body_past_the_limit_is_refused_unread(server):
    error = refusal(server, b"", status=413, headers={"Content-Length": str(2**30)})
    assert "16 MiB" in error["message"]


def test_wrong_paths_and_methods_have_the_same_shape(server):
    assert CHAT in refusal(server, HI, "/v1/chat", 404)["message"]
    assert "POST" in refusal(server, None, CHAT, 405, "GET")["message"]


@pytest.mark.parametrize("origin", ["https://other.example", "null"])
def test_a_foreign_web_page_gets_403(server, origin):
    assert (
        "--allow-origin" in refusal(server, HI, status=403, headers={"Origin": origin})["message"]
    )


def test_the_servers_own_origin_is_allowed(server):
    assert server.call("POST", CHAT, HI, {"Origin": server.url})[0] == 200


def test_an_allowed_origin_can_read_the_answer(tmp_path):
    page = "https://app.example"
    with (
        Server("--model", write_tiny_model(tmp_path / "m.gguf"), "--allow-origin", page) as server,
        closing(server.send("POST", CHAT, HI, {"Origin": page})) as connection,
    ):
        response = connection.getresponse()
        assert (response.status, response.headers["access-control-allow-origin"]) == (200, page)


def test_a_conversation_that_the_template_refuses_is_a_400(tmp_path):
    template = "{{ raise_exception('roles must alternate') }}"
    with Server("--model", write_tiny_model(tmp_path / "m.gguf", template=template)) as server:
        assert "roles must alternate" in refusal(server, HI | {"stream": True})["message"]
        assert server.call("POST", "/completions", {"prompt": "a", "max_tokens": 1})[0] == 200
