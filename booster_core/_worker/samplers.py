"""Checks a request's sampling settings against its sampler, and starts that."""

import threading
from collections.abc import Sequence

import numpy as np

from .._contracts.backend import Vocabulary
from .._contracts.errors import InvalidRequest, InvalidSettings
from .._contracts.request import STANDARD_SAMPLER, Sampling
from .._contracts.sampler import Picker, Sampler, SamplerSetup
from .._contracts.settings import ModelSettings
from .._contracts.validation import brief, suggest
from .._hooks.registry import Plugins

# Clients send these values as a habit. They ask for nothing, so no sampler need honour them.
_OFF: dict[str, tuple[float, ...]] = {
    "temperature": (1,),
    "top_k": (0, -1),
    "top_p": (1,),
    "min_p": (0,),
    "typical_p": (1,),
    "repetition_penalty": (1,),
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
}


class Samplers:
    """The samplers of one model, each made when it is first used."""

    def __init__(
        self,
        plugins: Plugins,
        vocabulary: Vocabulary,
        settings: ModelSettings,
    ) -> None:
        self._plugins = plugins
        self._vocabulary = vocabulary
        self._settings = settings
        self._made: dict[str, Sampler] = {}
        self._lock = threading.Lock()

    def start(
        self, sampling: Sampling, prompt: Sequence[int], max_tokens: int, n: int
    ) -> list[Picker]:
        name = sampling.sampler or STANDARD_SAMPLER
        with self._lock:
            try:
                if self._settings.samplings and name not in self._plugins.offers("sampler"):
                    known = [*self._settings.samplings, *self._plugins.offers("sampler")]
                    raise InvalidSettings(f"unknown sampler {brief(name)}; {suggest(name, known)}")
                offer = self._plugins.get("sampler", name)
                options = offer.parse_options(sampling.options or {})
            except InvalidSettings as error:
                raise InvalidRequest(str(error), "sampling.sampler") from None
            if name not in self._made:
                self._made[name] = offer.factory(self._vocabulary)
        sampler = self._made[name]
        for field, off in _OFF.items():
            if field not in sampler.honours and getattr(sampling, field) not in (None, *off):
                advice = f"leave it out or use {STANDARD_SAMPLER!r}"
                message = f"the sampler {name!r} has no {field}; {advice}"
                raise InvalidRequest(message, f"sampling.{field}")
        seeds = np.random.SeedSequence(None if sampling.seed is None else sampling.seed % 2**64)
        return [
            sampler.start(
                SamplerSetup(
                    sampling=sampling,
                    options=options,
                    prompt=prompt,
                    max_tokens=max_tokens,
                    rng=np.random.default_rng(seed),
                )
            )
            for seed in seeds.spawn(n)
        ]
