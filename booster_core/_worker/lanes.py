"""The threads that prepare requests, so that a costly one delays only its tenant's like ones."""

import logging
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .._contracts.errors import BoosterError, drop_tracebacks
from .._system.resources import yield_to_other_threads
from .._text.tokenizer import Tokenizer
from .heartbeat import Working
from .pipe import Pipe
from .protocol import Ask

logger = logging.getLogger(__name__)

_LARGE_CHARACTERS = 65536
_THREADS_FOR_OTHERS = 3


class _Lane:
    """Threads for one kind of work. Tenants take turns, and none gets more than its share.

    An executor holds even cancelled work until its turn, so it is given only what can run now.
    """

    def __init__(self, share: int, initializer: Callable[[], None] | None = None) -> None:
        self._share, self._free = share, share + _THREADS_FOR_OTHERS
        self._threads = ThreadPoolExecutor(self._free, initializer=initializer)
        self._pending: OrderedDict[str, OrderedDict[int, Callable[[], None]]] = OrderedDict()
        self._running: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, call_id: int, tenant: str, work: Callable[[], None]) -> None:
        with self._lock:
            self._pending.setdefault(tenant, OrderedDict())[call_id] = work
            if turn := self._next_turn():
                self._threads.submit(self._work, *turn)

    def cancel(self, call_id: int) -> None:
        with self._lock:
            for tenant, calls in list(self._pending.items()):
                if calls.pop(call_id, None) and not calls:
                    del self._pending[tenant]

    def _next_turn(self) -> tuple[str, Callable[[], None]] | None:
        ready = (tenant for tenant in self._pending if self._running[tenant] < self._share)
        if not self._free or (tenant := next(ready, None)) is None:
            return None
        calls = self._pending.pop(tenant)
        _, work = calls.popitem(last=False)
        if calls:
            self._pending[tenant] = calls
        self._running[tenant] += 1
        self._free -= 1
        return tenant, work

    def _work(self, tenant: str, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            with self._lock:
                self._running -= Counter([tenant])
                self._free += 1
                if turn := self._next_turn():
                    self._threads.submit(self._work, *turn)


class Lanes:
    def __init__(
        self,
        pipe: Pipe,
        tokenizer: Tokenizer,
        frame: Callable[[list[int]], list[int]],
        close: Callable[[int], None],
    ) -> None:
        """`frame` adds the model's own tokens to an input. `close` is told of a failed call."""
        self._pipe, self._close = pipe, close
        self._translators: dict[str, Callable[[Any], object]] = {
            "tokenize": tokenizer.encode,
            "frame": lambda text: frame(tokenizer.encode(text)),
            "detokenize": tokenizer.decode,
            "pieces": tokenizer.pieces,
        }
        self._small = _Lane(share=1)
        self._large = _Lane(share=1, initializer=yield_to_other_threads)
        self._native = _Lane(share=4)

    def defer(
        self,
        call_id: int,
        tenant: str,
        work: Callable[[], object],
        size: int,
        *,
        native: bool = False,
    ) -> None:
        """`size` is in characters. `native` work may take long in a grammar or an image."""

        def attempt() -> None:
            try:
                with Working(call_id):
                    work()
            except BoosterError as error:
                self._fail(call_id, error)
            except Exception as error:
                logger.exception("preparing a request failed")
                self._fail(call_id, BoosterError(f"preparing the request failed: {error!r}"))

        lane = self._native if native else self._small
        (self._large if size > _LARGE_CHARACTERS else lane).add(call_id, tenant, attempt)

    def cancel(self, call_id: int) -> None:
        """Forget work that has not begun. The queue's limit no longer counts it."""
        for lane in self._small, self._large, self._native:
            lane.cancel(call_id)

    def reply(
        self,
        call_id: int,
        tenant: str,
        answer: Callable[[], object],
        size: int,
        *,
        native: bool = False,
    ) -> None:
        def work() -> None:
            self._pipe.send([(call_id, answer())])

        self.defer(call_id, tenant, work, size, native=native)

    def translate(self, call_id: int, ask: Ask) -> None:
        """Between text and tokens."""
        answer = partial(self._translators[ask.question], ask.argument)
        self.reply(call_id, ask.tenant, answer, len(ask.argument))

    def _fail(self, call_id: int, error: BoosterError) -> None:
        drop_tracebacks(error)  # or a cycle through their frames would keep the request
        self._close(call_id)
        self._pipe.send([(call_id, error)])
