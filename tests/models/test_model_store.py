import errno
import hashlib
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from booster_core import (
    InvalidModel,
    InvalidRequest,
    Message,
    ModelNotFound,
    Preset,
    Sampling,
    Unavailable,
)
from booster_core._models.manifest import Manifest, read_manifest
from booster_core._models.store import Store
from support.hub import write_gguf


@pytest.mark.parametrize(("options", "version"), [(None, 3), ({"dry_multiplier": 0.8}, 4)])
def test_only_a_preset_with_processor_options_needs_a_newer_format(tmp_path, options, version):
    preset = Preset(sampling=Sampling(temperature=1, processor_options=options))
    manifest = Manifest(name="m", digest="0" * 64, parts=1, size_bytes=1, quant="", preset=preset)
    (path := tmp_path / "manifest.json").write_bytes(manifest.encode())
    assert json.loads(path.read_bytes())["version"] == version
    assert read_manifest(path) == manifest


@pytest.fixture
def add(pull, tmp_path):
    def add(name, seed=0):
        return pull(write_gguf(tmp_path / f"{seed}.gguf", seed=seed)[0], name=name).model

    return add


def manifest_of(store, name):
    return next(store.root.glob(f"manifests/{name}-*.json"))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_reading_an_empty_store_creates_nothing(store):
    assert store.list() == []
    assert not store.root.exists()


def test_version_1_is_read_as_documented(store):
    (store.root / "manifests").mkdir(parents=True)
    key = f"acme-tiny-q8-0-{hashlib.sha256(b'acme/tiny:q8_0').hexdigest()[:16]}"
    fields = {"version": 1, "name": "acme/Tiny:Q8_0", "digest": "a" * 64, "parts": 2, "created": 5}
    fields |= {"size_bytes": 9, "quant": "Q8_0", "source": "s", "fingerprint": "f", "later": 1}
    (store.root / f"manifests/{key}.json").write_text(json.dumps(fields))
    assert store.find("tiny").path == store.root / f"weights/{'a' * 64}/model-00001-of-00002.gguf"


def test_digest_is_the_files_sha256(add):
    model = add("a")
    assert model.digest == hashlib.sha256(model.path.read_bytes()).hexdigest()


def test_weights_stay_while_another_name_uses_them(add, store):
    first, second = add("a"), add("b")
    store.remove("a")
    assert first.path == second.path
    assert second.path.exists()


def test_weights_go_with_their_last_name(add, store):
    add("a")
    store.remove("a")
    assert store.list() == []
    assert list(store.root.glob("weights/*")) == []


def test_replacing_a_model_frees_its_old_weights(add, store):
    old, new = add("a"), add("A", seed=1)
    assert store.list() == [new]
    assert not old.path.exists()


def test_remove_keeps_the_file_that_was_copied_in(add, store, tmp_path):
    store.remove(add("a").name)
    assert (tmp_path / "0.gguf").exists()


def test_remove_refuses_a_path(store, tmp_path):
    path = write_gguf(tmp_path / "mine.gguf")[0]
    with pytest.raises(ModelNotFound):
        store.remove(str(path))
    assert path.exists()


def test_remove_keeps_a_file_that_the_user_put_among_the_weights(add, store):
    notes = add("a").path.with_name("notes.txt")
    notes.touch()
    store.remove("a")
    assert list(notes.parent.iterdir()) == [notes]


def test_remove_does_not_follow_a_manifest_out_of_the_store(add, store, tmp_path):
    add("a")
    mine = write_gguf(tmp_path / "model.gguf")[0]
    edit(manifest_of(store, "a"), digest=str(tmp_path))
    store.remove("a")
    assert mine.exists()


def test_remove_refuses_while_the_name_is_being_pulled(add, store):
    add("a")
    with store.reserve("a", pytest.fail), pytest.raises(Unavailable, match="being pulled"):
        store.remove("a")


@pytest.mark.parametrize("name", ["../../out", "/etc/x", "C:\\x", "CON", "..", "模型", "n" * 255])
def test_any_name_becomes_one_plain_file(add, store, name):
    add(name)
    [manifest] = store.root.glob("manifests/*")
    assert manifest.stem.replace("-", "").encode().isalnum()
    assert store.find(name).name == name


@pytest.mark.parametrize("name", ["", " a", "-a", "a\nb", "a\x1b[2J", "n" * 256, ":latest"])
def test_unusable_name_is_refused(add, name):
    with pytest.raises(InvalidRequest, match="cannot be a model's name"):
        add(name)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"version": 1}', b'{"version": "x"}'])
