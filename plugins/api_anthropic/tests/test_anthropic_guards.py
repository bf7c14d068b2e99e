"""Keys and limits, as the SDK meets them."""

import anthropic
import pytest

from support.server import Server
from support.tiny_models import write_tiny_model

KEY, SPENT_KEY = "ann-key-0123456789", "bob-key-0123456789"
HI = {"role": "user", "content": "Hi"}
ASK = {"model": "", "max_tokens": 1, "messages": [HI]}
MESSAGES = 20_001
FROM_A_PAGE = {"default_headers": {"Origin": "https://other.example"}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where the server runs. It has a model's file that the server was not given."""
    return write_tiny_model(tmp_path_factory.mktemp("guarded") / "own.gguf").parent


@pytest.fixture(scope="module")
def guarded(home):
    limits = f"messages={MESSAGES} stop_strings=70 body_mb=1 receive_s=1 key_requests_per_minute=30"
    flags = [f"--api-key=ann:{KEY}", f"--api-key=bob:{SPENT_KEY}"]
    flags += [f"--limit={limit}" for limit in limits.split()]
    model = write_tiny_model(home / "tiny.gguf")
    with Server("--model", model, *flags, home=home, cwd=home) as server:
        yield server


@pytest.fixture
def client(guarded):
    with anthropic.Anthropic(base_url=guarded.url, api_key=KEY, max_retries=0) as client:
        yield client


def test_a_key_can_be_a_token_as_claude_code_sends_it(guarded):
    with anthropic.Anthropic(base_url=guarded.url, auth_token=KEY) as client:
        assert client.messages.create(**ASK).usage.output_tokens == 1


@pytest.mark.parametrize(
    ("options", "more", "error", "kind"),
    [
        ({"api_key": "wrong"}, {}, anthropic.AuthenticationError, "authentication_error"),
        (FROM_A_PAGE, {}, anthropic.PermissionDeniedError, "permission_error"),
        ({}, {"system": "x" * 2**20}, anthropic.RequestTooLargeError, "request_too_large"),
    ],
)
def test_a_refusal_has_its_class_its_type_and_its_id(client, options, more, error, kind):
    with pytest.raises(error) as caught:
        client.with_options(**options).messages.create(**ASK, **more)
    assert caught.value.body["error"]["type"] == kind
    assert caught.value.request_id == caught.value.response.headers["x-request-id"]


def test_a_body_that_never_comes_is_a_timeout_error(guarded):
    headers = {"x-api-key": KEY, "Content-Length": "9"}
    status, answer = guarded.call("POST", "/v1/messages", b"{", headers)
    assert (status, answer["error"]["type"]) == (408, "timeout_error")


def test_too_many_requests_are_a_rate_limit_error(client):
    messages = client.with_options(api_key=SPENT_KEY).messages
    with pytest.raises(anthropic.RateLimitError) as caught:
        [messages.count_tokens(model="", messages=[HI]) for _ in range(1000)]
    assert caught.value.body["error"]["type"] == "rate_limit_error"


@pytest.mark.parametrize(("field", "most"), [("messages", MESSAGES), ("stop_sequences", 70)])
def test_a_count_past_its_limit_is_refused_before_its_items(guarded, field, most):
    body = ASK | {field: [0] * (most + 1)}
    status, answer = guarded.call("POST", "/v1/messages", body, {"x-api-key": KEY})
    assert status == 400
    assert answer["error"]["message"].startswith(f"{field}: a request may have at most {most} ")


def test_raised_limits_let_more_in(guarded):
    body = ASK | {"messages": [HI] * MESSAGES, "stop_sequences": [f"s{n}" for n in range(70)]}
    assert guarded.call("POST", "/v1/messages/count_tokens", body, {"x-api-key": KEY})[0] == 200


@pytest.mark.parametrize(
    "spelling", ["{}/own.gguf", "own.gguf", "../{.name}/own.gguf", "file://{}/own.gguf"]
)
def test_a_file_is_not_a_model(client, home, spelling):
    with pytest.raises(anthropic.NotFoundError):
        client.messages.create(**ASK | {"model": spelling.format(home)})
    with pytest.raises(anthropic.NotFoundError):
        client.messages.count_tokens(model=spelling.format(home), messages=[HI])
