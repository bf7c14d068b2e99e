"""`booster cluster` with a Ray of its own, and what it refuses before it needs one."""

import json
from pathlib import Path

import psutil
import pytest
import yaml

from booster_cluster_ray._specs import read_config
from support.ray_nodes import ENVIRONMENT
from support.server import Server, booster, free_port
from support.tiny_models import write_tiny_model


@pytest.fixture(autouse=True)
def _on_loopback(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.mark.long
def test_with_no_address_it_runs_a_ray_of_its_own(minilm, tmp_path):
    write_tiny_model(tmp_path / "tiny.gguf")
    models = {"vectors": {"path": str(minilm.path)}, "tiny": {"path": "tiny.gguf"}}
    config = {"models": models, "aliases": {"*": "tiny"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    command = ("cluster", "--port", "0", "--backend", "llamacpp")
    with Server(command=command, cwd=tmp_path) as server:
        vectors = server.call("POST", "/embeddings", {"input": "Hello"})[1]
        assert (vectors["model"], len(vectors["data"][0]["embedding"])) == ("vectors", 384)
        for name in ("default", "TINY:latest", "gpt-4o"):
            body = {"model": name, "prompt": "Hi", "max_tokens": 1}
            assert server.call("POST", "/completions", body)[1]["model"] == "tiny"
        status, refusal = server.call("POST", "/completions", body | {"model": "vectors"})
        assert (status, "name one of these: tiny" in refusal["error"]["message"]) == (400, True)
        processes = psutil.Process(server.process.pid).children(recursive=True)
    psutil.wait_procs(processes, 20)
    assert [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--replicas", "3-1"], "a count such as 2, or a range such as 1-4"),
        (["--keep-alive", "5m"], "does not go with a cluster"),
        (["--address", f"127.0.0.1:{free_port()}"], "no Ray answers at"),
        (["export"], "needs `threads`"),
        (["export", "--threads", 1, "--api-key", "secret"], "use --api-key-file"),
    ],
    ids=["replicas", "keep-alive", "address", "threads", "key"],
)
def test_what_cannot_work_is_refused(tmp_path, arguments, words):
    result = booster("cluster", *arguments, "--model", "any", cwd=tmp_path)
    assert (bool(result.returncode), "Traceback" in result.stderr) == (True, False)
    assert words in result.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Ray's, as it is imported
def test_an_export_of_version_1_still_builds():
    from booster_cluster_ray import apps

    pod, ingress = yaml.safe_load(Path(__file__).with_name("export-1.yaml").read_text())[
        "applications"
    ]
    (plan,) = read_config(pod["args"]).pods()
    assert (plan.name, plan.threads, plan.gpus, plan.replicas) == ("chat", 4, 1, (1, 8))
    deployment = apps.pod(pod["args"])._bound_deployment
    assert deployment.ray_actor_options == {"num_cpus": 4, "num_gpus": 1}
    scaling = deployment._deployment_config.autoscaling_config
    assert (scaling.min_replicas, scaling.max_replicas) == (1, 8)
    assert read_config(ingress["args"]).limits.body_mb == 64
    with pytest.raises(ValueError, match="install one version of Booster on every node"):
        apps.ingress(ingress["args"] | {"version": 2})
