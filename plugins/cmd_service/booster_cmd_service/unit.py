"""Writes a Service as a systemd unit, in which each kind of setting has its own quoting rules."""

import math
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from booster_core import InvalidSettings
from booster_core._server.listener import files_needed
from booster_core._server.server import SHUTDOWN_GRACE_S
from booster_core._worker.protocol import FLUSH_S

assert sys.platform == "linux"

from .sandbox import is_hidden  # noqa: E402
from .service import Service  # noqa: E402

_SPARE_S = 10
_PLAIN = re.compile(r"[\w@+=,./-]+", re.ASCII)

_UNIT = """\
# From `booster service`. Run that again when paths, ports, limits or GPUs change.
[Unit]
Description=Booster, a server of language models
Wants=network-online.target
After=network-online.target
{mounts}
StartLimitIntervalSec=0

[Service]
Type=notify
{start}

# It is ready once its models are loaded, however long that takes.
TimeoutStartSec=infinity
WatchdogSec=60
Restart=always
RestartSec=5
# The server replaces a worker that is killed, and at the end stops them itself.
OOMPolicy=continue
KillMode=mixed
TimeoutStopSec={stop_s}
LimitNOFILE={open_files}
# A core dump would hold prompts and keys.
LimitCORE=0
SyslogIdentifier=booster

ProtectSystem=strict
ProtectHome=tmpfs
PrivateTmp=yes
PrivateMounts=yes
{paths}
# With 0077, older systemds would close the folders that they make for mounts.
UMask=0066

{devices}

# ProcSubset would hide free memory, and MemoryDenyWriteExecute would stop compiled kernels.
{capabilities}
NoNewPrivileges=yes
LockPersonality=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallFilter=~@privileged
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
"""


def write_unit(service: Service) -> str:
    capabilities = ["CapabilityBoundingSet="]
    if service.has_low_port:
        settings = ("CapabilityBoundingSet", "AmbientCapabilities")
        capabilities = [f"{setting}=CAP_NET_BIND_SERVICE" for setting in settings]
    return _UNIT.format(
        mounts="\n".join(f"RequiresMountsFor={_path(path)}" for path in service.sandbox.mounted()),
        start="\n".join(_start(service)),
        stop_s=math.ceil(service.limits.drain_s + SHUTDOWN_GRACE_S + FLUSH_S + _SPARE_S),
        open_files=max(files_needed(service.limits.connections), 1 << 16),
        paths="\n".join(_paths(service)),
        devices="\n".join(_devices(service)),
        capabilities="\n".join(capabilities),
    )


def _start(service: Service) -> Iterator[str]:
    python, *arguments = service.command
    if not python.isprintable() or re.search("[\\\\'\"]", python):
        raise _unnameable(python, "a quote, a backslash or a control character")
    folder = str(service.working_folder)
    if not folder.isprintable() or folder.endswith((" ", "\\")):
        raise _unnameable(folder, "a control character, or a space or backslash at its end")
    loader = shutil.which("nvidia-modprobe", path="/usr/bin:/usr/sbin")
    if loader and any("nvidia" in node.name for node in service.gpu_nodes):
        yield "# CUDA would load its kernel module by itself, which the sandbox forbids."
        yield f"ExecStartPre=-+{loader} -u -c 0"
    # The colon keeps systemd from expanding `$` in the arguments.
    yield " ".join([f"ExecStart=:{_word(python)}", *map(_word, arguments)])
    yield f"WorkingDirectory={folder.replace('%', '%%')}"
    for name, value in service.environment.items():
        if re.search("[\ud800-\udfff]", value):
            raise _unnameable(value, "bytes that are not UTF-8")
        yield f"Environment={_word(f'{name}={value}')}"
    account = service.account
    # systemd warns of names from directory services, such as ann.lee@example.
    is_plain = re.fullmatch("[a-zA-Z_][a-zA-Z0-9_-]{0,30}", account.name)
    yield f"User={account.name if is_plain else account.uid}"
    if account.added_groups:
        yield f"SupplementaryGroups={' '.join(account.added_groups)}"
    if account.uid:
        yield "RemoveIPC=yes"


def _paths(service: Service) -> Iterator[str]:
    # With `-`, systemd ignores a missing file, and the server reports it in plainer words.
    for path in filter(is_hidden, service.sandbox.readable()):
        yield f"BindReadOnlyPaths={_path(path, '-')}"
    for path in service.sandbox.writable():
        yield f"{'BindPaths' if is_hidden(path) else 'ReadWritePaths'}={_path(path)}"
    for path in service.sandbox.protected():
        yield f"ReadOnlyPaths={_path(path, '-')}"


def _devices(service: Service) -> list[str]:
    if service.gpu_nodes:
        return ["# PrivateDevices and ProtectClock would each shut the GPUs out."]
    return [
        "# No GPU was found. These two would shut one out.",
        "PrivateDevices=yes",
        "ProtectClock=yes",
    ]


def _word(text: str) -> str:
    """Quote a word of a command or the environment. Those settings take C's escapes."""
    escaped = re.sub(r'[\\"]', r"\\\g<0>", text)
    return _quoted("".join(c if c.isprintable() else _hex_escapes(c) for c in escaped))


def _hex_escapes(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))


def _path(path: Path, prefix: str = "") -> str:
    """Quote an item of a list of paths. There a backslash only makes the next character plain."""
    text = str(path)
    if re.search("[\0-\x1f\x7f\ud800-\udfff]", text):
        raise _unnameable(text, "a control character, or bytes that are not UTF-8")
    return _quoted(prefix + re.sub(r'[\\"]', r"\\\g<0>", text))


def _quoted(escaped: str) -> str:
    return escaped if _PLAIN.fullmatch(escaped) else f'"{escaped.replace("%", "%%")}"'


def _unnameable(text: str, cause: str) -> InvalidSettings:
    return InvalidSettings(f"a unit cannot name {text!r}, as it has {cause}; rename it")
