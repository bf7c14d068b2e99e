"""The threads that prepare requests, so that a costly one delays only its like."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._errors import BoosterError
from .._machine import yield_to_other_threads
from .._prompting.tokenizer import Tokenizer
from .pipe import Pipe
from .pulse import Working

logger = logging.getLogger(__name__)

_LARGE_CHARACTERS = 65536


class _Lane:
    """An executor holds even cancelled work until its turn, so it is given only the turns."""

    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self._threads = threads
        self._pending: OrderedDict[int, Callable[[], None]] = OrderedDict()
        self._turns = 0
        self._lock = threading.Lock()

    def add(self, call_id: int, work: Callable[[], None]) -> None:
        with self._lock:
            self._pending[call_id] = work
            if self._turns < len(self._pending):
                self._turns += 1
                self._threads.submit(self._take_a_turn)

    def cancel(self, call_id: int) -> None:
        with self._lock:
            self._pending.pop(call_id, None)

    def _take_a_turn(self) -> None:
        with self._lock:
            self._turns -= 1
            if not self._pending:
                return
            _, work = self._pending.popitem(last=False)
        work()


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
        self._small = _Lane(ThreadPoolExecutor(1))
        self._large = _Lane(ThreadPoolExecutor(1, initializer=yield_to_other_threads))
        self._native = _Lane(ThreadPoolExecutor(4))

    def defer(
        self, call_id: int, work: Callable[[], object], size: int, *, native: bool = False
    ) -> None:
        """`size` is in characters. `native` work may take long in a grammar or an image."""

        def attempt() -> None:
            try:
                with Working(call_id):
                    work()
                return
            except BoosterError as error:
                failure = error
            except Exception as error:
                logger.exception("preparing a request failed")
                failure = BoosterError(f"preparing the request failed: {error!r}")
            self._close(call_id)
            self._pipe.send([(call_id, failure)])

        lane = self._native if native else self._small
        (self._large if size > _LARGE_CHARACTERS else lane).add(call_id, attempt)

    def cancel(self, call_id: int) -> None:
        """Forget work that has not begun. The queue's limit no longer counts it."""
        for lane in self._small, self._large, self._native:
            lane.cancel(call_id)

    def reply(
        self, call_id: int, answer: Callable[[], object], size: int, *, native: bool = False
    ) -> None:
        self.defer(call_id, lambda: self._pipe.send([(call_id, answer())]), size, native=native)

    def translate(self, call_id: int, question: str, argument: Any) -> None:
        """Between text and tokens."""
        self.reply(call_id, lambda: self._translators[question](argument), len(argument))
