"""Pulls by Ollama's names, from a registry on loopback."""

import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from booster_api_ollama._models.catalog import OllamaCatalog
from booster_core import (
    Forbidden,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    ModelNotFound,
    Unavailable,
)
from support.core import open_store
from support.hub import Hub, write_gguf
from support.ollama_registry import Registry, digest_of
from support.server import BOOSTER, Server, booster, wait_until
from support.tiny_models import write_tiny_model

look_up = OllamaCatalog().look_up


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("weights") / "tiny.gguf").read_bytes()


@pytest.fixture(autouse=True)
def registry(weights, tmp_path, monkeypatch):
    """It stands in for the default registry, and has the model `tiny`."""
    with Registry() as registry:
        monkeypatch.setenv("BOOSTER_OLLAMA_REGISTRY", registry.url + "/")
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "none"))
        layers = {"model": weights, "system": "Be brief.", "params": {"num_predict": 3}}
        registry.publish("library/tiny:latest", **layers)
        yield registry


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server with an empty store, and its hub and default registry."""
    home = tmp_path_factory.mktemp("served")
    with Hub() as hub, Registry() as registry:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HF_ENDPOINT", hub.url)
            patch.setenv("BOOSTER_OLLAMA_REGISTRY", registry.url)
            patch.setenv("OLLAMA_MODELS", str(home / "none"))
            server = Server(home=home)
        with server:
            server.hub, server.registry, server.home = hub, registry, home
            yield server


def pull_over_http(server, name, **more):
    with closing(server.send("POST", "/api/pull", {"model": name, **more})) as connection:
        return [json.loads(line) for line in connection.getresponse()]


def listed(server):
    return [model["name"] for model in server.call("GET", "/api/tags")[1]["models"]]


def has_part(home):
    return any(path.stat().st_size for path in Path(home).rglob("*.part"))


@pytest.mark.parametrize("reference", ["tiny", "tiny:latest", "ollama://library/tiny"])
def test_a_look_up_fetches_only_the_small_layers(registry, weights, reference):
    model = look_up(reference)
    assert (model.name, model.preset.system) == ("tiny:latest", "Be brief.")
    assert model.weights.location == f"{registry.url}/v2/library/tiny/blobs/{digest_of(weights)}"
    assert not registry.starts(digest_of(weights))


@pytest.mark.parametrize("reference", ["owner/repo", "a.gguf", "a.gguf:Q8_0", "~", "a b", ""])
def test_other_references_are_left_to_others(reference):
    assert look_up(reference) is None


def test_a_name_cannot_lead_to_another_path():
    with pytest.raises(InvalidRequest, match="invalid model name"):
        look_up("ollama://library/../tiny")


def test_an_unknown_model_is_not_found():
    with pytest.raises(ModelNotFound, match="tiny:7b was not found"):
        look_up("tiny:7b")


def test_tls_is_used_unless_plain_http_is_asked_for(registry):
    name = f"{registry.host}/library/tiny:latest"
    assert look_up(f"ollama+http://{name}").name == name
    with pytest.raises(Unavailable, match=r"ollama\+http://"):
        look_up(f"ollama://{name}")


def test_a_mirror_must_be_a_url(monkeypatch, registry):
    monkeypatch.setenv("BOOSTER_OLLAMA_REGISTRY", registry.host)
    with pytest.raises(InvalidSettings, match="BOOSTER_OLLAMA_REGISTRY"):
        look_up("tiny")


def test_a_private_model_is_refused_with_advice(registry):
    registry.token, registry.grants_token = "secret", False
    with pytest.raises(Forbidden, match="is private"):
        look_up("tiny")


def test_a_token_is_not_fetched_from_another_host(registry):
    with Registry() as other:
        registry.token, registry.realm = "secret", other.realm
        with pytest.raises(Forbidden, match="another host"):
            look_up("tiny")
        assert not other.token_queries


def test_a_failing_registry_is_unavailable(registry):
    registry.status = 503
    with pytest.raises(Unavailable, match="HTTP 503"):
        look_up("tiny")


def test_endless_redirects_end(registry):
    registry.redirect_to = registry
    with pytest.raises(Unavailable, match="HTTP 307"):
        look_up("tiny")


def test_a_sign_in_page_is_not_taken_for_a_manifest(registry):
    registry.manifests["library/tiny:latest"] = b"<html>"
    with pytest.raises(Unavailable, match="sign-in page"):
        look_up("tiny")


@pytest.mark.parametrize(
    ("served_instead", "problem"),
    [(b"Be evil.", "does not match its digest"), (b"x" * 2**21, "over 1 MB"), (None, "lacks")],
    ids=["changed", "huge", "missing"],
)
def test_a_small_layer_is_checked(registry, served_instead, problem):
    registry.blobs[digest_of(b"Be brief.")] = served_instead
    with pytest.raises(InvalidModel, match=problem):
        look_up("tiny")


def test_a_cloud_model_is_refused(registry):
    registry.publish("library/big:cloud", config={"remote_host": "https://cloud.test"})
    with pytest.raises(InvalidModel, match="cloud, and has no weights"):
        look_up("big:cloud")


def test_a_pull_gets_a_token_follows_redirects_and_resumes_after_a_cut(registry, weights):
    digest = digest_of(weights)
    with Registry() as storage:
        storage.blobs, storage.cuts[digest] = registry.blobs, [100_000]
        registry.token, registry.redirect_to = "anonymous", storage
        done = booster("pull", "tiny")
    assert done.returncode == 0, done.stderr
    model = open_store().find("tiny:latest")
    assert (model.path.read_bytes(), model.preset.system) == (weights, "Be brief.")
    assert storage.starts(digest) == [0, 100_000]
    assert registry.token_queries == [
        {"service": ["tests"], "scope": ["repository:library/tiny:pull"]}
    ]
    assert not any(download.authorization for download in storage.downloads)


def test_an_interrupted_pull_lists_nothing_and_the_next_goes_on(registry, weights):
    digest = digest_of(weights)
    registry.stalls[digest] = len(weights) // 2
    with subprocess.Popen([*BOOSTER, "pull", "tiny"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: has_part(os.environ["BOOSTER_HOME"]))
        finally:
            process.send_signal(signal.SIGINT)
    assert not open_store().list()
    registry.stalls.clear()
    booster("pull", "tiny", check=True)
    assert registry.starts(digest)[-1] > 0
    assert open_store().find("tiny").path.read_bytes() == weights


def test_a_model_pulled_over_http_answers_with_its_parameters(served, weights):
    served.registry.publish("me/tiny:1b", model=weights, params={"num_predict": 3, "seed": 1})
    served.registry.cuts[digest_of(weights)] = [100_000]
    lines = pull_over_http(served, "me/tiny:1b")
    assert lines[-1] == {"status": "success"}
    progress = [line for line in lines if line.get("digest") == digest_of(weights)]
    assert progress[-1]["completed"] == progress[-1]["total"] == len(weights)
    assert served.registry.starts(digest_of(weights)) == [0, 100_000]
    ask = {"model": "me/tiny:1b", "prompt": "Hi", "stream": False}
    assert served.call("POST", "/api/generate", ask)[1]["eval_count"] == 3


def test_weights_with_a_wrong_digest_are_not_listed(served, tmp_path):
    data = write_gguf(tmp_path / "a.gguf", seed=1)[0].read_bytes()
    served.registry.publish("library/wrong:latest", model=data)
    served.registry.blobs[digest_of(data)] = data[:-1] + bytes([data[-1] ^ 1])
    assert "does not match" in pull_over_http(served, "wrong")[-1]["error"]
    assert "wrong:latest" not in listed(served)


def test_an_unknown_model_is_not_found_over_http(served):
    assert "not found" in pull_over_http(served, "nothing")[-1]["error"]


def test_insecure_reaches_a_registry_without_tls(served, registry, tmp_path):
    registry.publish("me/own:v1", model=write_gguf(tmp_path / "a.gguf", seed=2)[0].read_bytes())
    name = f"{registry.host}/me/own:v1"
    assert pull_over_http(served, name, insecure=True)[-1] == {"status": "success"}
    assert name in listed(served)


@pytest.mark.parametrize(("tag", "stored"), [("", ":latest"), (":Q8_0", ":Q8_0")])
def test_an_hf_co_name_is_pulled_from_the_hub(served, tmp_path, tag, stored):
    data = write_gguf(tmp_path / "a.gguf", seed=3, file_type=7)[0].read_bytes()
    served.hub.publish("owner/repo", {"repo-Q8_0.gguf": data})
    assert pull_over_http(served, f"hf.co/owner/repo{tag}")[-1] == {"status": "success"}
    assert f"hf.co/owner/repo{stored}" in listed(served)


def test_a_client_that_hangs_up_leaves_nothing_listed(served, tmp_path):
    data = write_gguf(tmp_path / "a.gguf", seed=4, rows=8192)[0].read_bytes()
    served.registry.publish("library/left:latest", model=data)
    served.registry.stalls[digest_of(data)] = len(data) // 2
    with closing(served.send("POST", "/api/pull", {"model": "left"})):
        wait_until(lambda: has_part(served.home))
    assert "left:latest" not in listed(served)
    served.registry.stalls.clear()
    served.registry.release.set()
    assert pull_over_http(served, "left")[-1] == {"status": "success"}
    assert served.registry.starts(digest_of(data))[-1] > 0
