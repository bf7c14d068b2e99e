"""Draft files for speculative decoding are never taken for the model."""

import pytest

from booster_core import InvalidModel, InvalidRequest
from support.core import locate
from support.hub import write_gguf

DRAFTS = [
    *("mtp-m", "eagle3-m", "dflash-m", "dspark-m"),
    *("m-mtp", "m-DFlash2", "m-draft", "MTP/m", "draft/m"),
]


@pytest.fixture
def publish(hub, gguf):
    def publish(*stems):
        hub.publish("acme/tiny", {f"{stem}.gguf": gguf() for stem in stems})

    return publish


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("tag", ["", ":Q8_0"])
def test_the_model_is_chosen_over_its_drafts(draft, tag, pull, hub, publish):
    publish(f"{draft}-Q4_K_M", f"{draft}-Q8_0", "z-Q8_0")
    assert pull(f"acme/tiny{tag}").model.name == "acme/tiny:Q8_0"
    assert hub.paths()[0] == "z-Q8_0.gguf"
    assert hub.paths()[1:] == (["mtp-m-Q8_0.gguf"] if draft == "mtp-m" else [])


@pytest.mark.parametrize("draft", DRAFTS)
def test_a_type_that_only_a_draft_has_is_absent(draft, pull, publish):
    publish(f"{draft}-Q8_0", "m-MXFP4")
    with pytest.raises(InvalidRequest, match=r"has no Q8_0; its GGUF files are MXFP4$"):
        pull("acme/tiny:Q8_0")


@pytest.mark.parametrize("tail", [":eagle3-m-Q8_0", "/blob/main/eagle3-m-Q8_0.gguf"])
def test_a_draft_asked_for_by_name_is_refused_before_the_download(tail, pull, hub, publish):
    publish("eagle3-m-Q8_0", "m-MXFP4")
    with pytest.raises(InvalidModel, match="it is a draft file"):
        pull(f"hf.co/acme/tiny{tail}")
    assert hub.downloads == []


def test_a_repository_of_nothing_but_drafts_says_so(pull, hub, publish):
    publish("dflash-m-Q8_0", "dflash-m-BF16")
    with pytest.raises(InvalidModel, match="it is a draft file"):
        pull("acme/tiny")
    assert hub.downloads == []


@pytest.mark.parametrize("draft", ["mtp-m", "assistant"])
def test_a_draft_under_any_name_leaves_a_folders_choice_clear(draft, pull, tmp_path):
    write_gguf(tmp_path / f"{draft}-Q8_0.gguf", architecture="gemma4-assistant")
    [model] = write_gguf(tmp_path / "m-Q8_0.gguf")
    assert pull(tmp_path).model.path.read_bytes() == model.read_bytes()


def test_a_damaged_file_of_another_type_does_not_stop_a_folders_pull(pull, tmp_path):
    (tmp_path / "m-F16.gguf").write_text("version https://git-lfs.github.com/spec/v1")
    [model] = write_gguf(tmp_path / "m-Q8_0.gguf")
    assert pull(tmp_path).model.path.read_bytes() == model.read_bytes()


def test_a_draft_is_not_offered_among_a_folders_files(tmp_path):
    write_gguf(tmp_path / "eagle3-m.gguf", architecture="eagle3")
    write_gguf(tmp_path / "m.gguf")
    with pytest.raises(InvalidModel, match=r"name one of its files: [^,]*\bm\.gguf$"):
        locate(str(tmp_path))


def test_a_draft_does_not_stand_in_the_way_of_a_conversion(pull, hub, gguf):
    files = {"config.json": b"{}", "weights.toy": b"x", "mtp-m-Q8_0.gguf": gguf()}
    hub.publish("acme/tiny", files)
    pull("acme/tiny")
    assert hub.paths() == ["config.json", "weights.toy"]


def test_a_model_that_only_sounds_like_a_draft_is_pulled_by_its_full_name(pull, hub, publish):
    publish("m-mtp-Q8_0", "m-Q8_0")
    pull("acme/tiny:m-mtp-Q8_0")
    assert hub.paths() == ["m-mtp-Q8_0.gguf"]


def test_a_word_that_every_file_has_marks_no_draft(pull, publish):
    publish("Legal-Draft-Q6_K", "Legal-Draft-Q4_0")
    assert pull("acme/tiny").model.name == "acme/tiny:Q4_0"


@pytest.mark.parametrize(("rows", "chosen"), [(8, "m-Q6_K.gguf"), (200, "m-MTP-Q4_0.gguf")])
def test_size_tells_an_mtp_head_from_a_model_with_one(rows, chosen, pull, hub, gguf):
    hub.publish("acme/tiny", {"m-Q6_K.gguf": gguf(rows=256), "m-MTP-Q4_0.gguf": gguf(rows=rows)})
    pull("acme/tiny")
    assert hub.paths() == [chosen]


@pytest.mark.parametrize("architecture", ["eagle3", "dflash", "gemma4-assistant"])
def test_a_draft_under_any_name_is_refused_by_its_header(architecture, pull, store, hub, gguf):
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf(architecture=architecture)})
    with pytest.raises(InvalidModel, match="it is a draft file"):
        pull("acme/tiny")
    assert (store.list(), store.unfinished()) == ([], {})


def test_an_mtp_head_is_refused_by_its_header(pull, tmp_path):
    write_gguf(tmp_path / "m.gguf", mtp_layers=1, tensor_prefix="blk.28.")
    with pytest.raises(InvalidModel, match="it is a draft file"):
        pull(tmp_path / "m.gguf")


def test_a_local_model_with_an_mtp_head_is_pulled_whatever_its_name(pull, tmp_path):
    write_gguf(tmp_path / "mtp-m.gguf", mtp_layers=1, tensor_prefix="blk.0.")
    assert pull(tmp_path / "mtp-m.gguf").model.name == "mtp-m:F16"
