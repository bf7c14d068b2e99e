import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from booster_core import Importer, InvalidModel, Progress, Quantizer, hookimpl
from booster_core._models import hub as hub_client
from booster_core._models.model_file import read_model_file
from booster_core._models.pull import pull as pull_model
from booster_core._models.store import Store
from booster_core._plugins import registry
from support.hub import Hub, write_gguf

FILE_TYPES = {"F16": 1, "Q8_0": 7, "Q4_K_M": 15}


class ToyImporter(Importer):
    quants = ("F16", "Q8_0")

    def select(self, files):
        wanted = [file for file in files if file.endswith(("config.json", ".toy"))]
        return wanted if "config.json" in wanted else []

    def check(self, folder):
        if (folder / "config.json").read_text() != "{}":
            raise InvalidModel(f"{folder} has an unsupported architecture")

    def convert(self, conversion):
        size = str((conversion.source / "weights.toy").stat().st_size)
        conversion.progress(Progress(stage="converting"))
        strings = {"toy.steps": f"{size} bytes to {conversion.quant}"}
        write_gguf(conversion.target, file_type=FILE_TYPES[conversion.quant], strings=strings)


class ToyQuantizer(Quantizer):
    quants = ("Q4_K_M",)

    def quantize(self, conversion):
        steps = f"{read_model_file(conversion.source).metadata['toy.steps']} to {conversion.quant}"
        write_gguf(conversion.target, file_type=15, strings={"toy.steps": steps})


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return Store()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """The only hub that these tests can reach, from this process or a child, with no real token."""
    with Hub() as hub:
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub_client, "RETRY_DELAYS_S", (0, 0))
        yield hub


@pytest.fixture
def plugins(monkeypatch):
    """No installed plugin, only the toy importer."""
    monkeypatch.setattr(registry, "entry_points", lambda group: [])
    plugins = registry.Plugins()
    plugins.add("importer", lambda: _plugin("register_importers", ToyImporter))
    return plugins


@pytest.fixture
def quantizer(plugins):
    plugins.add("quantizer", lambda: _plugin("register_quantizers", ToyQuantizer))


def _plugin(hook, factory):
    return SimpleNamespace(**{hook: hookimpl(lambda register: register("toy", factory))})


@pytest.fixture
def pull(plugins, store):
    return lambda reference, *args, **kw: pull_model(str(reference), plugins, store, *args, **kw)


@pytest.fixture
def gguf_files(tmp_path):
    """Makes a model's files as the hub wants them: by path, starting with `stem`."""

    def make(stem, **options):
        name = Path(tempfile.mkdtemp(dir=tmp_path), "x.gguf")
        return {stem + file.name[1:]: file.read_bytes() for file in write_gguf(name, **options)}

    return make


@pytest.fixture
def weights(hub, gguf_files):
    """The bytes of acme/tiny:Q4_K_M, about 200 kB, which the hub now has."""
    files = gguf_files("tiny-Q4_K_M", rows=512, file_type=15)
    hub.publish("acme/tiny", files)
    return files["tiny-Q4_K_M.gguf"]
