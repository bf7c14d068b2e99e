"""Keeps the work of one large request off the event loop, which all requests share.

A thread helps only with Python code, which hands the GIL back every few milliseconds. One call into
C, such as parsing JSON, holds it to the end, so `ServerLimits` bounds how much there is to parse.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from typing import Any, TypeVar

from .._contracts.gate import current_caller

Result = TypeVar("Result")

_SMALL_BYTES = 16 * 1024
_IS_LARGE: ContextVar[bool] = ContextVar("is_large", default=False)


async def offload(work: Callable[..., Result], *arguments: Any, size_bytes: int = 0) -> Result:
    """Call `work`, on a thread if the request that the running task serves is large.

    A request is large once `read_json` has read a large body for it, or a call has given a large
    `size_bytes`. `current_caller()` works on the thread too.
    """
    if size_bytes > _SMALL_BYTES:
        _IS_LARGE.set(True)
    if not _IS_LARGE.get():
        return work(*arguments)
    call = partial(copy_context().run, work, *arguments)
    thread = _thread_of(current_caller().tenant)
    return await asyncio.get_running_loop().run_in_executor(thread, call)


@lru_cache(64)
def _thread_of(tenant: str) -> ThreadPoolExecutor:
    """With one thread, a tenant neither waits for others nor starves the loop of the GIL."""
    return ThreadPoolExecutor(1, thread_name_prefix="offload")
