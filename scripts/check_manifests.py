"""Gives the Kubernetes manifests to a real API server, which runs on loopback and has no nodes.

It refuses unknown fields, and pods that break the Pod Security Standard `restricted`. This needs
etcd, kube-apiserver, kubectl and openssl on the PATH.
"""

import json
import secrets
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from wheels import ROOT

_START_TIMEOUT_S = 180


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def start_api_server(folder: Path, stack: ExitStack) -> list[str]:
    """Returns a kubectl command for the server, once that is ready."""
    token, port = secrets.token_hex(16), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.key", "2048"], check=True)
    etcd = ["etcd", f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    etcd += [f"--listen-peer-urls={peers}"]
    api_server = [
        *("kube-apiserver", f"--etcd-servers={clients}", "--cert-dir=.", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
        *("--service-account-issuer=booster", "--service-account-key-file=accounts.key"),
        "--service-account-signing-key-file=accounts.key",
    ]
    log = stack.enter_context((folder / "log").open("wb"))
    for command in etcd, api_server:
        process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))
        stack.callback(process.kill)

    (folder / "kubeconfig").touch()  # so that no cluster of the user's is ever asked
    kubectl = ["kubectl", f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache"]
    kubectl += [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
    kubectl += [f"--certificate-authority={folder}/apiserver.crt"]
    deadline = time.monotonic() + _START_TIMEOUT_S
    while subprocess.run([*kubectl, "get", "--raw=/readyz"], capture_output=True).returncode:
        if process.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"The API server did not start:\n{(folder / 'log').read_text()[-4000:]}")
        time.sleep(1)
    return kubectl


def check(folder: Path, stack: ExitStack) -> None:
    kubectl = start_api_server(folder, stack)

    def run(*words: str, given: str | None = None) -> str:
        command = [*kubectl, "--namespace=booster", "--warnings-as-errors", *words]
        result = subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, cwd=folder)
        if result.returncode:
            sys.exit(f"That failed: kubectl {' '.join(words)}")
        return result.stdout

    run("create", "namespace", "booster")
    run("label", "namespace", "booster", "pod-security.kubernetes.io/enforce=restricted")
    run("create", "serviceaccount", "default")  # in a cluster, a controller makes it
    files = ["api-keys", "admin-keys"]
    for name in files:
        (folder / name).write_text(secrets.token_hex(24))
    run("create", "secret", "generic", "booster-keys", *(f"--from-file={name}" for name in files))
    print(run("apply", "--validate=strict", "-f", str(ROOT / "deploy/kubernetes")), end="")

    # A pod is checked more strictly than its template, so make one as the controller would.
    spec = json.loads(run("get", "statefulset", "booster", "--output=json"))["spec"]
    pod = {"apiVersion": "v1", "kind": "Pod", **spec["template"]}
    pod["metadata"]["name"] = "booster-0"
    for claim in spec["volumeClaimTemplates"]:
        name = claim["metadata"]["name"]
        volume = {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-booster-0"}}
        pod["spec"]["volumes"].append(volume)
    print(run("create", "--validate=strict", "-f", "-", given=json.dumps(pod)), end="")
    print("ok, on Kubernetes", json.loads(run("get", "--raw=/version"))["gitVersion"])


if __name__ == "__main__":
    with TemporaryDirectory() as temporary, ExitStack() as processes:
        check(Path(temporary), processes)
