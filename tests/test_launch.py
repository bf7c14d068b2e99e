"""`booster launch`, with a stand-in for each agent."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pexpect
import psutil
import pytest
from click.testing import CliRunner

from booster_cmd_launch.agents import AGENTS
from booster_cmd_launch.context import with_agent_context
from booster_cmd_launch.deployment import read_deployment
from booster_cmd_launch.endpoint import Endpoint
from booster_cmd_launch.running_server import find_running_server
from booster_cmd_models.pull import pull
from booster_core import InvalidSettings, Unauthorized, Unavailable
from booster_core._hooks.registry import Plugins
from booster_core._server import cli
from support import stand_in_agent
from support.core import open_store
from support.plugins import install_plugin
from support.server import BOOSTER, Server, booster, free_port, is_gone, wait_until
from support.tiny_models import write_tiny_model

KEY = "launch-key-0123456789"
CLOUD_KEY = "sk-of-the-cloud"
ODD_NAME = 'acme/it\'s "{env:HOME}" 😀:Q8_0'


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    """A tiny model with a long context."""
    return write_tiny_model(tmp_path_factory.mktemp("roomy") / "roomy.gguf", context=131_072)


@pytest.fixture(scope="module")
def running(roomy, tiny, tmp_path_factory):
    """A server with a key, whose models are not loaded yet."""
    home = tmp_path_factory.mktemp("running")
    pull(str(tiny), open_store(home / "models"), name="short")
    pull(str(roomy), open_store(home / "models"), name=ODD_NAME)
    with Server("--api-key", KEY, "--backend", "llamacpp", home=home) as server:
        yield server


@pytest.fixture(autouse=True)
def record(tmp_path, monkeypatch):
    """Puts the stand-ins on the PATH. Returns a function that waits for what one has recorded."""
    for name in AGENTS:
        program = tmp_path / name
        program.write_text(f"#!{sys.executable}\n{Path(stand_in_agent.__file__).read_text()}")
        program.chmod(0o755)
    path = tmp_path / "record.json"
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("RECORD", str(path))
    monkeypatch.setattr("logging.root.handlers", [])  # the command adds one
    return lambda: wait_until(path.exists) and json.loads(path.read_text())


def launch(*arguments):
    """Run the command in this process."""
    return CliRunner().invoke(cli.booster, ["launch", *map(str, arguments)], catch_exceptions=False)


def config_with_port(tmp_path, port):
    """Unlike `--port`, a config's port is only where to look first."""
    path = tmp_path / "booster.yaml"
    path.write_text(f"port: {port}\n")
    return path


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_reaches_the_running_server(agent, running, record):
    flags = ("--port", running.port, "--api-key", KEY, "--model", ODD_NAME)
    result = launch(agent, *flags, "--", "--help", "two words", "exit", 7)
    seen = record()
    assert (result.exit_code, seen["status"], seen["model"]) == (7, 200, ODD_NAME)
    assert seen["arguments"][-4:] == ["--help", "two words", "exit", "7"]
    assert KEY not in " ".join(seen["arguments"])
    assert "a context of 32768 tokens" in result.stderr  # as loaded, and not as trained


@pytest.mark.parametrize(
    ("agent", "variables"),
    [
        ("claude", "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_CUSTOM_HEADERS"),
        ("claude", "CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_BEDROCK ANTHROPIC_SMALL_FAST_MODEL"),
        ("codex", "OPENAI_API_KEY CODEX_API_KEY BOOSTER_ADMIN_KEY"),
    ],
)
def test_what_leads_to_the_cloud_is_withheld(agent, variables, running, record, monkeypatch):
    for variable in variables.split():
        monkeypatch.setenv(variable, CLOUD_KEY)
    monkeypatch.setenv("no_proxy", "example.com")
    launch(agent, "--port", running.port, "--api-key", KEY, "--model", ODD_NAME)
    assert CLOUD_KEY not in json.dumps(record())
    assert record()["environment"]["NO_PROXY"] == "example.com,127.0.0.1"


def test_opencode_keeps_the_users_inline_config_and_expands_nothing_of_ours():
    endpoint = Endpoint(url="http://x", key="k", model=ODD_NAME, context=32768, takes_images=False)
    users = {"permission": {"bash": "ask"}, "model": "cloud/big", "username": "{env:USER}"}
    overrides = AGENTS["opencode"].overrides(
        endpoint, {"OPENCODE_CONFIG_CONTENT": json.dumps(users)}
    )
    text = overrides.variables["OPENCODE_CONFIG_CONTENT"]
    config = json.loads(text)
    assert config["permission"] == {"bash": "ask"}
    assert config["model"] == f"{config['enabled_providers'][0]}/{ODD_NAME}"
    assert text.count("{env:") == text.count("{env:USER}") == 1


@pytest.mark.parametrize(
    ("flags", "error", "message"),
    [
        (["--api-key", KEY, "-m", "short"], InvalidSettings, "context of 512 tokens, and an agent"),
        (["--api-key", KEY, "-m", "absent"], InvalidSettings, "'absent' not found"),
        (["--api-key", KEY, "--context", "64K"], InvalidSettings, "--context cannot change a"),
        ([], Unauthorized, "needs an API key"),
    ],
)
def test_a_server_that_is_named_must_suit(flags, error, message, running):
    with pytest.raises(error, match=message):
        launch("claude", "--port", running.port, *flags)


