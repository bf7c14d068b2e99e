"""The threads of a worker process, whether its model generates or embeds.

One thread reads the pipe, and must never wait. Thread pools prepare requests: they render,
tokenize and compile. Only the main thread touches the backend, and takes tasks from an inbox.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from .._contracts.engine import ModelStats
from .._contracts.errors import BoosterError, drop_tracebacks
from .._system.resources import yield_to_other_threads
from .._text.tokenizer import Tokenizer
from .fair_queue import FairPool
from .protocol import Ask, Cancel, Generate, Pipe, Watched

logger = logging.getLogger(__name__)

_LARGE_CHARACTERS = 65536


class BaseWorker(ABC):
    """Answers the calls that every model takes. `frame` adds the model's own tokens to an input."""

    def __init__(
        self, pipe: Pipe, tokenizer: Tokenizer, frame: Callable[[list[int]], list[int]]
    ) -> None:
        self._pipe = pipe
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._open_calls: set[int] = set()  # requests that have not ended
        self._stopping = False
        self._tokenizer_calls: dict[str, Callable[[Any], object]] = {
            "tokenize": tokenizer.encode,
            "frame": lambda text: frame(tokenizer.encode(text)),
            "detokenize": tokenizer.decode,
            "pieces": tokenizer.pieces,
        }
        # With separate pools, a costly request delays only its own tenant's costly requests.
        self._small_pool = FairPool(per_tenant=1)
        self._large_pool = FairPool(per_tenant=1, initializer=yield_to_other_threads)
        self._native_pool = FairPool(per_tenant=4)

    @abstractmethod
    def run(self) -> None:
        """The main thread's loop."""

    @abstractmethod
    def stats(self) -> ModelStats: ...

    def stop(self) -> None:
        """Make `run` return. Any thread or signal handler may call this."""
        self._stopping = True
        self._inbox.put(lambda: None)

    def receive(self, call_id: int, message: Generate | Ask | Cancel) -> None:
        """Handle a message, on the thread that reads the pipe."""
        match message:
            case Cancel():
                self._close(call_id)
            case Ask("stats"):
                self._pipe.send(call_id, self.stats())
            case Ask(question, argument, tenant):
                call = self._tokenizer_calls[question]
                self._answer_in(self._pool(len(argument)), tenant, call_id, lambda: call(argument))

    def _pool(self, characters: int, *, native: bool = False) -> FairPool:
        """`native` work may spend long outside Python, on a grammar or an image."""
        if characters > _LARGE_CHARACTERS:
            return self._large_pool
        return self._native_pool if native else self._small_pool

    def _run_in(self, pool: FairPool, tenant: str, call_id: int, work: Callable[[], None]) -> None:
        """Have a pool do a call's work. An exception becomes the call's reply."""

        def attempt() -> None:
            try:
                with Watched(call_id):
                    work()
            except BoosterError as error:
                self._fail(call_id, error)
            except Exception as error:
                logger.exception("preparing a request failed")
                self._fail(call_id, BoosterError(f"preparing the request failed: {error!r}"))

        pool.submit(tenant, call_id, attempt)

    def _answer_in(
        self, pool: FairPool, tenant: str, call_id: int, answer: Callable[[], object]
    ) -> None:
        self._run_in(pool, tenant, call_id, lambda: self._pipe.send(call_id, answer()))

    def _fail(self, call_id: int, error: BoosterError) -> None:
        drop_tracebacks(error)  # or a cycle through their frames would keep the request in memory
        self._close(call_id)
        self._pipe.send(call_id, error)

    def _close(self, call_id: int) -> None:
        self._open_calls.discard(call_id)
        for pool in self._small_pool, self._large_pool, self._native_pool:
            pool.cancel(call_id)
