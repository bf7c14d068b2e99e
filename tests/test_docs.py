"""The code in the docs runs, and the docs cover what there is."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from booster_core import Sampling
from booster_core._plugins.registry import Plugins
from support.assets import picture
from support.plugins import install_plugin
from support.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/*.md")]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def output_of(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ
    ).stdout


def test_the_readmes_client_gets_an_answer(server):
    code = examples("README.md")[0].replace("http://127.0.0.1:8080", server.url)
    assert "Paris" in output_of(code.replace("messages=", "max_tokens=9, messages="))


@pytest.mark.parametrize("code", examples("docs/python.md"), ids=["sync", "async"])
def test_the_python_examples_run(smollm2, code):
    code = code.replace("SmolLM2-135M-Instruct", smollm2.as_posix())
    greedy = "max_tokens=9, sampling={'temperature': 0}"
    short = rf"SyncEngine(booster_core.ModelSettings(model=\1, {greedy}))"
    assert "Paris" in output_of(
        "import booster_core\n" + re.sub(r"SyncEngine\((.*)\)", short, code)
    )


@pytest.mark.parametrize(
    ("page", "word"),
    [
        ("constraints", '"city": "'),
        ("tools", "17"),
        ("embeddings", "(2, 384)\nTrue"),
        ("images", "red"),
    ],
)
def test_the_topics_examples_run(
    smollm2, minilm, reranker, smolvlm, specialists_home, monkeypatch, tmp_path, page, word
):
    monkeypatch.setenv("BOOSTER_HOME", str(specialists_home))
    monkeypatch.chdir(tmp_path)
    Path("photo.png").write_bytes(picture("red"))
    (code,) = examples(f"docs/{page}.md")
    stored = {"SmolLM2-135M-Instruct": smollm2.as_posix(), "SmolVLM-256M-Instruct": "smolvlm"}
    stored |= {"all-MiniLM-L6-v2": "minilm", "ms-marco-MiniLM-L6-v2": "reranker"}
    for name, ours in stored.items():
        code = code.replace(f'"{name}"', f'"{ours}"')
    assert word.lower() in output_of(code).lower()


def test_the_example_plugin_serves_a_request(smollm2, tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "runner_up", source=examples("docs/plugins.md")[0])
    body = {"prompt": "1, 2,", "max_tokens": 1, "sampler": "runner_up", "logprobs": 2}
    with Server("--model", smollm2, "--context", 64) as server:
        logprobs = server.call("POST", "/completions", body)[1]["choices"][0]["logprobs"]
    assert logprobs["token_logprobs"] == [min(logprobs["top_logprobs"][0].values())]


def test_every_flag_and_setting_is_documented():
    text = "\n".join(page.read_text() for page in PAGES)
    commands = [offer.factory() for offer in Plugins().offers("command").values()]
    options = [p for command in commands for p in command.params if isinstance(p, click.Option)]
    names = [
        *(option.opts[-1] for option in options),
        *(
            name
            for offer in Plugins().offers("backend").values()
            for name in offer.options.model_fields
        ),
        *Sampling.model_fields,
    ]
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
