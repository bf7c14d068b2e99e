"""Measure `booster cluster` on a Ray of two nodes on this machine.

    python benchmarks/cluster.py scale          four replicas of a sleeping backend against one
    python benchmarks/cluster.py real MODEL     two replicas of one thread against one
    python benchmarks/cluster.py cache MODEL    cached tokens of chats, on two replicas and on one
    python benchmarks/cluster.py ingress        the ingress's processor time, and `serve`'s

MODEL is a GGUF file. Both sides of a ratio stay deployed, and are measured in turns.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.plugins import install_plugin
from support.ray_nodes import ENVIRONMENT, Nodes
from support.server import Server
from support.tiny_models import write_tiny_model

ROUNDS = 3
Ask = Callable[..., Awaitable[dict[str, Any]]]


class Bench:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        install_plugin(self._folder, patch, "sleeping", module="support.sleeping_plugin")
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        self._nodes = stack.enter_context(Nodes(8, 8))
        self.sleeper = ["--model", write_tiny_model(self._folder / "tiny.gguf", context=4096)]
        self.sleeper += ["--backend", "sleeping"]

    def server(self, replicas: int | None, *flags: object) -> Server:
        """With no count it is `booster serve`."""
        config = self._folder / f"{uuid.uuid4()}.yaml"
        config.write_text(f"id: {config.stem}\nprefix_disk_mb: 0\ngrpc_port: off")
        cluster = ["cluster", "--address", self._nodes.address, "--replicas", str(replicas)]
        command = [*(cluster if replicas else ["serve"]), "--port", "0", "--threads", "1"]
        server = Server("--config", config, *flags, command=command, home=self._folder)
        return self._stack.enter_context(server)


def run(server: Server, clients: int, client: Callable[[Ask], Awaitable[int]]) -> int:
    """The sum of what the clients count. Every request is streamed."""

    async def all_clients() -> int:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

            async def ask(messages: list[dict[str, str]], tokens: int) -> dict[str, Any]:
                body = {"messages": messages, "max_tokens": tokens, "temperature": 0}
                body |= {"stream": True, "stream_options": {"include_usage": True}}
                async with session.post(f"{server.url}/v1/chat/completions", json=body) as response:
                    response.raise_for_status()
                    *chunks, last, _ = (await response.text()).strip().split("\n\n")
                return {"chunks": chunks, **json.loads(last.removeprefix("data:"))["usage"]}

            return sum(await asyncio.gather(*(client(ask) for _ in range(clients))))

    return asyncio.run(all_clients())


def writer(requests: int, tokens: int) -> Callable[[Ask], Awaitable[int]]:
    async def client(ask: Ask) -> int:
        written = 0
        for _ in range(requests):
            question = {"role": "user", "content": f"Tell a story about {uuid.uuid4().hex[:6]}."}
            written += (await ask([question], tokens))["completion_tokens"]
        return written

    return client


async def chatter(ask: Ask) -> int:
    chat = [{"role": "user", "content": f"My code is {uuid.uuid4()}. Tell me of rivers."}]
    cached = 0
    for _ in range(5):
        answer = await ask(chat, 16)
        deltas = [
            json.loads(c.removeprefix("data:"))["choices"][0]["delta"] for c in answer["chunks"]
        ]
        text = "".join(delta.get("content") or "" for delta in deltas)
        chat += [{"role": "assistant", "content": text}, {"role": "user", "content": "Go on."}]
        cached += answer["prompt_tokens_details"]["cached_tokens"]
    return cached


def compare(one: Server, more: Server, unit: str, measure: Callable[[Server], float]) -> None:
    for server in (one, more):
        run(server, 8, writer(1, 2))
    rounds = [(measure(one), measure(more)) for _ in range(ROUNDS)]
    for first, second in rounds:
        print(f"{first:.1f} and {second:.1f} {unit}: {second / first:.2f}x")
    print(f"median: {statistics.median(second / first for first, second in rounds):.2f}x")


def rate(clients: int, requests: int, tokens: int) -> Callable[[Server], float]:
    def measure(server: Server) -> float:
        began = time.perf_counter()
        return run(server, clients, writer(requests, tokens)) / (time.perf_counter() - began)

    return measure


@contextmanager
def processor_time(server: Server, spent_s: list[float]) -> Iterator[None]:
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    yield
    spent_s.append(sum(process.cpu_times()[:2]) - before)


def ingress(bench: Bench) -> None:
    """Each stream gets 50 tokens a second. A token costs what long answers add to short ones."""
    flags = [*bench.sleeper, "-o", "step_ms=20"]
    servers = {"serve": bench.server(None, *flags), "cluster": bench.server(4, *flags)}
    for server in servers.values():
        run(server, 16, writer(2, 2))
    for _ in range(ROUNDS):
        for name, server in servers.items():
            spent_s: list[float] = []
            for requests, tokens in (60, 2), (2, 250):
                with processor_time(server, spent_s):
                    run(server, 16, writer(requests, tokens))
            request_s = spent_s[0] / (16 * 60)
            token_s = (spent_s[1] / (16 * 2) - request_s) / 248
            print(f"{name}: {request_s * 1e3:.2f} ms a request and {token_s * 1e6:.0f} us a token")
    at_once = bench.server(2, *bench.sleeper, "-o", "step_ms=0")
    print(f"with no sleep: {rate(64, 20, 1)(at_once):.0f} requests a second")


def main() -> None:
    with ExitStack() as stack:
        match sys.argv[1:]:
            case ["scale"]:
                bench = Bench(stack)
                servers = [bench.server(n, *bench.sleeper, "--sequences", 4) for n in (1, 4)]
                compare(*servers, "tokens a second", rate(32, 2, 32))
            case ["real" | "cache" as kind, model]:
                bench = Bench(stack)
                flags = ["--model", Path(model).absolute(), "--backend", "llamacpp"]
                servers = [bench.server(n, *flags, "--context", 2048) for n in (1, 2)]
                if kind == "real":
                    compare(*servers, "tokens a second", rate(32, 1, 64))
                else:
                    compare(*servers, "cached tokens", lambda server: run(server, 12, chatter))
            case ["ingress"]:
                ingress(Bench(stack))
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main()
