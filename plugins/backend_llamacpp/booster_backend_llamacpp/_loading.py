"""Turns settings into a model that generates, with its cache and its projector."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from booster_core import BackendSetup, InvalidModel, InvalidSettings, Span

from ._context import Context
from ._costs import allows_lane, shape
from ._native import build, llama
from ._options import Options
from ._vocabulary import read_vocabulary
from ._weights import Weights

if TYPE_CHECKING:
    from ._vision.reader import ImageReader

logger = logging.getLogger(__name__)


class LoadedModel:
    def __init__(self, setup: BackendSetup) -> None:
        self._options: Options = setup.options
        self._weights = weights = Weights(setup)
        self.model, self.token_bytes = weights.model, setup.layout.token_bytes
        self.device, self.on_gpu = weights.device, bool(weights.gpus)
        if (
            llama.llama_model_has_encoder(self.model)
            or llama.llama_model_is_diffusion(self.model)
            or not llama.llama_model_has_decoder(self.model)
        ):
            raise InvalidModel(
                f"{setup.file.path} is a {setup.file.architecture} model, which does not continue "
                "text token by token; choose a chat or completion model"
            )
        self.vocabulary = read_vocabulary(self.model)
        self.images: ImageReader | None = None
        if setup.settings.projector:
            from ._vision.reader import open_reader

            self.images = open_reader(setup, weights, self.vocabulary)
        self.limits, self.spare_bytes = weights.limits, setup.layout.spare_bytes
        """For checkpoints, or for the lane."""
        on_cpu = weights.gpu_share < 1
        # With experts, each further token reads further weights.
        dense, experts = (0.35, 0.6) if on_cpu or weights.placement.cpu_tensors else (0.05, 0.3)
        self.draft_cost = experts if shape(setup.file, "expert_count") else dense
        # This cache copies a sequence only in the next forward pass, over any later change.
        self.shares_at_once = not setup.file.architecture.startswith("deepseek4")

        self.window: int = llama.llama_model_n_swa(self.model)
        recurrent = llama.llama_model_is_recurrent(self.model) or llama.llama_model_is_hybrid(
            self.model
        )
        sequences, limits = self.limits.sequences, self.limits
        spare = not (recurrent or self.window) and sequences < llama.llama_max_parallel_sequences()
        if setup.file.architecture == "minimax-m3":
            spare = False
            if sequences > 1:
                logger.warning(
                    "llama.cpp runs this model's sparse attention as dense in a shared cache, "
                    "which may degrade its answers; avoid that with --sequences 1"
                )
        batch_tokens = pass_tokens = limits.batch_tokens
        if self.images:
            # A piece of an image is one call, so that it fits the cache whole or not at all.
            batch_tokens += limits.context
            pass_tokens = max(pass_tokens, self.images.pass_cells)
        self.context = Context(
            weights.make_context(
                tokens=limits.cache_tokens,
                sequences=sequences + spare,
                batch_tokens=batch_tokens,
                pass_tokens=pass_tokens,
                flash_attention=self._options.flash_attention,
            ),
            weights.rope_factors,
        )
        if weights.rope_factors:
            self.limits = replace(limits, short_rope_tokens=weights.rope_factors.short_tokens)
        self.rewinds = not recurrent and _can_rewind(self.context)
        self.saves_parts = spare and self.rewinds

        # Some models rotate positions in another way in a cache larger than their first context.
        first_context = shape(setup.file, "rope.scaling.original_context_length")
        stretched = 0 < first_context < self.context.capacity
        options = self._options.model_dump_json(exclude={"mmap"})
        self.state_format = f"{build()} {options} {stretched} {self.saves_parts} {self.on_gpu}"
        if self.images:
            self.state_format += f" {self.images.projector.identity}"
        self.wants_lane = bool(
            self.saves_parts
            and self.token_bytes
            and not (self.on_gpu or stretched)
            and not (self.images and self.images.projector.has_grid_positions)
            and allows_lane(self._options)
        )

    def make_lane(self, tokens: int) -> Context:
        """A second context, for one sequence. Raises ValueError if it cannot be had."""
        try:
            handle = self._weights.make_context(
                tokens=tokens, sequences=2, batch_tokens=64, pass_tokens=64, flash_attention=False
            )
        except InvalidSettings as error:
            raise ValueError(str(error)) from None
        return Context(handle, self._weights.rope_factors)


def _can_rewind(context: Context) -> bool:
    """Found by trying, since it is not only recurrent models that cannot."""
    for start in range(2):
        context.forward([Span(seq=0, start=start, tokens=[0], logits=1)])
    rewound = context.try_truncate(0, 1)
    context.truncate(0, 0)
    return rewound
