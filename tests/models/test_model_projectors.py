"""How an image projector comes into the store by a pull, and leaves it."""

import pytest

from booster_cmd_models.variants import choose_projector
from booster_core import InvalidModel
from support.core import locate


@pytest.fixture
def publish(hub, gguf, projector):
    def publish(**options):
        files = {"m-Q4_0.gguf": gguf(), "m-Q8_0.gguf": gguf(seed=1)}
        hub.publish("acme/tiny", files | {"mmproj-m-f16.gguf": projector(**options)})

    return publish


@pytest.mark.parametrize(
    ("models", "projectors", "chosen"),
    [
        ("m-Q4_K_M", "mmproj-F32 mmproj-BF16 mmproj-F16", "mmproj-F16"),
        ("m-Q4_K_M", "m.mmproj-f32 m.mmproj-Q8_0", "m.mmproj-Q8_0"),
        ("ggml-model-q4_k", "mmproj-model-f16", "mmproj-model-f16"),
        ("m-2B-Q8_0 m-7B-Q8_0", "mmproj-m-7B-f16 mmproj-m-2B-Q8_0", "mmproj-m-2B-Q8_0"),
        ("m-2B-Q8_0 m-7B-Q8_0", "mmproj-m-7B-f16", None),
        ("Q8_0/m-Q8_0", "mmproj-F16", "mmproj-F16"),
        ("b/m-Q8_0 a/m-Q8_0", "a/mmproj-F16 b/mmproj-F32", "b/mmproj-F32"),
        ("m-Q8_0", "imatrix", None),
    ],
)
def test_the_first_model_gets_the_projector_that_fits(models, projectors, chosen):
    paths = [f"{stem}.gguf" for stem in (*models.split(), *projectors.split())]
    found = choose_projector(paths, models.split()[0], models.split())
    assert found == (chosen and f"{chosen}.gguf")


def test_a_repositorys_types_share_one_download_of_its_projector(pull, hub, publish, projector):
    publish()
    first, second = pull("acme/tiny:Q4_0").model, pull("acme/tiny:Q8_0").model
    assert first.projector_path == second.projector_path
    assert first.projector_path.read_bytes() == projector()
    assert hub.paths() == ["m-Q4_0.gguf", "mmproj-m-f16.gguf", "m-Q8_0.gguf"]


def test_a_projector_goes_with_the_last_name_that_uses_it(pull, store, publish):
    publish()
    path = pull("acme/tiny", name="a").model.projector_path
    pull("acme/tiny", name="b")
    store.remove("a")
    assert path.exists()
    store.remove("b")
    assert not path.exists()


def test_a_new_projector_replaces_the_old_and_the_weights_stay(pull, hub, publish, projector):
    publish()
    old = pull("acme/tiny").model
    publish(seed=1)
    new = pull("acme/tiny").model
    assert (old.projector_path.exists(), new.path.exists()) == (False, True)
    assert new.projector_path.read_bytes() == projector(seed=1)
    assert hub.paths().count("m-Q8_0.gguf") == 1


def test_pulling_again_restores_a_lost_projector(pull, publish):
    publish()
    pull("acme/tiny").model.projector_path.unlink()
    assert pull("acme/tiny").model.projector_path.exists()
    assert not pull("acme/tiny").changed


def test_a_projector_for_sound_is_left_out(pull, publish):
    publish(sees=False)
    assert pull("acme/tiny").model.projector_path is None


def test_a_broken_projector_stores_nothing(pull, hub, store, gguf, projector):
    hub.publish("acme/tiny", {"m-Q4_0.gguf": gguf(), "mmproj.gguf": projector()[:-100]})
    with pytest.raises(InvalidModel, match=r"^mmproj\.gguf"):
        pull("acme/tiny")
    assert not store.list()


def test_an_importers_projector_is_not_quantized(pull, hub, quantizer, projector):
    hub.publish("acme/toy", {"config.json": b"{}", "weights.toy": b"w", "eyes.toy": b"e"})
    model = pull("acme/toy:Q4_K_M").model
    assert (model.quant, model.projector_path.read_bytes()) == ("Q4_K_M", projector())


@pytest.mark.parametrize("name", ["mmproj.gguf", "renamed.gguf"])
def test_a_projector_is_not_a_model(pull, tmp_path, projector, name):
    (tmp_path / name).write_bytes(projector())
    for use in (pull, locate):
        with pytest.raises(InvalidModel, match="is an image projector"):
            use(name)


def test_a_catalogs_projector_is_pulled_once(pull, catalog, gguf, projector):
    catalog.publish("far", gguf(), projector=projector())
    assert pull("far").model.projector_path.read_bytes() == projector()
    assert not pull("far").changed


def test_a_catalogs_projector_that_is_none_is_refused(pull, catalog, gguf):
    catalog.publish("far", gguf(), projector=gguf(seed=1))
    with pytest.raises(InvalidModel, match="the projector of far is not an image projector"):
        pull("far")


def test_an_installed_projector_is_used_in_place(store, catalog, gguf, projector):
    theirs = catalog.install("theirs", gguf(), projector=projector())
    assert store.find("theirs").projector_path == theirs.projector.location


def test_an_installed_model_runs_without_a_projector_that_is_unusable(store, catalog, gguf):
    catalog.install("theirs", gguf(), projector=b"eyes")
    model = store.find("theirs")
    assert model.projector_path is None
    assert "takes only text" in model.preset.warnings[0]