def test_a_server_that_is_named_must_answer():
    with pytest.raises(Unavailable, match="no Booster server answers"):
        launch("claude", "--port", free_port())


def test_a_server_that_does_not_suit_is_passed_over_with_the_reason(running, tmp_path):
    config = config_with_port(tmp_path, running.port)
    deployment = read_deployment({"config": config, "api_keys": [KEY], "model": "short"}, Plugins())
    said = []
    assert find_running_server(AGENTS["codex"], deployment, said.append) is None
    assert "context of 512" in said[0]


def test_a_projects_own_config_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("port: 1\ndatabase: {}\n")
    monkeypatch.chdir(tmp_path)
    assert read_deployment({}, Plugins()).config.port == 8080


def test_a_missing_agent_is_named_with_its_package(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InvalidSettings, match="npm install -g @openai/codex"):
        launch("codex")


def test_a_missing_api_plugin_is_named(roomy, monkeypatch):
    monkeypatch.setenv("BOOSTER_DISABLE_PLUGINS", "api_anthropic")
    with pytest.raises(InvalidSettings, match="booster install anthropic"):
        launch("claude", "-m", roomy, "--threads", 1)


def test_without_a_model_some_are_suggested():
    assert "    booster pull " in launch("claude", "--threads", 1).stderr


def test_a_flag_of_the_agents_is_pointed_to_its_place():
    assert "flags go after --" in launch("claude", "-p", "Hi").stderr


def chosen_context(model, **flags):
    deployment = read_deployment({"model": str(model), **flags}, Plugins())
    return with_agent_context(deployment.pod_settings()[0], deployment).context


def test_an_own_server_gets_an_ample_context_unless_one_is_chosen(roomy):
    assert chosen_context(roomy) == 65_536
    assert chosen_context(roomy, context="8K") == 8192
    assert chosen_context(roomy, memory_mb="1") == 16_384


def test_a_model_with_a_short_context_is_refused(tiny):
    with pytest.raises(InvalidSettings, match="try it anyway with --context 512"):
        chosen_context(tiny)


@contextmanager
def launched(roomy, record, *arguments, **options):
    """The launcher, with an agent that waits on a server of its own, and all their processes."""
    flags = ("--model", str(roomy), "--backend", "llamacpp")
    command = [*BOOSTER, "launch", "claude", *flags, "--", "wait", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as launcher:
        processes = []
        try:
            record()
            processes = psutil.Process(launcher.pid).children(recursive=True)
            yield launcher, processes
        finally:
            launcher.kill()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGTERM,
        pytest.param(signal.SIGHUP, marks=pytest.mark.long),
        pytest.param(signal.SIGINT, marks=pytest.mark.long),
    ],
)
def test_an_own_server_is_private_and_quiet_and_ends_with_its_agent(roomy, record, number):
    with launched(roomy, record, start_new_session=True) as (launcher, processes):
        launcher.send_signal(number)
        screen = launcher.communicate(timeout=60)[1]
        assert launcher.returncode == 128 + number
        assert len(processes) >= 3  # the agent, the server and its worker
        assert all(map(is_gone, processes))
    seen = record()
    assert (seen["status"], seen["status_with_another_key"]) == (200, 401)
    assert seen["environment"]["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "65536"
    log = Path(os.environ["BOOSTER_HOME"], "launch.log").read_text()
    assert ("/v1/messages" in log, "/v1/messages" in screen) == (True, False)
    assert (seen["key"] in log, "Traceback" in log) == (False, False)


@pytest.mark.long
def test_an_own_server_ends_when_the_launcher_is_killed_outright(roomy, record):
    with launched(roomy, record) as (launcher, processes):
        launcher.kill()
        others = [process for process in processes if process.pid != record()["pid"]]
        assert len(others) >= 2
        wait_until(lambda: all(map(is_gone, others)), timeout_s=30)


@pytest.mark.long
def test_ctrl_c_at_a_terminal_reaches_only_the_agent_and_only_once(roomy, record):
    arguments = ["launch", "codex", "-m", str(roomy), "--threads", "1", "--", "wait", "survive"]
    with pexpect.spawn(BOOSTER[0], [*BOOSTER[1:], *arguments], encoding="utf-8") as child:
        record()
        child.sendintr()
        child.expect("after Ctrl-C: 200")
        assert child.expect(["after Ctrl-C", pexpect.TIMEOUT], timeout=1) == 1
        child.kill(signal.SIGTERM)
        child.expect(pexpect.EOF)
        assert child.wait() == 143


@pytest.mark.long
def test_with_no_server_at_the_address_one_is_started(roomy, record, tmp_path):
    config = config_with_port(tmp_path, free_port())
    result = booster("launch", "opencode", "--config", config, "-m", roomy, "--silent")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert record()["status"] == 200


def test_an_own_server_is_inside_the_configs_wrappers(roomy, record, tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "wrappers", module="support.wrapper_plugins")
    config = tmp_path / "booster.yaml"
    config.write_text("wrappers: {filter: {word: Hi}}\n")
    launch("opencode", "--config", config, "-m", roomy, "--backend", "llamacpp")
    assert record()["status"] == 403


@pytest.mark.long
def test_a_server_that_cannot_start_gives_one_line_and_starts_no_agent(roomy):
    result = booster("launch", "claude", "-m", roomy, "--backend", "lama", "--silent")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "unknown backend 'lama'" in result.stderr
    assert not Path(os.environ["RECORD"]).exists()
