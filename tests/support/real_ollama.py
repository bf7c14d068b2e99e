"""A server of the real `ollama`, with a home folder of its own."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from support.server import wait_until


class Ollama:
    def __init__(self, home):
        program = shutil.which("ollama")
        assert program, "these tests need the `ollama` program on PATH"
        with socket.create_server(("127.0.0.1", 0)) as free:
            url = f"http://127.0.0.1:{free.getsockname()[1]}"
        self.program, self.home, self.models = program, home, home / "models"
        self.client = httpx2.Client(base_url=url, timeout=200, trust_env=False)
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": url}
        self.environment |= {"OLLAMA_MODELS": str(self.models), "OLLAMA_NO_CLOUD": "1"}

    def run(self, *arguments):
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, capture_output=True, timeout=200)
        assert done.returncode == 0, done.stderr

    def ask(self, route, **body):
        response = self.client.post(f"/api/{route}", json=body | {"stream": False})
        assert response.status_code == 200, response.text
        return response.json()

    def prompt(self, model, messages):
        answer = self.ask("chat", model=model, messages=messages, _debug_render_only=True)
        return answer["_debug_info"]["rendered_template"]


@contextmanager
def running_ollama(home):
    real = Ollama(home)
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(
            [real.program, "serve"], env=real.environment, stdout=log, stderr=log
        )

    def listening():
        assert process.poll() is None, (home / "log").read_text()
        with suppress(httpx2.ConnectError):
            return real.client.head("/")

    try:
        with real.client:
            wait_until(listening)
            yield real
    finally:
        process.terminate()
        process.wait(30)
