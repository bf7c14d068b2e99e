"""Builds the last commit's Containerfile without a container engine, and uses the result.

A root from debootstrap stands in for the base image, and bubblewrap for the engine. The image then
runs as its own CMD says, and as the Kubernetes manifest says. This needs Linux, root, debootstrap,
bubblewrap and iproute2. It changes nothing outside a temporary folder.
"""

import argparse
import ctypes
import json
import os
import re
import secrets
import shutil
import signal
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml
from containerfile import Stage, is_ignored, read_stages, variables
from wheels import ROOT

_CLONE_NEWNET = 0x40000000
_START_TIMEOUT_S = 600
_ROOT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A step that downloads gets this machine's settings for the network.
_NETWORK_VARIABLE = re.compile(r"(?i)HF_.*|.*_proxy|PIP_INDEX_URL")
_GRPC_CLIENT = """
import sys
from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
with Client("127.0.0.1:50051") as client:
    request = pb.GenerateRequest(prompt="One, two,", max_tokens=3)
    answer = client.generate(request, metadata=[("x-api-key", sys.argv[1])])
    assert "output_tokens: 3" in str(answer), answer
"""


@dataclass(frozen=True)
class Container:
    """A root folder, and how to run a command in it. Only root, which builds, may write to it."""

    root: Path
    environment: Mapping[str, str]
    user: str = "0:0"
    folder: str = "/"
    mounts: Sequence[str | Path] = ()

    def command(self, *words: str) -> list[str | Path]:
        uid, gid = self.user.split(":")
        bind = "--bind" if uid == "0" else "--ro-bind"
        bwrap: list[str | Path] = ["bwrap", bind, self.root, "/", "--proc", "/proc"]
        bwrap += ["--dev", "/dev", "--ro-bind", "/sys", "/sys", *self.mounts]
        bwrap += ["--unshare-pid", "--as-pid-1", "--chdir", self.folder, "--clearenv"]
        for name, value in self.environment.items():
            bwrap += ["--setenv", name, value]
        return [*bwrap, "setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", *words]

    def run(self, *words: str) -> None:
        print("+", *words, flush=True)
        require(subprocess.run(self.command(*words)).returncode == 0, "that command succeeds")

    def having(self, **environment: str) -> "Container":
        return replace(self, environment={**self.environment, **environment})

    def mounting(self, *mounts: str | Path) -> "Container":
        return replace(self, mounts=[*self.mounts, *mounts])

    def online(self) -> "Container":
        given = {k: v for k, v in os.environ.items() if _NETWORK_VARIABLE.fullmatch(k)}
        trusted = "/dev/shm/trusted.pem"
        return self.having(**given, PIP_CERT=trusted, SSL_CERT_FILE=trusted).mounting(
            *("--ro-bind", ssl.get_default_verify_paths().cafile, trusted),
            *("--ro-bind", "/etc/resolv.conf", "/etc/resolv.conf"),
            *("--ro-bind", "/etc/hosts", "/etc/hosts"),
        )


