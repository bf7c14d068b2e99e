"""Each method on real models, through the Python clients and other people's."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from booster_api_grpc import _replies as replies
from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import AsyncClient, Client
from booster_core import Reasoning, Text, ToolCallPart
from support.assets import picture
from support.server import booster

PLUGIN = Path(__file__).parents[1]
QUESTION = "What is the capital of France?"
GREEDY = {"temperature": 0}
SURE = 7  # tokens of its answer; the next is a near-tie, which a cached prompt can tip
WEATHER = pb.Tool(
    name="weather",
    parameters_json='{"properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}',
)


def chat(content=QUESTION, **fields):
    messages = [pb.Message(role=pb.ROLE_USER, content=content)]
    return pb.ChatRequest(
        **{"messages": messages, "sampling": GREEDY, "max_tokens": SURE, **fields}
    )


def over_http(server, **fields):
    body = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": SURE, **GREEDY}
    return server.call("POST", "/v1/chat/completions", body | fields)[1]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_greedy_chat_is_the_same_as_over_http(client, server):
    expected = over_http(server)
    answer, events = client.chat(chat()), list(client.stream_chat(chat()))
    assert "Paris" in answer.choices[0].text
    assert answer.choices[0].text == expected["choices"][0]["message"]["content"]
    assert "".join(event.text.text for event in events) == answer.choices[0].text
    assert events[0].started.prompt_tokens == expected["usage"]["prompt_tokens"]
    for usage in (answer.usage, events[-1].finished.usage):
        assert usage.output_tokens == expected["usage"]["completion_tokens"]


def test_generate_takes_text_or_tokens_and_names_its_stop(client):
    tokens = client.tokenize(pb.TokenizeRequest(text="1, 2, 3,")).tokens
    assert client.detokenize(pb.DetokenizeRequest(tokens=tokens)).text == "1, 2, 3,"
    fields = {"sampling": GREEDY, "stops": [" 6"], "max_tokens": 20}
    (choice,) = client.generate(pb.GenerateRequest(prompt="1, 2, 3,", **fields)).choices
    assert (choice.text, choice.stop) == (" 4, 5,", " 6")
    assert choice.finish_reason == pb.FINISH_REASON_STOP
    events = client.stream_generate(pb.GenerateRequest(prompt_tokens=tokens, **fields))
    assert "".join(event.text.text for event in events) == choice.text


def test_zero_is_not_unset(client):
    assert not client.chat(chat(max_tokens=2)).choices[0].logprobs
    (choice,) = client.chat(chat(max_tokens=2, top_logprobs=0)).choices
    assert b"".join(each.piece for each in choice.logprobs).decode() == choice.text
    assert choice.finish_reason == pb.FINISH_REASON_LENGTH


def test_each_streamed_choice_has_its_logprobs_and_its_end(client):
    events = list(client.stream_chat(chat(max_tokens=4, choice_count=2, top_logprobs=3)))
    for choice in (0, 1):
        own = [event for event in events if event.choice == choice]
        assert [len(p.alternatives) for event in own for p in event.text.logprobs] == [3] * 4
        assert own[-1].finished.usage.output_tokens == 4


def test_a_schema_keeps_the_order_of_its_properties(client):
    names = ["z", "a", "m", "b"]
    schema = {"properties": {name: {"type": "boolean"} for name in names}, "required": names}
    constraint = {"json_schema": json.dumps(schema | {"type": "object"})}
    answer = client.chat(chat(constraint=constraint, max_tokens=60))
    assert list(json.loads(answer.choices[0].text))[:4] == names


def test_a_choice_and_a_bias_are_honoured(client):
    assert client.chat(chat(constraint={"choice": {"texts": ["Oslo"]}})).choices[0].text == "Oslo"
    (token,) = client.tokenize(pb.TokenizeRequest(text="q")).tokens
    biased = chat(sampling={"logit_bias": {token: 100}, **GREEDY}, max_tokens=2)
    assert client.chat(biased).choices[0].text == "qq"


def test_a_tool_is_called_and_its_result_taken(client):
    request = chat("Weather in Oslo?", tools=[WEATHER], max_tokens=60, parallel_tool_calls=False)
    request.tool_choice = pb.TOOL_CHOICE_REQUIRED
    (choice,) = client.chat(request).choices
    (call,) = choice.tool_calls
    assert choice.finish_reason == pb.FINISH_REASON_TOOL_CALLS
    assert json.loads(call.arguments_json)["city"] in ("Oslo", "Rome")
    streamed = "".join(event.tool_call.arguments_json for event in client.stream_chat(request))
    assert streamed == call.arguments_json
    request.messages.add(role=pb.ROLE_ASSISTANT, tool_calls=[call])
    request.messages.add(role=pb.ROLE_TOOL, content="Snow", tool_call_id=call.id)
    request.tool_choice, request.max_tokens = pb.TOOL_CHOICE_NONE, 3
    assert client.chat(request).choices[0].text


def test_only_pieces_of_one_kind_choice_and_call_are_joined():
    def part(index, arguments):
        return ToolCallPart(choice=0, index=index, id="i", name="n", arguments=arguments)

    batch = [Reasoning(choice=0, text="a"), Text(choice=1, text="x"), Reasoning(choice=0, text="b")]
    batch += [Text(choice=0, text="c"), part(0, "{"), part(0, "}"), part(1, "[")]
    assert [
        (event.choice, event.reasoning.text, event.text.text, event.tool_call.arguments_json)
        for event in replies.events(batch)
    ] == [
        (0, "ab", "", ""),
        (1, "", "x", ""),
        (0, "", "c", ""),
        (0, "", "", "{}"),
        (0, "", "", "["),
    ]


def test_models_are_listed_and_described(client):
    model = client.list_models(pb.ListModelsRequest()).models[0]
    assert (model.name, model.task, model.context) == ("smollm2", pb.TASK_GENERATE, 2048)
    assert model.loaded.sequences
    assert not model.loaded.HasField("expires_s")
    described = client.describe_model(pb.DescribeModelRequest(model="smollm2"))
    assert described.model == model
    assert json.loads(described.metadata_json)["general.architecture"] == "llama"


def test_embeddings_are_the_same_as_over_http(specialists, minilm):
    texts = ["A cat.", "A dog."]
    body = {"model": "minilm", "input": texts}
    expected = specialists.call("POST", "/v1/embeddings", body)[1]["data"]
    with Client(specialists.grpc_address) as client:
        found = client.embed(pb.EmbedRequest(model="minilm", texts=texts)).embeddings
        tokens = client.tokenize(pb.TokenizeRequest(model="minilm", text=texts[0])).tokens
        found.extend(client.embed(pb.EmbedRequest(token_lists=[{"tokens": tokens}])).embeddings)
    for ours, theirs in zip(found, [*expected, expected[0]], strict=True):
        assert list(ours.values) == pytest.approx(theirs["embedding"], abs=2e-3)


def test_documents_are_scored_in_their_order(specialists, reranker):
    request = pb.RerankRequest(query=QUESTION, documents=["Cats purr.", "It is Paris."])
    with Client(specialists.grpc_address) as client:
        cats, paris = client.rerank(request).scores
    assert cats < paris


@pytest.mark.long
def test_an_image_is_seen(specialists, smolvlm):
    request = chat("What colour is this?", model="smolvlm", max_tokens=12)
    request.messages[0].images.add(data=picture("red"))
    with Client(specialists.grpc_address) as client:
        assert "red" in client.chat(request).choices[0].text.lower()


def test_the_async_client_gets_answers_and_errors(server):
    async def ask():
        async with AsyncClient(server.grpc_address) as client:
            streamed = "".join([event.text.text async for event in client.stream_chat(chat())])
            assert streamed == (await client.chat(chat())).choices[0].text
            with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
                await client.chat(chat(model="nope"))
            return streamed

    assert "Paris" in asyncio.run(ask())


@pytest.mark.parametrize(
    ("ours", "theirs", "status"),
    [
        ({"model": "nope"}, {"model": "nope"}, "NOT_FOUND"),
        (
            {"content": "a " * 3000},
            {"messages": [{"role": "user", "content": "a " * 3000}]},
            "INVALID_ARGUMENT",
        ),
        ({"sampling": {"sampler": "nope"}}, {"sampler": "nope"}, "INVALID_ARGUMENT"),
        ({"sampling": {"temperature": 9}}, {"temperature": 9.0}, "INVALID_ARGUMENT"),
    ],
)
def test_refusals_have_the_words_of_http(client, server, failure, ours, theirs, status):
    expected = over_http(server, **theirs)["error"]["message"]
    for method in (client.chat, client.stream_chat):
        code, message = failure(method, chat(**ours))
        assert (code, message.removeprefix("sampling.")) == (status, expected)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": []}, "messages: may not be empty"),
        ({"messages": [{"content": "a"}]}, "messages.0.role: is required"),
        ({"messages": [{"role": 9}]}, "messages.0.role: should be one of ROLE_SYSTEM"),
        ({"messages": [{"role": "ROLE_USER", "images": [{}]}]}, "either data or a url"),
        ({"max_tokens": 0}, "max_tokens: should be greater"),
        ({"choice_count": 0}, "choice_count: should be greater"),
        ({"top_logprobs": 21}, "top_logprobs: should be less"),
        ({"stops": [""]}, "stops.0: "),
        ({"sampling": {"top_p": float("nan")}}, "sampling.top_p: should be a finite"),
        ({"sampling": {"logit_bias": {-1: 1}}}, "logit_bias"),
        ({"sampling": {"options_json": "[]"}}, "sampling.options_json: should be a JSON object"),
        ({"constraint": {}}, "give exactly one of"),
        ({"constraint": {"choice": {}}}, "constraint.choice: may not be empty"),
        ({"constraint": {"json_schema": "[" * 9999}}, "constraint.json_schema: is nested more"),
        ({"constraint": {"json_schema": "["}}, "constraint.json_schema: is not valid JSON"),
        ({"constraint": {"regex": "(" + "я" * 9999}}, "regex"),
        ({"tools": [{"name": "a", "parameters_json": ""}]}, "tools.0.parameters_json: is not"),
        (
            {"tools": [{"name": "a", "parameters_json": '{"type": 1}', "strict": True}]},
            "tools.0.parameters_json",
        ),
    ],
)
def test_bad_input_is_an_invalid_argument(client, failure, fields, words):
    status, message = failure(client.stream_chat, chat(**fields))
    assert status == "INVALID_ARGUMENT"
    assert words in message


def test_the_other_methods_refuse_bad_input_too(client, failure):
    for method, request in [
        (client.generate, pb.GenerateRequest()),
        (client.generate, pb.GenerateRequest(prompt_tokens=[-1])),
        (client.detokenize, pb.DetokenizeRequest(tokens=[10**9])),
        (client.embed, pb.EmbedRequest()),
        (client.embed, pb.EmbedRequest(model="smollm2", texts=["a"])),
        (client.rerank, pb.RerankRequest()),
    ]:
        assert failure(method, request)[0] == "INVALID_ARGUMENT", request


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"\xff", "not a valid booster.v1.ChatRequest"),
        (b"\x0a\x01\xff", "UTF-8"),
        (b"\x1a\x03\x98\x06\x01", "does not know field 99 of booster.v1.Sampling"),
    ],
)
def test_bytes_of_another_schema_are_refused(server, failure, data, words):
    with grpc.insecure_channel(server.grpc_address) as channel:
        status, message = failure(channel.unary_unary("/booster.v1.InferenceService/Chat"), data)
    assert status == "INVALID_ARGUMENT"
    assert words in message


def test_a_request_may_have_16_mib(client, failure):
    def with_image(size):
        return chat(
            model="nope", messages=[{"role": "ROLE_USER", "images": [{"data": b"a" * size}]}]
        )

    assert failure(client.chat, with_image(2**24 - 100))[0] == "NOT_FOUND"
    assert failure(client.chat, with_image(2**24))[0] == "RESOURCE_EXHAUSTED"
    assert failure(client.chat, chat(tools=[{}] * 100_000))[0] == "RESOURCE_EXHAUSTED"


def test_grpcurl_needs_no_files(server):
    def grpcurl(*words, flags=()):
        return output_of("grpcurl", "-plaintext", *flags, server.grpc_address, *words)

    assert "booster.v1.InferenceService" in grpcurl("list").split()
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    body = {"messages": [{"role": "ROLE_USER", "content": QUESTION}], "sampling": GREEDY}
    flags = ["-d", json.dumps(body | {"max_tokens": 12})]
    assert "Paris" in grpcurl("booster.v1.InferenceService/StreamChat", flags=flags)


def test_the_node_example_streams_an_answer(server, tmp_path):
    folder = shutil.copytree(PLUGIN / "examples/node", tmp_path / "node")
    (folder / "inference.proto").write_text(booster("grpc", "proto").stdout)
    output_of("npm", "install", "--prefer-offline", "--no-audit", "--ignore-scripts", cwd=folder)
    output = output_of("node", "chat.mjs", server.grpc_address, cwd=folder)
    assert re.fullmatch(r".*Paris.*\n\(\d+ tokens\)\n", output, re.DOTALL)


def test_the_readmes_python_runs(server):
    examples = re.findall(r"```python\n(.*?)```", (PLUGIN / "README.md").read_text(), re.DOTALL)
    assert len(examples) == 2
    for code in examples:
        code = code.replace("127.0.0.1:50051", server.grpc_address)
        assert "Paris" in output_of(sys.executable, "-c", code)
