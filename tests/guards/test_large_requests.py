"""No request, and no reply, keeps the server or a worker from others for 0.2 s of CPU time."""

import base64
import json
import uuid

import grpc
import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from booster_core import InvalidRequest, ServerLimits
from support.gguf_edits import copy_gguf
from support.loop_plugin import DIMENSIONS
from support.plugins import install_plugin
from support.server import Server

LONGEST_STALL_MS = 200
USER = {"role": "user", "content": "a"}
TOO_LONG = "context"


@pytest.fixture(scope="module")
def watched(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    copy_gguf(tiny, folder / "wide.gguf", {"llama.pooling_type": 1})
    models = {"tiny": {"path": str(tiny)}, "wide": {"path": str(folder / "wide.gguf")}}
    pods = {name: {"model": name} for name in models}
    (config := folder / "config.yaml").write_text(json.dumps({"pods": pods, "models": models}))
    with pytest.MonkeyPatch.context() as patch:
        install_plugin(folder, patch, "watched", module="support.loop_plugin")
        server = Server("--config", config, "--backend", "watched", "--grpc-port", 0, home=folder)
    with server:
        yield server


def stalls_ms(watched):
    """The longest since the last call."""
    in_worker = watched.call("POST", "/tokenize", {"content": "longest stall?"})[1]["tokens"][0]
    return {"server": watched.call("GET", "/longest-stall")[1], "worker": in_worker}


@pytest.fixture(autouse=True)
def _stalls_nobody(watched):
    stalls_ms(watched)
    yield
    longest_ms = stalls_ms(watched)
    assert max(longest_ms.values()) < LONGEST_STALL_MS, longest_ms


def twice_if_it_stalls(watched, send):
    """Copying a reply of 32 MB takes 50 ms, but now and then five times that on a virtual machine.

    A stall that is the server's own fault comes again.
    """
    answer = send()
    return answer if max(stalls_ms(watched).values()) < LONGEST_STALL_MS else send()


def case(name, *values, long=True):
    return pytest.param(*values, id=name, marks=[pytest.mark.long] if long else [])


def tool(parameters, name="f"):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def enum_of(values):
    return {"type": "object", "properties": {"a": {"enum": values}}}


def chat(*messages, **fields):
    return {"model": "tiny", "messages": list(messages or [USER]), "max_tokens": 1, **fields}


def calling(*arguments):
    calls = [{"function": {"name": "f", "arguments": each}} for each in arguments]
    return {"role": "assistant", "tool_calls": calls}


def openai_history(turns):
    messages = [USER]
    for at in range(turns):
        function = {"name": "read", "arguments": json.dumps({"path": f"{at}.py", "line": at})}
        call = {"id": f"call_{at}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "a line\n" * 50})
    return chat(*messages)


def anthropic_history(turns):
    messages = [USER]
    for at in range(turns):
        use = {"type": "tool_use", "id": f"u{at}", "name": "read", "input": {"path": f"{at}.py"}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "a line\n" * 50}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": "Next."}, use]})
        messages.append({"role": "user", "content": [result]})
    return chat(*messages)


def responses_history(turns):
    items = [USER]
    for at in range(turns):
        items.append({"type": "function_call", "call_id": f"c{at}", "name": "f", "arguments": "{}"})
        items.append({"type": "function_call_output", "call_id": f"c{at}", "output": "a line\n"})
    return {"input": items}


def many_tools():
    text = {"type": "string", "description": "What this argument is for."}
    parameters = {"type": "object", "properties": {f"p{at}": text for at in range(30)}}
    return chat(tools=[tool(parameters, f"f{at}") for at in range(512)])


def image():
    url = "data:image/png;base64," + base64.b64encode(bytes(12_000_000)).decode()
    return chat({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})


def job(**fields):
    return {"id": str(uuid.uuid4()), "prompt": "a", "max_tokens": 1, **fields}


def biases(count):
    return dict.fromkeys(range(count), 1)


COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
VALUES = "--limit json_values"


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        case("ids", COMPLETIONS, lambda: {"prompt": [1] * 5_000_000}, VALUES, long=False),
        case("biases", CHAT, lambda: chat(logit_bias=biases(1_000_000)), VALUES),
        case("enum", CHAT, lambda: chat(tools=[tool(enum_of([1] * 5_000_000))]), VALUES),
        case("fractions", CHAT, lambda: chat(chat_template_kwargs={"a": [1e-300] * 10**5}), VALUES),
        case("digits", "/api/chat", lambda: chat(USER, calling({"a": [10**4000] * 100})), VALUES),
        case("strings", "/v1/messages", lambda: chat(stop_sequences=["é"] * 10**6), VALUES),
        case("keys", "/jobs", lambda: job(**dict.fromkeys(map(str, range(10**6)), "")), VALUES),
        case(
            "arguments",
            CHAT,
            lambda: chat(USER, calling('"', *[json.dumps([1] * 10**6)] * 4)),
            VALUES,
            long=False,
        ),
        case(
            "settings for each prompt",
            COMPLETIONS,
            lambda: {"prompt": ["a"] * 128, "logit_bias": biases(5000)},
            VALUES,
            long=False,
        ),
        case("calls", "/api/chat", lambda: chat(USER, calling(*[{}] * 30_000)), "tool calls"),
        case("options", "/api/chat", lambda: chat(options=biases(9000)), "at most", long=False),
        case("name", CHAT, lambda: chat(model="a b " * 4_000_000), "a name may", long=False),
        case(
            "keys with one hash",
            CHAT,
            lambda: chat(logit_bias={at * (2**61 - 1): 1 for at in range(10_000)}),
            "logit_bias",
            long=False,
        ),
        # Within the limits, each of these has very many faults.
        case(
            "unknown keys", "/jobs", lambda: job(**dict.fromkeys(map(str, range(230_000)), 1)), "0"
        ),
        case("metadata", "/v1/responses", lambda: {"metadata": biases(230_000)}, "metadata"),
        case("licenses", "/api/create", lambda: {"license": [1] * 10**6}, "license", long=False),
        # The server takes these, as clients do send them. The tiny model does not.
        case("token prompt", COMPLETIONS, lambda: {"prompt": [97] * 2**20}, TOO_LONG, long=False),
        case("history", CHAT, lambda: openai_history(6000), TOO_LONG, long=False),
        case("longest history", CHAT, lambda: openai_history(9999), TOO_LONG),
        case("Anthropic's history", "/v1/messages", lambda: anthropic_history(8000), TOO_LONG),
        case("history of items", "/v1/responses", lambda: responses_history(9999), TOO_LONG),
        case(
            "Ollama's history",
            "/api/chat",
            lambda: chat(*[USER] * 20_000, truncate=False),
            TOO_LONG,
        ),
        case("tools", CHAT, many_tools, TOO_LONG),
        case("image", CHAT, image, "image"),
        case("text", CHAT, lambda: chat(USER | {"content": "a b " * 4_000_000}), TOO_LONG),
        case("escapes", COMPLETIONS, lambda: {"prompt": '\\"' * 4_000_000}, TOO_LONG),
        case("a vocabulary's biases", "/jobs", lambda: job(logit_bias=biases(200_000)), "no token"),
        case("a long enum", CHAT, lambda: chat(tools=[tool(enum_of([1] * 10**6))]), TOO_LONG),
    ],
)
def test_a_large_body_is_read_or_refused(watched, path, body, words):
    status, _, answer = watched.fetch("POST", path, body())
    assert (status, words in answer.decode()) == (400, True), answer[:300]


