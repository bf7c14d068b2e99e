"""`booster service`, as systemd reads its unit, and `ps` and `stop` against the server in it."""

import contextlib
import json
import os
import pwd
import re
import socket
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from booster_cmd_service import service as service_module
from booster_config_file import logs
from booster_core import BoosterError, InvalidSettings
from booster_core._server.cli import booster
from support.certificates import self_signed
from support.server import wait_until
from support.tiny_models import write_tiny_model

ME = pwd.getpwuid(os.geteuid()).pw_name
OTHER = "daemon"
KEY = "0123456789abcdef-secret"
AWKWARD = "a b%h$HOME${HOME}\"'\\n:;é#"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(service_module, "DEVICES", tmp_path / "dev")


def run(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "log_to_terminal", lambda silent: None)  # it would stay for good
        return CliRunner().invoke(booster, list(map(str, arguments)), catch_exceptions=False).stdout


def service(*flags, user=ME):
    return run("service", "--user", user, *flags)


def values(unit, setting):
    return re.findall(rf"^{setting}=(.*)", unit, re.MULTILINE)


def analyze(unit, *arguments, **environment):
    (path := Path("units/booster.service")).parent.mkdir(exist_ok=True)
    path.write_text(unit)
    command = ["systemd-analyze", *arguments, str(path.absolute())]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, text=True)


def as_systemd_reads(unit):
    """Its settings, from systemd's own dump, and its command as a list."""
    verdict = analyze(unit, "verify")
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")
    dump = analyze(unit, "verify", SYSTEMD_LOG_LEVEL="debug").stdout

    def setting(name):
        return re.findall(rf"^\t+{name}: (.*)", dump, re.MULTILINE)

    def plain(word):
        escapes = {"n": "\n", "t": "\t"}
        return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), word)

    words = re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', setting("Command Line")[-1])
    return setting, [bare or plain(quoted) for quoted, bare in words]


