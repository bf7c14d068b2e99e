"""Keys and limits, as the SDK meets them."""

from urllib.parse import quote

import openai
import pytest

from booster_core import InvalidRequest
from support.server import Server
from support.tiny_models import write_tiny_model

ANN = {"Authorization": "Bearer ann-key-0123456789"}
HI = {"role": "user", "content": "Hi"}
MESSAGES = 20_001


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where the server runs. It has a model's file that the server was not given."""
    return write_tiny_model(tmp_path_factory.mktemp("guarded") / "own.gguf").parent


@pytest.fixture(scope="module")
def guarded(home):
    keys = [f"--api-key={name}:{name}-key-0123456789" for name in ("ann", "bob", "cy")]
    limits = f"messages={MESSAGES} stop_strings=70 choices=130 body_mb=1 receive_s=1".split()
    limits.append("key_requests_per_minute=60")
    flags = [*keys, *(f"--limit={limit}" for limit in limits), "--predict=1"]
    model = write_tiny_model(home / "tiny.gguf")
    with Server("--model", model, *flags, home=home, cwd=home) as server:
        yield server


@pytest.fixture
def ann(guarded):
    with openai.OpenAI(base_url=guarded.url, api_key="ann-key-0123456789", max_retries=0) as client:
        yield client


def key_of(name, client):
    return client.with_options(api_key=f"{name}-key-0123456789")


def chat(client, **more):
    return client.chat.completions.create(**{"model": "", "messages": [HI]} | more)


def test_a_wrong_key_is_an_authentication_error(ann):
    with pytest.raises(openai.AuthenticationError) as caught:
        chat(key_of("nobody", ann))
    assert (caught.value.type, caught.value.code) == ("invalid_request_error", "invalid_api_key")


def test_a_foreign_page_is_a_permission_error(ann):
    with pytest.raises(openai.PermissionDeniedError) as caught:
        chat(ann, extra_headers={"Origin": "https://other.example"})
    assert (caught.value.type, caught.value.code) == ("permission_error", "permission_denied")


def test_a_large_body_has_its_code(ann):
    with pytest.raises(openai.APIStatusError) as caught:
        chat(ann, user="x" * 2**20)
    assert (caught.value.status_code, caught.value.code) == (413, "request_too_large")


def test_a_body_that_never_comes_has_its_code(guarded):
    status, answer = guarded.call("POST", "/responses", b"{", ANN | {"Content-Length": "9"})
    assert (status, answer["error"]["code"]) == (408, "request_timeout")


def test_too_many_requests_are_a_rate_limit_error(ann):
    cy = key_of("cy", ann)
    with pytest.raises(openai.RateLimitError) as caught:
        [cy.models.list() for _ in range(1000)]
    assert (caught.value.type, caught.value.code) == ("rate_limit_error", "rate_limit_exceeded")


def test_another_key_sees_no_stored_response(ann):
    *_, end = ann.responses.create(model="", input="one", stream=True)
    made, bob = end.response, key_of("bob", ann).responses
    for call in bob.retrieve, bob.delete, bob.input_items.list:
        with pytest.raises(openai.NotFoundError):
            call(made.id)
    for more in (
        {"previous_response_id": made.id, "input": "?"},
        {"input": [{"type": "item_reference", "id": made.output[0].id}, HI]},
    ):
        for call in bob.create, bob.input_tokens.count:
            with pytest.raises(openai.BadRequestError, match="stored"):
                call(model="", **more)
        assert ann.responses.input_tokens.count(model="", **more).input_tokens


@pytest.mark.parametrize(
    ("path", "body", "param", "limit"),
    [
        ("/chat/completions", {"messages": [0] * (MESSAGES + 1)}, "messages", "messages"),
        ("/responses", {"input": [0] * (MESSAGES + 1)}, "input", "messages"),
        ("/chat/completions", {"messages": [HI], "stop": [0] * 71}, "stop", "stop_strings"),
        ("/responses", {"input": "a", "stop": [0] * 2000}, "stop", "stop_strings"),
        ("/chat/completions", {"messages": [HI], "n": 2000}, "n", "choices"),
        ("/completions", {"prompt": "a", "n": "131"}, "n", "choices"),
        ("/completions", {"prompt": ["a", *[0] * 65], "n": 2}, "prompt", "choices"),
    ],
)
def test_a_count_past_its_limit_is_refused_before_its_items(guarded, path, body, param, limit):
    status, answer = guarded.call("POST", path, body, ANN)
    assert (status, answer["error"]["param"]) == (400, param)
    assert answer["error"]["message"].endswith(f"--limit {limit}")


def test_raised_limits_let_more_in(guarded):
    stop = [f"stop {number}" for number in range(70)]
    body = {"prompt": ["a", "b"], "n": 65, "stop": stop}
    assert len(guarded.call("POST", "/completions", body, ANN)[1]["choices"]) == 130
    for path, field in ("/responses", "input"), ("/chat/completions", "messages"):
        _, answer = guarded.call("POST", path, {field: [HI] * MESSAGES}, ANN)
        assert answer["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    "spelling", ["{}/own.gguf", "own.gguf", "../{.name}/own.gguf", "file://{}/own.gguf"]
)
def test_no_route_takes_a_file_for_its_model(guarded, home, spelling):
    name, bob = spelling.format(home), {"x-api-key": "bob-key-0123456789"}
    bodies = {
        "/chat/completions": {"messages": [HI]},
        "/completions": {"prompt": "a"},
        "/responses": {"input": "a"},
        "/responses/input_tokens": {"input": "a"},
        "/embeddings": {"input": "a"},
        "/rerank": {"query": "a", "documents": ["b"]},
        "/tokenize": {"content": "a"},
        "/detokenize": {"tokens": [5]},
        "/infill": {"input_prefix": "a", "input_suffix": "b"},
    }
    answers = [
        guarded.call("POST", path, one | {"model": name}, bob) for path, one in bodies.items()
    ]
    answers.append(guarded.call("GET", f"/models/{quote(name, safe='')}", None, bob))
    assert {(status, one["error"]["code"]) for status, one in answers} == {(404, "model_not_found")}


def test_a_refusal_in_mid_stream_is_not_a_server_error(scripted):
    scripted.script = [InvalidRequest("the grammar cannot be followed further")]
    last = scripted.events("chat/completions", {"messages": [HI]})[-1]
    assert last["error"]["type"] == "invalid_request_error"
    last = scripted.events("responses", {"input": "a"})[-1]
    assert last["response"]["error"]["code"] == "invalid_prompt"
