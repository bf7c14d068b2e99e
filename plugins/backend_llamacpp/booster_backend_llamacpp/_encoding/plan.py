"""Chooses an encoder's limits, and the shape of its context."""

from dataclasses import dataclass
from math import ceil

from booster_core import BackendSetup, InvalidModel, InvalidSettings, Limits

from .._costs import shape
from .._weights import Weights

# Attention runs over a whole batch, masked, so on a CPU a large one is slower for each token.
_CPU_BATCH_TOKENS = 256
_MEAN, _LAST, _RANK = 1, 3, 4


@dataclass(frozen=True)
class Plan:
    limits: Limits
    pass_tokens: int
    pooling: int


def plan_encoder(setup: BackendSetup, weights: Weights) -> Plan:
    file, settings = setup.file, setup.settings
    pooling = _RANK if file.task == "rerank" else int(shape(file, "pooling_type")) or _MEAN
    if pooling not in range(_MEAN, _RANK + 1):
        raise InvalidModel(f"{file.path} has the unknown pooling type {pooling}; convert it again")
    # BERT has a table of positions, which cannot be stretched.
    if file.architecture == "bert" and (setup.options.rope_scaling or setup.options.rope_freq_base):
        raise InvalidSettings(f"{file.path} does not use RoPE; leave out the rope options")
    context = weights.limits.context
    batch_tokens = min(settings.batch_tokens, settings.cache_tokens or settings.batch_tokens)
    packed = batch_tokens if weights.gpus else min(batch_tokens, _CPU_BATCH_TOKENS)
    if weights.rope_factors:  # so that a passage that takes the long factors runs alone
        packed = min(packed, weights.rope_factors.short_tokens)
    causal = file.metadata.get(f"{file.architecture}.attention.causal") is not False
    sequences = min(settings.sequences, packed)
    # llama.cpp tries out a pass of equal sequences, and aborts if they do not fill it exactly.
    tokens, batch_tokens = (
        ceil(count / sequences) * sequences for count in (max(context, packed), batch_tokens)
    )
    # A model that looks only backwards, and keeps its last token, can read in several passes.
    pass_tokens = min(batch_tokens, tokens) if causal and pooling in (_LAST, _RANK) else tokens
    limits = Limits(
        context=context,
        cache_tokens=tokens,
        sequences=sequences,
        batch_tokens=packed,
    )
    return Plan(limits, pass_tokens, pooling)