def test_systemd_finds_the_unit_sound_and_little_exposed(tiny, monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", "new/home")
    unit = service("--model", os.path.relpath(tiny), "--loose-tools", "-o", "gpu_layers=0")
    setting, command = as_systemd_reads(unit)
    assert command == [
        *(sys.executable, "-P", "-m", "booster_core", "serve", f"--model={tiny}"),
        *("--loose-tools", "--option=gpu_layers=0"),
    ]
    assert values(unit, "TimeoutStopSec") == ["92"]
    home = Path("new/home").absolute()
    assert f"BOOSTER_HOME={home}" in setting("Environment")
    assert home.stat().st_mode & 0o777 == 0o700
    assert values(unit, "(?:BindPaths|ReadWritePaths)") == [str(home)]
    assert analyze(unit, "security", "--offline=true", "--threshold=20").returncode == 0


def test_users_text_stays_text(tiny, tmp_path, monkeypatch):
    (folder := tmp_path / AWKWARD).mkdir()
    monkeypatch.setenv("BOOSTER_HOME", str(home := folder / "home"))
    (folder / "m.gguf").hardlink_to(tiny)
    (folder / "c.yaml").write_text("models: {m: {path: m.gguf}}")
    origin = f"{AWKWARD}\nExecStartPre=/bin/false\t\\"
    unit = service("--config", folder / "c.yaml", "--allow-origin", origin, "--allow-host", ";")
    setting, command = as_systemd_reads(unit)
    assert command[5:8] == [
        f"--config={folder}/c.yaml",
        f"--allow-origin={origin}",
        "--allow-host=;",
    ]
    assert values(unit, "ExecStart")[0].startswith(":")  # or `$` would be expanded at the start
    assert f"BOOSTER_HOME={home}" in setting("Environment")
    assert setting("WorkingDirectory") == [str(folder)]
    assert setting("BindPaths") == [f"{home}:{home}:rbind"]
    assert f"-{folder}/m.gguf:{folder}/m.gguf:rbind" in setting("BindReadOnlyPaths")


def test_hidden_files_are_mounted_with_their_parts_and_links(tmp_path):
    (store := tmp_path / "elsewhere").mkdir()
    write_tiny_model(store / "m.gguf", split=12)
    for part in (parts := sorted(store.iterdir())):
        Path(part.name).symlink_to(part)
    (keys := tmp_path / "etc").mkdir()
    (keys / "keys").write_text(KEY)
    unit = service("--model", parts[0].name, "--api-key-file", "etc/keys", "--log", "logs/b.log")
    mounted = {Path(path[1:]) for path in values(unit, "BindReadOnlyPaths")}
    ours = {path for path in mounted if path.is_relative_to(tmp_path)}
    assert ours == {*parts, *(tmp_path / part.name for part in parts), keys}
    assert str(tmp_path / "logs") in values(unit, "BindPaths")
    assert KEY not in unit


def test_a_configs_relative_paths_keep_their_meaning_and_only_its_log_is_written(tmp_path):
    Path("etc").mkdir()
    Path("etc/c.yaml").write_text("log: b.log\nlimits: {DRAIN_S: 100.5}")
    unit = service("--config", "etc/c.yaml")
    assert values(unit, "WorkingDirectory") == [str(tmp_path)]
    assert set(values(unit, "BindPaths")) == {os.environ["BOOSTER_HOME"], str(tmp_path / "b.log")}
    assert "drain_s" not in unit
    assert int(*values(unit, "TimeoutStopSec")) > 100.5 + 20


def test_a_config_in_a_written_folder_stays_read_only(tmp_path):
    Path("config.yaml").write_text("swap: .")
    unit = service()
    assert f"--config={tmp_path}/config.yaml" in unit
    assert values(unit, "ReadOnlyPaths") == [f"-{tmp_path}/config.yaml"]


@pytest.mark.parametrize(
    ("flags", "is_low"), [([], False), (["--port", 443], True), (["--grpc-port", 81], True)]
)
def test_only_a_low_port_gets_a_capability(flags, is_low):
    assert values(service(*flags), "AmbientCapabilities") == ["CAP_NET_BIND_SERVICE"] * is_low


def test_devices_are_hidden_unless_there_is_a_gpu():
    assert values(service(), "PrivateDevices") == ["yes"]
    Path("dev/dri").mkdir(parents=True)
    Path("dev/dri/renderD128").touch()
    setting, _ = as_systemd_reads(service())
    assert (setting("PrivateDevices"), setting("DeviceAllow")) == (["no"], [])


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        (["--api-key", KEY], {}, "every user can read a unit.*--api-key-file"),
        (["--admin-key", KEY], {}, "--admin-key-file"),
        ([], {"BOOSTER_API_KEY": KEY}, "would not reach the service.*--api-key-file"),
        ([], {"BOOSTER_ADMIN_KEY": KEY}, "would not reach the service.*--admin-key-file"),
        (["--api-key-file", "none"], {}, "none cannot be read"),
        (["--tls-cert", "none"], {}, "go together"),
        (["--port", "x"], {}, "--port: should be a valid integer"),
        (["--threads", "0"], {}, "--threads"),
        (["--model", "none.gguf"], {}, "does not exist"),
        (["--swap", "/tmp"], {}, "all of /tmp"),
        (["--swap", "a\nb"], {}, "a unit cannot name"),
        (["--user", "no such user"], {}, "there is no account.*useradd"),
    ],
)
def test_what_could_not_work_is_refused(flags, environment, message, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BoosterError, match=message) as refusal:
        service(*flags)
    assert KEY not in str(refusal.value)


