import asyncio
from pathlib import Path

import pytest

from booster_cmd_models.source import Reference, parse_reference, stays_inside
from booster_core import InvalidModel, InvalidRequest, ModelNotFound, ModelSettings
from booster_core._engine.model_directory import ModelDirectory
from booster_core._models.names import match_name, one_name
from support.core import locate
from support.hub import write_gguf

KNOWN = ["acme/Tiny:Q8_0", "acme/Tiny:F16", "other/big:Q4_0", "big", "Big", "folder:Q8_0", "x.gguf"]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("big", ["big"]),
        ("BIG", ["big", "Big"]),
        ("ACME/tiny:f16", ["acme/Tiny:F16"]),
        ("folder:Q8_0.gguf", ["folder:Q8_0"]),
        ("x", ["x.gguf"]),
        ("tiny:q8_0", ["acme/Tiny:Q8_0"]),
        ("other/big", ["other/big:Q4_0"]),
        ("folder.GGUF", ["folder:Q8_0"]),
        ("tiny", ["acme/Tiny:Q8_0", "acme/Tiny:F16"]),
        ("other/tiny", []),
        ("tiny:Q4_0", []),
        ("tin", []),
        ("", []),
        ("big:latest", ["big", "Big"]),
        ("folder:latest", []),
        ("tiny:latest", []),
        (":latest", []),
        ("hf.co/acme/tiny:F16", ["acme/Tiny:F16"]),
        ("other/big:latest", ["other/big:Q4_0"]),
        ("https://www.huggingface.co/other/big.git", ["other/big:Q4_0"]),
        ("https://huggingface.co/acme/tiny:F16?library=x", ["acme/Tiny:F16"]),
        ("https://huggingface.co/other/big/tree/v1", []),
        ("https://example.com/other/big", []),
        ("other/big:UD-Q4_0", []),
    ],
)
def test_match_name(wanted, expected):
    assert match_name(wanted, iter(KNOWN)) == expected


@pytest.mark.parametrize("wanted", ["me/a:Q4_K_XL", "a:q4_k_xl", "hf.co/me/a:Q4_K_XL"])
def test_a_type_is_short_for_a_longer_tag(wanted):
    assert match_name(wanted, ["me/a:UD-Q4_K_XL", "me/a:Q4_K"]) == ["me/a:UD-Q4_K_XL"]


def test_a_type_is_not_short_for_a_size_and_a_type():
    assert match_name("a:q4_0", ["a:8b-q4_0"]) == []


@pytest.mark.parametrize("wanted", ["me/a", "ME/a:latest"])
def test_no_tag_means_latest_before_any_other(wanted):
    assert match_name(wanted, ["me/a:8b", "me/a:latest"]) == ["me/a:latest"]


@pytest.mark.parametrize("wanted", ["a", "a:latest"])
def test_another_owners_or_sizes_model_is_not_taken_for_a_name(wanted):
    assert match_name(wanted, ["me/a:latest", "me/a", "a:8b"]) == []


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("a/b.c", {}),
        ("a/b.c:q4_0", {"quant": "q4_0"}),
        ("hf.co/a/b.c:latest", {}),
        ("hf.co/a/b.c:Q4_0", {"quant": "Q4_0"}),
        ("https://huggingface.co/a/b.c/", {}),
        ("https://huggingface.co/a/b.c.git", {}),
        ("https://www.huggingface.co/a/b.c?library=x#use", {}),
        ("https://mirror.example/hub/a/b.c", {}),
        ("https://hf.co/a/b.c/tree/v1/sub/", {"revision": "v1", "inside": "sub"}),
        ("https://hf.co/a/b.c/tree/refs%2Fpr%2F3", {"revision": "refs/pr/3"}),
        ("https://hf.co/a/b.c/blob/refs/pr/3/f", {"revision": "refs/pr/3", "inside": "f"}),
        ("https://huggingface.co/a/b.c/blob/main/d/m%20x.gguf", {"inside": "d/m x.gguf"}),
        ("https://huggingface.co/a/b.c/resolve/main/m.gguf?download=true", {"inside": "m.gguf"}),
    ],
)
def test_hub_reference(text, fields):
    parsed = parse_reference(text, "https://mirror.example/hub")
    assert parsed == Reference(repository="a/b.c", **fields)


