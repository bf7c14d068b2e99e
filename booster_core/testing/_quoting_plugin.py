"""The backend of FrontendSuite's server. It answers the prompt `Say "text"` with that text."""

import re
from collections.abc import Sequence

import numpy as np

from .._contracts.backend import Logits
from .._hooks.hookspecs import RegisterBackend, hookimpl
from ._fake_backend import END, FakeBackend

NAME = "booster_testing"


class _Quoting(FakeBackend):
    def logits_after(self, tokens: Sequence[int]) -> Logits:
        text = bytes(token for token in tokens if token != END)
        told = re.fullmatch(rb'(?s).*Say "([^"]*)"(.*)', text)
        reply, after = told.groups() if told else (b"Hello.", text)
        said = max(n for n in range(len(reply) + 1) if after.endswith(reply[:n]))
        logits = np.zeros(END + 1, np.float32)
        next_token = reply[said] if said < len(reply) else END
        logits[next_token] = 100  # so that every sampler picks it
        return logits


@hookimpl
def register_backends(register: RegisterBackend) -> None:
    register(NAME, lambda setup: _Quoting(setup.plan_cache()))
