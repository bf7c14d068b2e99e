"""A server under test: one that is running already, or one that is started from its command."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from .._client import Client, Reply, Request, ServerError
from .._corpus import Corpus
from .._openai_client import OpenAIClient
from .._process import Process, free_port
from .specs import Spec

_PAUSE_S = 0.2
_SETTLE_S = 5


@dataclass(frozen=True)
class Calibration:
    """How a server counts a prompt."""

    template_tokens: int
    characters_per_token: float


class Server:
    client: Client
    calibration: Calibration

    def __init__(self, spec: Spec, corpus: Corpus, *, embeds: bool) -> None:
        self.spec = spec
        self.name = spec.name
        self.process: Process | None = None
        self._corpus = corpus
        self._embeds = embeds
        self._connection = ExitStack()

    def start(self) -> None:
        """Return once it has answered a tiny request, so its model is loaded."""
        self.client = self._connect(self.spec.url or self._launch())
        self._connection.callback(self.client.close)
        hello = f"{self._corpus.tag()} Hello!"
        if self.process:
            self.process.when_ready(lambda: self._ask(hello, max_tokens=2))
        else:
            self._ask(hello, max_tokens=2)

    def stop(self) -> None:
        self._connection.close()
        process, self.process = self.process, None
        if process:
            process.stop()

    def calibrate(self, tag: str, prose: str) -> None:
        """Learn its tokenizer's rate from two prompts, which also warm it up."""
        if self._embeds:
            prose = prose[:500]  # some models take only 256 tokens
        short, long = (
            self._ask(text, max_tokens=4).prompt_tokens for text in (tag, f"{prose} {tag}")
        )
        if long <= short:
            raise ServerError(f"it counts {short} tokens in a word and {long} in a page of text")
        self.calibration = Calibration(short, len(prose) / (long - short))

    def settle(self) -> None:
        """Wait until it is idle, so that its background work is not charged to the next server."""
        deadline = time.monotonic() + _SETTLE_S
        while True:
            before_s = self.process.cpu_s() if self.process else 0
            time.sleep(_PAUSE_S)
            busy = self.process and self.process.cpu_s() - before_s > _PAUSE_S * 0.15
            if not busy or time.monotonic() > deadline:
                return

    def explain(self, error: ServerError) -> str:
        """If its process died, that is the cause."""
        try:
            if self.process:
                self.process.check(wait_s=0.2)
        except ServerError as death:
            return str(death)
        return str(error)

    def _launch(self) -> str:
        """Run its command, and return its URL."""
        port = free_port()
        grpc_port = free_port(besides=port)
        self.process = Process(
            [
                word.replace("{port}", str(port)).replace("{grpc_port}", str(grpc_port))
                for word in self.spec.command
            ]
        )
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
