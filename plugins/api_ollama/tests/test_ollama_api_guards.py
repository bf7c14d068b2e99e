"""Keys, limits, and names that are paths."""

import hashlib
import json
from contextlib import closing

import ollama
import pytest

from support.ollama_registry import Registry
from support.server import Server

KEYS = {name: f"{name}-key-0123456789" for name in ("plain", "spent", "admin")}
HI = {"role": "user", "content": "Hi"}
DIGEST = "sha256:" + "0" * 64
MESSAGES = 20_001


def bearer(name):
    return {"Authorization": f"Bearer {KEYS.get(name, name)}"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_file):
    """Where the server runs. It has a model's file that the server was not given."""
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "private.gguf").write_bytes(tiny_file.read_bytes())
    return folder


@pytest.fixture(scope="module")
def guarded(folder, tiny_file):
    limits = f"messages={MESSAGES} stop_strings=70 body_mb=1 receive_s=1"
    limits += " key_requests_per_minute=200"
    flags = [f"--limit={limit}" for limit in limits.split()]
    flags += [f"--{'admin' if n == 'admin' else 'api'}-key={n}:{key}" for n, key in KEYS.items()]
    with Server(
        "--model", tiny_file, "--predict=1", *flags, home=folder / "home", cwd=folder
    ) as up:
        yield up


@pytest.fixture(scope="module")
def registry(tiny_file):
    with Registry() as registry:
        registry.publish("me/far:latest", model=tiny_file.read_bytes())
        yield registry


@pytest.fixture
def client_of(guarded):
    clients = []

    def client_of(name):
        clients.append(ollama.Client(guarded.url, headers=bearer(name), trust_env=False))
        return clients[-1]

    yield client_of
    for client in clients:
        client._client.close()


def status_of(call):
    with pytest.raises(ollama.ResponseError) as caught:
        call()
    return caught.value.status_code


def test_the_guards_refusals_have_their_statuses(client_of):
    assert status_of(client_of("wrong").list) == 401
    assert status_of(lambda: client_of("plain").generate("tiny", "x" * 2**20)) == 413
    spent = client_of("spent")
    assert status_of(lambda: [spent.ps() for _ in range(5000)]) == 429


def test_a_body_that_never_comes_is_a_408(guarded):
    headers = bearer("plain") | {"Content-Length": "9"}
    status, answer = guarded.call("POST", "/api/chat", b"{", headers)
    assert (status, list(answer)) == (408, ["error"])


def test_a_plain_key_changes_no_model(client_of, guarded, registry, folder):
    plain, far = client_of("plain"), f"{registry.host}/me/far"
    (folder / "small").write_text("small")
    calls = [
        lambda: list(plain.pull(far, insecure=True, stream=True)),
        lambda: list(plain.create("new", from_="tiny", stream=True)),
        lambda: list(plain.create("new", from_=far, stream=True)),
        lambda: list(plain.create("new", files={"a.gguf": DIGEST}, stream=True)),
        lambda: plain.create_blob(folder / "small"),
        lambda: plain.delete("tiny"),
        lambda: plain.copy("tiny", "new"),
    ]
    assert [status_of(call) for call in calls] == [403] * len(calls)
    with closing(guarded.send("HEAD", f"/api/blobs/{DIGEST}", None, bearer("plain"))) as sent:
        assert sent.getresponse().status == 403
    assert not registry.downloads


def test_an_admin_uploads_a_file_past_the_limit_on_bodies(client_of, tmp_path):
    (tmp_path / "large").write_bytes(content := bytes(2**21))
    digest = client_of("admin").create_blob(tmp_path / "large")
    assert digest == f"sha256:{hashlib.sha256(content).hexdigest()}"


def test_what_an_admin_makes_is_for_every_key(client_of):
    admin = client_of("admin")
    admin.copy("tiny", "twin")
    assert client_of("plain").show("twin").details.family == "llama"
    admin.delete("twin")


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("chat", {"Messages": [0] * (MESSAGES + 1)}, "messages"),
        ("create", {"model": "new", "from": "tiny", "messages": [0] * (MESSAGES + 1)}, "messages"),
        ("generate", {"prompt": "a", "options": {"stop": [0] * 71}}, "options.stop"),
    ],
)
def test_a_count_past_its_limit_is_refused_before_its_items(guarded, path, body, field):
    status, answer = guarded.call("POST", f"/api/{path}", body, bearer("admin"))
    assert status == 400
    assert answer["error"].startswith(f"{field}: a request may have at most")


def test_raised_limits_let_more_in(guarded):
    options = {"stop": [f"stop {number}" for number in range(70)]}
    body = {"messages": [HI] * MESSAGES, "options": options, "stream": False}
    status, answer = guarded.call("POST", "/api/chat", body, bearer("plain"))
    assert (status, answer.get("done")) == (200, True), answer


@pytest.mark.parametrize(
    "spelling",
    ["{0}/private.gguf", "./private.gguf", "../{0.name}/private.gguf", "file://{0}/private.gguf"],
)
def test_no_field_can_name_a_file(guarded, folder, registry, spelling):
    path, named = spelling.format(folder), {"model": "new"}
    asked = [
        ("pull", {"model": path}),
        ("pull", {"name": path, "insecure": True}),
        ("pull", {"model": f"{registry.host}/../{path}", "insecure": True}),
        ("create", {"model": path, "from": "tiny"}),
        ("create", named | {"from": path}),
        ("create", named | {"modelfile": f"FROM {path}"}),
        ("create", named | {"path": path}),
        ("create", named | {"files": {"a.gguf": path}}),
        ("create", named | {"files": {path: DIGEST}}),
        ("create", named | {"from": "tiny", "adapters": {"a.gguf": path}}),
        ("create", named | {"from": "tiny", "adapters": {path: DIGEST}}),
        ("copy", {"source": path, "destination": "new"}),
        ("copy", {"source": "tiny", "destination": path}),
        ("chat", {"model": path, "messages": [HI]}),
        ("generate", {"model": path}),
        ("embed", {"model": path, "input": "a"}),
        ("embeddings", {"model": path}),
        ("show", {"name": path}),
        ("delete", {"model": path}),
    ]
    for route, body in asked:
        method = "DELETE" if route == "delete" else "POST"
        with closing(guarded.send(method, f"/api/{route}", body, bearer("admin"))) as sent:
            response = sent.getresponse()
            assert response.status == 400, (route, body, response.read())
            assert list(json.loads(response.read())) == ["error"]
    models = guarded.call("GET", "/api/tags", None, bearer("plain"))[1]["models"]
    assert [model["name"] for model in models] == ["tiny:latest"]
    assert (folder / "private.gguf").exists()


@pytest.mark.parametrize("name", ["../private.gguf", "/private.gguf", "a/../../private.gguf"])
def test_an_upload_cannot_be_named_by_a_path(client_of, tiny_file, name):
    admin = client_of("admin")
    files = {name: admin.create_blob(tiny_file)}
    assert status_of(lambda: admin.create("new", files=files)) == 400


def test_the_bare_name_of_a_file_beside_the_server_is_not_found(client_of):
    admin, name = client_of("admin"), "private.gguf"
    calls = [
        lambda: admin.generate(name, "a"),
        lambda: admin.embed(name, "a"),
        lambda: admin.show(name),
        lambda: admin.copy(name, "new"),
        lambda: admin.delete(name),
    ]
    assert [status_of(call) for call in calls] == [404] * len(calls)