def require(condition: object, claim: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def export_context(scratch: Path) -> Path:
    archive, context = scratch / "context.tar", scratch / "context"
    subprocess.run(["git", "archive", "--output", archive, "HEAD"], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, context)
    return context


def build(context: Path, scratch: Path, arguments: Mapping[str, str]) -> None:
    """Run each stage's steps in `scratch/STAGE`."""
    base = scratch / "base"
    suite = re.findall(r"BASE=debian:([a-z]+)", (context / "Containerfile").read_text())[0]
    debootstrap = ["unshare", "--mount", "debootstrap", "--variant=minbase", suite, str(base)]
    subprocess.run(debootstrap, check=True, stdout=subprocess.DEVNULL)

    def ignored(folder: str, names: list[str]) -> list[str]:
        files = [Path(folder, name) for name in names if Path(folder, name).is_file()]
        rules = context / ".dockerignore"
        return [f.name for f in files if is_ignored(f.relative_to(context).as_posix(), rules)]

    for stage in read_stages(context / "Containerfile"):
        root = scratch / stage.name
        subprocess.run(["cp", "--archive", base, root], check=True)
        builder = Container(root, {"PATH": _ROOT_PATH, "HOME": "/root"}).online()
        for keyword, text in stage.steps:
            if keyword == "ARG":
                given = {k: arguments.get(k, default) for k, default in variables(text).items()}
                builder = builder.having(**given)
            elif keyword == "RUN":
                builder.run("sh", "-c", text)
            elif keyword == "COPY" and text.startswith("--from="):
                origin, source, target = text.removeprefix("--from=").split()
                copy = ["cp", "--archive", f"{scratch / origin}{source}", f"{root}{target}"]
                subprocess.run(copy, check=True)
            elif keyword == "COPY":
                source, target = text.split()
                shutil.copytree(context / source, f"{root}{target}", ignore=ignored)


def leave_the_network() -> None:
    """Give this process a network of its own, so that a server on 0.0.0.0 is open to nobody."""
    require(ctypes.CDLL(None).unshare(_CLONE_NEWNET) == 0, "the servers get a private network")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


@contextmanager
def serving(container: Container, image: Stage, arguments: list[str], log: Path) -> Iterator[int]:
    """Yield the id of the container's first process, once HEALTHCHECK passes. Stop it by signal."""

    def is_healthy() -> bool:
        check = container.command(*image.command("HEALTHCHECK"))
        return subprocess.run(check, capture_output=True).returncode == 0

    require(not is_healthy(), "HEALTHCHECK fails with no server")
    with log.open("wb") as file:
        command = container.command(*image.command("ENTRYPOINT"), *arguments)
        bwrap = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not is_healthy():
            if bwrap.poll() is not None or time.monotonic() > deadline:
                sys.exit("FAILED: the server starts")
            time.sleep(1)
        (first,) = psutil.Process(bwrap.pid).children()
        uid = first.uids().effective
        require(uid != 0, f"HEALTHCHECK passes, on a read-only root, as user {uid}")
        yield first.pid
        require(bwrap.wait(_START_TIMEOUT_S) == 0, "SIGTERM ends it with status 0")
    finally:
        if bwrap.poll() is None:
            for child in psutil.Process(bwrap.pid).children():
                child.kill()
            bwrap.wait()
        print(log.read_text(), flush=True)
    require([json.loads(line) for line in log.read_text().splitlines()], "every line is JSON")


@contextmanager
def posted(path: str, key: str, **body: object) -> Iterator[HTTPResponse]:
    with closing(HTTPConnection("127.0.0.1", 8080, timeout=_START_TIMEOUT_S)) as connection:
        text = json.dumps({"model": "default", "temperature": 0, **body})
        connection.request("POST", path, text, {"x-api-key": key})
        yield connection.getresponse()


def use_and_stop(container: Container, pid: int, key: str) -> None:
    question = [{"role": "user", "content": "What is the capital of France?"}]
    with posted("/v1/chat/completions", "wrong", messages=question) as response:
        require(response.status == 401, "a wrong key gets 401")
    with posted("/v1/chat/completions", key, messages=question, max_tokens=9) as response:
        require(b"Paris" in response.read(), "it answers over HTTP")
    grpc_call = container.command("python", "-c", _GRPC_CLIENT, key)
    require(subprocess.run(grpc_call).returncode == 0, "it answers over gRPC")
    counting = {"prompt": "1, 2, 3, 4, 5, 6,", "max_tokens": 600, "stream": True}
    with posted("/v1/completions", key, **counting) as response:
        response.readline()
        os.kill(pid, signal.SIGTERM)
        rest = response.read()
    require(b'"length"' in rest and b"[DONE]" in rest, "an answer that SIGTERM meets is finished")


def make_folder(path: Path, uid: int, gid: int, mode: int) -> Path:
    path.mkdir()
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


def make_secret_volume(folder: Path, files: Mapping[str, str], gid: int, mode: int) -> Path:
    """As the kubelet lays one out: each name links through `..data` to a file that root owns."""
    make_folder(folder, 0, gid, 0o755)
    make_folder(folder / "..1", 0, gid, 0o755)
    (folder / "..data").symlink_to("..1")
    for name, text in files.items():
        (folder / name).symlink_to(f"..data/{name}")
        (folder / name).write_text(text)
        os.chown(folder / name, 0, gid)
        (folder / name).chmod(mode)
    return folder


def check(scratch: Path, arguments: Mapping[str, str]) -> None:
    context = export_context(scratch)
    build(context, scratch, arguments)
    image = read_stages(context / "Containerfile")[-1]
    environment, home = variables(image.value("ENV")), image.value("VOLUME")
    bare = Container(scratch / image.name, environment, image.value("USER"), image.value("WORKDIR"))
    key = secrets.token_hex(24)

    manifest = yaml.safe_load((context / "deploy/kubernetes/statefulset.yaml").read_text())
    spec = manifest["spec"]["template"]["spec"]
    (init,), (main,), security = spec["initContainers"], spec["containers"], spec["securityContext"]
    (secret,) = [volume["secret"] for volume in spec["volumes"] if "secret" in volume]
    model, group = main["env"][0]["value"], security["fsGroup"]
    keys = {"api-keys": f"ann:{key}", "admin-keys": f"ops:{secrets.token_hex(24)}"}
    volumes = {
        "home": make_folder(scratch / "claim", 0, group, 0o2775),
        "tmp": make_folder(scratch / "tmp", 0, group, 0o2777),
        "keys": make_secret_volume(scratch / "secret", keys, group, secret["defaultMode"]),
    }
    pod = replace(bare, user=f"{security['runAsUser']}:{group}").having(MODEL=model)
    for mount in main["volumeMounts"]:
        Path(f"{bare.root}{mount['mountPath']}").mkdir(parents=True, exist_ok=True)
        pod = pod.mounting("--bind", volumes[mount["name"]], mount["mountPath"])
    pod.online().run(*init["command"])

    # An engine fills a new volume from the image. This container has an unknown user, and no /tmp.
    subprocess.run(["cp", "--archive", f"{bare.root}{home}", scratch / "volume"], check=True)
    plain = replace(bare, user="54321:0").mounting("--bind", scratch / "volume", home)
    plain.online().run(*image.command("ENTRYPOINT"), "pull", model)

    leave_the_network()
    keyless = bare.mounting("--bind", scratch / "volume", home)
    command = keyless.command(*image.command("ENTRYPOINT"), *image.command("CMD"))
    refusal = subprocess.run(command, capture_output=True, timeout=_START_TIMEOUT_S)
    require(b"no API key" in refusal.stderr and refusal.returncode, "with no key it does not start")
    plain = plain.having(BOOSTER_API_KEY=key)
    with serving(plain, image, image.command("CMD"), scratch / "plain.log") as pid:
        use_and_stop(plain, pid, key)

    pod.run(*init["command"])  # a restart, with no network
    pod_arguments = [word.replace("$(MODEL)", model) for word in main["args"]]
    with serving(pod, image, pod_arguments, scratch / "pod.log") as pid:
        pod.run(*main["lifecycle"]["preStop"]["exec"]["command"])
        use_and_stop(pod, pid, key)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugins", help="PLUGINS, with at least opencl,openai,grpc,safetensors")
    plugins = parser.parse_args().plugins
    with TemporaryDirectory(prefix="booster-image-") as temporary:
        check(Path(temporary), {"PLUGINS": plugins} if plugins else {})
