"""The threads that prepare requests, so that a costly one delays only its like."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._errors import BoosterError
from .._machine import yield_to_other_threads
from .._prompting.tokenizer import Tokenizer
from .pipe import Pipe

logger = logging.getLogger(__name__)

_LARGE_CHARACTERS = 65536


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
        self._small = ThreadPoolExecutor(1)
        self._large = ThreadPoolExecutor(1, initializer=yield_to_other_threads)
        self._native = ThreadPoolExecutor(4)

    def defer(
        self, call_id: int, work: Callable[[], object], size: int, *, native: bool = False
    ) -> None:
        """`size` is in characters. `native` work may take long in a grammar or an image."""

        def attempt() -> None:
            try:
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
        (self._large if size > _LARGE_CHARACTERS else lane).submit(attempt)

    def reply(
        self, call_id: int, answer: Callable[[], object], size: int, *, native: bool = False
    ) -> None:
        self.defer(call_id, lambda: self._pipe.send([(call_id, answer())]), size, native=native)

    def translate(self, call_id: int, question: str, argument: Any) -> None:
        """Between text and tokens."""
        self.reply(call_id, lambda: self._translators[question](argument), len(argument))
