import asyncio
import errno
import hashlib
import os
import shutil
import threading
import time
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from booster_cmd_models import uploads
from booster_cmd_models.library import relay
from booster_core import (
    Forbidden,
    InvalidModel,
    InvalidRequest,
    ModelNotFound,
    Preset,
    Progress,
    Unavailable,
)
from booster_core._models.manifest import StoredModel
from support.core import open_library, read_model_file
from support.hub import write_gguf

BAD_DIGESTS = ["", "../" * 21 + "x", "a" * 63, "a" * 64 + "\n", "sha256:" + "a" * 64]


def sha256(data):
    return hashlib.sha256(data).hexdigest()


async def stream(*chunks):
    for chunk in chunks:
        yield chunk


async def collect(events):
    return [event async for event in events]


class Client:
    """A Library whose calls block, with `given` for the files that a server was started with."""

    def __init__(self, store):
        self.store, self.given, self.changes = store, {}, []
        self.library = open_library(
            store,
            find=lambda name: self.given.get(name) or store.find(name),
            changed=lambda: self.changes.append(threading.current_thread()),
        )

    def upload(self, data, digest=None):
        digest = sha256(data) if digest is None else digest
        asyncio.run(self.library.upload(digest, stream(data[:5], data[5:])))
        return digest

    def has(self, data):
        return asyncio.run(self.library.has_upload(sha256(data)))

    def create(self, name, *, files=None, adapters=None, **options):
        digests = files and {label: self.upload(data) for label, data in files.items()}
        adapters = adapters and [self.upload(data) for data in adapters]
        asyncio.run(collect(self.library.create(name, files=digests, adapters=adapters, **options)))
        return self.store.get(name)

    def remove(self, name):
        asyncio.run(self.library.remove(name))

    def serve(self, path):
        facts = {"digest": "f" * 64, "parts": 1, "size_bytes": 0, "quant": "F16", "created": 0}
        self.given["given"] = StoredModel(
            name="given", source=str(path), fingerprint="", path=path, read_only=True, **facts
        )

    def files(self, folder):
        return [path for path in (self.store.root / folder).rglob("*") if path.is_file()]


@pytest.fixture
def client(store):
    return Client(store)


@pytest.fixture
def base(client, gguf):
    return client.create("base", files={"base.gguf": gguf()})


def test_pull_ends_with_all_bytes_counted(client, weights):
    events = asyncio.run(collect(client.library.pull("hf.co/acme/tiny:latest", name="a")))
    assert [event.done for event in events if event.digest == sha256(weights)][-1] == len(weights)
    assert client.store.get("a").path.read_bytes() == weights


def test_each_change_is_told_on_the_loop(client, base, weights):
    asyncio.run(collect(client.library.pull("acme/tiny")))
    client.remove("base")
    assert client.changes == [threading.current_thread()] * 3


@pytest.mark.parametrize(
    "reference", ["m.gguf", "./m.gguf", "{}/m.gguf", "{}:F16", ".", "a", "a/b"]
)
def test_pull_reads_no_local_path(client, tmp_path, reference):
    Path("a/b").mkdir(parents=True)
    for folder in (".", "a", "a/b"):
        write_gguf(Path(folder, "m.gguf"))
    with pytest.raises((InvalidRequest, ModelNotFound)):
        asyncio.run(collect(client.library.pull(reference.format(tmp_path))))
    assert client.store.list() == []


@pytest.mark.parametrize("how", ["close", "cancel"])
def test_stopped_pull_ends_and_lists_nothing(client, hub, weights, how):
    hub.stall_after = 1000

    async def main():
        async with aclosing(client.library.pull("acme/tiny")) as events:
            while not (await anext(events)).done:
                pass
            if how == "cancel":
                asyncio.get_running_loop().call_later(0.02, hub.release.set)
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(collect(events), 0.01)
            hub.release.set()

    asyncio.run(main())
    with client.store.reserve("acme/tiny:Q4_K_M", lambda: None):
        assert (client.store.list(), client.changes) == ([], [])


