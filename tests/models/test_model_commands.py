import json
import re
import subprocess
import sys
import time
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import booster_backend_ctransformers
from booster_cmd_models.progress import progress_display
from booster_cmd_models.pull import pull as pull_model
from booster_core import Preset, Sampling
from booster_core._contracts.importer import Progress
from booster_core._hooks.registry import Plugins
from booster_core._server import cli
from booster_core._system.terminal import amount
from support.core import open_store
from support.hub import write_gguf
from support.legacy_ggml import write_gpt2
from support.scripted import template

HOSTILE = "[bold]\x1b]0;title\x07"


@pytest.fixture
def booster(plugins, monkeypatch):
    """Runs the command's entry point in this process, with the tests' plugins."""
    monkeypatch.setitem(cli.booster.context_settings, "obj", plugins)
    main = click.Command("main", callback=cli.main)

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["booster", *map(str, args)])
        return CliRunner().invoke(main, color=True, catch_exceptions=False)

    return run


@pytest.fixture
def killed_pull(hub, store, weights):
    """A real `booster pull`, killed outright in mid-download."""
    hub.stall_after = 100_000
    command = [sys.executable, "-m", "booster_core", "pull", "acme/tiny"]
    with subprocess.Popen(command) as process:
        deadline = time.monotonic() + 60
        try:
            while sum(store.unfinished().values()) < 50_000:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            process.kill()
    hub.stall_after = None


def test_killed_pull_lists_nothing(booster, killed_pull):
    result = booster("list", "--json")
    assert json.loads(result.stdout) == []
    assert "Unfinished pull: acme/tiny:Q4_K_M" in result.stderr


def test_killed_pull_is_resumed(pull, hub, weights, killed_pull):
    assert pull("acme/tiny").model.path.read_bytes() == weights
    assert hub.downloads[-1].start > 49_000


def test_rm_clears_a_killed_pull(booster, store, killed_pull):
    assert booster("rm", "tiny").stdout == "Removed acme/tiny:Q4_K_M\n"
    assert list(store.root.glob("pulls/*")) == []


