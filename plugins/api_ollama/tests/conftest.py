"""Booster and a real Ollama server, each on loopback with the same model."""

import hashlib
import os
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from support.hub import Hub
from support.plugins import install_plugin
from support.server import Server, booster, wait_until
from support.tiny_models import write_tiny_model

# Given to both servers, since without one they choose different templates.
CHATML = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n"
)


class Api(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=200, trust_env=False)
        self.url = url

    def ask(self, route, **body):
        """The JSON of a request that must succeed."""
        response = self.post(f"/api/{route}", json={"stream": False} | body)
        assert response.status_code == 200, response.text
        return response.json()

    def names(self, route="tags"):
        return [model["name"] for model in self.get(f"/api/{route}").json()["models"]]

    def upload(self, path):
        content = path.read_bytes()
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self.post(f"/api/blobs/{digest}", content=content).raise_for_status()
        return digest

    def add_smol(self, path):
        files = {"smol.gguf": self.upload(path)}
        parameters = {"temperature": 0, "repeat_penalty": 1, "num_predict": 12, "num_ctx": 512}
        parameters["stop"] = ["<|im_end|>"]  # or Ollama adds its own
        self.ask("create", model="smol", files=files, template=CHATML, parameters=parameters)


@pytest.fixture(scope="session")
def ollama_program():
    program = shutil.which("ollama")
    assert program, "these tests need the `ollama` program on PATH; `make test` fetches it"
    return program


@pytest.fixture(scope="session")
def tiny_file(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture(scope="session")
def stand_in_hub():
    with Hub() as hub:
        yield hub


@pytest.fixture(scope="module")
def stand_in_home(tmp_path_factory):
    return tmp_path_factory.mktemp("stand-in")


@pytest.fixture(scope="module")
def stand_in(smollm2, tiny_file, stand_in_home, stand_in_hub, tmp_path_factory):
    """Booster, with the models `tiny` (the default) and `smol`, and the sampler `broken`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOOSTER_HOME", str(stand_in_home))
        patch.setenv("OLLAMA_MODELS", str(tmp_path_factory.mktemp("no-models")))
        patch.setenv("HF_ENDPOINT", stand_in_hub.url)
        install_plugin(
            tmp_path_factory.mktemp("faults"), patch, "faults", module="support.fault_plugin"
        )
        booster("pull", tiny_file, "--name", "tiny", check=True)
        server = Server("--model", "tiny", "--backend", "llamacpp")
    with server, Api(server.url) as api:
        api.add_smol(smollm2)
        yield api


@pytest.fixture(scope="module")
def real_ollama(ollama_program, smollm2, tmp_path_factory):
    home = tmp_path_factory.mktemp("real-ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
    }
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(
            [ollama_program, "serve"], env=environment, stdout=log, stderr=log
        )

    def listening():
        assert process.poll() is None, (home / "log").read_text()
        with suppress(httpx.ConnectError):
            return api.head("/")

    try:
        with Api(url) as api:
            wait_until(listening)
            api.add_smol(smollm2)
            yield api
    finally:
        process.terminate()
        process.wait(30)
