import hashlib
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from booster_cmd_models import download
from booster_cmd_models.pull import pull as pull_model
from booster_core import (
    Catalog,
    CatalogFile,
    CatalogModel,
    Importer,
    InvalidModel,
    Progress,
    Quantizer,
    hookimpl,
)
from booster_core._hooks import registry
from support.core import open_store, read_model_file
from support.hub import Hub, write_gguf, write_projector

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
        if (conversion.source / "eyes.toy").exists():
            write_projector(conversion.projector)


class ToyQuantizer(Quantizer):
    quants = ("Q4_K_M",)

    def quantize(self, conversion):
        steps = (
            f"{read_model_file(conversion.source).metadata.get('toy.steps')} to {conversion.quant}"
        )
        write_gguf(conversion.target, file_type=15, strings={"toy.steps": steps})


class ToyCatalog(Catalog):
    """Another program's folder of files named by digest, and its registry."""

    def __init__(self, folder, hub):
        self.folder, self.hub = folder, hub
        self.models, self.published, self._blobs = [], {}, {}

    def installed(self):
        return self.models

    def look_up(self, reference):
        return self.published.get(reference)

    def install(self, name, weights, *adapters, projector=None, **fields):
        def file(data):
            digest = hashlib.sha256(data).hexdigest()
            (path := self.folder / f"sha256-{digest}").write_bytes(data)
            return CatalogFile(location=path, digest=digest, size_bytes=len(data))

        fields["projector"] = projector and file(projector)
        self.models.append(_catalog_model(name, *map(file, (weights, *adapters)), **fields))
        return self.models[-1]

    def publish(self, name, weights, *adapters, headers=None, projector=None, **fields):
        def file(data):
            digest = hashlib.sha256(data).hexdigest()
            self._blobs[digest] = data
            url = f"{self.hub.url}/toy/blobs/resolve/main/{digest}"
            return CatalogFile(
                location=url, digest=digest, size_bytes=len(data), headers=headers or {}
            )

        fields["projector"] = projector and file(projector)
        self.published[name] = _catalog_model(name, *map(file, (weights, *adapters)), **fields)
        self.hub.publish("toy/blobs", self._blobs)
        return self.published[name]


def _catalog_model(name, weights, *adapters, **fields):
    return CatalogModel(name=name, source="Toy", weights=weights, adapters=adapters, **fields)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch, plugins):
    monkeypatch.setenv("BOOSTER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return open_store(plugins=plugins)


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
        monkeypatch.setattr(download, "RETRY_DELAYS_S", (0, 0))
        yield hub


@pytest.fixture
def plugins(monkeypatch):
    """Only the bundled plugins and the toy importer."""
    bundled = list(filter(registry.is_bundled, registry.installed()))
    monkeypatch.setattr(registry, "installed", bundled.copy)
    plugins = registry.Plugins()
    plugins.add("importer", lambda: _plugin("register_importers", ToyImporter))
    return plugins


@pytest.fixture
def quantizer(plugins):
    plugins.add("quantizer", lambda: _plugin("register_quantizers", ToyQuantizer))


@pytest.fixture
def catalog(plugins, tmp_path, hub):
    (tmp_path / "blobs").mkdir()
    catalog = ToyCatalog(tmp_path / "blobs", hub)
    plugins.add("catalog", lambda: _plugin("register_catalogs", lambda: catalog))
    return catalog


def _plugin(hook, factory):
    return SimpleNamespace(**{hook: hookimpl(lambda register: register("toy", factory))})


@pytest.fixture
def pull(store):
    return lambda reference, *args, **kw: pull_model(str(reference), store, *args, **kw)


@pytest.fixture
def gguf_files(tmp_path):
    """Makes a model's files as the hub wants them: by path, starting with `stem`."""

    def make(stem, **options):
        name = Path(tempfile.mkdtemp(dir=tmp_path), "x.gguf")
        return {stem + file.name[1:]: file.read_bytes() for file in write_gguf(name, **options)}

    return make


@pytest.fixture
def gguf(gguf_files):
    """Makes the bytes of one file."""
    return lambda **options: gguf_files("m", **options)["m.gguf"]


@pytest.fixture
def lora(gguf):
    strings = {"general.type": "adapter", "adapter.type": "lora"}
    return lambda **options: gguf(strings=strings, **options)


@pytest.fixture
def projector(tmp_path):
    """Makes the bytes of an image projector."""
    return lambda **options: write_projector(tmp_path / "projector.bin", **options)


@pytest.fixture
def weights(hub, gguf_files):
    """The bytes of acme/tiny:Q4_K_M, about 200 kB, which the hub now has."""
    files = gguf_files("tiny-Q4_K_M", rows=512, file_type=15)
    hub.publish("acme/tiny", files)
    return files["tiny-Q4_K_M.gguf"]
