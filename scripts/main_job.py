"""What every install must be able to do: serve a model, and answer an OpenAI chat request."""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TIMEOUT_S = 600


def environment(home: Path, **more: str) -> dict[str, str]:
    """That of a user who has no other Python, and no models."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    own = {"BOOSTER_HOME": str(home), "OLLAMA_MODELS": os.devnull, "BOOSTER_GRPC_PORT": "0"}
    return kept | own | more


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> None:
    print("+", *command, flush=True)
    if subprocess.run(command, env=env, cwd=cwd).returncode:
        sys.exit(f"That failed: {' '.join(map(str, command))}")


def chat(booster: Path, env: dict[str, str], model: str | Path, backend: str) -> None:
    """Exits with the server's log unless the answer is right. It runs in BOOSTER_HOME."""
    home = Path(env["BOOSTER_HOME"])
    home.mkdir(exist_ok=True)
    log = home / "serve.log"
    flags = ["--model", str(model), "--backend", backend, "--context", "512", "--port", "0"]
    with log.open("wb") as file:
        server = subprocess.Popen(
            [booster, "serve", *flags], stdout=file, stderr=file, env=env, cwd=home
        )
    try:
        deadline = time.monotonic() + _TIMEOUT_S
        while not (port := re.search(rb"Listening on http://\S+:(\d+)\s", log.read_bytes())):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The server did not start:\n{log.read_text('utf-8', 'replace')}")
            time.sleep(0.1)
        answer = _ask(int(port[1]))
    finally:
        if sys.platform == "win32":  # the launcher is a process of its own there
            taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
            subprocess.run([taskkill, "/F", "/T", "/PID", str(server.pid)])
        server.terminate()
        server.wait()
    if "Paris" not in answer:
        sys.exit(f"A wrong answer: {answer}\n{log.read_text('utf-8', 'replace')}")
    print(f"ok, on {backend}: {json.loads(answer)['choices'][0]['message']['content']}", flush=True)


def _ask(port: int) -> str:
    question = {"role": "user", "content": "What is the capital of France?"}
    body = {"model": "default", "messages": [question], "temperature": 0, "max_tokens": 8}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_S)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        return connection.getresponse().read().decode()