def test_progress_is_thinned_but_keeps_the_end_of_each_stage():
    def work(progress):
        for stage in "ab":
            for done in range(10_001):
                progress(Progress(stage=stage, done=done))

    events = asyncio.run(collect(relay(work, lambda: None)))
    assert len(events) < 100
    assert {event.stage: event.done for event in events} == {"a": 10_000, "b": 10_000}


def test_change_is_told_though_the_listener_has_gone():
    told = []

    def work(progress):
        progress(Progress(stage="last chance"))
        time.sleep(0.3)

    async def main():
        async with aclosing(relay(work, lambda: told.append(True))) as events:
            await anext(events)

    asyncio.run(main())
    assert told == [True]


def test_derived_model_shares_the_weights_and_outlives_its_base(client, base):
    derived = client.create("derived", base="base:latest", preset=Preset(system="s"))
    client.remove("base")
    assert (derived.preset.system, client.files("weights")) == ("s", [base.path])


def test_preset_and_adapters_are_kept_unless_given(client, base, lora):
    tuned = client.create("tuned", base="base", adapters=[lora()], preset=Preset(system="s"))
    copy = client.create("copy", base="tuned")
    plain = client.create("plain", base="tuned", adapters=[], preset=Preset())
    assert (copy.preset, copy.adapter_paths) == (tuned.preset, tuned.adapter_paths)
    assert (plain.preset, plain.adapter_paths) == (Preset(), ())


def test_adapter_goes_with_its_last_name(client, base, lora):
    client.create("a", base="base", adapters=[lora()])
    [adapter] = client.create("b", base="a").adapter_paths
    client.remove("a")
    assert adapter.read_bytes() == lora()
    client.remove("b")
    assert not adapter.exists()


@pytest.mark.parametrize("name", ["other", "acme/tiny:Q4_K_M"])
def test_pull_takes_nothing_from_a_derived_model(client, pull, hub, weights, lora, name):
    pull("acme/tiny", name=name)
    client.create(name, base=name, adapters=[lora()], preset=Preset(system="s"))
    model = pull("acme/tiny").model
    assert (model.preset, model.adapters, len(hub.downloads)) == (Preset(), (), 1)


def test_copy_of_a_catalogs_model_is_a_link_that_outlives_it(client, catalog, weights, lora):
    theirs = catalog.install("toy", weights, lora())
    theirs.weights.location.chmod(0o444)
    mine = client.create("mine", base="toy")
    assert mine.path.samefile(theirs.weights.location)
    shutil.rmtree(catalog.folder)
    assert [path.read_bytes() for path in (mine.path, *mine.adapter_paths)] == [weights, lora()]


def test_removing_a_copy_leaves_the_catalogs_file(client, catalog, weights):
    path = catalog.install("toy", weights).weights.location
    modified = path.stat().st_mtime_ns
    client.remove(client.create("mine", base="toy").name)
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (weights, modified)


def test_file_that_cannot_be_linked_is_copied(client, catalog, weights, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "another disk")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    catalog.install("toy", weights)
    assert client.create("mine", base="toy").path.read_bytes() == weights


def test_catalogs_file_with_a_false_digest_is_not_stored(client, catalog, weights, gguf):
    catalog.install("toy", weights).weights.location.write_bytes(gguf())
    with pytest.raises(InvalidModel, match="does not match its digest"):
        client.create("mine", base="toy")


def test_servers_own_file_is_copied_once(client, tmp_path):
    [path] = write_gguf(tmp_path / "given.gguf")
    client.serve(path)
    first = client.create("a", base="given")
    inode = first.path.stat().st_ino
    assert client.create("b", base="given").path.stat().st_ino == inode != path.stat().st_ino
    assert first.digest == sha256(path.read_bytes())


def test_servers_own_split_file_is_copied_with_its_adapter(client, tmp_path, lora):
    client.serve(write_gguf(tmp_path / "given.gguf", parts=2)[0])
    (adapter := tmp_path / "lora.gguf").write_bytes(lora())
    client.given["given"] = replace(client.given["given"], adapter_paths=(adapter,))
    model = client.create("a", base="given")
    assert (len(read_model_file(model.path).parts), model.adapters) == (2, (sha256(lora()),))


@pytest.mark.parametrize("name", ["given:latest", "toy"])
def test_remove_refuses_what_booster_did_not_store(client, catalog, weights, tmp_path, name):
    client.serve(write_gguf(tmp_path / "given.gguf")[0])
    client.given["given:latest"] = client.given["given"]
    catalog.install("toy", weights)
    with pytest.raises(Forbidden, match="used in place"):
        client.remove(name)


def test_remove_takes_no_short_name(client, gguf):
    client.create("a:8b", files={"a": gguf()})
    with pytest.raises(ModelNotFound, match="not found"):
        client.remove("a")


def test_unknown_base(client):
    with pytest.raises(ModelNotFound, match="not found"):
        client.create("a", base="none")


@pytest.mark.parametrize("sources", [{}, {"files": {}}, {"base": "base", "files": {"a": b"a"}}])
def test_create_needs_one_source(client, base, sources):
    with pytest.raises(InvalidRequest, match="either a base model or uploaded files"):
        client.create("a", **sources)


def test_note_that_is_not_json_is_refused(client, base):
    with pytest.raises(InvalidRequest, match="plain JSON"):
        client.create("a", base="base", preset=Preset(notes={"a": object()}))


def test_upload_becomes_the_weights_and_is_kept_once(client, base, gguf):
    assert (base.path.read_bytes(), base.digest) == (gguf(), sha256(gguf()))
    assert client.files("uploads") == []


def test_parts_are_ordered_by_their_headers(client, gguf_files):
    first, second = gguf_files("m", parts=2).values()
    model = client.create("a", files={"a": second, "b": first})
    assert [path.read_bytes() for path in read_model_file(model.path).parts] == [first, second]


def test_stored_files_need_no_upload(client, gguf, gguf_files, lora):
    parts = gguf_files("m", parts=2)
    client.create("split", files=parts, adapters=[lora()])
    client.create("whole", files={"m.gguf": gguf()})
    assert all(map(client.has, [*parts.values(), lora(), gguf()]))
    files = {name: sha256(data) for name, data in parts.items()}
    asyncio.run(collect(client.library.create("again", files=files, adapters=[sha256(lora())])))
    assert client.store.get("again").path == client.store.get("split").path


def test_a_draft_uploaded_beside_its_model_is_left_out(client, gguf):
    files = {"eagle3-m.gguf": gguf(architecture="eagle3"), "m.gguf": gguf()}
    assert client.create("me/x", files=files).path.read_bytes() == gguf()


def test_a_legacy_file_cannot_be_uploaded_as_gguf(client):
    with pytest.raises(
        InvalidModel, match=r"^m\.gguf is a legacy GGML file, .* booster install ctransformers"
    ):
        client.create("a", files={"m.gguf": b"tjgg\3\0\0\0"})


def test_truncated_weights_are_uploaded_again(client, base, gguf):
    os.truncate(base.path, 100)
    assert not client.has(gguf())
    assert client.create("base", files={"m": gguf()}).path.read_bytes() == gguf()


@pytest.mark.parametrize(
    ("pick", "words"),
    [
        (lambda parts, **_: {"a": parts[1]}, "a is one of 2 parts; send each"),
        (lambda parts, **_: {"a": parts[0], "b": parts[0]}, "send each of them, once"),
        (lambda whole, **_: {"a": whole, "b": whole}, "a, b are not parts of one model"),
        (lambda whole, **_: {"a": whole[:-9]}, "^a is truncated"),
        (lambda adapter, **_: {"a": adapter}, "companion file"),
        (lambda **_: {"a.gguf": b"<html>"}, r"^a\.gguf is a web page"),
        (lambda **_: {"a.txt": b"text"}, "no GGUF model, nor files for an importer"),
        (lambda **_: {"config.json": b"[]"}, "^me/x has an unsupported"),
    ],
)
def test_files_that_make_no_model(client, gguf_files, gguf, lora, pick, words):
    files = pick(parts=[*gguf_files("m", parts=2).values()], whole=gguf(), adapter=lora())
    with pytest.raises(InvalidModel, match=words):
        client.create("me/x", files=files)
    assert (client.store.list(), client.changes) == ([], [])
    assert not any(client.store.root.glob("uploads/*.work"))