def test_root_must_be_asked_for(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(InvalidSettings, match="would run as root"):
        run("service")


def test_what_another_account_could_not_use_is_refused_with_the_fix(monkeypatch):
    monkeypatch.setenv("BOOSTER_HOME", "home")
    monkeypatch.setattr(service_module, "_install_paths", list)  # whoever may read this checkout
    with pytest.raises(InvalidSettings, match=f"run: sudo install -o {OTHER} .* -d /.*/home$"):
        service(user=OTHER)
    Path("home").mkdir(0o755)
    with pytest.raises(InvalidSettings, match=f"may not write .*chown -R {OTHER}: /.*/home$"):
        service(user=OTHER)
    Path("home").chmod(0o777)
    assert values(service(user=OTHER), "User") == [OTHER]
    Path("etc").mkdir(0o755)
    Path("etc/keys").touch(0o600)
    Path("etc/keys").write_text(KEY)
    with pytest.raises(InvalidSettings, match=r"may not read .*/etc/keys"):
        service("--api-key-file", "etc/keys", user=OTHER)


def test_secrets_in_the_environment_stay_out_and_an_open_server_is_announced(monkeypatch, caplog):
    monkeypatch.setenv("HF_TOKEN", KEY)
    monkeypatch.setenv("HF_ENDPOINT", f"http://me:{KEY}@127.0.0.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    unit = service("--host", "0.0.0.0")
    assert KEY not in unit + caplog.text
    assert "CUDA_VISIBLE_DEVICES=1" in values(unit, "Environment")
    assert all(word in caplog.text for word in ("HF_TOKEN", "HF_ENDPOINT", "WILL BE OPEN"))


def test_the_units_command_serves_and_reports_to_systemd_and_ps_and_stop_reach_it(
    tiny, tmp_path, monkeypatch
):
    certificate, key = self_signed(tmp_path / "etc")
    Path("etc/keys").write_text(f"# the first is sent\r\n'ann: {KEY}' # hers\r\n")
    config = {"api_key_file": "etc/keys", "tls_cert": str(certificate), "tls_key": str(key)}
    Path("config.json").write_text(json.dumps(config))
    setting, command = as_systemd_reads(service("-m", tiny, "--backend", "llamacpp", "--port", 0))
    address = f"booster-test-{os.getpid()}"
    environment = dict(pair.split("=", 1) for pair in setting("Environment"))
    environment |= {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "2000000"}
    start = {"env": environment, "cwd": setting("WorkingDirectory")[0], "stdout": subprocess.PIPE}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(120)
        with subprocess.Popen(command, text=True, **start) as server:
            try:
                assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
                found = wait_until(
                    lambda: re.search(r"https://\S+:(\d+)", server.stdout.readline())
                )
                served = SimpleNamespace(url=found[0], port=found[1], certificate=certificate)
                answer(served)
                ask_with_commands(served, monkeypatch)
            finally:
                systemd.setblocking(False)
                with contextlib.suppress(BlockingIOError):
                    while systemd.recv(99):  # its queue is short
                        pass
                systemd.settimeout(120)
                server.terminate()
            wait_until(lambda: systemd.recv(99) == b"STOPPING=1")
        assert server.returncode == 0


def answer(served):
    body = json.dumps({"prompt": "Hi", "max_tokens": 2, "temperature": 0}).encode()
    request = urllib.request.Request(f"{served.url}/v1/completions", body, {"x-api-key": KEY})
    context = ssl.create_default_context(cafile=served.certificate)
    with urllib.request.urlopen(request, context=context) as response:
        assert json.load(response)["usage"]["completion_tokens"] == 2


def ask_with_commands(served, monkeypatch):
    port, tls = ("--port", served.port), ("--tls-cert", served.certificate)
    assert "tiny" in run("ps", *port)
    Path("config.json").unlink()
    for flags, message in [
        ((), "no Booster server answers at http:.*--tls-cert"),
        (tls, "needs an API key; give"),
        ((*tls, "--api-key", "wrong"), "does not take the key from --api-key"),
        ((*tls, "--api-key", "é"), "--api-key should be KEY"),
        (("--tls-cert", self_signed(Path("other"))[0]), "does not show the certificate in other"),
        (("--tls-cert", "etc/keys"), "holds no PEM certificate"),
    ]:
        with pytest.raises(BoosterError, match=message):
            run("ps", *port, *flags)
    assert "tiny" in run("ps", *port, *tls, "--api-key-file", "etc/keys")
    monkeypatch.setenv("BOOSTER_API_KEY", f"ann:{KEY},other")
    assert run("stop", "tiny", *port, *tls) == "tiny is unloaded\n"
