"""A real model on a Ray of two nodes. The tests share it, and the last one kills a node."""

import json
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import grpc
import httpx
import ollama
import openai
import pytest

from booster_api_grpc import inference_pb2 as pb
from booster_api_grpc.client import Client
from support.hub import Hub
from support.ray_nodes import ENVIRONMENT, Nodes
from support.server import Server, booster, free_port, wait_until
from support.tiny_models import write_tiny_model

ROOT = Path(__file__).parents[3]
FRONTENDS_TESTS = [
    "api_openai/tests/test_openai_sdk.py",
    "api_openai/tests/test_openai_agents.py",
    "api_openai/tests/test_openai_editors.py",
    "api_openai/tests/test_openai_scoring.py",
    "api_ollama/tests/test_ollama_clients_agents.py",
    "api_jobs/tests/test_jobs_api.py",
    "api_grpc/tests/test_grpc_calls.py",
]
ENDLESS = {"prompt": "One", "max_tokens": 1500, "guided_regex": "( [a-z]{2,9}){1500}"}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    tiny = write_tiny_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf")
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        hub.publish("some/tiny", {"tiny-F32.gguf": tiny.read_bytes()})
        for name, value in (ENVIRONMENT | {"HF_ENDPOINT": hub.url}).items():
            patch.setenv(name, value)
        with Nodes(4, 4) as nodes:
            yield nodes


def cluster_of(nodes, *flags, **options):
    command = ("cluster", "--address", nodes.address, "--port", "0", "--backend", "llamacpp")
    return Server(*flags, command=command, **options)


@pytest.fixture(scope="module")
def cluster(nodes, smollm2, tmp_path_factory):
    config = {
        "prefix_disk_mb": 0,
        "models": {
            "smollm2": {"path": str(smollm2), "context": 2048},
        },
        "pods": {
            "chat": {"model": "smollm2", "threads": 1, "replicas": 2},
        },
    }
    home = tmp_path_factory.mktemp("ingress")
    (home / "config.json").write_text(json.dumps(config))
    with cluster_of(nodes, "--config", home / "config.json", home=home) as running:
        yield running


def replicas(server):
    return [pod for pod in server.call("GET", "/stats")[1]["pods"] if pod["model"] == "smollm2"]


def running(server):
    return [replica["running"] for replica in replicas(server)]


@pytest.mark.long
def test_the_frontends_own_tests_pass(cluster):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"]
    files = [ROOT / "plugins" / name for name in FRONTENDS_TESTS]
    result = subprocess.run(
        [*command, f"--served={cluster.log_file}", *files], capture_output=True, text=True, cwd=ROOT
    )
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 70


def test_ollamas_client_sees_the_pods_and_cannot_change_them(cluster):
    client = ollama.Client(cluster.url, headers={"Connection": "close"}, trust_env=False)
    assert [model.model for model in client.ps().models] == ["smollm2:latest"]
    assert client.show("smollm2").details.family == "llama"
    parts = client.generate("smollm2", "Hi", options={"num_predict": 3}, keep_alive=0, stream=True)
    assert list(parts)[-1].eval_count == 3
    for change, words in [
        (lambda: client.pull("some/tiny"), "deploy it again"),
        (lambda: client.delete("smollm2"), "deploy it again"),
        (lambda: client.generate("smollm2", keep_alive=0), "stays loaded"),
        (lambda: client.embed("default", "Hi"), "needs an embedding model; add one to the config"),
    ]:
        with pytest.raises(ollama.ResponseError, match=words):
            change()


def test_hanging_up_or_a_deadline_stops_the_replicas_work(cluster):
    with closing(cluster.send("POST", "/completions", ENDLESS | {"stream": True})) as connection:
        connection.getresponse().readline()
        assert sum(running(cluster)) == 1
    wait_until(lambda: not any(running(cluster)), 5)
    request = pb.GenerateRequest(prompt="One", constraint={"regex": ".{5000}"})
    with Client(cluster.grpc_address) as client, pytest.raises(grpc.RpcError, match="DEADLINE"):
        client.generate(request, timeout_s=0.5)
    wait_until(lambda: not any(running(cluster)), 5)


def cached_tokens(server):
    """Of five chats that take turns, so that no rotation brings one back to its replica."""

    def turn(chat):
        body = {"messages": chat, "max_tokens": 2, "temperature": 0}
        answer = server.call("POST", "/chat/completions", body)[1]
        chat += [answer["choices"][0]["message"], {"role": "user", "content": "And then?"}]
        return answer["usage"]["prompt_tokens_details"]["cached_tokens"]

    chats = [[{"role": "user", "content": f"{n} is my number. " * 8}] for n in range(5)]
    return sum([turn(chat) for _ in range(3) for chat in chats][len(chats) :])


def test_chats_return_to_the_replica_that_has_their_cache(cluster, server):
    before = [replica["prompt_tokens"] for replica in replicas(cluster)]
    assert cached_tokens(cluster) >= 0.9 * cached_tokens(server) > 500
    assert all(now["prompt_tokens"] > n for now, n in zip(replicas(cluster), before, strict=True))


