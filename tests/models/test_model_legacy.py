"""The headers of legacy GGML files. The ctransformers plugin's tests run each architecture."""

import json

import pytest

import booster_backend_ctransformers
from booster_core import InvalidModel
from support.core import read_model_file
from support.legacy_ggml import write_gpt2
from support.server import booster


@pytest.fixture
def ggml_plugin(plugins):
    plugins.add("ctransformers", lambda: booster_backend_ctransformers)


def test_the_header_is_given_in_gguf_keys(tmp_path):
    file = read_model_file(write_gpt2(tmp_path / "m.bin"))
    assert (file.format, file.architecture, file.trained_context) == ("ggml", "gpt2", 64)
    assert (file.metadata["gpt2.block_count"], file.metadata["gpt2.embedding_length"]) == (1, 32)
    assert file.read_tensors()["model/wte"][:2] == ("F16", (3, 32))
    assert file.read_tokenizer()["tokenizer.ggml.tokens"] == [b"a", b"\0", b"\xff"]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"layers": 2}, "truncated: it has 16 of 28 tensors"),
        ({"heads": 0}, "impossible sizes"),
        ({"width": 64}, "sizes that its tensors do not have"),
        ({"file_type": 5}, "unknown file type"),
        ({"file_type": 1007, "kind": 8}, "Q8_0 weights in a layout from before May 2023"),
        ({"prefix": "encoder."}, "is none of GPT-2"),
    ],
)
def test_what_native_code_would_misread_is_refused(tmp_path, faults, message):
    with pytest.raises(InvalidModel, match=message):
        read_model_file(write_gpt2(tmp_path / "m.bin", **faults))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = write_gpt2(tmp_path / "m.bin")
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(InvalidModel):
            read_model_file(path)


def test_it_is_pulled_listed_and_shown(tmp_path):
    assert booster("pull", write_gpt2(tmp_path / "old.bin"), "--name", "old").returncode == 0
    assert json.loads(booster("list", "--json").stdout)[0]["task"] == "generate"
    facts = json.loads(booster("show", "old", "--json").stdout)
    assert (facts["format"], facts["architecture"]) == ("ggml", "gpt2")


@pytest.mark.parametrize("name", ["old.bin", "old.q8_0.bin"])
def test_it_is_pulled_by_its_path(ggml_plugin, pull, tmp_path, name):
    path = write_gpt2(tmp_path / name)
    assert pull(path).model.path.read_bytes() == path.read_bytes()
    assert not pull(path).changed


def test_it_is_pulled_by_its_hub_url(ggml_plugin, pull, hub, tmp_path):
    data = write_gpt2(tmp_path / "old.bin").read_bytes()
    hub.publish("acme/old", {"ggml-model-f16.bin": data})
    model = pull(f"{hub.url}/acme/old/blob/main/ggml-model-f16.bin").model
    assert (model.name, model.path.read_bytes()) == ("acme/old:F16", data)


def test_without_the_plugin_a_path_gets_advice(pull, tmp_path):
    with pytest.raises(InvalidModel, match=r"old\.bin .* run: booster install ctransformers"):
        pull(write_gpt2(tmp_path / "old.bin"))


def test_without_the_plugin_a_download_ends_at_its_start(pull, store, hub):
    hub.publish("acme/old", {"ggml-model.bin": b"tjgg" + bytes(400_000)})
    hub.stall_after = 200_000  # the rest never comes
    with pytest.raises(InvalidModel, match=r"^ggml-model\.bin .* booster install ctransformers"):
        pull(f"{hub.url}/acme/old/blob/main/ggml-model.bin")
    assert store.unfinished() == {}
