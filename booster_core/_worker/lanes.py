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
    def __init__(self, pipe: Pipe, tokenizer: Tokenizer, close: Callable[[int], None]) -> None:
        """`close` is told of a call that has failed."""
        self._pipe, self._tokenizer, self._close = pipe, tokenizer, close
        self._small = ThreadPoolExecutor(1)
        self._large = ThreadPoolExecutor(1, initializer=yield_to_other_threads)
        self._native = ThreadPoolExecutor(2)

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
        """Answer `tokenize` or `detokenize`."""
        answer = self._tokenizer.encode if question == "tokenize" else self._tokenizer.decode
        self.reply(call_id, lambda: answer(argument), len(argument))
