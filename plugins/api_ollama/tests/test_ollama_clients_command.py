"""The real `ollama` command, pointed at Booster."""

import os
import re
import subprocess

import gguf
import numpy as np
import pexpect
import pytest

from support.ollama_registry import Registry
from support.server import wait_until
from support.tiny_models import write_tiny_model


@pytest.fixture
def environment(stand_in, tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "OLLAMA_HOST": stand_in.url}


@pytest.fixture
def ollama(ollama_program, environment, tmp_path):
    def run(*arguments, fails=False):
        done = subprocess.run(
            [ollama_program, *arguments],
            env=environment,
            cwd=tmp_path,
            input="",
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert bool(done.returncode) == fails, done.stderr
        return done.stdout + done.stderr

    return run


def test_list(ollama):
    assert re.search(r"smol:latest +[0-9a-f]{12} +14\d MB +\S.* ago", ollama("list"))


def test_show(ollama):
    shown = " ".join(ollama("show", "smol").split())
    assert "architecture llama parameters 134.52M context length 8192" in shown
    assert "quantization Q8_0" in shown
    assert "num_predict 12" in shown


def test_show_verbose(ollama):
    assert re.search(r"token_embd.weight +Q8_0 +\[576 49152\]", ollama("show", "-v", "smol"))


def test_run_once(ollama):
    output = ollama("run", "--verbose", "smol", "What is the capital of France?")
    assert "Paris" in output
    assert re.search(r"\neval rate: +\d+\.\d+ tokens/s", output)


def test_run_shows_a_refusal(ollama):
    assert "does not support thinking" in ollama("run", "--think", "smol", "Hi", fails=True)


def test_run_takes_a_format(ollama):
    assert ollama("run", "--format", "json", "smol", "Hi").startswith("{")


@pytest.mark.long
def test_run_interactively(ollama_program, environment, stand_in):
    exchanges = [
        ("What is the capital of France?", "Paris"),
        ("And of Italy?", "Rome"),
        ("/set parameter num_predict 5", "Set parameter"),
        ("/save saved", "Created new model"),
    ]
    arguments = ["run", "smol"]
    with pexpect.spawn(ollama_program, arguments, env=environment, timeout=100) as terminal:
        for question, answer in exchanges:
            terminal.expect("Send a message")
            terminal.send(question + "\r")
            terminal.expect(answer)
        terminal.expect("Send a message")
        terminal.send("/bye\r")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    saved = stand_in.ask("show", model="saved")
    assert len(saved["messages"]) == 4
    assert re.search(r"num_predict +5", saved["parameters"])


def test_ps_and_stop(ollama):
    ollama("run", "--keepalive", "-1s", "tiny", "")
    assert re.search(r"tiny:latest +[0-9a-f]{12} .* 100% CPU +512 +Forever", ollama("ps"))
    ollama("stop", "tiny")
    wait_until(lambda: "tiny:latest" not in ollama("ps"))


def test_stop_knows_a_missing_model(ollama):
    assert "couldn't find model" in ollama("stop", "absent", fails=True)


def test_cp_and_rm(ollama):
    ollama("cp", "smol", "twin")
    assert "twin:latest" in ollama("list")
    assert "deleted 'twin'" in ollama("rm", "twin")
    assert "twin" not in ollama("list")
    assert "not found" in ollama("rm", "twin", fails=True)


def test_create_from_a_model(ollama, tmp_path):
    (tmp_path / "Modelfile").write_text(
        "FROM smol\nSYSTEM Your name is Zorblat.\nPARAMETER num_predict 20\n"
        "MESSAGE user What is your name?\nMESSAGE assistant My name is Zorblat.\n"
    )
    ollama("create", "zorblat")
    assert ollama("show", "--system", "zorblat").strip() == "Your name is Zorblat."
    assert "Zorblat" in ollama("run", "zorblat", "What is your name?")
    ollama("rm", "zorblat")


def test_create_from_a_file_also_when_it_is_already_there(ollama, tmp_path):
    write_tiny_model(tmp_path / "own.gguf", context=128)
    (tmp_path / "Modelfile").write_text("FROM ./own.gguf\nPARAMETER num_predict 3\n")
    for name in ("own", "own:again"):
        assert "success" in ollama("create", name)
        assert re.search(r"context length +128", ollama("show", name))


def test_create_shows_warnings(ollama, tmp_path):
    (tmp_path / "Modelfile").write_text("FROM tiny\nPARAMETER num_thread 3\n")
    assert "warning: num_thread has no effect" in ollama("create", "warned")


def test_create_with_an_adapter(ollama, stand_in, tmp_path):
    writer, random = gguf.GGUFWriter(tmp_path / "lora.gguf", "llama"), np.random.default_rng(0)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_tensor("blk.0.attn_v.weight.lora_a", random.standard_normal((8, 256), "f4"))
    writer.add_tensor("blk.0.attn_v.weight.lora_b", random.standard_normal((128, 8), "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (tmp_path / "Modelfile").write_text("FROM tiny\nADAPTER ./lora.gguf\n")
    ollama("create", "tuned")
    body = {"prompt": "Hi", "options": {"temperature": 0, "num_predict": 8}}
    plain, tuned = (stand_in.ask("generate", model=name, **body) for name in ("tiny", "tuned"))
    assert plain["context"] != tuned["context"]


def test_pull_shows_progress_and_warnings(ollama, tmp_path):
    weights = write_tiny_model(tmp_path / "far.gguf", context=64).read_bytes()
    with Registry() as registry:
        registry.publish("me/far:v1", model=weights, template="{{ no_such_function }}")
        output = ollama("pull", "--insecure", f"{registry.host}/me/far:v1")
    assert re.search(r"pulling [0-9a-f]{12}: 100%.*warning: .*success", output, re.DOTALL)
    assert f"{registry.host}/me/far:v1" in ollama("list")
