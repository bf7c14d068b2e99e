"""Ollama's models that Booster cannot run or chat with, in its registry and in its folder."""

import pytest

from support.gguf_edits import copy_gguf
from support.ollama_registry import Registry, digest_of, install
from support.server import Server, booster
from support.tiny_models import write_tiny_model

LIBRARY = "registry.ollama.ai/library"
RENDERED = {"config": {"renderer": "coded"}, "template": "{{ .Prompt }}"}
NO_TEMPLATE = "RENDERER 'coded' is code inside Ollama, and the file has no chat template"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    whole = write_tiny_model(folder / "whole.gguf")
    paths = {
        "whole": whole,
        "bare": write_tiny_model(folder / "bare.gguf", template=None),
        "gptoss": copy_gguf(whole, folder / "gptoss.gguf", architecture="gptoss"),
    }
    return {name: path.read_bytes() for name, path in paths.items()}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with Registry() as registry:
        monkeypatch.setenv("BOOSTER_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("BOOSTER_OLLAMA_REGISTRY", registry.url)
        monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "none"))
        yield registry


@pytest.mark.parametrize(
    ("file", "cause"), [("gptoss", "booster pull hf.co/ggml-org/gpt-oss"), ("bare", NO_TEMPLATE)]
)
def test_a_pull_is_refused_from_the_header_alone(registry, files, file, cause):
    registry.publish("library/some:latest", model=files[file], **RENDERED)
    registry.stalls[digest := digest_of(files[file])] = 100_000  # the rest never comes
    result = booster("pull", "some")
    assert result.returncode
    assert cause in result.stderr
    assert registry.starts(digest) == [0]


def test_a_renderer_needs_a_template_also_when_the_weights_are_stored_already(registry, files):
    registry.publish("library/base:latest", model=files["bare"])
    registry.publish("library/chat:latest", model=files["bare"], **RENDERED)
    booster("pull", "base", check=True)
    assert NO_TEMPLATE in booster("pull", "chat").stderr


def test_a_model_in_the_folder_is_listed_and_says_why_it_is_refused(files, tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    for name, data in files.items():
        install(tmp_path / "ollama", f"{LIBRARY}/{name}/latest", model=data, **RENDERED)
    with Server(home=tmp_path / "home") as server:

        def ask(path, model, **fields):
            body = {"model": model, "stream": False, "options": {"num_predict": 1}, **fields}
            return server.call("POST", path, body)

        def chat(model):
            return ask("/api/chat", model, messages=[{"role": "user", "content": "Hi"}])

        assert len(server.call("GET", "/api/tags")[1]["models"]) == 3
        assert chat("whole")[0] == 200
        assert "booster pull hf.co/ggml-org/gpt-oss-20b-GGUF" in chat("gptoss")[1]["error"]
        status, refusal = chat("bare")
        assert status == 400
        assert NO_TEMPLATE in refusal["error"]
        assert "booster pull hf.co/" in refusal["error"]
        assert ask("/api/generate", "bare", prompt="Hi", raw=True)[0] == 200