def test_damaged_manifest_is_reported_and_hides_nothing(add, store, content):
    add("a")
    other = add("b", seed=1)
    manifest_of(store, "a").write_bytes(content)
    assert store.list() == [other]
    with pytest.raises(InvalidModel, match="is damaged"):
        store.find("a")


def test_damaged_manifest_can_be_removed(add, store):
    add("a")
    manifest_of(store, "a").write_text("{")
    store.remove("a")
    assert store.problems() == []


def test_weights_of_a_damaged_manifest_outlive_other_removals(add, store):
    damaged, other = add("a"), add("b", seed=1)
    manifest_of(store, "a").write_text("{")
    store.remove("b")
    assert (damaged.path.exists(), other.path.exists()) == (True, False)


@pytest.mark.parametrize("action", ["find", "remove", "pull"])
def test_newer_manifest_asks_for_an_upgrade(add, store, action):
    add("a")
    edit(manifest_of(store, "a"), version=5)
    with pytest.raises(InvalidModel, match=r"format 5 .* upgrade"):
        {"find": store.find, "remove": store.remove, "pull": add}[action]("a")


def test_newer_manifest_keeps_the_weights_that_it_shares(add, store):
    model = add("a")
    add("b")
    edit(manifest_of(store, "a"), version=5)
    store.remove("b")
    assert model.path.exists()


def store_as_version_1(store, name, model):
    key = re.sub("[^a-z0-9]+", "-", name) + "-" + hashlib.sha256(name.encode()).hexdigest()[:16]
    fields = ("digest", "parts", "size_bytes", "quant", "created", "source", "fingerprint")
    record = {"version": 1, "name": name} | {field: getattr(model, field) for field in fields}
    (store.root / f"manifests/{key}.json").write_text(json.dumps(record))


def test_version_1_model_has_no_preset_and_keeps_its_weights(add, store):
    store_as_version_1(store, "old:latest", add("a"))
    store.remove("a")
    old = store.find("old")
    assert (old.preset, old.adapter_paths, old.path.exists()) == (Preset(), (), True)


def test_version_1_names_that_differ_in_latest_are_removed_one_by_one(add, store):
    store_as_version_1(store, "a:latest", add("b", seed=1))
    store_as_version_1(store, "a", store.find("b"))
    store.remove("a:latest")
    assert [model.name for model in store.list()] == ["a", "b"]


@pytest.mark.parametrize("sample", ["1", "2", "3", "3-owned"])
def test_each_versions_sample_opens_whole(store, add, sample):
    text = (Path(__file__).parent / f"manifests/version-{sample}.json").read_text()
    record = json.loads(text)
    version = record["version"]
    files = [f"weights/{'a' * 64}/model.gguf", f"adapters/{'b' * 64}.gguf"]
    files = [store.root / name for name in (*files, f"projectors/{'c' * 64}.gguf")][:version]
    add("other")
    for file in files:
        file.parent.mkdir(parents=True)
        write_gguf(file)
    key = "sample-" + hashlib.sha256(b"sample").hexdigest()[:16]
    (store.root / f"manifests/{key}.json").write_text(text)
    store.remove("other")  # which sweeps
    model = store.find("sample")
    assert [model.path, *model.companions] == files
    assert all(file.exists() for file in files)
    assert model.owner == record.get("owner", "")
    assert json.loads(model.encode()).items() >= (record | {"version": 3}).items()


def test_the_sample_of_a_model_in_place_opens_whole(store, add):
    text = (Path(__file__).parent / "manifests/version-4.json").read_text()
    add("other")
    store.manifest_paths("sample")[0].write_text(text)
    model = store.find("sample")
    assert (model.path, model.read_only) == (Path("/models/sample"), True)
    assert json.loads(model.encode()) == json.loads(text)


@pytest.mark.parametrize("location", ["relative", None, 1, "/a\0b"])
def test_a_bad_location_is_damage(store, add, location):
    add("a")
    edit(manifest_of(store, "a"), version=4, location=location)
    with pytest.raises(InvalidModel, match="is damaged"):
        store.find("a")


def test_preset_reads_back_as_it_was_stored(add, store):
    preset = Preset(
        system="é\n",
        messages=[Message(role="user", content="")],
        sampling=Sampling(temperature=0, logit_bias={3: -1}, options={"x": False}),
        stop=["a"],
        notes={"licence": ["MIT"]},
    )
    store.add(replace(add("a"), preset=preset))
    assert store.find("a").preset == preset
    assert json.loads(manifest_of(store, "a").read_text())["version"] == 3


