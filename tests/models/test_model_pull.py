import errno
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from booster_core import Forbidden, InvalidModel, InvalidRequest, ModelNotFound, Unavailable
from support.core import read_model_file
from support.hub import Hub, write_gguf

TOY = {"config.json": b"{}", "weights.toy": bytes(1_100_000), "README.md": b"hello"}


def starts(hub):
    return [download.start for download in hub.downloads]


def steps(model):
    return read_model_file(model.path).metadata["toy.steps"]


@pytest.fixture
def publish(hub, gguf_files):
    def publish(stems):
        files = {}
        for seed, stem in enumerate(stems.split()):
            files |= gguf_files(stem, seed=seed)
        hub.publish("acme/tiny", files)

    return publish


def test_pull_stores_the_hubs_bytes(pull, store, weights):
    pull("acme/tiny")
    assert store.find("acme/tiny:Q4_K_M").path.read_bytes() == weights


def test_progress_rises_to_the_total(pull, weights):
    events = []
    pull("acme/tiny", events.append)
    done = [event.done for event in events if event.stage == "downloading tiny-Q4_K_M.gguf"]
    assert (done[0], done[-1], done) == (0, len(weights), sorted(done))


@pytest.mark.parametrize(
    ("stems", "wanted", "label", "chosen"),
    [
        ("m-Q8_0 m-Q4_K_S m-Q4_K_M", "", "Q4_K_M", "m-Q4_K_M"),
        ("m-f16 m.q8_0 m-Q2_K", "", "Q8_0", "m.q8_0"),
        ("m-Q2_K", "", "Q2_K", "m-Q2_K"),
        ("m-Q4_K_M m-Q4_K m-IQ4_XS", ":q4_k", "Q4_K", "m-Q4_K"),
        ("m-BF16 m-fp16 mmproj-m-f16", ":F16", "F16", "m-fp16"),
        ("m-BF16 mmproj-Q8_0 imatrix", "", "BF16", "m-BF16"),
        ("m-Q4_0-imatrix m.imatrix", "", "Q4_0", "m-Q4_0-imatrix"),
        ("m-Q8_0 m-UD-Q4_K_XL", ":UD-Q4_K_XL", "UD-Q4_K_XL", "m-UD-Q4_K_XL"),
        ("Q8_0/m Q4_0/m", ":q8_0", "Q8_0", "Q8_0/m"),
        ("m-f16.Q5_0 m-f16", ":q5_0", "Q5_0", "m-f16.Q5_0"),
        ("a-Q8_0 b-Q8_0", ":b-q8_0.gguf", "b-Q8_0", "b-Q8_0"),
        ("plain", "", "plain", "plain"),
        ("m-Q4_0 m-Q4_K_S m-Q8_0", "", "Q8_0", "m-Q8_0"),
        ("m-Q6_K m-Q4_K_P m-IQ3_M", "", "Q4_K_P", "m-Q4_K_P"),
        ("m-Q4_0_4_4 m-Q6_K", "", "Q6_K", "m-Q6_K"),  # llama.cpp no longer reads the first
        ("m-IQ1_S m-IQ2_M", "", "IQ2_M", "m-IQ2_M"),
        ("m-2B-Q8_0 m-7B-Q8_0 m-7B-Q4_0", ":7B", "7B", "m-7B-Q8_0"),
        ("b-Q8_0 a-Q8_0", ":Q8_0", "Q8_0", "a-Q8_0"),
        ("m-MTP-Q8_0 m-Q8_0", "", "Q8_0", "m-MTP-Q8_0"),
    ],
)
def test_choice_of_file(pull, hub, publish, stems, wanted, label, chosen):
    publish(stems)
    assert pull(f"acme/tiny{wanted}").model.name == f"acme/tiny:{label}"
    assert [path for path in hub.paths() if "mmproj" not in path] == [f"{chosen}.gguf"]


