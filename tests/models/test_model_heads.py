"""A pull brings the model's MTP head, which is stored and removed with it."""

import json

import pytest

from booster_cmd_models.create import create
from booster_core import ModelSettings
from booster_core._models.locate import find_model


@pytest.fixture
def head(gguf):
    return gguf(architecture="gemma4-assistant")


def test_the_head_is_pulled_in_the_nearest_type_and_given_to_the_backend(
    pull, hub, gguf, head, plugins
):
    heads = {f"mtp-m-{kind}.gguf": head for kind in ("BF16", "Q4_0", "Q8_0")}
    hub.publish("acme/tiny", {"m-Q4_K_M.gguf": gguf()} | heads)
    pull("acme/tiny")
    assert hub.paths() == ["m-Q4_K_M.gguf", "mtp-m-Q4_0.gguf"]
    _, files, _ = find_model(ModelSettings(model="acme/tiny"), plugins)
    assert files.head.path.read_bytes() == head


def test_another_models_head_is_passed_over(pull, hub, gguf, head):
    files = {"big-Q8_0.gguf": gguf(), "small-Q8_0.gguf": gguf(seed=1), "mtp-big-Q8_0.gguf": head}
    hub.publish("acme/tiny", files)
    assert pull("acme/tiny:small").model.mtp_head is None
    assert pull("acme/tiny:big").model.mtp_head


def test_pulling_again_adds_only_the_head(pull, hub, gguf, head):
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf()})
    pull("acme/tiny")
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf(), "mtp-m-Q8_0.gguf": head})
    assert [pull("acme/tiny").changed for _ in range(2)] == [True, False]
    assert hub.paths() == ["m-Q8_0.gguf", "mtp-m-Q8_0.gguf"]


def test_a_damaged_head_is_left_out_with_a_notice(pull, hub, gguf, head):
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf(), "mtp-m-Q8_0.gguf": head[:-99]})
    steps = []
    assert pull("acme/tiny", steps.append).model.mtp_head is None
    assert any("mtp-m-Q8_0.gguf is damaged" in step.stage for step in steps if step.is_notice)


def test_a_lost_head_leaves_the_model_usable_and_a_pull_restores_it(
    pull, hub, gguf, head, plugins, caplog
):
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf(), "mtp-m-Q8_0.gguf": head})
    pull("acme/tiny").model.mtp_head_path.unlink()
    assert find_model(ModelSettings(model="acme/tiny"), plugins)[1].head is None
    assert "the MTP head is not used" in caplog.text
    assert pull("acme/tiny").model.mtp_head_path.read_bytes() == head


def test_the_head_stays_until_the_last_model_that_has_it_is_removed(pull, hub, gguf, head, store):
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf(), "mtp-m-Q8_0.gguf": head})
    model = pull("acme/tiny").model
    create(store, "derived", model, {}, None, None, None, lambda _: None)
    store.remove("acme/tiny")
    assert store.find("derived").mtp_head_path.read_bytes() == head
    store.remove("derived")
    assert not model.mtp_head_path.exists()


def test_earlier_releases_can_read_a_manifest_with_a_head(pull, hub, gguf, head):
    """They refuse a later version, but ignore a field that they do not know."""
    hub.publish("acme/tiny", {"m-Q8_0.gguf": gguf(), "mtp-m-Q8_0.gguf": head})
    model = pull("acme/tiny").model
    record = json.loads(model.encode())
    assert (record["version"], record["mtp_head"]) == (3, model.mtp_head_path.stem)