def test_digest_in_a_note_keeps_no_weights(add, store):
    first = add("a")
    store.add(replace(add("b", seed=1), preset=Preset(notes={"from": first.digest})))
    store.remove("a")
    assert not first.path.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"adapters": ["../x"]},
        {"adapters": [1]},
        {"preset": {"stop": 1}},
        {"preset": []},
        {"projector": "../x"},
        {"projector": ""},
        {"projector": 1},
        {"owner": None},
    ],
)
def test_bad_later_field_is_damage(add, store, change):
    add("a")
    edit(manifest_of(store, "a"), **change)
    with pytest.raises(InvalidModel, match="is damaged"):
        store.find("a")


@pytest.mark.parametrize(("old", "new"), [("a", "a:latest"), ("A:LATEST", "a")])
def test_latest_and_no_tag_replace_each_other(add, store, old, new):
    before, after = add(old), add(new, seed=1)
    assert store.list() == [after] == [store.get(old)]
    assert not before.path.exists()


@pytest.mark.parametrize(("stored", "typed"), [("a", "a:latest"), ("a:latest", "a")])
def test_latest_and_no_tag_remove_each_other(add, store, stored, typed):
    add(stored)
    other = add("a:8b")
    assert store.remove(typed) == stored
    assert store.list() == [other]


def test_latest_is_not_another_tag(add, store):
    add("a:8b")
    with pytest.raises(ModelNotFound, match="not found"):
        store.remove("a:latest")


def refuse_to_read(monkeypatch, path):
    """Modes would not stop root, who may be running the tests."""

    def guard(call):
        def guarded(target, *args, **options):
            if str(target) == str(path):
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(target, *args, **options)

        return guarded

    for owner, name in (Path, "open"), (os, "listdir"), (os, "scandir"):
        monkeypatch.setattr(owner, name, guard(getattr(owner, name)))


@pytest.mark.parametrize("part", ["manifest", "folder"])
def test_what_cannot_be_read_is_reported_and_keeps_its_weights(add, store, monkeypatch, part):
    shared, alone, _ = add("a"), add("c", seed=1), add("b")
    manifest = manifest_of(store, "a")
    with monkeypatch.context() as patch:
        refuse_to_read(patch, manifest if part == "manifest" else manifest.parent)
        add("b", seed=2)  # which lets go of the weights that it shared with `a`
        assert (shared.path.exists(), alone.path.exists()) == (True, True)
        [problem] = store.problems()
        assert re.search("Permission denied; .* run Booster as its owner", problem)


def test_a_manifest_on_an_absent_disk_keeps_its_weights(add, store, tmp_path):
    model, _ = add("a"), add("b")
    (link := manifest_of(store, "a")).unlink()
    link.symlink_to(tmp_path / "absent")
    store.remove("b")
    assert model.path.exists()


def test_a_killed_writers_manifest_goes_with_the_next_change(add, store):
    add("a")
    manifest_of(store, "a").with_suffix(".tmp").write_text("a system text")
    store.remove("a")
    assert list(store.root.glob("manifests/*")) == []


def test_opening_an_earlier_releases_store_makes_it_private(add, store):
    weights = add("a").path
    weights.chmod(0o644)
    (store.root / "uploads").mkdir()
    folders = [store.root / name for name in ("manifests", "pulls", "uploads")]
    for folder in folders:
        folder.chmod(0o755)
    (manifest := manifest_of(store, "a")).chmod(0o664)
    Store(plugins=store.plugins)  # as a server does that only reads
    modes = [path.stat().st_mode & 0o777 for path in (*folders, manifest, weights)]
    assert modes == [0o700, 0o700, 0o700, 0o600, 0o644]


def test_a_store_on_a_read_only_disk_still_opens(add, store, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    model = add("a")
    manifest_of(store, "a").chmod(0o644)
    monkeypatch.setattr(Path, "chmod", refuse)
    assert Store(plugins=store.plugins).get("a") == model


def test_root_gives_what_is_private_to_the_stores_owner(add, store, monkeypatch):
    given = {}
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", lambda path, uid, *_, **__: given.update({path: uid}))
    add("a")
    private = [store.root / "manifests", manifest_of(store, "a").with_suffix(".tmp")]
    assert [given[path] for path in private] == [store.root.stat().st_uid] * 2
