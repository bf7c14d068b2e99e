"""Chooses a model's context and cache size from its settings and the memory at hand."""

from ._contracts.settings import ModelSettings
from ._errors import InvalidSettings

# A cache is resident memory from the start, so a roomy machine does not get an endless one.
_ROOMY_TOKENS = 32768
_CONTEXTS_AT_ONCE = 8
_LEAST_TOKENS = 256


def plan_cache(
    settings: ModelSettings, trained_context: int, token_bytes: int, free_bytes: int, least: int = 0
) -> tuple[int, int]:
    """The longest sequence and the cache size, in tokens."""
    check_context(settings.context or 0, trained_context)
    fitting = free_bytes // max(token_bytes, 1)
    needed = settings.cache_tokens or settings.context or min(_LEAST_TOKENS, trained_context)
    needed = max(needed, least)
    if needed > fitting:
        raise InvalidSettings(
            f"a cache of {needed} tokens takes {needed * token_bytes / 1e9:.1f} GB, but only "
            f"{free_bytes / 1e9:.1f} GB is free, enough for {fitting} tokens; lower context and "
            "cache_tokens, quantize the cache (llamacpp), or use a smaller model"
        )
    cache_tokens = settings.cache_tokens
    if cache_tokens is None:
        if settings.context:
            wanted = settings.context * _CONTEXTS_AT_ONCE
        else:
            at_once = min(settings.sequences, _CONTEXTS_AT_ONCE)
            wanted = min(trained_context * at_once, _ROOMY_TOKENS)
        cache_tokens = max(needed, min(wanted, fitting // 2 // _LEAST_TOKENS * _LEAST_TOKENS))
    return min(trained_context, cache_tokens), cache_tokens


def check_context(context: int, trained_context: int) -> None:
    if context > trained_context:
        raise InvalidSettings(
            f"a context of {context} tokens is more than the {trained_context} that this "
            "model was trained on; lower it, or stretch the model with llamacpp's RoPE options"
        )
