"""The models in a user's Ollama folder."""

import json
import os
from pathlib import Path

import pytest

from booster_api_ollama._models import catalog as catalog_module
from booster_api_ollama._models.catalog import OllamaCatalog
from support.ollama_registry import digest_of, install

LIBRARY = "registry.ollama.ai/library"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "models"))
    install(tmp_path / "models", f"{LIBRARY}/good/latest", model=b"good")
    return tmp_path / "models"


def installed():
    return {model.name: model for model in OllamaCatalog().installed()}


def blob(folder, data):
    return folder / "blobs" / digest_of(data).replace(":", "-")


def test_layers_become_files_and_a_preset(folder):
    install(
        folder,
        "hf.co/owner/repo/Q8_0",
        model=b"weights",
        adapter=b"lora",
        projector=b"eyes",
        system="Be brief.",
        template="{{ .System }} {{ .Prompt }}",
        params={"top_k": 3, "temperature": 9},
        messages=[{"role": "user", "content": "Hi"}],
        license="MIT",
    )
    model = installed()["hf.co/owner/repo:Q8_0"]
    files = [file.location for file in model.files]
    assert files == [blob(folder, data) for data in (b"weights", b"lora", b"eyes")]
    preset = model.preset
    assert (preset.system, preset.messages[0].content) == ("Be brief.", "Hi")
    assert (preset.sampling.top_k, preset.sampling.temperature) == (3, None)
    assert preset.template
    (refused,) = preset.warnings
    assert "temperature is not used" in refused


def test_a_renderer_leaves_the_files_own_template_in_use(folder):
    layers = {"model": b"w", "template": "Q: {{ .Prompt }}"}
    install(folder, f"{LIBRARY}/coded/latest", config={"renderer": "x"}, **layers)
    preset = installed()["coded:latest"].preset
    assert preset.template is None
    assert "own chat template" in preset.warnings[0]


@pytest.mark.parametrize(
    "layers",
    [
        {"config": {"remote_host": "https://cloud.test"}},
        {"tensor": b"not GGUF"},
        {"model": b"w", "params": "[1]"},
        {"model": b"w", "params": '{"num_thread": NaN}'},
        {"model": b"w", "messages": [{"role": "king"}, 3]},
        {"model": b"w", "system": "x" * 2**21},
    ],
    ids=lambda layers: [*layers][-1],
)
def test_a_model_that_cannot_run_costs_only_itself(folder, layers):
    install(folder, f"{LIBRARY}/bad/latest", **layers)
    assert list(installed()) == ["good:latest"]


@pytest.mark.parametrize(
    "text", [b"", b"{", b"[]", b"\xff", b'{"layers": 3}', b"[" * 10**5], ids=len
)
def test_a_damaged_manifest_costs_only_its_model(folder, text):
    install(folder, f"{LIBRARY}/bad/latest", model=b"w").write_bytes(text)
    assert list(installed()) == ["good:latest"]


@pytest.mark.parametrize("data", [b"weights", b"system"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"cut")])
def test_a_model_is_listed_only_while_its_blobs_are_whole(folder, data, damage):
    install(folder, f"{LIBRARY}/bad/latest", model=b"weights", system=b"system")
    damage(blob(folder, data))
    assert list(installed()) == ["good:latest"]
    blob(folder, data).write_bytes(data)
    assert "bad:latest" in installed()


def test_a_digest_never_leads_out_of_the_folder(folder, tmp_path):
    (tmp_path / "outside").write_bytes(b"w")
    (folder / "blobs" / "sha256-x").mkdir()
    path = install(folder, f"{LIBRARY}/bad/latest", model=b"w")
    manifest = json.loads(path.read_text())
    manifest["layers"][0]["digest"] = "sha256:x/../../../outside"
    path.write_text(json.dumps(manifest))
    assert list(installed()) == ["good:latest"]


def test_stray_entries_are_passed_over(folder):
    (folder / "manifests" / ".DS_Store").touch()
    install(folder, f"{LIBRARY}/good/.latest.swp", model=b"good")
    os.mkfifo(folder / "manifests" / LIBRARY / "good" / "pipe")
    assert list(installed()) == ["good:latest"]


def test_a_model_is_read_again_only_when_its_manifest_changes(folder):
    first = installed()["good:latest"]
    assert installed()["good:latest"] is first
    install(folder, f"{LIBRARY}/good/latest", model=b"good", system="new")
    assert installed()["good:latest"].preset.system == "new"


def test_without_the_variable_the_home_folder_comes_before_the_services(tmp_path, monkeypatch):
    home, service = tmp_path / ".ollama" / "models", tmp_path / "service"
    monkeypatch.delenv("OLLAMA_MODELS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(catalog_module, "SERVICE_FOLDER", service)
    assert not installed()
    for place, name in ((home, "both"), (service, "both"), (service, "shared")):
        install(place, f"{LIBRARY}/{name}/latest", model=b"w")
    places = {name: model.weights.location.parents[1] for name, model in installed().items()}
    assert places == {"both:latest": home, "shared:latest": service}
