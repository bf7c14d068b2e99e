"""Pull, create, blobs, copy and delete, and what they do with bad input."""

import hashlib
import json
import socket

import pytest

from support.server import wait_until
from support.tiny_models import write_tiny_model

UNTRANSLATABLE = "{{ no_such_function .Prompt }}"


def files_in(home):
    return {path for path in home.rglob("*") if path.is_file() and "prefixes" not in path.parts}


def lines(response):
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.iter_lines()]


def test_a_pull_reports_its_bytes(stand_in, stand_in_hub, tmp_path):
    # Weights that the store has already would not be fetched.
    content = write_tiny_model(tmp_path / "new.gguf", context=500).read_bytes()
    stand_in_hub.publish("me/pulled", {"tiny-F32.gguf": content})
    steps = lines(stand_in.post("/api/pull", json={"model": "hf.co/me/pulled"}))
    digest = hashlib.sha256(content).hexdigest()
    assert (steps[0], steps[-1]) == ({"status": "pulling manifest"}, {"status": "success"})
    assert {
        "status": f"pulling {digest[:12]}",
        "digest": f"sha256:{digest}",
        "total": len(content),
        "completed": len(content),
    } in steps
    assert "hf.co/me/pulled:latest" in stand_in.names()


def test_a_failed_pull_ends_its_stream_with_the_error(stand_in):
    steps = lines(stand_in.post("/api/pull", json={"model": "hf.co/me/absent"}))
    assert "not found" in steps[-1]["error"]


def test_create_pulls_a_base_that_is_missing(stand_in, stand_in_hub, tiny_file):
    stand_in_hub.publish("me/base", {"tiny-F32.gguf": tiny_file.read_bytes()})
    stand_in.ask("create", model="on-base", **{"from": "hf.co/me/base"})
    assert {"on-base:latest", "hf.co/me/base:latest"} <= set(stand_in.names())


def test_create_quantizes(stand_in, tiny_file):
    files = {"tiny.gguf": stand_in.upload(tiny_file)}
    stand_in.ask("create", model="small", files=files, quantize="q4_K_M")
    assert stand_in.ask("show", model="small")["details"]["quantization_level"] == "Q4_K_M"


def test_a_parameter_that_is_not_honoured_is_reported(stand_in):
    body = {"model": "odd", "from": "tiny", "parameters": {"num_gpu": 1}}
    *_, warned, last = lines(stand_in.post("/api/create", json=body))
    shown = stand_in.ask("show", model="odd")
    [warning] = shown["warnings"]
    assert "num_gpu" in warning
    assert warned == {"status": f"warning: {warning}"}
    assert last == stand_in.ask("create", **body) == {"status": "success", "warnings": [warning]}
    assert f"# Warning: {warning}" in shown["modelfile"]


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": {"temperature": "hot"}},
        {"messages": [{"role": "narrator", "content": "Hi"}]},
        {"remote_host": "http://127.0.0.1"},
        {"renderer": "some"},
        {"template": UNTRANSLATABLE},
        {"adapters": {"a.gguf": "../a.gguf"}},
        {"adapters": {"a.gguf": "sha256:" + "0" * 64}},
        {"from": "", "files": {"a.gguf": "sha256:../../a.gguf"}},
        {"from": "", "files": {"a.gguf": "sha256:" + "0" * 64}},
    ],
    ids=str,
)
def test_a_bad_create_stores_nothing(stand_in, fields):
    body = {"model": "bad", "from": "tiny", "stream": False} | fields
    assert stand_in.post("/api/create", json=body).status_code in (400, 404)
    assert "bad:latest" not in stand_in.names()


def test_a_file_that_is_no_model_is_refused(stand_in, tmp_path):
    (path := tmp_path / "text.gguf").write_text("not a model")
    body = {"model": "bad", "files": {path.name: stand_in.upload(path)}, "stream": False}
    assert stand_in.post("/api/create", json=body).status_code == 400


@pytest.mark.parametrize("name", ["../{0.name}", "{0}", "a/../../b", "a\\..\\b", "a\0b", "x" * 999])
def test_a_name_never_becomes_a_path(stand_in, stand_in_home, tiny_file, name):
    name, before = name.format(tiny_file), files_in(stand_in_home)
    for method, route, body in [
        ("POST", "generate", {"model": name}),
        ("POST", "show", {"model": name}),
        ("POST", "pull", {"model": name}),
        ("POST", "create", {"model": name, "from": "tiny"}),
        ("POST", "create", {"model": "bad", "from": name}),
        ("POST", "copy", {"source": name, "destination": "bad"}),
        ("POST", "copy", {"source": "tiny", "destination": name}),
        ("DELETE", "delete", {"model": name}),
    ]:
        assert stand_in.request(method, f"/api/{route}", json=body).status_code == 400, route
    assert files_in(stand_in_home) == before
    assert tiny_file.exists()


def test_an_uploaded_files_name_never_becomes_a_path(stand_in, tiny_file, tmp_path):
    files = {str(tmp_path / "out.gguf"): stand_in.upload(tiny_file)}
    stand_in.post("/api/create", json={"model": "escape", "files": files})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("digest", ["sha256:..", "sha256:%2e%2e%2fx", "0" * 64, "md5:" + "0" * 64])
def test_a_digest_never_becomes_a_path(stand_in, stand_in_home, digest):
    before = files_in(stand_in_home)
    assert stand_in.post(f"/api/blobs/{digest}", content=b"x").status_code in (400, 404)
    assert files_in(stand_in_home) == before


@pytest.mark.parametrize("body", [{}, {"model": ""}, {"model": "default"}, {"model": "tin"}])
def test_delete_takes_only_a_whole_name(stand_in, body):
    assert stand_in.request("DELETE", "/api/delete", json=body).status_code in (400, 404)
    assert "tiny:latest" in stand_in.names()


def test_an_interrupted_upload_leaves_nothing(stand_in, stand_in_home):
    content = bytes(8 << 20)
    path, before = (
        f"/api/blobs/sha256:{hashlib.sha256(content).hexdigest()}",
        files_in(stand_in_home),
    )
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", stand_in.base_url.port)) as connection:
        connection.sendall(head.encode() + content[: 4 << 20])
        wait_until(lambda: files_in(stand_in_home) != before)
    wait_until(lambda: files_in(stand_in_home) == before)
    assert stand_in.head(path).status_code == 404
    assert stand_in.post(path, content=content).status_code == 201


@pytest.mark.parametrize(
    ("method", "route"),
    [("POST", "chat"), ("GET", "tags"), ("DELETE", "delete"), ("POST", "blobs/sha256:" + "0" * 64)],
)
def test_a_foreign_web_page_is_forbidden(stand_in, method, route):
    headers = {"Origin": "https://foreign.example"}
    response = stand_in.request(method, f"/api/{route}", json={"model": "tiny"}, headers=headers)
    assert (response.status_code, list(response.json())) == (403, ["error"])