def test_absent_type_lists_those_that_exist(pull, publish):
    publish("m-Q8_0 m-F16 mmproj-F32")
    with pytest.raises(InvalidRequest, match=r"has no Q2_K; its GGUF files are F16, Q8_0$"):
        pull("acme/tiny:Q2_K")


def test_type_is_not_found_in_the_name_of_a_file_of_another_type(pull, publish):
    publish("m-f16.Q5_0")
    with pytest.raises(InvalidRequest, match="has no F16"):
        pull("acme/tiny:F16")


def test_other_models_that_fit_are_named_before_the_download(pull, publish):
    publish("a-Q8_0 b-Q8_0 b-F16")
    events = []
    pull("acme/tiny", events.append)
    assert events[0].stage == "choosing a-Q8_0; other tags that fit: b-Q8_0"
    assert events[0].is_notice


def test_two_models_of_one_type_in_a_folder_need_a_choice(pull, tmp_path):
    write_gguf(tmp_path / "a-Q8_0.gguf")
    write_gguf(tmp_path / "b-Q8_0.gguf")
    with pytest.raises(InvalidRequest, match="a-Q8_0, b-Q8_0"):
        pull(tmp_path)


@pytest.mark.parametrize(
    ("stems", "reference"),
    [
        ("m-Q8_0 m-UD-Q4_K_XL", "acme/tiny:UD-Q4_K_XL"),
        ("m-Q4_K_M m-UD-Q4_K_M", "hf.co/acme/tiny:ud-q4_k_m"),
        ("m-Q4_K_M m-UD-Q4_K_M", "acme/tiny:Q4_K_M"),
        ("m-F16", "acme/tiny:fp16"),
        ("m-Q8_0", "acme/tiny:m-Q8_0.gguf"),
        ("m-2B-Q8_0 m-7B-Q8_0", "acme/tiny:7B-Q8_0"),
        ("a/m-Q8_0 b/m-Q8_0", "hf.co/acme/tiny:b/m-Q8_0"),
        ("m-Q8_0", "acme/tiny:latest"),
        ("m-Q8_0", "https://huggingface.co/acme/tiny"),
        ("m-Q8_0", "https://huggingface.co/acme/tiny/tree/main"),
        ("7b", "acme/tiny"),
    ],
)
def test_the_reference_that_pulled_a_model_finds_it(pull, store, publish, stems, reference):
    publish(stems)
    assert pull(reference).model == store.find(reference)


def test_a_pull_with_no_tag_is_found_beside_other_types(pull, store, publish):
    publish("m-Q8_0 m-Q4_K_M m-UD-Q4_K_M")
    default = pull("acme/tiny").model
    pull("acme/tiny:Q8_0")
    pull("acme/tiny:UD-Q4_K_M")
    assert store.find("acme/tiny") == store.find("hf.co/acme/tiny:latest") == default


def test_removal_does_not_guess_a_type(pull, store, publish):
    publish("m-Q8_0 m-Q4_K_M")
    pull("acme/tiny")
    pull("acme/tiny:Q8_0")
    with pytest.raises(ModelNotFound, match="short for several models"):
        store.remove("acme/tiny")


def test_a_file_stored_under_its_type_is_shared_with_its_longer_tag(pull, hub, publish):
    publish("m-UD-Q4_K_XL")
    assert pull("acme/tiny:Q4_K_XL").model.path == pull("acme/tiny:UD-Q4_K_XL").model.path
    assert hub.paths() == ["m-UD-Q4_K_XL.gguf"]


def test_two_tags_of_one_type_keep_their_own_files(pull, store, publish):
    publish("m-Q4_K_M m-UD-Q4_K_M")
    plain, dynamic = pull("acme/tiny:Q4_K_M").model, pull("acme/tiny:UD-Q4_K_M").model
    assert plain.digest != dynamic.digest
    assert (store.find("tiny:Q4_K_M"), store.find("tiny:UD-Q4_K_M")) == (plain, dynamic)