@pytest.mark.parametrize(
    "text",
    ["", "llama", "a/b/c", "a/..", "hf.co/a", "https://huggingface.co.example/a/b", "x" * 9000],
    ids=lambda text: text[:40],
)
def test_bad_reference(text):
    with pytest.raises(InvalidRequest):
        parse_reference(text, "https://huggingface.co")


def test_missing_local_reference():
    with pytest.raises(ModelNotFound, match="does not exist"):
        parse_reference("./none", "https://huggingface.co")


def test_existing_folder_wins_over_a_repository():
    Path("a/b").mkdir(parents=True)
    assert parse_reference("a/b:F16", "") == Reference(local=Path("a/b").absolute(), quant="F16")


def name_and_path(typed):
    name, file = locate(typed)
    return name, file.path


def test_file_is_used_in_place_under_its_stem(tmp_path):
    write_gguf(tmp_path / "my.v2.gguf")
    assert name_and_path("my.v2.gguf") == ("my.v2", tmp_path / "my.v2.gguf")


def test_split_file_is_named_without_its_part_number(tmp_path):
    parts = write_gguf(tmp_path / "big.gguf", parts=2)
    assert name_and_path(str(parts[1])) == ("big", parts[0])


def test_stored_name_wins_over_a_folder_of_that_name(pull, weights):
    model = pull("acme/tiny").model
    Path("tiny").mkdir()
    assert name_and_path("tiny") == ("acme/tiny:Q4_K_M", model.path)


def test_unknown_name_lists_the_stored_ones(pull, weights):
    pull("acme/tiny")
    with pytest.raises(ModelNotFound, match="stored: acme/tiny:Q4_K_M"):
        locate("huge" * 2000)


def test_ambiguous_name_lists_the_candidates(pull, weights):
    pull("acme/tiny")
    pull("acme/tiny", name="acme/tiny:copy")
    with pytest.raises(ModelNotFound, match=r"several models: acme/tiny:Q4_K_M, acme/tiny:copy$"):
        locate("tiny")


@pytest.mark.parametrize(
    ("started_with", "found"), [([], "acme/tiny:Q4_K_M"), (["acme/tiny:Q8_0"], "acme/tiny:Q8_0")]
)
def test_a_server_reads_no_tag_as_its_own_type_or_else_the_default(
    started_with, found, pull, store, weights
):
    pull("acme/tiny")
    pull("acme/tiny", name="acme/tiny:Q8_0")
    directory = ModelDirectory([ModelSettings(model=name) for name in started_with], {}, store)
    assert asyncio.run(directory.find("acme/tiny")).name == found


def test_repository_not_yet_pulled_gets_the_command():
    with pytest.raises(ModelNotFound, match=r"booster pull acme/tiny:Q8_0$"):
        locate("acme/tiny:Q8_0")


def test_missing_file_is_not_taken_for_a_repository():
    with pytest.raises(ModelNotFound, match=r"tiny\.gguf does not exist"):
        locate("models/tiny.gguf")


def test_safetensors_folder_gets_the_command():
    Path("my model").mkdir()
    Path("my model/model.safetensors").touch()
    with pytest.raises(InvalidModel, match=r"booster pull .my model.$"):
        locate("my model")


@pytest.mark.parametrize("path", ["nul", "sub/CON.json", "com1 .txt", "c:x", "a\\b", "../x"])
def test_a_name_that_is_no_file_on_windows_is_not_joined_to_a_folder(path):
    assert not stays_inside(path)
    assert stays_inside("config.json")


def test_of_many_models_an_unknown_name_gets_only_the_nearest():
    known = [*(f"acme/model-{number}:Q8_0" for number in range(99)), "zeta/granite:Q4_0"]
    with pytest.raises(ModelNotFound, match=r"stored: zeta/granite:Q4_0, .* and 95 more$"):
        one_name("granit", known)
