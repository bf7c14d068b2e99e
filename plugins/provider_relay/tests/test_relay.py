"""A real server relays to another real one, and to a stand-in that fails in many ways."""

import base64
import json
import threading

import anthropic
import ollama
import openai
import pytest
import yaml

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from support.assets import picture
from support.loopback import Handler, Site
from support.server import Server, booster, free_port
from support.tiny_models import write_tiny_model

KEY, UPSTREAM_KEY = "the-clients-key-of-the-relay", "the-upstreams-own-key"
AUTH = {"authorization": f"Bearer {KEY}"}
CHAT = "/v1/chat/completions"
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
STOP = {"choices": [{"delta": {}, "finish_reason": "stop"}]}


def says(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


class StandIn(Handler):
    """Answers with the site's `script`: a status and a body, or chunks. None stalls a stream."""

    def do_POST(self):
        site = self.server.site
        site.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        site.headers = self.headers
        if isinstance(site.script, tuple):
            status, body = site.script
            self.answer(status, json.dumps(body).encode(), {"retry-after": 7, "location": "/"})
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for chunk in site.script:
            if chunk is None:
                self.rfile.read(1)  # until the relay hangs up
                site.hung_up.set()
                return
            self.wfile.write(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())


@pytest.fixture(scope="module")
def site():
    with Site(StandIn) as running:
        running.hung_up = threading.Event()
        yield running


def write_config(folder, **models):
    (path := folder / "config.yaml").write_text(
        yaml.dump({"providers": {"relay": {"models": models}}})
    )
    return path


@pytest.fixture(scope="module")
def relay(server, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("relay")
    (folder / "key").write_bytes(f"\ufeff{UPSTREAM_KEY}\r\n".encode())
    scripted = {"url": f"{site.url}/v1/", "key_file": str(folder / "key")}
    config = write_config(
        folder,
        Far={"url": f"{server.url}/v1", "model": "smollm2", "context": 2048},
        scripted=scripted | {"takes_images": True, "reasons": True},
        silent=scripted | {"timeout_s": 0.2},
        unreachable={"url": f"http://127.0.0.1:{free_port()}"},
        vectors=scripted | {"task": "embed"},
    )
    with Server("--config", config, "--api-key", KEY, home=folder) as running:
        yield running


def ask(relay, model="scripted", **more):
    return relay.call("POST", CHAT, {"model": model, "messages": FRANCE} | more, AUTH)


def test_a_relayed_model_answers_in_every_protocol(relay, server):
    greedy = {"messages": FRANCE, "temperature": 0, "max_tokens": 8}
    direct = server.call("POST", CHAT, greedy)[1]
    text, usage = direct["choices"][0]["message"]["content"], direct["usage"]
    assert "Paris" in text
    with openai.OpenAI(base_url=f"{relay.url}/v1", api_key=KEY) as client:
        answer = client.chat.completions.create(model="far", **greedy)
        assert (answer.model, answer.choices[0].message.content) == ("Far", text)
        assert answer.usage.total_tokens == usage["total_tokens"]
        fields = {"model": "far", "temperature": 0}
        assert (
            client.responses.create(input=FRANCE, max_output_tokens=8, **fields).output_text == text
        )
        assert client.models.retrieve("far").max_model_len == 2048
    counting = {"prompt": "1, 2, 3,", "max_tokens": 3} | fields
    assert "4" in relay.call("POST", "/v1/completions", counting, AUTH)[1]["choices"][0]["text"]
    with anthropic.Anthropic(base_url=relay.url, api_key=KEY) as client:
        fields = {"model": "far", "max_tokens": 8, "extra_body": {"temperature": 0}}
        with client.messages.stream(messages=FRANCE, **fields) as stream:
            assert stream.get_final_text() == text
        with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
            client.messages.create(messages=[{"role": "user", "content": "a " * 3000}], **fields)
    with ollama.Client(relay.url, headers=AUTH) as client:
        options = {"temperature": 0, "num_predict": 8}
        assert client.chat("far:latest", FRANCE, options=options).message.content == text
        assert client.generate("far", FRANCE[0]["content"], options=options).response == text
        assert "Far:latest" in [model.model for model in client.list().models]
        assert "completion" in client.show("far").capabilities
    with Client(relay.grpc_address, api_key=KEY) as client:
        messages = [pb.Message(role=pb.ROLE_USER, content=FRANCE[0]["content"])]
        sampling = pb.Sampling(temperature=0)
        answer = client.chat(
            pb.ChatRequest(model="far", messages=messages, max_tokens=8, sampling=sampling)
        )
        assert answer.choices[0].text == text


def test_keys_limits_and_metrics_are_this_servers(relay, site):
    site.script = [says(content="a\u2028b"), STOP, {"usage": {"completion_tokens": 1000}}]
    body = {"model": "scripted", "messages": FRANCE}
    assert relay.call("POST", CHAT, body)[0] == 401
    assert ask(relay, n=1000)[0] == 400
    trace = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "cookie": "a"}
    assert (
        relay.call("POST", CHAT, body, AUTH | trace)[1]["choices"][0]["message"]["content"]
        == "a\u2028b"
    )
    assert site.headers["authorization"] == f"Bearer {UPSTREAM_KEY}"
    assert (site.headers["traceparent"], site.headers["cookie"]) == (trace["traceparent"], None)
    assert 'booster_output_tokens_total{model="scripted"} 1000' in relay.metrics(AUTH)


def test_tools_reasoning_and_images_go_both_ways(relay, site):
    calls = [
        {"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"x"'}},
        {"index": 0, "function": {"arguments": ": 1}"}},
        {"index": 0, "id": "b", "function": {"name": "g"}},
    ]
    site.script = [says(reasoning="Hm."), *(says(tool_calls=[call]) for call in calls), STOP]
    image = base64.b64encode(picture("red")).decode()
    made = {"function": {"name": "f", "arguments": '{"on": tr'}}
    messages = [
        {"role": "user", "content": "Look", "images": [image]},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "content": "Done"},
    ]
    tools = [{"function": {"name": name}} for name in "fg"]
    body = {"model": "scripted", "messages": messages, "tools": tools, "think": "low"}
    message = relay.call("POST", "/api/chat", body | {"stream": False}, AUTH)[1]["message"]
    assert message["thinking"] == "Hm."
    assert [call["function"]["arguments"] for call in message["tool_calls"]] == [{"x": 1}, {}]
    question, answer, result = site.body["messages"]
    assert question["content"][0]["image_url"]["url"] == f"data:image/png;base64,{image}"
    (call,) = answer["tool_calls"]
    assert (call["id"], call["function"]["arguments"]) == (result["tool_call_id"], "{}")
    assert (site.body["reasoning_effort"], len(site.body["tools"])) == ("low", 2)


def test_vectors_are_relayed_in_order_cut_and_normalized(relay, site):
    rows = [{"index": 1, "embedding": [0, 2, 9]}, {"index": 0, "embedding": [3, 4, 9]}]
    site.script = (200, {"data": rows, "usage": {"prompt_tokens": 2}})
    _, answer = relay.call("POST", "/v1/embeddings", {"input": ["a", "b"], "dimensions": 2}, AUTH)
    vectors = [value for row in answer["data"] for value in row["embedding"]]
    assert (answer["model"], vectors) == ("vectors", pytest.approx([0.6, 0.8, 0, 1]))


LEAK = {"error": {"message": f"no, {UPSTREAM_KEY}"}}


@pytest.mark.parametrize(
    ("model", "script", "status", "words"),
    [
        ("scripted", (400, LEAK), 400, "refused the request: no, REDACTED"),
        ("scripted", (401, LEAK), 503, "status 401"),
        ("scripted", (307, []), 503, "status 307"),
        ("scripted", (429, {}), 429, "busy"),
        ("scripted", (200, {"no": "stream"}), 503, "did not answer in full"),
        ("scripted", [says(content="cut off")], 503, "did not answer in full"),
        ("scripted", [says(content="a"), LEAK], 503, "failed: no, REDACTED"),
        ("scripted", [["nonsense"]], 503, "did not answer in full"),
        ("silent", [None], 503, "did not answer in time"),
        ("unreachable", [], 503, "cannot be reached"),
    ],
)
def test_an_upstreams_failure_is_that_requests_error(relay, site, model, script, status, words):
    site.script = script
    got, answer = ask(relay, model)
    assert (got, words in answer["error"]["message"]) == (status, True), answer
    assert UPSTREAM_KEY not in relay.log
    assert relay.call("GET", "/health/ready")[0] == 200


@pytest.mark.parametrize(
    ("more", "param"),
    [
        ({"logprobs": True}, "top_logprobs"),
        ({"guided_regex": "a"}, "guided_regex"),
        ({"processor_options": {"model": "other"}}, "processor_options"),
        ({"model": "vectors"}, "model"),
        (
            {
                "messages": [
                    {
                        "role": "user",
                        "content": [{"type": "image_url", "image_url": "http://localhost/a"}],
                    }
                ]
            },
            "messages.0.content.0.image_url",
        ),
    ],
)
def test_what_cannot_be_relayed_is_refused(relay, more, param):
    status, answer = ask(relay, **more)
    assert (status, answer["error"]["param"]) == (400, param)


def test_only_a_whole_name_leaves_the_machine_and_has_no_tokenizer(relay):
    assert ask(relay, "scr")[0] == 404
    status, answer = relay.call("POST", "/tokenize", {"model": "far", "content": "a"}, AUTH)
    assert (status, "served by relay" in answer["error"]["message"]) == (400, True)


def start_stalled_stream(relay, site, headers):
    site.script = [says(content="a"), None]
    site.hung_up.clear()
    body = {"model": "scripted", "messages": FRANCE, "stream": True}
    connection = relay.send("POST", CHAT, body, headers)
    return connection, connection.getresponse()


def test_a_hang_up_reaches_the_upstream(relay, site):
    connection, response = start_stalled_stream(relay, site, AUTH)
    response.close()
    connection.close()
    assert site.hung_up.wait(30)


def test_beside_a_local_model_the_default_stays_here_and_shutdown_ends_a_stream(site, tmp_path):
    tiny = write_tiny_model(tmp_path / "tiny.gguf")
    config = write_config(tmp_path, scripted={"url": site.url})
    with Server("--config", config, "--model", tiny, "--limit", "drain_s=0") as relay:
        site.body = None
        answer = relay.call("POST", "/v1/completions", {"prompt": "a", "max_tokens": 1})[1]
        assert (answer["model"], site.body) == ("tiny", None)
        connection, response = start_stalled_stream(relay, site, {})
        relay.process.terminate()
        assert b"the server is shutting down" in response.read()
        connection.close()


@pytest.mark.parametrize(
    ("upstream", "words"),
    [
        ({"url": "localhost:8000"}, "models.a.url"),
        ({"url": "http://me:word@localhost"}, "put the key in key_file"),
        ({"url": "http://localhost", "key_file": "lost"}, "lost cannot be read"),
    ],
)
def test_a_faulty_upstream_stops_the_start(tmp_path, upstream, words):
    result = booster("serve", "--port", 0, "--config", write_config(tmp_path, a=upstream))
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr
