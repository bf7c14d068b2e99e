from dataclasses import replace
from types import SimpleNamespace

import pytest

from booster_core import (
    Forbidden,
    InvalidModel,
    InvalidRequest,
    ModelNotFound,
    Preset,
    Unavailable,
    hookimpl,
)
from support.core import locate, open_store
from support.hub import Hub


@pytest.fixture
def broken(plugins):
    def factory():
        raise RuntimeError("no folder")

    hook = hookimpl(lambda register: register("broken", factory))
    plugins.add("broken", lambda: SimpleNamespace(register_catalogs=hook))


def with_weights(model, **changes):
    return replace(model, weights=replace(model.weights, **changes))


def test_installed_model_is_used_in_place(store, catalog, weights, lora):
    theirs = catalog.install("toy:latest", weights, lora(), preset=Preset(system="s"))
    model = store.find("toy")
    assert (model.read_only, model.quant, model.preset) == (True, "Q4_K_M", theirs.preset)
    assert model.adapter_paths == (theirs.adapters[0].location,)
    assert locate("toy", store)[1].path == theirs.weights.location
    assert not store.root.exists()


def test_store_without_plugins_loads_them_only_to_list(pull, weights, monkeypatch):
    pull("acme/tiny", name="a")
    monkeypatch.setattr("booster_core._models.store.Plugins", lambda: pytest.fail("loaded"))
    assert open_store().find("a").name == "a"


def test_stored_model_hides_an_installed_one_until_it_is_removed(pull, store, catalog, weights):
    catalog.install("toy:latest", weights)
    pull("acme/tiny", name="TOY")
    assert [model.read_only for model in store.list()] == [False]
    store.remove("toy:latest")
    assert store.find("toy").path.read_bytes() == weights


def test_installed_model_cannot_be_removed(store, catalog, weights):
    catalog.install("toy:1b", weights)
    with pytest.raises(Forbidden, match="toy:1b is used in place"):
        store.remove("toy:1b")
    assert store.find("toy:1b").path.exists()


def test_broken_catalog_is_reported_and_hides_nothing(store, catalog, broken, weights):
    catalog.install("toy", weights)
    assert [model.name for model in store.list()] == ["toy"]
    assert store.problems() == [
        "the broken catalog cannot list its models: RuntimeError: no folder"
    ]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: with_weights(model, location="none"), "is missing"),
        (lambda model: with_weights(model, location=__file__), "not a GGUF file"),
        (lambda model: with_weights(model, digest="../x"), "SHA-256"),
        (lambda model: replace(model, name="a\nb"), "cannot be a model's name"),
        (lambda model: None, "AttributeError"),
    ],
)
def test_unusable_installed_model_is_reported(store, catalog, weights, spoil, cause):
    catalog.models.insert(0, spoil(catalog.install("toy", weights)))
    assert len(store.list()) == 1
    assert cause in store.problems()[0]


def test_pull_stores_weights_adapters_and_preset(pull, store, catalog, weights, lora):
    catalog.publish("toy:1b", weights, lora(), preset=Preset(system="s"))
    pull("toy:1b")
    model = store.get("toy:1b")
    assert [path.read_bytes() for path in (model.path, *model.adapter_paths)] == [weights, lora()]
    assert (model.preset.system, model.read_only, store.unfinished()) == ("s", False, {})


def test_progress_carries_the_digest(pull, catalog, weights):
    digest, events = catalog.publish("toy", weights).weights.digest, []
    pull("toy", events.append)
    last = [event for event in events if event.stage.startswith("downloading")][-1]
    assert (last.digest, last.done, last.total) == (digest, len(weights), len(weights))


def test_hub_reference_is_not_put_to_a_catalog(pull, catalog, weights, gguf):
    catalog.publish("acme/tiny", gguf())
    assert pull("acme/tiny").model.path.read_bytes() == weights


def test_reference_that_no_catalog_knows(pull, catalog):
    with pytest.raises(InvalidRequest, match="cannot pull 'toy'"):
        pull("toy")


def test_broken_catalog_is_heard_only_when_no_other_answers(pull, catalog, broken, weights):
    catalog.publish("toy", weights)
    assert pull("toy").changed
    with pytest.raises(Unavailable, match=r"broken catalog failed .* no folder"):
        pull("other")


def test_unchanged_model_is_left_alone(pull, catalog, weights):
    catalog.publish("toy", weights, preset=Preset(notes={"licences": ("a",)}))
    assert [pull("toy").changed, pull("toy").changed] == [True, False]


def test_files_that_the_store_has_are_not_downloaded(pull, hub, catalog, weights, lora):
    pull("acme/tiny")
    adapter = catalog.publish("toy", weights, lora()).adapters[0]
    pull("toy")
    catalog.publish("toy", weights, lora(), preset=Preset(system="new"))
    assert pull("toy").model.preset.system == "new"
    assert hub.paths() == ["tiny-Q4_K_M.gguf", adapter.digest]


def test_next_pull_resumes_one_that_gave_up(pull, store, hub, catalog, weights):
    catalog.publish("toy", weights)
    hub.cuts = [1000, 0, 0, 0]
    with pytest.raises(Unavailable, match="pull again to resume"):
        pull("toy")
    assert store.list() == []
    assert pull("toy", name="toy:latest").model.path.read_bytes() == weights
    assert hub.downloads[-1].start == 1000


@pytest.mark.parametrize("fault", ["bytes", "too short a size"])
def test_file_that_is_not_as_listed_is_discarded(pull, store, hub, catalog, weights, fault):
    model = catalog.publish("toy", weights)
    if fault == "bytes":
        hub.corrupt = {model.weights.digest}
    else:
        catalog.published["toy"] = with_weights(model, size_bytes=len(weights) - 1)
    with pytest.raises(Unavailable, match="was discarded"):
        pull("toy")
    assert (store.list(), store.unfinished()) == ([], {})


def test_authorization_stays_with_its_origin(pull, hub, catalog, weights):
    model = catalog.publish("toy", weights, headers={"Authorization": "Bearer toy"})
    with Hub() as storage:
        storage.publish("toy/blobs", {model.weights.digest: weights})
        hub.redirect_to = storage
        pull("toy")
    assert [d.authorization for d in hub.downloads + storage.downloads] == ["Bearer toy", None]


def test_hugging_face_token_never_goes_to_a_catalog(pull, hub, catalog, weights, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    catalog.publish("toy", weights)
    pull("toy")
    assert hub.downloads[0].authorization is None


@pytest.mark.parametrize(
    ("status", "error", "words"), [(404, ModelNotFound, "not found"), (401, Forbidden, "refused")]
)
def test_refused_download(pull, hub, catalog, weights, status, error, words):
    catalog.publish("toy", weights)
    hub.statuses = [status]
    with pytest.raises(error, match=words):
        pull("toy")


@pytest.mark.parametrize(
    "change",
    [{"digest": "../../x"}, {"size_bytes": -1}, {"headers": {"Authorization": "a\nb"}}],
    ids=str,
)
def test_bad_listing_downloads_nothing(pull, hub, catalog, weights, change):
    catalog.published["toy"] = with_weights(catalog.publish("toy", weights), **change)
    with pytest.raises(InvalidModel):
        pull("toy")
    assert hub.downloads == []


@pytest.mark.parametrize("spell", [lambda path: path, str, lambda path: path.as_uri()])
def test_listing_cannot_name_a_local_file(pull, catalog, weights, spell):
    model = catalog.install("theirs", weights)
    catalog.published["toy"] = with_weights(model, location=spell(model.weights.location))
    with pytest.raises(InvalidModel, match="no HTTP URL"):
        pull("toy")


def test_adapter_for_another_architecture_is_refused(pull, store, catalog, weights, lora):
    catalog.publish("toy", weights, lora(architecture="qwen2"))
    with pytest.raises(InvalidModel, match="is for qwen2 models and this one is llama"):
        pull("toy")
    assert (store.list(), store.unfinished()) == ([], {})


def test_template_that_omits_tools_gives_way_to_the_files(pull, store, catalog, gguf):
    weights = gguf(strings={"tokenizer.chat_template": "{{ tools }}"})
    preset = Preset(template="{# omits: tools #}{{ messages }}")
    catalog.install("near", weights, preset=preset)
    catalog.publish("far", weights, preset=preset)
    assert [model.preset.template for model in (store.find("near"), pull("far").model)] == [
        None
    ] * 2
    assert not pull("far").changed
