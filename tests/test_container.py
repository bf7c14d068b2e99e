"""The Containerfile and the Kubernetes manifests agree with each other, and with Booster.

scripts/check_image.py builds and runs the image, and scripts/check_manifests.py validates these.
"""

import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from booster_api_grpc._frontend import Options as GrpcOptions
from booster_config_file import serve
from booster_config_file.schema import Config
from booster_core import ServerLimits
from booster_core._hooks.registry import Plugins
from booster_core._server.server import SHUTDOWN_GRACE_S
from booster_core._worker.protocol import FLUSH_S
from support.certificates import self_signed
from support.server import Server, booster, wait_until

ROOT = Path(__file__).parents[1]
HEALTHCHECK = ROOT / "deploy/healthcheck.py"
READER = runpy.run_path(str(ROOT / "scripts/containerfile.py"))
BUILD, IMAGE = READER["read_stages"](ROOT / "Containerfile")
ENVIRONMENT = READER["variables"](IMAGE.value("ENV"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OBJECTS = [
    each
    for file in ROOT.glob("deploy/kubernetes/*.yaml")
    for each in yaml.safe_load_all(file.read_text())
]
(TEMPLATE,) = [each["spec"]["template"] for each in OBJECTS if each["kind"] == "StatefulSet"]
POD = TEMPLATE["spec"]
(CONTAINER,) = POD["containers"]
MOUNTS = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
PORTS = {"http": Config().port, "grpc": GrpcOptions().port}


def serve_flags(arguments):
    assert arguments[0] == "serve"
    return serve.make_context("serve", arguments[1:], obj=Plugins()).params


def healthcheck(url):
    # Nothing listens at this proxy, so a probe that used it would fail.
    environment = {"BOOSTER_HEALTH_URL": url, "https_proxy": "http://127.0.0.1:1", "no_proxy": ""}
    command = [sys.executable, "-I", HEALTHCHECK]
    return subprocess.run(command, env=os.environ | environment, capture_output=True).returncode


def test_the_ports_are_boosters_defaults():
    assert IMAGE.value("EXPOSE").split() == [str(port) for port in PORTS.values()]
    assert {port["name"]: port["containerPort"] for port in CONTAINER["ports"]} == PORTS
    assert f":{PORTS['http']}/health/ready" in runpy.run_path(str(HEALTHCHECK))["DEFAULT_URL"]
    for service in (each["spec"] for each in OBJECTS if each["kind"] == "Service"):
        assert {port["targetPort"]: port["port"] for port in service["ports"]} == PORTS
        assert service["selector"] == TEMPLATE["metadata"]["labels"]


def test_the_grace_period_covers_the_pause_the_drain_and_saving():
    drain_s = float(serve_flags(CONTAINER["args"])["limits"]["drain_s"])
    assert drain_s == ServerLimits().drain_s
    _, pause_s = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    needed_s = int(pause_s) + drain_s + SHUTDOWN_GRACE_S + FLUSH_S
    assert needed_s + 5 <= POD["terminationGracePeriodSeconds"] <= needed_s + 15


def test_the_pod_has_the_images_user_home_and_version():
    assert IMAGE.value("USER") == f"{POD['securityContext']['runAsUser']}:0"
    assert MOUNTS["home"] == IMAGE.value("VOLUME") == ENVIRONMENT["BOOSTER_HOME"]
    assert CONTAINER["image"] == f"booster:{PROJECT['version']}"
    assert POD["enableServiceLinks"] is False


def test_both_commands_serve_the_network_with_a_json_log():
    for flags in serve_flags(IMAGE.command("CMD")), serve_flags(CONTAINER["args"]):
        assert (flags["host"], flags["log_format"]) == ("0.0.0.0", "json")
    assert serve_flags(CONTAINER["args"])["api_key_file"].parent == Path(MOUNTS["keys"])


@pytest.mark.parametrize("misspelt", [False, True])
def test_the_build_takes_the_projects_plugins_and_no_other_name(misspelt):
    (step,) = [text for keyword, text in BUILD.steps if "pyproject.toml" in text]
    (default,) = [text for _, text in BUILD.steps if text.startswith("PLUGINS=")]
    names = [*PROJECT["optional-dependencies"].keys() - {"testing"}, *["opencll"] * misspelt]
    script = f"{default},{','.join(names)}; {step.replace('/src/', '')}"
    result = subprocess.run(["sh", "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, "opencll is not" in result.stdout) == (misspelt, misspelt)


def test_the_build_sees_the_source_and_not_what_lies_beside_it():
    needed = ["pyproject.toml", "deploy/healthcheck.py", "plugins/api_grpc/README.md"]
    private = ["keys", "config.yaml", ".git/config", ".venv/bin/python", "plugins/ui_web/a.gguf"]
    rules = ROOT / ".dockerignore"
    assert [path for path in needed + private if READER["is_ignored"](path, rules)] == private


def test_with_the_images_environment_a_server_without_a_key_stays_off_the_network(monkeypatch):
    monkeypatch.setenv("BOOSTER_REQUIRE_KEY", ENVIRONMENT["BOOSTER_REQUIRE_KEY"])
    result = booster(*IMAGE.command("CMD"), "--port", 0)
    assert result.returncode == 1
    assert "no API key" in result.stderr


def test_the_probes_need_no_key_and_a_secret_volume_can_change(tmp_path, monkeypatch):
    def publish(version, key):
        """The kubelet writes a new folder, and then replaces the link `..data`."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "api-keys").write_text(f"ann:{key}")
        (tmp_path / version / "api-keys").chmod(0o440)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    def status(key):
        return server.fetch("GET", "/stats", headers={"x-api-key": key})[0]

    publish("..1", "old")
    (tmp_path / "api-keys").symlink_to("..data/api-keys")
    monkeypatch.setenv("BOOSTER_REQUIRE_KEY", "1")
    with Server("--api-key-file", tmp_path / "api-keys") as server:
        for kind in "startup", "liveness", "readiness":
            assert server.fetch("GET", CONTAINER[f"{kind}Probe"]["httpGet"]["path"])[0] == 200
        assert healthcheck(f"{server.url}/health/ready") == 0
        assert healthcheck(f"{server.url}/stats") == 1
        assert status("old") == 200
        publish("..2", "new")
        wait_until(lambda: status("new") == 200, 10)
        assert status("old") == 401


@pytest.mark.long
def test_the_health_check_works_over_tls_and_loopback_needs_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("BOOSTER_REQUIRE_KEY", "1")
    certificate, key = self_signed(tmp_path)
    with Server("--tls-cert", certificate, "--tls-key", key) as server:
        assert healthcheck(f"{server.url}/health/ready") == 0
    assert healthcheck(f"{server.url}/health/ready") == 1