@pytest.mark.parametrize(
    "tail", ["blob/main/m-Q8_0.gguf", "resolve/main/m-Q8_0.gguf?download=true"]
)
def test_url_of_a_file_pulls_that_file(pull, hub, publish, tail):
    publish("m-Q4_K_M m-Q8_0")
    assert pull(f"{hub.url}/acme/tiny/{tail}").model.name == "acme/tiny:Q8_0"


def test_url_of_a_projector_is_refused(pull, hub, publish):
    publish("m-Q8_0 mmproj-F16")
    with pytest.raises(InvalidModel, match="companion file"):
        pull(f"{hub.url}/acme/tiny/blob/main/mmproj-F16.gguf")


def test_adapter_is_not_listed_as_a_model(pull, hub, gguf_files):
    hub.publish("acme/tiny", gguf_files("m-F16", strings={"general.type": "adapter"}))
    with pytest.raises(InvalidModel, match="companion file"):
        pull("acme/tiny")


def test_url_of_a_revision_pulls_that_revision(pull, hub, weights, gguf_files):
    commit = hub.publish("acme/tiny", gguf_files("old-Q8_0"), revision="v1")
    assert pull(f"{hub.url}/acme/tiny/tree/v1").model.source.endswith(commit)


@pytest.mark.parametrize("tail", ["", "/blob/main/Q6_K/m-Q6_K-00002-of-00003.gguf"])
def test_split_model_in_a_folder_arrives_whole(pull, hub, gguf_files, tail):
    files = gguf_files("Q6_K/m-Q6_K", parts=3)
    hub.publish("acme/tiny", files)
    parts = read_model_file(pull(f"{hub.url}/acme/tiny{tail}").model.path).parts
    assert [part.read_bytes() for part in parts] == list(files.values())


def test_model_offered_both_whole_and_split_comes_whole(pull, hub, gguf_files):
    hub.publish("acme/tiny", gguf_files("m-q8_0", parts=2) | gguf_files("m-q8_0"))
    pull("acme/tiny")
    assert hub.paths() == ["m-q8_0.gguf"]


def test_split_model_with_a_part_missing_downloads_nothing(pull, hub, gguf_files):
    files = gguf_files("m-Q8_0", parts=2)
    files.popitem()
    hub.publish("acme/tiny", files)
    with pytest.raises(ModelNotFound, match="m-Q8_0-00002-of-00002"):
        pull("acme/tiny")
    assert hub.downloads == []


def test_push_during_a_pull_does_not_mix_commits(pull, hub, gguf_files):
    old, new = (gguf_files("m-Q8_0", parts=2, seed=seed) for seed in (0, 1))
    hub.publish("acme/tiny", old)
    model = pull("acme/tiny", lambda _: hub.publish("acme/tiny", new)).model
    assert [part.read_bytes() for part in read_model_file(model.path).parts] == list(old.values())


def test_unchanged_model_is_left_alone_though_the_readme_changed(pull, hub, weights):
    first = pull("acme/tiny")
    hub.publish("acme/tiny", {"tiny-Q4_K_M.gguf": weights, "README.md": b"new"})
    again = pull("acme/tiny")
    assert (again.changed, again.model, len(hub.downloads)) == (False, first.model, 1)


def test_changed_model_is_replaced(pull, store, hub, weights, gguf_files):
    pull("acme/tiny")
    hub.publish("acme/tiny", files := gguf_files("tiny-Q4_K_M", seed=1))
    pull("acme/tiny")
    assert [model.path.read_bytes() for model in store.list()] == list(files.values())


def test_failed_update_keeps_the_old_model(pull, store, hub, weights, gguf_files):
    pull("acme/tiny")
    hub.publish("acme/tiny", gguf_files("tiny-Q4_K_M", seed=1))
    hub.corrupt.add("tiny-Q4_K_M.gguf")
    with pytest.raises(Unavailable):
        pull("acme/tiny")
    assert store.find("tiny").path.read_bytes() == weights


