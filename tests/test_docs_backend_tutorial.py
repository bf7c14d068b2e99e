"""The code and the commands of docs/tutorial-backend.md run as the page has them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.assets import SMOLLM2, original_folder
from support.plugins import install_plugin
from support.server import Server, booster

PAGE = (Path(__file__).parents[1] / "docs/tutorial-backend.md").read_text()
COMMANDS = {words[0]: words for words in map(shlex.split, re.findall("(?m)^booster (.*)", PAGE))}
ROUTE, BODY = re.search(r"(?s)curl http://127.0.0.1:8080(\S+) -d '(.*?)'", PAGE).groups()


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Follows the page up to its tests, and gives the model's folder."""
    booster(*COMMANDS["new-plugin"], cwd=tmp_path, check=True)
    package = tmp_path / re.search("(?m)^cd (.*)", PAGE)[1]
    files = [package / name for name in re.findall(r"in\s`(\S+\.py)`", PAGE)]
    for file, code in zip(files, re.findall(r"(?s)```python\n(.*?)```", PAGE), strict=True):
        file.write_text(code)
    install_plugin(package, monkeypatch, "backend_transformers", module=files[0].stem)
    monkeypatch.chdir(package)

    repository, name, downloads = re.search(
        r"hf download (\S+) --local-dir (\S+) \\\n(.*)", PAGE
    ).groups()
    assert repository == SMOLLM2
    (package / name).mkdir()
    for download in downloads.split():
        (package / name / download).symlink_to(original_folder(SMOLLM2) / download)
    return package / name


def replace_json(path, **changes):
    """The file is a link to one that other tests read, so it is never written through."""
    values = json.loads(path.read_bytes()) if path.exists() else {}
    path.unlink(missing_ok=True)
    path.write_text(json.dumps(values | changes))


def served_answers(*bodies):
    with Server(*COMMANDS["serve"][1:]) as server:
        answers = [server.call("POST", ROUTE, body)[1] for body in bodies]
        assert "Warning:" not in server.log
    return [answer["choices"][0]["message"]["content"] for answer in answers]


def test_the_folder_is_served(model):
    assert served_answers(BODY.encode()) == ["The capital of France is Paris."]


@pytest.mark.long
def test_the_answers_are_those_of_transformers(model):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    story = [{"role": "user", "content": "Tell me about the café in Zürich that opened in 1907."}]
    bodies = [json.loads(BODY), json.loads(BODY) | {"messages": story, "max_tokens": 40}]
    tokenizer = AutoTokenizer.from_pretrained(model)
    reference = AutoModelForCausalLM.from_pretrained(model, dtype="float32")
    expected = []
    for body in bodies:
        prompt = tokenizer.apply_chat_template(
            body["messages"], add_generation_prompt=True, return_tensors="pt"
        )
        (tokens,) = reference.generate(**prompt, do_sample=False, max_new_tokens=body["max_tokens"])
        answer = tokens[prompt["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(answer, skip_special_tokens=True))
    assert served_answers(*bodies) == expected


@pytest.mark.long
def test_the_backend_passes_its_suite(model):
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:schemathesis"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.long
def test_the_other_commands_run(model):
    expected = {
        "show": "BF16 (HF)",
        "fit": "serve would use transformers",
        "pull": "Listed smol",
        "list": "in place",
        "run": "The capital of France is Paris.",
        "rm": "its files stay",
    }
    assert COMMANDS.keys() == {"new-plugin", "serve", *expected}
    for name, words in expected.items():
        assert words in booster(*COMMANDS[name], input="", check=True).stdout
    assert (model / "model.safetensors").exists()


@pytest.mark.long
def test_a_plain_pull_still_converts_the_folder(model):
    booster("pull", model, check=True)
    assert json.loads(booster("show", model.name, "--json").stdout)["format"] == "gguf"


@pytest.mark.long
def test_no_code_or_pickle_of_the_folder_is_opened(model):
    trace = model / "it-ran"
    (model / "own.py").write_text(f"open({str(trace)!r}, 'w')")
    (model / "adapter_model.bin").write_bytes(b"Opening this as a pickle fails.")
    replace_json(model / "config.json", transformers_weights="adapter_model.bin")
    replace_json(model / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Own", None]})
    assert served_answers(BODY.encode()) == ["The capital of France is Paris."]
    replace_json(model / "config.json", auto_map={"AutoConfig": "own.Own"})
    assert "needs its own code" in booster(*COMMANDS["serve"], "--port", 0).stderr
    assert not trace.exists()


@pytest.mark.long
def test_missing_weights_are_refused(model):
    replace_json(model / "config.json", num_hidden_layers=31)
    assert "lacks model.layers.30." in booster(*COMMANDS["serve"], "--port", 0).stderr
