"""Real agent frameworks, unedited, on the real Granite 4.0 350M."""

import json
import shutil
import subprocess
from pathlib import Path

import openai
import pytest

from support.client_installs import node_modules_with, python_with
from support.foreign_tools import PATCH

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("granite")]

HERE = Path(__file__).parent
PYTHON_PACKAGES = ("pydantic-ai-slim[openai,anthropic]==2.85.0", "openai-agents==0.30.0")
NODE_PACKAGES = (
    *("ai@7.1.5", "@ai-sdk/openai@4.0.133", "@ai-sdk/openai-compatible@3.0.103"),
    *("@ai-sdk/anthropic@4.0.119", "zod@4.6.7"),
)
every_api = pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])


def outcome(*command):
    run = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@every_api
def test_pydantic_ai_calls_a_tool_that_takes_a_set(specialists, api):
    python = python_with("agents", *PYTHON_PACKAGES)
    result = outcome(python, HERE / "pydantic_agent.py", specialists.url, api)
    assert result["calls"] == [{"note": "budget", "tags": ["urgent", "work"]}]
    assert result["answer"]


@every_api
def test_the_vercel_ai_sdk_calls_a_tool_that_takes_an_address(specialists, api, tmp_path):
    modules = node_modules_with("vercel-ai", *NODE_PACKAGES) / "node_modules"
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(HERE / "vercel_agent.mjs", tmp_path)
    result = outcome("node", script, specialists.url, api)
    assert result["calls"] == [{"address": "ada.l@example.com"}]
    assert result["answer"]


@pytest.mark.parametrize("api", ["chat_completions", "responses"])
def test_the_agents_sdk_ends_with_its_output_type(specialists, api):
    python = python_with("agents", *PYTHON_PACKAGES)
    result = outcome(python, HERE / "openai_agent.py", specialists.url, api)
    assert result == {"calls": ["Oslo"], "answer": {"city": "Oslo", "degrees": 17}}


def test_the_sdk_gets_a_patch_that_follows_its_grammar(specialists):
    grammar = {"type": "grammar", "syntax": "lark", "definition": PATCH}
    tool = {"type": "custom", "name": "apply_patch", "description": "Edit files", "format": grammar}
    with openai.OpenAI(base_url=f"{specialists.url}/v1", api_key="none") as client:
        (call,) = client.responses.create(
            model="granite",
            input="Add a file named hello.txt with the line: hello",
            tools=[tool],
            temperature=0,
            max_output_tokens=120,
        ).output
    assert call.input.startswith("*** Begin Patch\n*** Add File: hello.txt\n+")
