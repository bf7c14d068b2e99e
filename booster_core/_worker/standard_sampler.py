"""The standard sampler under a public name, for plugins' samplers to build on."""

from dataclasses import replace

from .._contracts.backend import Vocabulary
from .._contracts.request import STANDARD_SAMPLER, Sampling
from .._contracts.sampler import Picker, Sampler, SamplerSetup
from .._hooks.registry import Plugins


class StandardSampler(Sampler):
    """Samples as the sampler `standard` does. Subclass it or hold one, and call its Picker."""

    honours = frozenset(Sampling.model_fields)

    def __init__(self, vocabulary: Vocabulary) -> None:
        # A bundled plugin implements it, and the core imports no plugin.
        self._standard: Sampler = Plugins().get("sampler", STANDARD_SAMPLER).factory(vocabulary)

    def start(self, setup: SamplerSetup) -> Picker:
        """Begin one answer with `setup.sampling`. `setup.options` are left to the caller."""
        return self._standard.start(replace(setup, options=None))
