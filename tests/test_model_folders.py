"""A plugin's own format, whose models are folders, and names for models that stay in place."""

import getpass
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from booster_cache_prefixes.opening import identify
from booster_config_file import logs
from booster_config_file.deployment import Deployment
from booster_core import (
    InvalidModel,
    InvalidRequest,
    ModelSettings,
    SyncEngine,
    load_backend,
)
from booster_core._engine.file_watch import FileWatch
from booster_core._hooks.registry import Plugins
from booster_core._models.files import read_model_file
from booster_core._models.locate import locate
from booster_core._models.store import Store
from booster_core._server.cli import booster
from booster_core.testing import BackendSuite
from support import folder_plugin
from support.folder_plugin import write_model
from support.plugins import install_plugin
from support.server import Server
from support.server import booster as command


@pytest.fixture(autouse=True)
def _toy_plugin(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    install_plugin(tmp_path / "site", monkeypatch, "toy", module="support.folder_plugin")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logs, "log_to_terminal", lambda silent: None)  # it would stay for good


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "models" / "greeter")


def run(*arguments):
    return CliRunner().invoke(booster, list(map(str, arguments)), catch_exceptions=False)


def json_of(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def store():
    return Store(plugins=Plugins())


def ask(server, model):
    body = {"model": model, "messages": [{"role": "user", "content": "Hi"}]}
    status, answer = server.call("POST", "/v1/chat/completions", body)
    assert status == 200, answer
    return answer["choices"][0]["message"]["content"]


def loaded(server):
    return [model["name"] for model in json_of("ps", "--port", server.port)]


class TestToyBackend(BackendSuite):
    name = "toy"

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, tmp_path_factory):
        return write_model(tmp_path_factory.mktemp("toy"))


def test_a_served_folder_follows_changes_to_its_own_files_only(folder):
    with Server("--model", "models/greeter") as server:
        assert ask(server, "greeter") == "Hello."
        (before,) = server.call("GET", "/api/tags")[1]["models"]
        (folder / "notes.md").write_text("Unrelated.")
        assert ask(server, "greeter") == "Hello."
        assert server.call("GET", "/api/tags")[1]["models"] == [before]
        (folder / "says.txt").write_text("Good day.")
        assert ask(server, "greeter") == "Good day."
        assert server.call("GET", "/api/tags")[1]["models"][0]["digest"] != before["digest"]
        assert server.call("POST", "/api/show", {"model": "greeter"})[0] == 200

        copy = {"source": "greeter", "destination": "copy"}
        assert server.fetch("POST", "/api/copy", copy)[0] == 200
        assert ask(server, "copy") == "Good day."
        assert server.fetch("DELETE", "/api/delete", {"model": "copy"})[0] == 200
    assert (folder / "says.txt").read_text() == "Good day."


def test_named_folders_load_on_demand_evict_each_other_and_unload(tmp_path):
    for name in ("first", "second", "gone"):
        run("pull", write_model(tmp_path / name, says=name, weight_mb=600), "--in-place")
    shutil.rmtree(tmp_path / "gone")
    with Server("--model", "first", "--memory-mb", 1000) as server:
        listed = {model["id"] for model in server.call("GET", "/v1/models")[1]["data"]}
        assert listed == {"first", "second"}
        assert (ask(server, "first"), loaded(server)) == ("first", ["first"])
        assert server.call("GET", "/fit?model=second")[1]["needs_bytes"] > 600e6
        assert (ask(server, "second"), loaded(server)) == ("second", ["second"])
        run("stop", "second", "--port", server.port)
        assert loaded(server) == []


def test_the_python_api_takes_a_folder(folder):
    with SyncEngine(str(folder)) as engine:
        assert "".join(getattr(event, "text", "") for event in engine.generate("Hi")) == "Hello."
        (model,) = engine.models()
    assert (model.name, model.format, model.loaded.backend) == ("greeter", "toy", "toy")


def test_a_config_finds_a_folder_beside_itself(folder):
    config = folder.with_name("config.yaml")
    config.write_text("models:\n  chat:\n    path: greeter\n")
    (pod,) = Deployment({"config": config}, Plugins()).pod_settings()
    assert (pod.name, Path(pod.model)) == ("chat", folder)


def test_run_takes_a_folder_without_pulling_it(folder):
    assert command("run", "models/greeter", "Hi", input="").stdout.strip() == "Hello."
    assert store().list() == []


def test_a_service_may_read_its_folders_and_nothing_around_them(folder, tmp_path):
    other = write_model(tmp_path / "private" / "other")
    run("pull", other, "--in-place")
    unit = run("service", "--user", getpass.getuser(), "--model", "models/greeter").stdout
    assert f"--model={folder}" in unit
    mounted = set(map(Path, re.findall("(?m)^BindReadOnlyPaths=-(.*)", unit)))
    ours = {path for path in mounted if path.is_relative_to(tmp_path)}
    assert ours == {folder, other, tmp_path / "site"}


def test_show_describes_a_folder(folder):
    expected = {"name": "greeter", "format": "toy", "trained_context": 512, "chat_template": True}
    assert json_of("show", folder).items() >= expected.items()


