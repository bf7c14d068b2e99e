"""Starts the logit processors that a request turns on, and runs them before its sampler.

A processor is asked only if the request sets one of its options. An answer with no processor on
keeps its sampler's own Picker, and with it the use of shortlists.
"""

import math
import threading
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._contracts.backend import Logits, Vocabulary
from .._contracts.errors import BoosterError, InvalidRequest
from .._contracts.logit_processor import Adjuster, LogitProcessor, LogitProcessorSetup
from .._contracts.sampler import Picker
from .._contracts.validation import parse_request, suggest
from .._hooks.registry import Plugins

_FIELD = "sampling.processor_options"


def parse_processor_options(plugins: Plugins, options: Mapping[str, Any]) -> dict[str, Any]:
    """The parsed options of each processor that has any among `options`, in the order to run."""
    given = {key: value for key, value in options.items() if value is not None}
    if not given:
        return {}
    parsed, known = {}, list[str]()
    for name, offer in plugins.offers("logit_processor").items():
        if offer.options:
            known += offer.options.model_fields
            if own := {key: given[key] for key in offer.options.model_fields if key in given}:
                parsed[name] = parse_request(offer.options, own, _FIELD)
    unknown = {key: value for key, value in given.items() if key not in known}
    idle = plugins.component("idle_options", unknown)
    for key in unknown:
        if key not in idle:
            advice = plugins.adviser.for_offer("logit_processor", key) or suggest(key, known)
            field = f"{_FIELD}.{key[:100]}"
            problem = f"{field}: no installed logit processor has this option"
            raise InvalidRequest("; ".join([problem, advice, *plugins.gaps()]), field)
    return parsed


class LogitProcessors:
    """One model's logit processors. Each is made when it is first used."""

    def __init__(self, plugins: Plugins, vocabulary: Vocabulary) -> None:
        self._plugins, self._vocabulary = plugins, vocabulary
        self._processors: dict[str, LogitProcessor] = {}
        self._lock = threading.Lock()

    def before(
        self,
        picker: Picker,
        options: Mapping[str, Any],
        prompt: Sequence[int],
        max_tokens: int,
        seed: np.random.SeedSequence,
    ) -> Picker:
        """`picker`, preceded by the processors that the parsed `options` turn on."""
        adjusters = {}
        for name, own_options in options.items():
            # The stream follows from the name, so no other processor shifts a seeded one's draws.
            key = (*seed.spawn_key, zlib.crc32(name.encode()))
            rng = np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=key))
            setup = LogitProcessorSetup(
                options=own_options, prompt=prompt, max_tokens=max_tokens, rng=rng
            )
            if (adjuster := self._processor(name).start(setup)) is not None:
                adjusters[name] = adjuster
        return ProcessedPicker(adjusters, picker) if adjusters else picker

    def _processor(self, name: str) -> LogitProcessor:
        with self._lock:
            if name not in self._processors:
                offer = self._plugins.get("logit_processor", name)
                self._processors[name] = offer.factory(self._vocabulary)
            return self._processors[name]


class ProcessedPicker:
    """Adjusts a row and then picks from it. No processor can overrule an output constraint."""

    def __init__(self, adjusters: Mapping[str, Adjuster], picker: Picker) -> None:
        self._adjusters, self._picker = adjusters, picker

    def __call__(self, logits: Logits, output: Sequence[int]) -> int:
        if not math.isfinite(logits.max()):  # the model's fault, which the sampler reports
            return self._picker(logits, output)
        original = logits.copy()
        for name, adjust in self._adjusters.items():
            try:
                adjust(logits, output)
            except BoosterError:
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise BoosterError(f"the logit processor {name!r} failed: {cause}") from error
            highest = logits.max()  # NaN, if the row has one
            if highest == -math.inf:  # it ruled out all that the constraint allows
                logits[:] = original
                break
            if not math.isfinite(highest):
                raise BoosterError(f"the logit processor {name!r} made a logit {highest}")
        token = self._picker(logits, output)
        if 0 <= token < len(original) and original[token] == -math.inf:
            raise BoosterError(
                f"the forbidden token {token} was chosen; a logit processor must leave a logit of "
                f"-inf as it is, and these were on: {', '.join(self._adjusters)}"
            )
        return token
