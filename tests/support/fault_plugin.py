"""A plugin whose backend is slow and whose samplers go wrong, for fault tests."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from booster_core import Costs, Sampler, hookimpl
from support.fake_backend import VOCABULARY, ForkingFakeBackend


def gated_encode(text):
    if text == "abort while preparing":
        os.abort()
    if text.startswith("wait for "):
        gate = Path(text.split()[2])
        gate.with_suffix(".reached").touch()
        while not gate.exists():
            time.sleep(0.01)
    return VOCABULARY.encode(text)


class SlowBackend(ForkingFakeBackend):
    """Writes lower-case letters for ever. The prompt "!" aborts it, "?" hangs it, "#" spins."""

    vocabulary = replace(VOCABULARY, encode=gated_encode)
    brake = None
    """While this file exists, each step takes a second."""

    def forward(self, spans):
        if any(list(span.tokens) == [ord("!")] for span in spans):
            os.abort()
        if any(list(span.tokens) == [ord("?")] for span in spans):
            time.sleep(3600)
        while any(list(span.tokens) == [ord("#")] for span in spans):
            pass
        print("a stray line on standard output")
        time.sleep(1 if self.brake and self.brake.exists() else 0.005)
        logits = super().forward(spans)
        logits[:, : ord("a")] = logits[:, ord("z") + 1 :] = -np.inf
        return logits


class BrokenSampler(Sampler):
    def __init__(self, vocabulary):
        pass

    def start(self, setup):
        return lambda logits, output: 10**6 if len(output) == 2 else int(logits.argmax())


def load_slowly(setup):
    """It waits while a file lies beside the model with the suffix `.hold`."""
    while (hold := setup.file.path.with_suffix(".hold")).exists():
        hold.with_suffix(".held").touch()
        with suppress(FileNotFoundError):  # the test may have removed it just now
            time.sleep(0.01 if hold.read_text() != "hang" else 3600)
    backend = SlowBackend(setup.plan_cache())
    backend.brake = setup.file.path.with_suffix(".brake")
    return backend


@hookimpl
def register_backends(register):
    register("slow", load_slowly, costs=lambda setup: Costs(token_bytes=1, longest_context=10**5))


@hookimpl
def register_samplers(register):
    register("broken", BrokenSampler)
