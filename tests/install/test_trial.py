"""The trial that `booster install` and `booster doctor` give a plugin."""

import json

import gguf
import pytest

from booster_cmd_setup.trial import Trial, try_plugin
from booster_cmd_setup.trial_model import check_backend
from booster_core import BoosterError
from support.core import PLUGINS
from support.plugins import install_plugin
from support.server import booster

SELF_TEST = """
import os
from booster_core import BoosterError, hookimpl

@hookimpl
def register_self_tests(register):
    register("mine", check)

def check(run_model):
"""
# Makes the OpenCL kernels take the wrong nibble of each byte of a Q4_K block.
SWAPPED_NIBBLES = """
    from booster_backend_opencl._device import source

    read = source._read
    right = "word(b, 3 + group / 2 * 8 + i) >> group % 2"
    wrong = right.replace("group % 2", "(group + 1) % 2")
    assert right in "".join(read("types/q4_k"))
    source._read = lambda *names: (text.replace(right, wrong) for text in read(*names))
    run_model("opencl")
"""


@pytest.mark.parametrize("name", ["backend_llamacpp", "backend_opencl"])
def test_a_backend_runs_the_trial_model(name):
    trial = try_plugin(name)
    assert trial.problem is None
    assert trial.device


@pytest.mark.parametrize("name", ["backend_ctransformers", "api_grpc", "sampler_janus"])
def test_other_plugins_pass_without_a_model(name):
    assert try_plugin(name) == Trial()


@pytest.mark.long
def test_a_broken_quantized_kernel_fails_the_trial(tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "mine", source=SELF_TEST + SWAPPED_NIBBLES)
    assert "it computes wrong numbers" in try_plugin("mine").problem


@pytest.mark.parametrize("misread", ["Q8_0", "Q4_0", "Q4_K", "Q6_K"])
def test_a_disagreement_about_any_one_type_is_noticed(tmp_path, monkeypatch, misread):
    def dequantize(data, kind, correct=gguf.dequantize):
        values = correct(data, kind)
        if kind.name == misread:
            values[:, :32] = 0
        return values

    monkeypatch.setattr(gguf, "dequantize", dequantize)
    with pytest.raises(BoosterError, match="it computes wrong numbers"):
        check_backend(PLUGINS, "llamacpp", {}, tmp_path)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("raise BoosterError('no licence')", "no licence"),
        ("os._exit(3)", "it crashed (exit status 3)"),
        ("run_model('llamacpp', gpu_layer=1)", "gpu_layer"),
    ],
)
def test_any_plugin_can_fail_its_own_self_test(tmp_path, monkeypatch, body, problem):
    install_plugin(tmp_path, monkeypatch, "mine", source=f"{SELF_TEST}    {body}")
    assert problem in try_plugin("mine").problem


def test_doctor_runs_the_self_tests_of_other_peoples_plugins(tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "mine", source=f"{SELF_TEST}    1 / 0")
    monkeypatch.setenv("BOOSTER_DISABLE_PLUGINS", "backend_opencl,backend_llamacpp,api_grpc")
    reports = {
        each["name"]: each for each in json.loads(booster("doctor", "--json").stdout)["plugins"]
    }
    assert (reports["mine"]["state"], reports["mine"]["fix"]) == (
        "broken",
        "reinstall or uninstall mine",
    )
    assert "ZeroDivisionError" in reports["mine"]["why"]
