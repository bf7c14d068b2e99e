"""The time from launch to a first token, and the worker's memory then.

    python benchmarks/start.py MODEL.gguf [flags of booster serve]

The first start has an empty BOOSTER_HOME, so it compiles any kernels.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request

import psutil


def start(arguments: list[str], home: str, prompt: str) -> tuple[float, int, int]:
    command = [sys.executable, "-m", "booster_core", "serve", "--port", "0", "-m", *arguments]
    began = time.perf_counter()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "BOOSTER_HOME": home},
    ) as server:
        assert server.stdout
        try:
            url = next(m[1] for line in server.stdout if (m := re.search(r"on (http\S+)", line)))
            body = json.dumps({"prompt": prompt, "max_tokens": 1}).encode()
            urllib.request.urlopen(f"{url}/v1/completions", body).read()
            took_s, process = time.perf_counter() - began, psutil.Process(server.pid)
            return took_s, process.children()[0].memory_info().rss, process.memory_info().rss
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, 7):
            took_s, worker, server = start(sys.argv[1:], folder, f"{number} is a number")
            print(
                f"start {number}: {took_s:.2f} s; "
                f"the worker has {worker / 1e6:.0f} MB, the server {server / 1e6:.0f} MB"
            )
