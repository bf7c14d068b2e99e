"""A plugin whose backend takes time and no processor, as one on a GPU would."""

import time

import numpy as np
from pydantic import BaseModel

from booster_core import Backend, Costs, Vocabulary, hookimpl


class Options(BaseModel):
    step_ms: float = 50


class SleepingBackend(Backend):
    """Writes the letter `a` for ever."""

    vocabulary = Vocabulary(
        pieces=[bytes([byte]) for byte in range(128)],
        encode=lambda text: list(text.encode("ascii", "replace")),
    )

    def __init__(self, setup):
        self.limits = setup.plan_cache()
        self._step_s = setup.options.step_ms / 1000

    def forward(self, spans):
        time.sleep(self._step_s)
        logits = np.zeros((sum(span.logits for span in spans), 128), np.float32)
        logits[:, ord("a")] = 100
        return logits

    def truncate(self, seq, n):
        pass


@hookimpl
def register_backends(register):
    register(
        "sleeping",
        SleepingBackend,
        options=Options,
        costs=lambda setup: Costs(token_bytes=1, longest_context=4096),
    )
