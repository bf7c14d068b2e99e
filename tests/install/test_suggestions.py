"""The models that are suggested while none is stored."""

import re

import pytest
from click.testing import CliRunner

from booster_cmd_models.source import parse_reference
from booster_cmd_setup.machine import Machine
from booster_cmd_setup.suggestions import SUGGESTIONS, suggestion_lines, suggestions_for
from booster_core import Gpu
from booster_core._server import cli


def machine(gigabytes, *gpus):
    memory = int(gigabytes * 2**30)
    return Machine(
        os="linux", architecture="x86_64", cores=4, memory_bytes=memory, free_bytes=0, gpus=gpus
    )


@pytest.mark.parametrize(
    ("gigabytes", "count", "largest"),
    [
        (2, 1, "360M"),
        (4, 2, "1.7B"),
        (8, 3, "-4B"),
        (16, 3, "-9B"),
        (32, 3, "35B"),
        (96, 3, "120b"),
    ],
)
def test_a_few_that_fit_are_suggested(gigabytes, count, largest):
    models = suggestions_for(machine(gigabytes))
    assert len(set(models)) == count
    assert largest in models[-1].reference


def test_only_a_gpus_own_memory_adds_room():
    card = Gpu(vendor="nvidia", name="RTX 4090", memory_bytes=24 << 30)
    apple = Gpu(vendor="apple", name="M2", memory_bytes=6 << 30, shares_memory=True)
    assert "35B" in suggestions_for(machine(8, card))[-1].reference
    assert suggestions_for(machine(8, apple)) == suggestions_for(machine(8))


def test_a_machine_that_holds_none_is_told_so():
    assert "may not fit" in suggestion_lines(machine(0.5), "run")[0]


def test_the_list_is_of_hub_repositories_by_size():
    assert sorted(SUGGESTIONS, key=lambda model: model.size_bytes) == list(SUGGESTIONS)
    for model in SUGGESTIONS:
        parsed = parse_reference(model.reference, "https://huggingface.co", local=False)
        assert parsed.repository == model.reference


@pytest.mark.parametrize(
    ("arguments", "command", "status"),
    [([], "run", 1), (["chat"], "run", 1), (["run"], "run", 1), (["list"], "pull", 0)],
)
def test_a_command_without_a_model_suggests_some(arguments, command, status, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.root.handlers", [])  # the command adds one
    result = CliRunner().invoke(cli.booster, arguments)
    suggested = re.findall(rf"(?m)^ +booster {command} (\S+)$", result.stderr)
    assert (result.exit_code, result.stdout, suggested[0]) == (status, "", SUGGESTIONS[0].reference)
