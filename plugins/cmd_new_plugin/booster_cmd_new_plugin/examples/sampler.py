"""A Booster sampler. This one draws from the tokens that stand out from the noise of the rest."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel, Field

from booster_core import Logits, Picker, Register, Sampler, SamplerSetup, Vocabulary, hookimpl

BOOSTER_API = 1


class Options(BaseModel):
    """A request's `sampler_options`, which the core checks against this."""

    sigmas: float = Field(default=1, ge=0, le=100)
    """How many standard deviations below the best logit a token may be."""


class TopSigma(Sampler):
    # A request that sets another standard field, such as top_p, is refused.
    honours = frozenset({"temperature"})

    def __init__(self, vocabulary: Vocabulary) -> None:
        """Called once for each model. Build any tables of its tokens here."""

    def start(self, setup: SamplerSetup) -> Picker:
        """Called for each answer. Several run at once, so keep their state here, not on self."""
        options: Options = setup.options
        temperature = 1 if setup.sampling.temperature is None else setup.sampling.temperature

        def pick(logits: Logits, output: Sequence[int]) -> int:
            """Called for each token. A token whose logit is -inf is forbidden."""
            floor = logits.max() - options.sigmas * logits[np.isfinite(logits)].std()
            kept = np.flatnonzero(logits >= floor)
            # The largest after Gumbel noise is a draw from the softmax. A seed fixes setup.rng.
            noise = temperature * setup.rng.gumbel(size=len(kept))
            return int(kept[np.argmax(logits[kept] + noise)])

        return pick


@hookimpl
def register_samplers(register: Register[Callable[[Vocabulary], Sampler]]) -> None:
    register("my_plugin", TopSigma, options=Options)