@pytest.mark.parametrize(
    "names",
    [
        ["../x"],
        ["a/../../x"],
        ["C:x"],
        ["a\\b"],
        [""],
        ["a\0"],
        ["n" * 256],
        ["a", "A"],
        ["a", "a/b"],
    ],
    ids=lambda names: ascii(names)[:20],
)
def test_unsafe_file_name_is_refused(client, names):
    with pytest.raises(InvalidRequest, match="name"):
        client.create("a", files={"config.json": b"{}"} | dict.fromkeys(names, b"x"))


def test_absolute_file_name_is_refused(client, tmp_path):
    with pytest.raises(InvalidRequest, match="relative path"):
        client.create("a", files={"config.json": b"{}", str(tmp_path / "out"): b"x"})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("quant", "steps"), [(None, "F16"), ("q8_0", "Q8_0"), ("q4_K_M", "F16 to Q4_K_M")]
)
def test_folder_is_converted(client, quantizer, quant, steps):
    model = client.create("a", files={"config.json": b"{}", "weights.toy": b"123"}, quant=quant)
    assert read_model_file(model.path).metadata["toy.steps"] == f"3 bytes to {steps}"
    assert client.files("uploads") == []


def test_base_is_quantized_and_left_as_it_was(client, base, quantizer, gguf):
    assert client.create("small", base="base", quant="q4_k_m").quant == "Q4_K_M"
    assert base.path.read_bytes() == gguf()


def test_type_that_the_weights_have_changes_nothing(client, base):
    assert client.create("same", base="base", quant="f16").path == base.path


@pytest.mark.parametrize(
    ("file_type", "quant", "words"),
    [(7, "Q4_K_M", "Q8_0 already"), (1, "Q9", "choose from Q4_K_M")],
)
def test_impossible_type_is_refused(client, quantizer, gguf, file_type, quant, words):
    with pytest.raises(InvalidRequest, match=words):
        client.create("a", files={"m.gguf": gguf(file_type=file_type)}, quant=quant)


def test_quantizing_needs_a_quantizer(client, base):
    with pytest.raises(InvalidRequest, match=r"install the llama\.cpp plugin"):
        client.create("a", base="base", quant="Q4_K_M")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda gguf, lora: b"safetensors", "not a GGUF LoRA file"),
        (lambda gguf, lora: gguf(), "not a LoRA adapter"),
        (lambda gguf, lora: lora()[:-9], r"^adapter \w{12} is truncated"),
        (lambda gguf, lora: lora(architecture="qwen2"), "is for qwen2 models"),
    ],
)
def test_bad_adapter_keeps_the_old_model(client, base, gguf, lora, make, words):
    with pytest.raises(InvalidModel, match=words):
        client.create("base", base="base", adapters=[make(gguf, lora)])
    assert client.store.list() == [base]


def test_closed_create_lists_nothing(client, base):
    async def main():
        async with aclosing(client.library.create("a", base="base")) as events:
            assert (await anext(events)).stage.startswith("waiting")

    with client.store.reserve("a:latest", pytest.fail):
        asyncio.run(main())
    assert client.store.list() == [base]


def test_file_that_was_never_uploaded(client):
    with pytest.raises(InvalidRequest, match=r"m\.gguf .* not found; upload it first"):
        asyncio.run(collect(client.library.create("a", files={"m.gguf": "a" * 64})))


@pytest.mark.parametrize("digest", BAD_DIGESTS)
def test_bad_digest_is_refused_everywhere(client, base, digest):
    for call in (
        lambda: client.library.has_upload(digest),
        lambda: client.library.upload(digest, stream(b"x")),
        lambda: collect(client.library.create("a", files={"m": digest})),
        lambda: collect(client.library.create("a", base="base", adapters=[digest])),
    ):
        with pytest.raises(InvalidRequest, match="is not a digest"):
            asyncio.run(call())


