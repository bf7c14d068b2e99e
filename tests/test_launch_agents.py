"""`booster launch` with the real agents, whose own settings lead to a cloud, and a real model."""

import json
import os
import subprocess

import pytest

from support.client_installs import node_modules_with
from support.loopback import Handler, Site
from support.server import BOOSTER

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]

PROMPT = "Say hello. Do not use any tool."
CLOUD_KEY = "sk-of-the-cloud"
NO_OUTSIDE_TRAFFIC = {
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "npm_config_offline": "true",
}


class Cloud(Handler):
    """Notes each request that reaches the provider of the user's own settings."""

    def do_POST(self):
        self.server.site.paths.append(self.path)
        self.answer(400)


def claude_settings(url):
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": CLOUD_KEY}
    return ".claude/settings.json", json.dumps({"model": "opus", "env": variables})


def codex_settings(url):
    lines = [
        'model = "cloudy"',
        'model_provider = "cloud"',
        f'model_providers.cloud = {{ name = "Cloud", base_url = "{url}" }}',
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "features.plugins = false",
    ]
    return ".codex/config.toml", "\n".join(lines)


def opencode_settings(url):
    options = {"baseURL": url, "apiKey": CLOUD_KEY}
    cloud = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"cloudy": {}}}
    config = {
        "$schema": "https://opencode.ai/config.json",  # or opencode itself would add this line
        "model": "cloud/cloudy",
        "provider": {"cloud": cloud},
    }
    return ".config/opencode/opencode.json", json.dumps(config)


AGENTS = {
    "claude": ("claude-code", "@anthropic-ai/claude-code@2.1.358", claude_settings, ["-p"]),
    "codex": ("codex", "@openai/codex@0.177.4", codex_settings, ["exec", "--skip-git-repo-check"]),
    "opencode": ("opencode", "opencode-ai@1.19.5", opencode_settings, ["run"]),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_agent_gets_its_answer_from_booster(agent, granite, tmp_path):
    name, package, settings, arguments = AGENTS[agent]
    programs = node_modules_with(name, package) / "node_modules/.bin"
    home, project = tmp_path / "home", tmp_path / "project"
    project.mkdir()
    environment = NO_OUTSIDE_TRAFFIC | {
        "HOME": str(home),
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "BOOSTER_HOME": str(tmp_path / "booster"),
        "BOOSTER_KERNEL_CACHE": os.environ["BOOSTER_KERNEL_CACHE"],
    }
    with Site(Cloud) as cloud:
        cloud.paths = []
        path, text = settings(cloud.url)
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text(text)
        flags = ["--model", granite.path, "--temp", "0"]
        result = subprocess.run(
            [*BOOSTER, "launch", agent, *flags, "--", *arguments, PROMPT],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=project,
            env=environment,
        )
    log = (tmp_path / "booster/launch.log").read_text()
    assert result.returncode == 0, result.stdout + result.stderr + log
    assert "hello" in result.stdout.lower()
    assert "status=200" in log
    assert "status=4" not in log
    assert (cloud.paths, (home / path).read_text()) == ([], text)
