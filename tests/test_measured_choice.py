"""A measurement chooses among backends on a GPU. The fake GPU holds only one copy of a model."""

import asyncio
import json
import time
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from booster_cmd_setup import speed_records
from booster_cmd_setup.backend_timer import time_backend
from booster_cmd_setup.speed_records import SpeedFiles
from booster_core import Limits, LocalEngine, ModelSettings
from booster_core._hooks.registry import Plugins
from booster_core._models.backends import plan_load, rivals, survey_backends
from booster_core._models.locate import find_model
from booster_core._models.speed import Speed
from booster_core._system.home import home
from support import gpu_plugin
from support.fake_backend import FullFakeBackend
from support.server import booster
from support.tiny_models import write_tiny_model

MEASURED = (
    "it was measured: a typical request takes 2.56 s (prefill 1000, decode 125.0 tokens/s), "
    "against 3.33 s (prefill 250, decode 200.0 tokens/s) on favourite;"
)
FREE_BYTES = 4 << 30
SPEED = Speed(1000, 100)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    gpu_plugin.install(tmp_path, monkeypatch, gpus_mb=[800], module="support.rivals_plugin")
    path = write_tiny_model(tmp_path / "a.gguf", context=4096)
    return ModelSettings(model=path, cache_tokens=1024, threads=1, prefix_disk_mb=0)


@pytest.fixture
def load(settings, tmp_path):
    """Starts an Engine. Gives how the model runs, and the backends that loaded it on the way."""

    async def start(changes):
        before = set(psutil.Process().children())
        async with asyncio.timeout(120), LocalEngine(settings.model_copy(update=changes)) as engine:
            loaded = (await engine.model("a")).loaded
        assert set(psutil.Process().children()) <= before
        return loaded

    def load(**changes):
        (tmp_path / "loads").write_text("")
        return asyncio.run(start(changes)), (tmp_path / "loads").read_text().split()

    return load


def survey(settings, **changes):
    plugins = Plugins()
    _, files, settings = find_model(settings.model_copy(update=changes), plugins)
    return files, survey_backends(plugins, files, settings, FREE_BYTES)


def subject(settings, **changes):
    """The arguments that say whose speed a record holds."""
    files, found = survey(settings, **changes)
    return "favourite", files, plan_load(found, FREE_BYTES).backends[0].memory


def fit(settings):
    flags = ("--cache-tokens", "1024", "--threads", "1", "--json")
    return json.loads(booster("fit", settings.model, *flags).stdout)["serve"]


def test_the_quicker_backend_serves_and_later_loads_measure_nothing(load, settings):
    loaded, loads = load()
    assert (loaded.backend, loaded.device) == ("outsider", "3 of 3 layers")
    assert loaded.reason.startswith(MEASURED)
    assert loads == ["favourite", "outsider", "outsider"]

    again, loads = load()
    assert (again.reason, loads) == (loaded.reason, ["outsider"])
    assert (fit(settings)["backend"], fit(settings)["reason"]) == ("outsider", loaded.reason)


def test_fit_says_that_a_measurement_will_choose_and_loads_nothing(settings, tmp_path):
    assert fit(settings)["reason"].startswith("it or outsider, whichever the first load measures")
    assert not (tmp_path / "loads").exists()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("abort", "ended unexpectedly"),
        pytest.param("refuse", "the GPU is taken)", marks=pytest.mark.long),
        pytest.param("nan", "its logits are not numbers", marks=pytest.mark.long),
        pytest.param("spin", "it took more than 15 s", marks=pytest.mark.long),
    ],
)
def test_a_backend_that_fails_when_it_is_measured_loses(load, tmp_path, fault, cause):
    (tmp_path / "favourite.fault").write_text(fault)
    loaded, _ = load(hang_s=15 if fault == "spin" else 300)
    assert (loaded.backend, loaded.device) == ("outsider", "3 of 3 layers")
    assert loaded.reason.startswith("not favourite (it failed when it was measured: ")
    assert cause in loaded.reason


@pytest.mark.long
def test_only_the_backend_without_a_record_is_measured(load, settings):
    SpeedFiles(Plugins()).put(*subject(settings), Speed(5000, 500), gpu_was_busy=False)
    loaded, loads = load()
    assert (loaded.backend, loads) == ("favourite", ["outsider", "favourite"])


