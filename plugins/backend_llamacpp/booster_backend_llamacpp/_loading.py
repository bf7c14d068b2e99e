"""Loads a model that generates text: its weights, its KV cache and any vision encoder."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from booster_core import BackendSetup, InvalidModel, Span

from ._context import Context
from ._costs import allows_decode_context, shape, wanted_snapshots
from ._native import build_id, llama
from ._rollback import RollbackContext
from ._vocabulary import read_vocabulary
from ._weights import Weights

if TYPE_CHECKING:
    from ._vision.preprocessing import ImagePreprocessor

logger = logging.getLogger(__name__)

MAX_DRAFT_TOKENS = 63
_SNAPSHOT_DRAFT_COST = 0.6  # each draft token also writes a whole recurrent state


class LoadedModel:
    """A model with its main context, and the traits that decide which backend class runs it."""

    def __init__(self, setup: BackendSetup) -> None:
        file = setup.file
        self.weights = weights = Weights(setup)
        model = weights.model
        if (
            llama.llama_model_has_encoder(model)
            or llama.llama_model_is_diffusion(model)
            or not llama.llama_model_has_decoder(model)
        ):
            raise InvalidModel(
                f"{file.path} is a {file.architecture} model, which does not continue "
                "text token by token; choose a chat or completion model"
            )
        self.vocabulary = read_vocabulary(model)
        self.images: ImagePreprocessor | None = None
        if setup.settings.projector:
            from ._vision.preprocessing import load_vision

            self.images = load_vision(setup, weights, self.vocabulary)
        self.token_bytes = setup.layout.token_bytes
        self.spare_bytes = setup.layout.spare_bytes  # for checkpoints or a decode context
        self.window_tokens: int = llama.llama_model_n_swa(model)
        # DeepSeek 4's cache copies a sequence only in the next forward pass, over any later change.
        self.defers_sharing = file.architecture.startswith("deepseek4")

        is_recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        sequences = weights.limits.sequences
        # Saving part of a sequence takes one more sequence, as scratch space.
        has_scratch_seq = (
            not is_recurrent
            and not self.window_tokens
            and sequences < llama.llama_max_parallel_sequences()
        )
        if file.architecture == "minimax-m3":
            has_scratch_seq = False
            if sequences > 1:
                logger.warning(
                    "llama.cpp runs this model's sparse attention as dense in a shared cache, "
                    "which may degrade its answers; avoid that with --sequences 1"
                )
        snapshots = self._reserve_snapshots(wanted_snapshots(setup))
        self.context = self._make_context(
            sequences + 1 if has_scratch_seq else sequences, snapshots
        )
        self.can_rewind = not is_recurrent and _can_rewind(self.context)
        self.saves_parts = has_scratch_seq and self.can_rewind
        self.limits = replace(
            weights.limits,
            short_rope_tokens=weights.rope_factors.short_tokens if weights.rope_factors else 0,
            draft_tokens=MAX_DRAFT_TOKENS if self.can_rewind else snapshots,
            draft_cost=_SNAPSHOT_DRAFT_COST if snapshots else _draft_cost(setup, weights),
        )

        # Some models apply RoPE differently once the cache is larger than their original context.
        original_context = shape(file, "rope.scaling.original_context_length")
        is_stretched = 0 < original_context < self.context.cache_tokens
        options = setup.options.model_dump_json(exclude={"mmap", "fixed_threads"})
        self.state_format = (
            f"{build_id()} {options} {is_stretched} {self.saves_parts} {weights.on_gpu}"
        )
        if self.images:
            self.state_format += f" {self.images.encoder.identity}"
        self.allows_decode_context = (
            self.saves_parts
            and self.token_bytes > 0
            and not weights.on_gpu
            and not is_stretched
            and not (self.images and self.images.encoder.uses_mrope)
            and allows_decode_context(setup.options)
        )

    def _reserve_snapshots(self, wanted: int) -> int:
        """Take each sequence's snapshots out of the spare memory, and return their number."""
        limits = self.weights.limits
        # All drafts must fit one micro-batch, which llama.cpp wants to be longer than a draft.
        ubatch_tokens = min(limits.batch_tokens, limits.cache_tokens)
        wanted = min(wanted, (ubatch_tokens - 1) // limits.sequences - 1)
        # On a GPU they would take its memory, of which the estimate leaves none to spare.
        if wanted < 1 or self.weights.on_gpu or self.window_tokens:
            return 0
        snapshot_bytes = limits.sequences * _recurrent_state_bytes(self.weights)
        # Checkpoints keep at least half, as they spare whole prompts from being computed again.
        snapshots = min(wanted, self.spare_bytes // 2 // snapshot_bytes)
        if not snapshots:
            logger.info("too little memory is free for drafts; fewer --sequences would need less")
        self.spare_bytes -= snapshots * snapshot_bytes
        return snapshots

    def _make_context(self, sequences: int, snapshots: int) -> Context:
        limits = self.weights.limits
        ubatch_tokens = limits.batch_tokens
        batch_tokens = limits.batch_tokens + sequences * snapshots  # with the padding of drafts
        if self.images:
            # An image chunk is one call, so that it fits the cache whole or not at all.
            batch_tokens += limits.context
            ubatch_tokens = max(ubatch_tokens, self.images.ubatch_tokens)
        handle = self.weights.make_context(
            cache_tokens=limits.cache_tokens,
            sequences=sequences,
            batch_tokens=batch_tokens,
            ubatch_tokens=ubatch_tokens,
            snapshots=snapshots,
        )
        if snapshots:
            return RollbackContext(handle, self.weights.threads)
        return Context(handle, self.weights.threads, self.weights.rope_factors)


def _draft_cost(setup: BackendSetup, weights: Weights) -> float:
    """Estimate `Limits.draft_cost`. With experts, each further token reads further weights."""
    has_experts = shape(setup.file, "expert_count") > 0
    if weights.placement.gpu_layers < len(setup.layout.owners) or weights.placement.cpu_tensors:
        return 0.6 if has_experts else 0.35
    return 0.3 if has_experts else 0.05


def _recurrent_state_bytes(weights: Weights) -> int:
    """Measure one sequence's recurrent state, in a temporary context."""
    handle = weights.make_context(cache_tokens=1, sequences=1, batch_tokens=1)
    context = Context(handle, weights.threads, rope_factors=None)
    context.forward([Span(seq=0, start=0, tokens=[0], logits=1)])
    size = context.state_bytes(0, partial=True)
    context.close()
    return size


def _can_rewind(context: Context) -> bool:
    """Try to take back a token, as some models that are not recurrent cannot do so either."""
    for start in range(2):
        context.forward([Span(seq=0, start=start, tokens=[0], logits=1)])
    rewound = context.try_truncate(0, 1)
    context.truncate(0, 0)
    return rewound