def test_fit_counts_the_memory_that_the_plugin_states(folder):
    write_model(folder, weight_mb=700)
    plan = json_of("fit", folder, "--cache-tokens", 500, "--prefix-memory-mb", 0)["serve"]
    (memory,) = plan["devices"]
    assert (plan["backend"], plan["fits"]) == ("toy", True)
    assert (memory["weight_bytes"], memory["cache_bytes"]) == (700e6, 500 * 1000)
    assert not json_of("fit", folder, "--memory-mb", 600)["serve"]["fits"]


def test_only_a_backend_that_names_the_format_is_offered_a_folder(folder):
    assert json_of("fit", folder)["refusals"] == {}
    for name, reads in (("any_file", "single files"), ("llamacpp", "GGUF")):
        with pytest.raises(InvalidModel, match=f"{name} reads only {reads}, not TOY"):
            load_backend(ModelSettings(model=str(folder), backend=name))


def test_a_folder_is_no_projector(folder, tiny):
    with pytest.raises(InvalidModel, match="is a folder, not a GGUF file"):
        load_backend(ModelSettings(model=str(tiny), projector=folder))


def test_a_stored_name_wins_over_a_folder_unless_a_path_is_written(tiny):
    write_model(Path("twin"))
    assert locate("twin", store())[1].format == "toy"
    run("pull", tiny, "--name", "twin:Q8_0")
    assert locate("twin", store())[1].format == "gguf"
    assert locate("./twin", store())[1].format == "toy"


def test_saved_prefixes_belong_to_the_folders_parts(folder):
    def identity():
        return identify(read_model_file(folder, Plugins()))

    before = identity()
    (folder / "notes.md").write_text("Unrelated.")
    assert identity() == before
    (folder / "says.txt").write_text("Jello.")
    assert identity() != before


def test_a_new_file_in_a_folder_does_not_count_as_overwriting_it(folder):
    watch = FileWatch([folder, folder / "says.txt"])
    (folder / "notes.md").write_text("Unrelated.")
    assert (watch.overwritten(), watch.has_changed()) == (None, False)


@pytest.mark.parametrize("fault", [{"format": "gguf"}, {"parts": ()}, {"path": Path("other")}])
def test_a_plugin_that_describes_a_folder_wrongly_is_named(folder, monkeypatch, fault):
    read = folder_plugin.ToyFormat.read
    monkeypatch.setattr(folder_plugin.ToyFormat, "read", lambda *a: replace(read(*a), **fault))
    with pytest.raises(InvalidModel, match=r"the plugin toy describes .* wrongly"):
        read_model_file(folder, Plugins())


def test_a_damaged_folder_is_reported_and_hides_no_other_model(folder, tiny):
    run("pull", folder, "--in-place")
    run("pull", tiny, "--name", "tiny")
    (folder / "toy.json").write_text("{")
    result = run("list")
    assert "tiny" in result.stdout
    assert "greeter cannot be read, so restore its files" in result.stderr
    assert "JSONDecodeError" in result.stderr


def test_list_shows_a_named_folder_as_it_is_now(folder):
    run("pull", "models/../models/greeter", "--in-place")
    write_model(folder, says="Good day.")
    expected = {"name": "greeter", "path": str(folder), "size_bytes": 9, "read_only": True}
    (record,) = json_of("list")
    assert record.items() >= expected.items()


def test_a_plain_pull_of_a_folder_that_nothing_converts_names_the_flag(folder):
    with pytest.raises(InvalidModel, match="pull it with --in-place"):
        run("pull", folder)


def test_rm_removes_the_name_and_keeps_the_folder(folder):
    run("pull", folder, "--in-place")
    assert f"its files stay in {folder}" in run("rm", "greeter").stdout
    assert store().list() == []
    assert sorted(path.name for path in folder.iterdir()) == ["says.txt", "toy.json"]


def test_a_name_outlives_its_plugin(folder, monkeypatch):
    run("pull", folder, "--in-place")
    monkeypatch.setenv("BOOSTER_DISABLE_PLUGINS", "toy")
    result = run("list")
    assert "greeter" in result.stdout
    assert "install or enable the plugin for its format; plugin toy is disabled" in result.stderr
    with pytest.raises(InvalidModel, match="no installed plugin reads it"):
        locate("greeter", store())
    run("rm", "greeter")
    assert (store().list(), folder.exists()) == ([], True)


def test_a_gguf_file_is_named_without_a_copy(tiny):
    run("pull", tiny, "--in-place")
    assert locate("tiny", store())[1].path == tiny
    assert not (store().root / "weights").exists()


def test_only_a_given_name_replaces_a_stored_model(folder, tiny):
    run("pull", tiny, "--name", "greeter")
    with pytest.raises(InvalidRequest, match="greeter is already stored"):
        run("pull", folder, "--in-place")
    run("pull", folder, "--in-place", "--name", "greeter")
    assert store().find("greeter").path == folder


def test_the_stores_own_files_cannot_be_used_in_place(tiny):
    run("pull", tiny, "--name", "tiny")
    path = store().find("tiny").path
    with pytest.raises(InvalidRequest, match="is in the store"):
        run("pull", path, "--in-place", "--name", "tiny")
    assert path.exists()
