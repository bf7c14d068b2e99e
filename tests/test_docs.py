"""The code in the docs runs, and their links lead somewhere."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from booster_core import Forbidden, GenerateRequest, Image, LocalEngine, Message
from support.assets import picture
from support.plugins import install_plugin
from support.server import Server, booster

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
        pytest.param("images", "red", marks=pytest.mark.long),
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


def test_the_plugin_guides_wrapper_filters_requests():
    exec(examples("docs/plugins.md")[-1], guide := {})
    message = Message(role="user", content="", images=[Image(data=b"1")])
    with pytest.raises(Forbidden):
        asyncio.run(guide["NoImages"](LocalEngine()).answer(GenerateRequest(messages=[message])))


def test_the_plugin_tutorial_can_be_followed(smollm2, tmp_path, monkeypatch):
    page = (ROOT / "docs/plugins.md").read_text()
    booster(*re.search("(?m)^booster (new-plugin .*)", page)[1].split(), cwd=tmp_path, check=True)
    folder = tmp_path / re.search("(?m)^cd (.*)", page)[1]
    files = [folder / name for name in re.findall(r"in\s`(\S+\.py)`", page)]
    for file, code in zip(files, examples("docs/plugins.md")[:-1], strict=True):
        assert file.exists()
        file.write_text(code)
    install_plugin(folder, monkeypatch, "runner_up", module=files[0].stem)

    def run_its_tests():
        command = [sys.executable, "-B", "-m", "pytest", "-p", "no:schemathesis"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert (result := run_its_tests()).returncode == 0, result.stdout
    path, body = re.search(r"(?s)curl http://127.0.0.1:8080(\S+) -d '(.*?)'", page).groups()
    with Server("--model", smollm2, "--context", 64, "--backend", "llamacpp") as server:
        logprobs = server.call("POST", path, body.encode())[1]["choices"][0]["logprobs"]
        for more in ({"sampler_options": {"place": 0}}, {"temperature": 0.5}):
            assert server.call("POST", path, json.loads(body) | more)[0] == 400
    assert logprobs["token_logprobs"] == [min(logprobs["top_logprobs"][0].values())]
    line, words = re.search(r'Try\s`(place = .*)`: it fails with "(.*)"', page).groups()
    files[0].write_text(re.sub("place = min.*", line, files[0].read_text()))
    assert words in run_its_tests().stdout


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    inside = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text())
    assert [at for to, at in inside if at not in anchors(page.parent / (to or page.name))] == []


def test_a_request_can_be_followed_through_about_3000_lines():
    page = (ROOT / "docs/architecture.md").read_text()

    def files(text):
        names = re.findall(r"`(\w+/[\w/]+\.py)`", text)
        return [
            ROOT / (n if n.startswith(("plugins", "tests")) else f"booster_core/{n}") for n in names
        ]

    assert [file for file in files(page) if not file.exists()] == []
    path = files(page[page.index("## One request") : page.index("The answer comes back")])
    assert 2500 < sum(len(file.read_text().splitlines()) for file in path) < 3300