def test_pull_repairs_truncated_weights(pull, weights):
    pull("acme/tiny").model.path.write_bytes(weights[:-9])
    assert pull("acme/tiny").model.path.read_bytes() == weights


def test_second_name_downloads_nothing(pull, hub, weights):
    assert pull("acme/tiny").model.path == pull("acme/tiny", name="mine").model.path
    assert len(hub.downloads) == 1


def test_cut_connections_resume_where_they_stopped(pull, hub, weights):
    hub.cuts = [1000] * 5
    assert pull("acme/tiny").model.path.read_bytes() == weights
    assert starts(hub) == [0, 1000, 2000, 3000, 4000, 5000]


def test_next_pull_resumes_one_that_gave_up(pull, hub, weights):
    hub.cuts = [1000, 0, 0, 0]
    with pytest.raises(Unavailable, match="pull again to resume"):
        pull("acme/tiny")
    assert pull("acme/tiny").model.path.read_bytes() == weights
    assert starts(hub)[4:] == [1000]


def test_leftovers_of_an_older_file_are_not_resumed(pull, hub, weights, gguf_files):
    hub.cuts = [1000, 0, 0, 0]
    with pytest.raises(Unavailable):
        pull("acme/tiny")
    hub.publish("acme/tiny", gguf_files("tiny-Q4_K_M", seed=1))
    pull("acme/tiny")
    assert starts(hub)[4:] == [0]


def test_server_that_ignores_range_still_gives_the_right_bytes(pull, hub, weights):
    hub.cuts, hub.ignore_range = [1000], True
    assert pull("acme/tiny").model.path.read_bytes() == weights


def test_server_that_never_gets_further_is_given_up_on(pull, hub, weights):
    hub.cuts, hub.ignore_range = [1000] * 50, True
    with pytest.raises(Unavailable, match="connection"):
        pull("acme/tiny")


def test_busy_server_is_tried_again(pull, hub, weights):
    hub.statuses = [503, 429]
    assert pull("acme/tiny").changed


@pytest.mark.parametrize("fault", [{"corrupt": {"tiny-Q4_K_M.gguf"}}, {"padding": b"more"}])
def test_wrong_bytes_are_discarded(pull, store, hub, weights, fault):
    vars(hub).update(fault)
    with pytest.raises(Unavailable, match="checksum and was discarded"):
        pull("acme/tiny")
    assert (store.list(), store.unfinished()) == ([], {})


def test_only_the_corrupt_part_is_downloaded_again(pull, hub, gguf_files):
    hub.publish("acme/tiny", files := gguf_files("m-Q8_0", parts=2))
    first, second = files
    hub.corrupt.add(second)
    with pytest.raises(Unavailable):
        pull("acme/tiny")
    hub.corrupt.clear()
    pull("acme/tiny")
    assert hub.paths() == [first, second, second]


def test_small_file_is_checked_against_its_git_blob_id(pull, hub):
    hub.publish("acme/toy", TOY)
    hub.corrupt.add("config.json")
    with pytest.raises(Unavailable, match=r"config\.json does not match"):
        pull("acme/toy")


def test_web_page_published_as_gguf_is_not_stored(pull, store, hub):
    hub.publish("acme/tiny", {"m-Q8_0.gguf": b"<html>"})
    with pytest.raises(InvalidModel, match=r"^acme/tiny.* is a web page"):
        pull("acme/tiny")
    assert (store.list(), store.unfinished()) == ([], {})


def test_file_names_that_leave_the_folder_are_never_fetched(pull, hub):
    hub.publish(
        "acme/toy", TOY | dict.fromkeys(["../a.toy", "/b.toy", "..\\c.toy", "C:d.toy"], b"x")
    )
    pull("acme/toy")
    assert hub.paths() == ["config.json", "weights.toy"]


def test_unknown_repository(pull):
    with pytest.raises(ModelNotFound, match=r"acme/none was not found .* set HF_TOKEN"):
        pull("acme/none")


