"""Requests side by side. Unlike a pool's, these threads do not hold up the exit after Ctrl-C."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def together(functions: Sequence[Callable[[], T]]) -> list[T]:
    futures = [in_thread(function) for function in functions]
    for future in futures:
        future.exception()  # all end before one's failure lets other work begin
    return [future.result() for future in futures]