def test_upload_with_another_digest_is_not_kept(client):
    with pytest.raises(InvalidRequest, match="digest mismatch"):
        client.upload(b"other", sha256(b"data"))
    assert client.files("uploads") == []


@pytest.mark.parametrize("error", [ConnectionError, asyncio.CancelledError])
def test_interrupted_upload_leaves_nothing(client, error):
    async def chunks():
        yield bytes(2 << 20)
        raise error

    with pytest.raises(error):
        asyncio.run(client.library.upload("a" * 64, chunks()))
    assert client.files("uploads") == []


def test_upload_stops_before_the_disk_is_full(client, monkeypatch):
    async def chunks():
        yield bytes(1 << 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 << 20))
        yield bytes(1 << 20)
        pytest.fail("it read on")

    with pytest.raises(Unavailable, match="disk space"):
        asyncio.run(client.library.upload("a" * 64, chunks()))
    assert client.files("uploads") == []


def test_unused_uploads_are_swept_after_a_day(client):
    client.upload(b"old")
    renewed = client.upload(b"renewed")
    (client.store.uploads.folder / "notes.txt").touch()
    for path in client.files("uploads"):
        os.utime(path, (0, time.time() - uploads.KEEP_S - 1))
    assert client.has(b"renewed")
    new = client.upload(b"new")
    assert {path.name for path in client.files("uploads")} == {renewed, new, "notes.txt"}


def test_library_without_an_engine(store, base):
    asyncio.run(collect(open_library(store).create("copy", base="base")))
    assert store.get("copy").path == base.path


@pytest.mark.parametrize("parts", [1, 2])
def test_projector_is_told_from_the_weights_by_its_header(client, gguf_files, projector, parts):
    model = client.create("a", files={"0": projector(), **gguf_files("m", parts=parts)})
    assert (model.parts, model.projector_path.read_bytes()) == (parts, projector())
    assert client.has(projector())


@pytest.mark.parametrize("quant", [None, "Q4_K_M"])
def test_projector_of_a_base_is_kept(client, gguf, projector, quantizer, quant):
    client.create("a", files={"m": gguf(), "p": projector()})
    model = client.create("b", base="a", quant=quant)
    client.remove("a")
    assert model.projector_path.read_bytes() == projector()


def test_projector_outlives_the_catalog_that_had_it(client, catalog, gguf, projector):
    theirs = catalog.install("theirs", gguf(), projector=projector())
    model = client.create("mine", base="theirs")
    theirs.projector.location.unlink()
    assert model.projector_path.read_bytes() == projector()


def test_projector_added_to_a_base_does_not_reach_a_later_pull(client, pull, weights, projector):
    pull("acme/tiny", name="a")
    assert client.create("b", base="a", files={"p": projector()}).projector_path.exists()
    client.remove("a")
    assert pull("acme/tiny").model.projector_path is None


def test_projectors_that_cannot_be_used_are_refused(client, gguf, projector):
    for files, problem in [
        ({"p": projector()}, "p is an image projector"),
        ({"m": gguf(), "p": projector(), "q": projector(seed=1)}, "p, q are all projectors"),
        ({"m": gguf(), "p": projector(sees=False)}, "p is not an image projector"),
    ]:
        with pytest.raises(InvalidModel, match=problem):
            client.create("a", files=files)


def test_what_holds_a_users_text_is_private_whatever_the_umask(client, gguf, weights):
    before = os.umask(0)
    try:
        client.create("a", files={"a.gguf": gguf()}, preset=Preset(system="a secret"))
        asyncio.run(collect(client.library.pull("acme/tiny")))
    finally:
        os.umask(before)
    folders = [client.store.root / name for name in ("manifests", "pulls", "uploads")]
    modes = [path.stat().st_mode & 0o777 for path in (*folders, *client.files("manifests"))]
    assert modes == [0o700, 0o700, 0o700, 0o600, 0o600]