@pytest.mark.parametrize(
    ("tail", "message"),
    [("tree/v9", "no revision 'v9'"), ("blob/main/x.gguf", "no file or folder")],
)
def test_unknown_place_in_a_repository(pull, hub, weights, tail, message):
    with pytest.raises(ModelNotFound, match=message):
        pull(f"{hub.url}/acme/tiny/{tail}")


def test_gated_repository_says_how_to_get_in(pull, hub, weights):
    hub.token = "hf_test"
    with pytest.raises(Forbidden, match=r"gated: accept its terms .* HF_TOKEN"):
        pull("acme/tiny")


def test_token_goes_to_the_hub_and_not_to_its_storage_host(pull, hub, weights, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    with Hub() as storage:
        storage.publish("acme/tiny", {"tiny-Q4_K_M.gguf": weights})
        hub.token, hub.redirect_to = "hf_test", storage
        pull("acme/tiny")
    assert [download.authorization for download in storage.downloads] == [None]


def test_link_to_the_next_page_of_files_is_kept_on_the_endpoint(pull, hub, publish):
    publish("m-Q2_K m-F16 m-Q8_0")
    assert pull("acme/tiny").model.name == "acme/tiny:Q8_0"
    assert hub.hosts == {hub.url.removeprefix("http://")}


def test_url_of_another_host_is_refused(pull, weights):
    with Hub() as other, pytest.raises(InvalidRequest, match="set HF_ENDPOINT"):
        pull(f"{other.url}/acme/tiny")


def test_unreachable_hub(pull, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(Unavailable, match=r"connection to http://127\.0\.0\.1:\d+ failed"):
            pull("acme/tiny")


def test_offline_mode(pull, weights, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match="HF_HUB_OFFLINE"):
        pull("acme/tiny")


def test_sign_in_page_in_place_of_the_hub(pull, hub):
    hub.page = b"<html>Welcome</html>"
    with pytest.raises(Unavailable, match="did not answer like a model hub"):
        pull("acme/tiny")


@pytest.mark.parametrize("reference", ["acme/tiny", "acme/toy"])
def test_too_little_space_is_found_before_the_weights(pull, hub, weights, monkeypatch, reference):
    hub.publish("acme/toy", TOY)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(Unavailable, match="MB of disk space"):
        pull(reference)
    assert set(hub.paths()) <= {"config.json"}


def test_disk_that_fills_at_the_last_step_lists_nothing(pull, store, weights, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(Unavailable, match="is full"):
        pull("acme/tiny")
    assert store.list() == []


def test_second_pull_of_a_name_waits_and_downloads_nothing(pull, hub, weights):
    someone_waits = threading.Event()

    def progress(event):
        if event.stage.startswith("waiting"):
            someone_waits.set()
        assert someone_waits.wait(30)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(pull, ["acme/tiny"] * 2, [progress] * 2))
    assert sorted(result.changed for result in results) == [False, True]
    assert len(hub.downloads) == 1


def test_other_formats_are_converted_to_q8_0(pull, hub):
    hub.publish("acme/toy", TOY)
    model = pull("acme/toy").model
    assert (model.name, steps(model)) == ("acme/toy:Q8_0", "1100000 bytes to Q8_0")


def test_sources_are_deleted_after_conversion(pull, store, hub):
    hub.publish("acme/toy", TOY)
    pull("acme/toy")
    assert list(store.root.glob("pulls/*")) == []


def test_another_type_of_a_converted_model_is_converted_anew(pull, hub):
    hub.publish("acme/toy", TOY)
    assert [pull(f"acme/toy:{quant}").model.quant for quant in ("q8_0", "f16")] == ["Q8_0", "F16"]


def test_url_of_one_source_file_converts_its_folder(pull, hub):
    hub.publish("acme/toy", {f"sub/{path}": data for path, data in TOY.items()})
    assert pull(f"{hub.url}/acme/toy/blob/main/sub/weights.toy").model.quant == "Q8_0"


def test_quantizer_supplies_a_type_through_f16(pull, hub, quantizer):
    hub.publish("acme/toy", TOY)
    assert steps(pull("acme/toy:q4_k_m").model) == "1100000 bytes to F16 to Q4_K_M"


def test_type_missing_among_gguf_files_is_converted(pull, hub, gguf_files):
    hub.publish("acme/toy", TOY | gguf_files("toy-F32"))
    assert steps(pull("acme/toy:Q8_0").model) == "1100000 bytes to Q8_0"


def test_impossible_type_is_refused_before_any_download(pull, hub):
    hub.publish("acme/toy", TOY)
    with pytest.raises(InvalidRequest, match=r"to F16, Q8_0; K-quants need the llama\.cpp plugin"):
        pull("acme/toy:Q4_K_M")
    assert hub.downloads == []


def test_unsupported_model_is_refused_before_its_weights(pull, store, hub):
    hub.publish("acme/toy", TOY | {"config.json": b"other"})
    with pytest.raises(InvalidModel, match=r"^acme/toy has an unsupported"):
        pull("acme/toy")
    assert (hub.paths(), store.unfinished()) == (["config.json"], {})


def test_interrupted_conversion_keeps_its_downloads(pull, hub):
    def interrupt(event):
        if event.stage == "converting":
            raise KeyboardInterrupt

    hub.publish("acme/toy", TOY)
    with pytest.raises(KeyboardInterrupt):
        pull("acme/toy", interrupt)
    pull("acme/toy")
    assert hub.paths() == ["config.json", "weights.toy"]


def test_repository_without_a_model(pull, hub):
    hub.publish("acme/notes", {"README.md": b"hello"})
    with pytest.raises(InvalidModel, match=r"no GGUF model.*installed: toy"):
        pull("acme/notes")


def test_local_folder_is_converted_and_left_as_it_was(pull):
    Path("mine").mkdir()
    for path, data in TOY.items():
        Path("mine", path).write_bytes(data)
    assert pull("mine/:f16").model.name == "mine:F16"
    assert {path.name: path.read_bytes() for path in Path("mine").iterdir()} == TOY


def test_local_gguf_files_are_chosen_by_the_type_in_their_headers(pull):
    Path("mine").mkdir()
    write_gguf(Path("mine/a.gguf"), file_type=1)
    [wanted] = write_gguf(Path("mine/b.gguf"), file_type=7)
    model = pull("mine").model
    assert (model.name, model.path.read_bytes()) == ("mine:Q8_0", wanted.read_bytes())


def test_folder_in_the_hubs_cache_is_named_after_its_repository(pull):
    folder = Path("models--acme--tiny/snapshots/0123abcd")
    folder.mkdir(parents=True)
    write_gguf(folder / "m.gguf")
    assert pull(folder).model.name == "tiny:F16"


def test_local_split_file_is_copied_whole(pull):
    model = pull(write_gguf(Path("big.gguf"), parts=3)[2]).model
    assert (model.name, len(read_model_file(model.path).parts)) == ("big:F16", 3)


def test_local_file_is_copied_again_only_once_it_changes(pull):
    [path] = write_gguf(Path("m.gguf"))
    changes = [pull(path).changed, pull(path).changed]
    write_gguf(path, rows=8)
    assert [*changes, pull(path).changed] == [True, False, True]


def test_local_file_does_not_replace_another_of_the_same_name_unasked(pull, store):
    for folder, rows in (("a", 4), ("b", 8)):
        Path(folder).mkdir()
        write_gguf(Path(folder, "model.gguf"), rows=rows)
    first = pull("a/model.gguf").model
    with pytest.raises(InvalidRequest, match=r"already stored, from .*a.model\.gguf.*--name"):
        pull("b/model.gguf")
    assert store.list() == [first]
    assert pull("b/model.gguf", name=first.name).changed
