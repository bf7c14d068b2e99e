"""A plugin that lets a test see how long a server and its workers stall, and what they keep.

A worker is asked through its tokenizer: a question's one token is the answer.
"""

import asyncio
import gc
import threading
import time
import tracemalloc
from dataclasses import replace

import numpy as np
from starlette.responses import JSONResponse

from booster_core import Costs, Encoder, Frontend, InvalidModel, Limits, Passage, Route, hookimpl
from support.fault_plugin import SlowBackend, gated_encode

DIMENSIONS = 4096
BALLAST = "x" * 200_000
"""Text that a request carries along. Memory is counted in blocks of at least its size."""
# About as many turns of the loop as it takes to accept a connection and answer a probe on it.
_TURNS = 8


def held_bytes():
    """From the first call on, only reference counting frees anything."""
    if not tracemalloc.is_tracing():
        gc.disable()
        tracemalloc.start()
    sizes = (trace.size for trace in tracemalloc.take_snapshot().traces)
    return sum(size for size in sizes if size >= len(BALLAST))


class Stalls:
    """It counts the whole process's CPU time, since any thread may be holding the GIL."""

    def __init__(self):
        self._longest_s, self._last = 0.0, time.process_time()

    def tick(self):
        before, self._last = self._last, time.process_time()
        self._longest_s = max(self._longest_s, self._last - before)

    def take_longest_ms(self):
        self.tick()
        longest_s, self._longest_s = self._longest_s, 0.0
        return round(1000 * longest_s)


class Watcher(Frontend):
    def __init__(self, setup):
        self._stalls, self._ticker = Stalls(), None

    def routes(self):
        return [
            Route("GET", "/longest-stall", self._longest_stall),
            Route("GET", "/held-bytes", self._held_bytes),
            Route("POST", "/careless", self._careless),
        ]

    async def _longest_stall(self, request):
        self._ticker = self._ticker or asyncio.create_task(self._tick())
        return JSONResponse(self._stalls.take_longest_ms())

    async def _tick(self):
        while True:
            await asyncio.sleep(0.002)
            for _ in range(_TURNS):
                await asyncio.sleep(0)
            self._stalls.tick()

    async def _held_bytes(self, request):
        return JSONResponse(held_bytes())

    async def _careless(self, request):
        body = await request.json()
        error = InvalidModel(f"this frame holds its error and {len(body)} fields")
        raise error


def _watched_vocabulary():
    stalls = Stalls()

    def tick():
        while True:
            time.sleep(0.002)
            stalls.tick()

    ticker = threading.Thread(target=tick, daemon=True)

    def encode(text):
        if text == "longest stall?":
            if not ticker.is_alive():
                ticker.start()
            return [stalls.take_longest_ms()]
        return [held_bytes()] if text == "held bytes?" else gated_encode(text)

    return replace(SlowBackend.vocabulary, encode=encode)


class WideEncoder(Encoder):
    limits = Limits(context=512, cache_tokens=2**16, sequences=256, batch_tokens=2**16)
    dimensions = DIMENSIONS

    def frame(self, text, document=None):
        return Passage(tokens=text, first_segment=len(text))

    def encode(self, passages):
        return np.random.default_rng(0).random((len(passages), DIMENSIONS), np.float32)


def load(setup):
    backend = WideEncoder() if setup.file.task == "embed" else SlowBackend(setup.plan_cache())
    backend.vocabulary = _watched_vocabulary()
    return backend


@hookimpl
def register_backends(register):
    register("watched", load, costs=lambda setup: Costs(token_bytes=1, longest_context=10**5))


@hookimpl
def register_frontends(register):
    register("watcher", Watcher)