@pytest.mark.parametrize("changes", [{"backend": "favourite"}, {"gpus": (0,)}])
def test_a_named_backend_or_a_model_on_the_cpu_is_not_measured(settings, changes):
    assert len(rivals(plan_load(survey(settings)[1], FREE_BYTES))) == 2
    assert rivals(plan_load(survey(settings, **changes)[1], FREE_BYTES)) == []


def test_a_load_that_finds_the_gpu_full_goes_by_the_ranks_for_the_cpu(settings):
    _, found = survey(settings)
    assert plan_load(found, FREE_BYTES).backends[0].name == "favourite"
    full = [replace(each, gpus=[replace(each.gpus[0], free_bytes=0)]) for each in found.candidates]
    assert plan_load(replace(found, candidates=full), FREE_BYTES).backends[0].name == "outsider"


def test_a_record_holds_only_while_what_it_depends_on_stays(settings, tmp_path, monkeypatch):
    name, files, memory = subject(settings)
    SpeedFiles(Plugins()).put(name, files, memory, SPEED, gpu_was_busy=False)
    records = SpeedFiles(Plugins())
    assert records.get(*subject(settings, context=512, sequences=2)) == SPEED

    assert records.get("outsider", files, memory) is None
    assert records.get(*subject(settings, batch_tokens=64)) is None
    assert records.get(*subject(settings, cache_tokens=2048)) is None  # a layer leaves the GPU
    assert records.get(name, replace(files, model=replace(files.model, quant="Q2")), memory) is None
    for change in {"name": "another card"}, {"driver": "2.0"}:
        gpus = [replace(memory.gpus[0], **change)]
        assert records.get(name, files, replace(memory, gpus=gpus)) is None
    metadata = tmp_path / "gpus-1.0.dist-info" / "METADATA"
    metadata.write_text(metadata.read_text().replace("Version: 1.0", "Version: 1.1"))
    assert records.get(name, files, memory) is None


def test_another_build_of_a_backends_library_is_measured_again(settings, tmp_path):
    with (tmp_path / "gpus-1.0.dist-info" / "METADATA").open("a") as metadata:
        metadata.write("Requires-Dist: native\n")
    library = tmp_path / "native-1.0.dist-info"
    library.mkdir()
    (library / "METADATA").write_text("Metadata-Version: 2.1\nName: native\nVersion: 1.0\n")
    (library / "RECORD").write_text("native/vulkan.so,,\n")
    records, whose = SpeedFiles(Plugins()), subject(settings)
    records.put(*whose, SPEED, gpu_was_busy=False)
    assert records.get(*whose) == SPEED
    (library / "RECORD").write_text("native/cuda.so,,\n")
    assert records.get(*whose) is None


@pytest.mark.parametrize(("speed", "busy"), [(Speed(problem="it crashed"), False), (SPEED, True)])
def test_a_doubtful_record_expires_and_lasts_longer_if_it_returns(
    settings, monkeypatch, speed, busy
):
    records, whose, now = SpeedFiles(Plugins()), subject(settings), time.time()
    monkeypatch.setattr(speed_records, "time", SimpleNamespace(time=lambda: now))
    records.put(*whose, speed, gpu_was_busy=busy)
    assert records.get(*whose) == speed
    now += 3600
    assert records.get(*whose) is None
    records.put(*whose, speed, gpu_was_busy=busy)
    now += 3600
    assert records.get(*whose) == speed


def test_a_damaged_record_is_no_record(settings):
    records, whose = SpeedFiles(Plugins()), subject(settings)
    records.put(*whose, SPEED, gpu_was_busy=False)
    (path,) = (home() / "cache" / "speeds").iterdir()
    whole = path.read_text()
    edits = [("1000", "0"), ("1000", '"fast"'), ('"doubts": 0', '"doubts": 9'), ("speed", "s")]
    for text in "", "[]", whole[:30], *(whole.replace(*edit, 1) for edit in edits):
        path.write_text(text)
        assert records.get(*whose) is None, text


def test_a_record_that_cannot_be_written_lasts_as_long_as_the_server(settings, caplog):
    (home() / "cache").write_text("a file in the folder's place")
    records, whose = SpeedFiles(Plugins()), subject(settings)
    records.put(*whose, SPEED, gpu_was_busy=False)
    assert records.get(*whose) == SPEED
    assert "measured again after a restart" in caplog.text


def test_the_timer_keeps_to_a_small_context_and_batch():
    backend = FullFakeBackend(Limits(context=20, cache_tokens=20, batch_tokens=3), rewind="never")
    assert time_backend(backend).request_s > 0
    assert max(span.start + len(span.tokens) for (span,) in backend.batches) == 20
