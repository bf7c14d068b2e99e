"""Connects to a server under test, and first starts it if it was given as a command."""

import time
from contextlib import ExitStack

from .._client import Client, Reply, Request, ServerError
from .._corpus import Corpus
from .._openai_client import OpenAIClient
from .._process import Process, free_port
from .results import ServerRecord
from .specs import ServerSpec

_PAUSE_S = 0.2
_MAX_IDLE_WAIT_S = 5


class Server:
    """A server under test. It has a `process` only if the benchmark started it."""

    client: Client
    record: ServerRecord

    def __init__(self, spec: ServerSpec, corpus: Corpus, *, embeds: bool) -> None:
        self.spec = spec
        self.name = spec.name
        self.process: Process | None = None
        self._corpus = corpus
        self._embeds = embeds
        self._connection = ExitStack()

    def start(self) -> None:
        """Return once the server has answered a tiny request, so that its model is loaded."""
        self.client = self._connect(self.spec.url or self._launch())
        self._connection.callback(self.client.close)
        hello = f"{self._corpus.nonce()} Hello!"
        if self.process:
            self.process.when_ready(lambda: self._ask(hello, max_tokens=2))
        else:
            self._ask(hello, max_tokens=2)

    def stop(self) -> None:
        self._connection.close()
        process, self.process = self.process, None
        if process:
            process.stop()

    def calibrate(self, nonce: str, prose: str, shown_command: list[str]) -> None:
        """Make the `record` with a short and a long prompt, which also warm the server up."""
        if self._embeds:
            prose = prose[:500]  # some models take only 256 tokens
        short = self._ask(nonce, max_tokens=4).prompt_tokens
        long = self._ask(f"{prose} {nonce}", max_tokens=4).prompt_tokens
        if long <= short:
            raise ServerError(f"it counts {short} tokens in a word and {long} in a page of text")
        self.record = ServerRecord(
            name=self.name,
            url=self.spec.url,
            command=shown_command or None,
            model=self.client.model(),
            template_tokens=short,
            characters_per_token=len(prose) / (long - short),
        )

    def wait_until_idle(self) -> None:
        """Wait, so that this server's background work does not slow the next server's turn."""
        deadline = time.monotonic() + _MAX_IDLE_WAIT_S
        while True:
            before_s = self.process.cpu_s() if self.process else 0
            time.sleep(_PAUSE_S)
            busy = self.process and self.process.cpu_s() - before_s > _PAUSE_S * 0.15
            if not busy or time.monotonic() > deadline:
                return

    def explain(self, error: ServerError) -> str:
        """Return the cause of a failure: the process's death if it died, or else the error."""
        death = self.process.death(wait_s=0.2) if self.process else None
        return death or str(error)

    def _launch(self) -> str:
        """Run the server's command, and return its URL."""
        port = free_port()
        grpc_port = free_port(besides=port)
        words = [word.replace("{port}", str(port)) for word in self.spec.command]
        self.process = Process([word.replace("{grpc_port}", str(grpc_port)) for word in words])
        return f"grpc://127.0.0.1:{grpc_port}" if self.spec.grpc else f"http://127.0.0.1:{port}"

    def _connect(self, url: str) -> Client:
        if not self.spec.grpc:
            return OpenAIClient(url, self.spec.model, self.spec.api_key)
        from .._grpc_client import GrpcClient  # its libraries may not be installed

        return GrpcClient(url, self.spec.model, self.spec.api_key)

    def _ask(self, text: str, max_tokens: int) -> Reply:
        if self._embeds:
            return self.client.embed([text])
        return self.client.chat(Request(text, max_tokens))
