"""DRY, top-n-sigma and XTC as logit processors, under llama-server's request fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from booster_core import Register, hookimpl

if TYPE_CHECKING:
    from booster_core import LogitProcessor, Vocabulary

BOOSTER_API = 2


@hookimpl
def register_logit_processors(register: Register[Callable[[Vocabulary], LogitProcessor]]) -> None:
    from ._dry import Dry, DryOptions
    from ._top_n_sigma import TopNSigma, TopNSigmaOptions
    from ._xtc import Xtc, XtcOptions

    # They run in this order, which is llama-server's.
    register("dry", Dry, options=DryOptions)
    register("top_n_sigma", TopNSigma, options=TopNSigmaOptions)
    register("xtc", Xtc, options=XtcOptions)