@pytest.mark.parametrize(
    ("method", "data", "words"),
    [
        # Field 2 is `messages`, 12 `prompt_tokens`, and 5 `stops`.
        case("messages", "Chat", lambda: b"\x12\x00" * 8_000_000, "json_containers", long=False),
        case("ids", "Generate", lambda: b"\x62\x80\x80\x80\x07" + bytes(7 << 21), VALUES),
        case("strings", "Generate", lambda: b"\x2a\x00" * 8_000_000, VALUES),
        case(
            "biases",
            "Generate",
            lambda: pb.GenerateRequest(prompt="a", sampling={"logit_bias": biases(10**6)}),
            VALUES,
        ),
        case(
            "JSON in many fields",
            "Chat",
            lambda: pb.ChatRequest(
                tools=[{"name": "f", "parameters_json": json.dumps(enum_of([1] * 10**4))}] * 500
            ),
            VALUES,
            long=False,
        ),
        case(
            "token prompt",
            "Generate",
            lambda: pb.GenerateRequest(prompt_tokens=[97] * 2**20),
            TOO_LONG,
        ),
        case(
            "history",
            "Chat",
            lambda: pb.ChatRequest(messages=[{"role": "ROLE_USER", "content": "a"}] * 20_000),
            TOO_LONG,
        ),
    ],
)
def test_a_large_grpc_message_is_read_or_refused(watched, method, data, words):
    message = data()
    with grpc.insecure_channel(watched.grpc_address) as channel:
        call = channel.unary_unary(f"/booster.v1.InferenceService/{method}")
        with pytest.raises(grpc.RpcError) as caught:
            call(message if isinstance(message, bytes) else message.SerializeToString())
    assert words in caught.value.details()


