"""Booster beside llama-server, over HTTP, in turns. docs/performance.md describes the method."""

import argparse
import contextlib
import http.client
import json
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pydoc_data.topics import topics
from typing import Any

WORDS = " ".join(topics.values()).split()  # English prose that comes with Python
TUNED = "--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 12"
PEERS = {"as it comes": "", "8 slots": "-c 32768 -np 8", "tuned": f"-c 32768 -np 8 {TUNED}"}
OUTPUT_TOKENS = 64


def call(port: int, path: str, body: object = None) -> bytes:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        data = None if body is None else json.dumps(body)
        connection.request("POST" if data else "GET", path, data)
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(response.read())
        return response.read()


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--port", str(port)], stdout=quiet, stderr=quiet) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionError):
                    call(port, "/health")
                    break
                time.sleep(0.2)
            else:
                sys.exit(f"this did not start: {' '.join(command)}")
            yield port
        finally:
            process.terminate()


def chat(port: int, text: str, max_tokens: int) -> dict[str, Any]:
    """Stream one answer and return its usage."""
    body = {
        "messages": [{"role": "user", "content": text}],
        "temperature": 0.8,
        "top_p": 0.95,
        "max_tokens": max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        "logit_bias": {"0": -100, "2": -100},  # SmolLM2's end tokens: every answer is as long
    }
    last = call(port, "/v1/chat/completions", body).split(b"data: ")[-2]
    usage: dict[str, Any] = json.loads(last)["usage"]
    return usage


def passage(rng: random.Random, words: int) -> str:
    start = rng.randrange(len(WORDS) - words)
    return f"{rng.random()} {' '.join(WORDS[start : start + words])}"


def prompt_tokens(port: int, rng: random.Random) -> int:
    usage = chat(port, f"{passage(rng, 300)}\nSummarise this.", 1)
    return int(usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"])


def output_tokens(streams: int, port: int, rng: random.Random) -> int:
    texts = [f"Write a story about this: {passage(rng, 8)}" for _ in range(streams)]
    with ThreadPoolExecutor(streams) as pool:
        usages = pool.map(lambda text: chat(port, text, OUTPUT_TOKENS), texts)
        return sum(usage["completion_tokens"] for usage in usages)


WORK: dict[str, Callable[[int, random.Random], int]] = {
    "prompt": prompt_tokens,
    "one stream": partial(output_tokens, 1),
    "eight streams": partial(output_tokens, 8),
}


def measure(name: str, ports: dict[str, int], rounds: int) -> None:
    rates: dict[str, list[float]] = {server: [] for server in ports}
    outside_ms = []
    for _ in range(rounds + 1):  # the first warms up
        seed = random.random()
        for server in random.sample(list(ports), len(ports)):
            before = json.loads(call(ports["Booster"], "/stats"))["pods"][0]
            began = time.perf_counter()
            tokens = WORK[name](ports[server], random.Random(seed))
            took_s = time.perf_counter() - began
            rates[server].append(tokens / took_s)
            if server == "Booster":
                after = json.loads(call(ports[server], "/stats"))["pods"][0]
                forward_s = after["forward_s"] - before["forward_s"]
                outside_ms.append((took_s - forward_s) / tokens * 1000)
    medians = {server: statistics.median(found[1:]) for server, found in rates.items()}
    best = max(medians.keys() - {"Booster"}, key=lambda server: medians[server])
    ratios = [ours / theirs for ours, theirs in zip(rates["Booster"], rates[best], strict=True)][1:]
    cells = [f"{rate:.0f}" for rate in medians.values()]
    ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
    outside = f"{statistics.median(outside_ms[1:]):.2f} ms"
    print("|", " | ".join([name, *cells, ratio, outside]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", help="the llama-server program")
    parser.add_argument("model", help="a SmolLM2 GGUF file")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--work", choices=WORK, action="append")
    arguments = parser.parse_args()
    shared = ["--model", arguments.model, "--threads", arguments.threads]
    commands = {"Booster": [sys.executable, "-m", "booster_core", "serve", *shared]}
    commands |= {name: [arguments.llama_server, *shared, *f.split()] for name, f in PEERS.items()}
    with contextlib.ExitStack() as stack:
        ports = {name: stack.enter_context(serving(command)) for name, command in commands.items()}
        header = ["tokens/s", *ports, "ratio to the best", "outside forward"]
        print("|", " | ".join(header), "|\n|" + " --- |" * len(header))
        for name in arguments.work or WORK:
            measure(name, ports, arguments.rounds)


if __name__ == "__main__":
    main()
