"""A plugin whose backend is slow and whose samplers go wrong, for fault tests."""

import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from booster_core import Sampler, hookimpl
from support.fake_backend import VOCABULARY, ForkingFakeBackend


def gated_encode(text):
    if text.startswith("wait for "):
        gate = Path(text.split()[2])
        gate.with_suffix(".reached").touch()
        while not gate.exists():
            time.sleep(0.01)
    return VOCABULARY.encode(text)


class SlowBackend(ForkingFakeBackend):
    """Writes lower-case letters for ever. The prompt "!" aborts it, as native code may."""

    vocabulary = replace(VOCABULARY, encode=gated_encode)

    def forward(self, spans):
        if any(list(span.tokens) == [ord("!")] for span in spans):
            os.abort()
        print("a stray line on standard output")
        time.sleep(0.005)
        logits = super().forward(spans)
        logits[:, : ord("a")] = logits[:, ord("z") + 1 :] = -np.inf
        return logits


class BrokenSampler(Sampler):
    def __init__(self, vocabulary):
        pass

    def start(self, setup):
        return lambda logits, output: 10**6 if len(output) == 2 else int(logits.argmax())


@hookimpl
def register_backends(register):
    register(
        "slow", lambda setup: SlowBackend(setup.plan_cache(trained_context=10**5, token_bytes=1))
    )


@hookimpl
def register_samplers(register):
    register("broken", BrokenSampler)