@pytest.mark.parametrize(
    ("path", "key"),
    [
        case("Ollama", "/api/embed", "embeddings", long=False),
        case("OpenAI", "/v1/embeddings", "data"),
    ],
)
def test_the_most_embeddings_are_sent(watched, path, key):
    body = {"model": "wide", "input": ["a"] * 2048}
    status, _, answer = twice_if_it_stalls(watched, lambda: watched.fetch("POST", path, body))
    assert status == 200
    assert key.encode() in answer[:100]
    assert answer.count(b",") > 2048 * (DIMENSIONS - 1)


@pytest.mark.long
def test_the_most_embeddings_are_sent_over_grpc(watched):
    request = pb.EmbedRequest(model="wide", texts=["a"] * 2048)
    with Client(watched.grpc_address) as client:
        answer = twice_if_it_stalls(watched, lambda: client.embed(request))
    assert [len(each.values) for each in answer.embeddings] == [DIMENSIONS] * 2048


@pytest.mark.long
def test_inputs_that_fill_an_embedding_model_may_be_token_ids(watched):
    body = {"model": "wide", "input": [[97] * 512] * 2048, "own_token_ids": True, "dimensions": 1}
    assert len(watched.call("POST", "/v1/embeddings", body)[1]["data"]) == 2048


@pytest.mark.parametrize(
    ("body", "count"),
    [
        case("pieces", {"content": "ab" * 250_000, "with_pieces": True}, 500_000),
        case("ids", {"content": "😀" * 1_000_000}, 4_000_000),
    ],
)
def test_the_most_tokens_are_sent(watched, body, count):
    assert len(watched.call("POST", "/tokenize", body)[1]["tokens"]) == count


@pytest.mark.parametrize(
    ("path", "body", "word"),
    [
        case("chat", CHAT, chat(logprobs=True, top_logprobs=20), b'"logprob"'),
        case("completion", COMPLETIONS, {"prompt": "a", "logprobs": 20}, b":-"),
    ],
)
def test_many_logprobs_are_sent(watched, path, body, word):
    status, _, answer = watched.fetch("POST", path, body | {"n": 64, "max_tokens": 200})
    assert status == 200
    assert answer.count(word) >= 64 * 200 * 20


@pytest.mark.parametrize(("tokens", "status"), [case("within", 1900, 200), case("past", 4000, 400)])
def test_a_responses_logprobs_are_bounded(watched, tokens, status):
    body = {"model": "tiny", "input": "a", "top_logprobs": 20, "max_output_tokens": tokens}
    got, _, answer = watched.fetch("POST", "/v1/responses", body)
    assert (got, b"at most 40000 log probabilities" in answer) == (status, status == 400)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('{"a": [true, false, null], "b": ""}', 8),
        ("[1, -22, 333, 1234567890]", 2),
        ("[12345678901, 0.5, -1e-10]", 17),
        (r'["[1, 2, \"true\", {}]\\", "\\\"[["]', 3),
        # The blocks in which it is read end at every place in these escapes.
        (json.dumps(['\\"[' * 100_000, []]), 3),
    ],
    ids=["words", "integers", "other numbers", "strings", "blocks"],
)
def test_values_are_counted_as_the_limit_says(text, values):
    assert ServerLimits(json_values=values).parse_json(text) == json.loads(text)
    with pytest.raises(InvalidRequest, match=VALUES):
        ServerLimits(json_values=values - 1).parse_json(text)