def test_a_deleted_response_leaves_the_cache_of_its_replica(cluster):
    def respond(**fields):
        body = {"input": "My secret number is 4711. " * 20, "max_output_tokens": 16, **fields}
        response = cluster.call("POST", "/v1/responses", body)[1]
        return response["id"], response["usage"]["input_tokens_details"]["cached_tokens"]

    first, _ = respond()
    second, cached = respond(previous_response_id=first, input="And then?")
    assert cached > 100
    assert cluster.call("DELETE", f"/v1/responses/{second}")[0] == 200
    assert respond()[1] < 50


def test_status_and_metrics_cover_every_replica(cluster, nodes):
    (pod,) = json.loads(booster("cluster", "status", "--address", nodes.address, "--json").stdout)
    assert (pod["status"], len({replica["node"] for replica in pod["replicas"]})) == ("healthy", 2)
    metrics = cluster.metrics()
    for replica in pod["replicas"]:
        assert (
            f'steps_total{{model="smollm2",pod="{replica["pod"]}"}} {replica["steps"]}' in metrics
        )


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model", "some/tiny", "--threads", 5], "needs 5 CPUs, and no node has that"),
        (["--model", "/absent/a.gguf", "--threads", 1], r"on the node .*a\.gguf does not exist"),
    ],
    ids=["resources", "model"],
)
def test_what_cannot_be_deployed_is_reported(nodes, tmp_path, flags, words):
    (config := tmp_path / "config.yaml").write_text("id: faulty")
    command = ["cluster", "--address", nodes.address, "--port", 0, "--config", config]
    result = booster(*command, *flags)
    assert result.returncode
    assert re.search(words, result.stderr), result.stderr
    assert "Traceback" not in result.stderr


def is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health/ready", trust_env=False).is_success


@pytest.mark.long
def test_an_export_runs_behind_its_key_with_a_model_that_the_node_pulls(nodes, tmp_path):
    (tmp_path / "keys").write_text(key := "a-key-that-is-long-enough")
    (tmp_path / "config.yaml").write_text("id: exported\napi_key_file: keys")
    flags = [
        "--model",
        "some/tiny",
        "--backend",
        "llamacpp",
        "--threads",
        1,
        "--port",
        port := free_port(),
    ]
    export = booster("cluster", "export", *flags, cwd=tmp_path, check=True).stdout
    assert key not in export
    (file := tmp_path / "serve.yaml").write_text(f"proxy_location: Disabled\n{export}")
    # It takes the file that `serve deploy` does, and needs no dashboard.
    run = [Path(sys.executable).with_name("serve"), "run", "--non-blocking", file]
    subprocess.run([*run, "--address", nodes.address], check=True)
    wait_until(lambda: is_ready(port))
    asked = {"model": "tiny", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
    with openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key) as client:
        assert client.chat.completions.create(**asked).usage.completion_tokens
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").chat.completions.create(**asked)
    assert any(list(nodes.home(number).glob("models/**/*.gguf")) for number in (0, 1))


@pytest.mark.long
def test_a_dead_node_costs_only_its_started_streams(cluster, nodes):
    def post_job(number):
        job = {"id": str(uuid.uuid4()), "prompt": f"Count from {number}.", "max_tokens": 4}
        assert cluster.call("POST", "/jobs", job)[0] == 200
        return job["id"]

    def ask(number):
        return cluster.call("POST", "/completions", {"prompt": str(number), "max_tokens": 1})[0]

    def ended(job_id):
        job = cluster.call("GET", f"/jobs/{job_id}")[1]
        return job["status"] in ("finished", "stopped") and job

    # These fill each replica's sequences, so that all the rest wait unstarted.
    with ThreadPoolExecutor(6) as pool, ExitStack() as stack:
        streams = []
        for number in range(32):
            body = ENDLESS | {"stream": True, "prompt": f"Story {number}"}
            connection = stack.enter_context(closing(cluster.send("POST", "/completions", body)))
            streams.append(stack.enter_context(connection.getresponse()))
        wait_until(lambda: running(cluster) == [16, 16])
        jobs, statuses = list(map(post_job, range(8))), pool.map(ask, range(6))
        wait_until(lambda: all(replica["waiting"] >= 5 for replica in replicas(cluster)))
        nodes.kill(1)
        errors, until = [], time.monotonic() + 60
        while len(errors) < 16:
            assert time.monotonic() < until
            lines = [stream.readline() for stream in streams]
            errors += [line for line in lines if b'"error"' in line]
        assert all(b"or its node, has died" in line for line in errors)
        assert (len(errors), running(cluster)[-1]) == (16, 16)
        stack.close()
        assert list(statuses) == [200] * 6
    assert [wait_until(lambda job=job: ended(job))["status"] for job in jobs] == ["finished"] * 8
    wait_until(lambda: len(replicas(cluster)) == 2)  # Serve has put another on the head