def test_ctrl_c_says_that_the_pull_resumes(booster, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("booster_cmd_models.pull.pull", interrupt)
    result = booster("pull", "acme/tiny")
    assert (result.exit_code, "resume" in result.stderr) == (130, True)


def test_pull_into_a_log_prints_a_few_plain_lines(booster, weights):
    result = booster("pull", "acme/tiny", "--name", "mine")
    assert result.output == "downloading tiny-Q4_K_M.gguf (197 kB)\nStored mine (197 kB)\n"


def test_second_pull_says_that_nothing_changed(booster, weights):
    booster("pull", "acme/tiny")
    assert booster("pull", "acme/tiny").output == "acme/tiny:Q4_K_M is already up to date\n"


def test_bar_on_a_terminal_shows_names_as_text(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_display() as report:
        report(Progress(stage="waiting"))
        report(Progress(stage=HOSTILE, done=1, total=2))
    shown = capsys.readouterr().err
    assert r"[bold]\x1b]0;title\x07" in shown
    assert "50%" in shown


def test_a_choice_among_files_stays_on_the_terminal_above_the_bar(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress_display() as report:
        report(Progress(stage="choosing a-Q8_0; other tags that fit: b-Q8_0", is_notice=True))
        report(Progress(stage="downloading a-Q8_0.gguf", done=1, total=2))
    assert "other tags that fit: b-Q8_0\n" in capsys.readouterr().err


def test_a_log_goes_by_the_fields_of_a_step_and_not_by_its_words(capsys):
    with progress_display() as report:
        report(Progress(stage="fetching", total=2000, counts_bytes=True))
        report(Progress(stage="checking", is_brief=True))
        report(Progress(stage="verifying tensors", done=1, total=2))
    assert capsys.readouterr().err == "fetching (2 kB)\nverifying tensors 50%\n"


def test_list_shows_name_type_and_size(booster, weights):
    booster("pull", "acme/tiny")
    row = booster("list").stdout.splitlines()[1]
    assert row.split()[:4] == ["acme/tiny:Q4_K_M", "Q4_K_M", "197", "kB"]


def test_list_as_json_leads_to_the_file(booster, weights):
    booster("pull", "acme/tiny")
    [record] = json.loads(booster("list", "--json").stdout)
    assert Path(record["path"]).read_bytes() == weights


def test_list_warns_of_a_damaged_manifest(booster, store):
    (store.root / "manifests").mkdir(parents=True)
    (store.root / "manifests/x.json").touch()
    assert "x.json is damaged" in booster("list").stderr


def test_show_describes_a_stored_model(booster, hub, weights):
    booster("pull", "acme/tiny")
    facts = json.loads(booster("show", "tiny", "--json").stdout)
    assert facts["source"].startswith(f"{hub.url}/acme/tiny/tree/")
    expected = {"parameters": 6 * 512 * 32, "trained_context": 2048, "chat_template": False}
    assert facts.items() >= expected.items()


def test_list_marks_models_that_are_in_place(booster, catalog, weights):
    booster("pull", "acme/tiny")
    catalog.install("theirs", weights)
    rows = booster("list").stdout.splitlines()[1:]
    assert [row.endswith("in place") for row in rows] == [False, True]


def test_rm_refuses_a_model_that_is_in_place(booster, catalog, weights):
    catalog.install("theirs", weights)
    assert "removes only what it stored" in booster("rm", "theirs").stderr


def test_pull_prints_the_warnings_of_a_preset(booster, catalog, weights):
    catalog.publish("toy", weights, preset=Preset(warnings=[HOSTILE]))
    assert r"Warning: [bold]\x1b]0;title\x07" in booster("pull", "toy").stderr


def test_show_describes_a_preset(booster, catalog, weights, lora):
    preset = Preset(
        system="one\ntwo", sampling=Sampling(temperature=0), stop=["\n"], warnings=["w"]
    )
    adapter = catalog.install("toy", weights, lora(), preset=preset).adapters[0]
    lines = [" ".join(line.split()) for line in booster("show", "toy").stdout.splitlines()]
    assert lines[-7:] == [
        "source Toy (used in place)",
        f"adapter {adapter.location}",
        "system one",
        "two",
        "parameter temperature 0.0",
        r'parameter stop ["\n"]',
        "warning w",
    ]


def test_show_prints_the_template_of_a_preset(booster, catalog, weights):
    catalog.install("toy", weights, preset=Preset(template="{{ mine }}"))
    assert booster("show", "toy", "--template").stdout == "{{ mine }}"


def test_show_of_an_unknown_model_exits_with_1(booster):
    result = booster("show", "none")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


def test_show_prints_the_exact_template(booster):
    write_gguf(Path("m.gguf"), strings={"tokenizer.chat_template": "{{ é }}\n\t[b]"})
    assert booster("show", "m.gguf", "--template").stdout == "{{ é }}\n\t[b]"


def test_show_names_the_tool_format_and_the_reasoning_tags(booster):
    write_gguf(Path("m.gguf"), strings={"tokenizer.chat_template": template("Qwen3.5-4B")})
    shown = booster("show", "m.gguf").stdout
    assert re.search(r"tool format +qwen3_coder\nreasoning +<think> \.\.\. </think>\n", shown)


def test_show_says_when_there_is_no_template(booster):
    write_gguf(Path("m.gguf"))
    assert "m has no chat template" in booster("show", "m.gguf", "--template").stderr


def test_metadata_cannot_drive_the_terminal(booster):
    write_gguf(Path("m.gguf"), architecture=HOSTILE)
    assert r"[bold]\x1b]0;title\x07" in booster("show", "m.gguf").stdout


def test_errors_cannot_drive_the_terminal(booster):
    assert r"[bold]\x1b]0;title\x07" in booster("pull", f"./{HOSTILE}").stderr


def test_commands_import_nothing_heavy_for_help():
    heavy = "{'rich', 'huggingface_hub', 'filelock', 'numpy'}"
    code = f"import sys, booster_cmd_models; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.parametrize(("size", "text"), [(0, "0 B"), (999_600, "1 MB"), (4_920e6, "4.92 GB")])
def test_amount(size, text):
    assert amount(size) == text


def test_list_and_show_tell_what_a_model_is_for(booster, hub, gguf, projector):
    hub.publish("acme/sees", {"m-F16.gguf": gguf(), "mmproj.gguf": projector()})
    hub.publish("acme/embeds", {"m-F16.gguf": gguf(strings={"llama.attention.causal": False})})
    for name in ("sees", "embeds"):
        booster("pull", f"acme/{name}")
    _, embeds, sees = booster("list").stdout.splitlines()
    assert ("embedding" in embeds, "text, images" in sees) == (True, True)
    listed = json.loads(booster("list", "--json").stdout)
    shown = [json.loads(booster("show", name, "--json").stdout) for name in ("embeds", "sees")]
    for records in (listed, shown):
        uses = [(record["task"], bool(record["projector"])) for record in records]
        assert uses == [("embed", False), ("generate", True)]


def test_list_reports_a_model_whose_file_is_gone(booster, pull, weights):
    pull("acme/tiny").model.path.unlink()
    result = booster("list")
    assert ("acme/tiny" in result.stdout, "pull it again" in result.stderr) == (True, True)


def test_a_stored_legacy_model_outlives_its_plugin(booster, store, pull, weights, tmp_path):
    with_plugin = Plugins()
    with_plugin.add("ctransformers", lambda: booster_backend_ctransformers)
    source = str(write_gpt2(tmp_path / "old.bin"))
    model = pull_model(source, open_store(plugins=with_plugin), name="old").model

    store.remove(pull("acme/tiny").model.name)  # which sweeps
    assert model.path.exists()
    listed, shown = booster("list"), booster("show", "old")
    assert listed.stdout.splitlines()[1].startswith("old ")
    for message in (listed.stderr, shown.stderr):
        assert "run: booster install ctransformers" in message
        assert "again" not in message
    assert booster("rm", "old").stdout == "Removed old\n"
    assert not model.path.exists()
