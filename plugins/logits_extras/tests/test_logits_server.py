"""The request fields, in each protocol of a real server."""

import json

import grpc
import pytest

from booster_api_grpc import inference_pb2 as pb

LOOP = {"temperature": 0, "logit_bias": {"260": 30}}  # " the"
DRY = {"dry_multiplier": 100}
CHAT = {"model": "smollm2", "messages": [{"role": "user", "content": "Hi"}]}
BODIES = {
    "/v1/completions": {"prompt": "Once upon a", "max_tokens": 6},
    "/v1/chat/completions": CHAT | {"max_tokens": 6},
    "/v1/responses": {"input": "Hi", "max_output_tokens": 6, "store": False},
    "/completion": {"prompt": "Once upon a", "n_predict": 6},
    "/v1/messages": CHAT | {"max_tokens": 6},
}


def call(server, path, fields):
    if path == "/api/chat":
        body = CHAT | {"stream": False, "options": fields | {"num_predict": 6}}
    else:
        body = BODIES[path] | fields
    return server.call("POST", path, body)


def loops(server, path, fields):
    status, answer = call(server, path, LOOP | fields)
    assert status == 200, answer
    return "the the the the the" in json.dumps(answer)


@pytest.mark.parametrize("path", [*BODIES, "/api/chat"])
def test_dry_breaks_a_loop(server, path):
    assert loops(server, path, {"dry_multiplier": 0})
    assert not loops(server, path, DRY)


@pytest.mark.parametrize("path", [*BODIES, "/api/chat"])
def test_a_bad_value_is_refused_under_the_clients_name(server, path):
    status, answer = call(server, path, {"xtc_probability": 2})
    assert (status, '"xtc_probability: should be less' in json.dumps(answer)) == (400, True)


@pytest.mark.parametrize(
    "fields",
    [
        {"processor_options": DRY},
        DRY | {"mirostat": 2},
        DRY | {"samplers": ["dry", "temperature"]},
        DRY | {"xtc_probability": 0.5, "top_n_sigma": 1, "sampler": "janus"},
    ],
    ids=str,
)
def test_dry_works_with_other_settings(server, fields):
    assert not loops(server, "/completion", fields)


def test_a_list_of_samplers_turns_off_what_it_leaves_out(server):
    assert loops(server, "/completion", DRY | {"samplers": ["xtc", "temperature"]})


def test_xtc_takes_a_lesser_choice_and_logprobs_stay_the_models(server):
    fields = {"prompt": "He saw a", "max_tokens": 1, "temperature": 0, "logprobs": 1}
    xtc = {"xtc_probability": 1, "xtc_threshold": 0.005}
    plain, excluded = (
        call(server, "/v1/completions", fields | more)[1]["choices"][0] for more in ({}, xtc)
    )
    assert plain["text"] != excluded["text"]
    assert plain["text"] in excluded["logprobs"]["top_logprobs"][0]


def test_an_xtc_threshold_of_0_is_refused(server):
    status, answer = call(server, "/completion", {"xtc_probability": 1, "xtc_threshold": 0})
    assert (status, '"xtc_threshold: 0 would' in json.dumps(answer)) == (400, True)


def test_grpc_takes_the_options_as_json(server):
    options = json.dumps({"xtc_probability": 2})
    request = pb.GenerateRequest(prompt="Hi", sampling={"processor_options_json": options})
    with grpc.insecure_channel(server.grpc_address) as channel:
        generate = channel.unary_stream("/booster.v1.InferenceService/Generate")
        with pytest.raises(grpc.RpcError, match=r"processor_options_json\.xtc_probability: should"):
            list(generate(request.SerializeToString()))
