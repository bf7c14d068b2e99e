"""A worker's peak memory against the estimate of `booster fit`. It needs Linux's /proc.

    python benchmarks/peak_memory.py MODEL.gguf CONTEXT [flags of booster serve]

The cache holds one context. A prompt and its answer fill it, and then a second prompt pushes the
first out, into the memory for prefixes. It exits with 1 if the estimate is more than 15% off.
"""

import json
import random
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil

BOOSTER = [sys.executable, "-m", "booster_core"]
ANSWER_TOKENS = 16


def complete(url: str, prompt_tokens: int) -> None:
    prompt = [random.randrange(300, 3000) for _ in range(prompt_tokens)]
    body = {"prompt": prompt, "max_tokens": ANSWER_TOKENS, "logit_bias": {"300": 100}}
    with urllib.request.urlopen(f"{url}/v1/completions", json.dumps(body).encode()) as reply:
        assert json.load(reply)["usage"]["completion_tokens"] == ANSWER_TOKENS


def peak_bytes(model: str, context: int, flags: list[str]) -> int:
    command = [*BOOSTER, "serve", "--port", "0", "--model", model, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            url = next(m[1] for line in server.stdout if (m := re.search(r"on (http\S+)", line)))
            complete(url, context - ANSWER_TOKENS - 1)
            complete(url, context // 8)
            (worker,) = psutil.Process(server.pid).children()
            status = Path(f"/proc/{worker.pid}/status").read_text()
            return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", status)[0])
        finally:
            server.terminate()


if __name__ == "__main__":
    model, context, *flags = sys.argv[1:]
    flags += ["--context", context, "--cache-tokens", context]
    # This compiles any kernels, which only a first start does.
    warm_up = [*BOOSTER, "--model", model, "--prompt", "Hi", "--predict", "1", *flags]
    subprocess.run(warm_up, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    peak = peak_bytes(model, int(context), flags)
    fit = json.loads(subprocess.check_output([*BOOSTER, "fit", model, "--json", *flags]))
    total = fit["serve"]["devices"][-1]["total_bytes"]
    print(f"{fit['serve']['backend']}: fit {total / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB", end="")
    print(f", {total / peak - 1:+.0%}")
    sys.exit(abs(total / peak - 1) > 0.15)
