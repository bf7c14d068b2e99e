"""Runs the scheduler on a fake backend."""

import random

import pytest

from booster_cache_prefixes.connector import Connector
from booster_core import Drafter, Guesser, Limits
from booster_core._contracts.prefix_store import Origin
from booster_core._worker.scheduler import Scheduler
from support.fake_backend import ForkingFakeBackend, logits_after


class Job:
    def __init__(self, prompt, count=5, tenant="", request=None, repeatable=False, origin=None):
        self.prompt, self.count, self.tenant = list(prompt), count, tenant
        self.request = self if request is None else request
        self.tokens = list(prompt)
        self.max_length, self.repeatable = len(self.tokens) + count, repeatable
        self.cached = self.error = self.scorer = None
        self.media = {}
        self.uses_cache = True
        self.origin = origin or Origin()

    def start(self, cached_tokens):
        assert self.cached is None
        self.cached = cached_tokens

    def advance(self, logits):
        assert len(self.output) < self.count
        self.tokens.append(int(logits.argmax()))
        return len(self.output) < self.count

    def fail(self, error):
        self.error = error

    @property
    def output(self):
        return self.tokens[len(self.prompt) :]

    def alone(self):
        tokens = list(self.prompt)
        for _ in range(self.count):
            tokens.append(int(logits_after(tokens).argmax()))
        return tokens[len(self.prompt) :]


def make(kind=ForkingFakeBackend, rewind="anywhere", drafters=None, store=None, **limits):
    limits = {"context": 1000, "cache_tokens": 10_000, "sequences": 8, "batch_tokens": 64} | limits
    backend = kind(Limits(**{"draft_tokens": 16} | limits), rewind)
    connector = Connector(backend, store, backend.clock) if store else None
    return Scheduler(backend, drafters, connector, backend.clock), backend


def run(scheduler, *jobs):
    for job in jobs:
        scheduler.submit(job)
    for _ in range(50_000):
        if not (scheduler.running or scheduler.waiting):
            return
        scheduler.step()
    pytest.fail("the scheduler never finished")


class Oracle(Drafter, Guesser):
    """Knows what the fake backend will say, and tells it that share of the time."""

    def __init__(self, right=1.0, stated=0.9):
        self.right, self.stated = right, stated
        self.rng = random.Random(0)
        self.asked = 0

    def start(self, setup):
        return self

    def guess(self, tokens):
        tokens = list(tokens)
        while True:
            self.asked += 1
            tokens.append(int(logits_after(tokens).argmax()))
            yield tokens[-1] if self.rng.random() < self.right else 0, self.stated
