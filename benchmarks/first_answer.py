"""Times a fresh clone's `make run` to its first answer, with no compiler and empty caches.

It takes the slower route, OpenCL, unless BOOSTER_WHEEL_INDEX names an index. Not for Windows.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path


def ask(url):
    question = {"role": "user", "content": "What is the capital of France?"}
    body = json.dumps({"messages": [question], "temperature": 0, "max_tokens": 12}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/v1/chat/completions", body) as answer:
        return json.load(answer)["choices"][0]["message"]["content"]


def measure(folder):
    subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], folder / "clone"], check=True)
    tools = folder / "bin"
    tools.mkdir()
    for name in ("make", "sh", "touch", "echo", "uname"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    variables = {
        "BOOSTER_WHEEL_INDEX": "http://127.0.0.1:9",
        **os.environ,
        "PATH": str(tools),
        "PYTHONUNBUFFERED": "1",
        **{name: str(folder / name) for name in ("BOOSTER_HOME", "HF_HOME", "PIP_CACHE_DIR")},
    }
    start = time.monotonic()
    with subprocess.Popen(
        ["make", "run", "PORT=0"],
        cwd=folder / "clone",
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as make:
        try:
            for line in make.stdout:
                print(f"{time.monotonic() - start:5.1f} s  {line}", end="")
                if line.startswith("Listening on http"):
                    answer = ask(line.split()[2])
                    return print(f"{time.monotonic() - start:5.1f} s  {answer}")
            sys.exit("make run ended without serving")
        finally:
            os.killpg(make.pid, signal.SIGTERM)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        measure(Path(scratch))
