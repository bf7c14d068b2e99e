"""Chooses a model's context and cache size from its settings and the memory at hand."""

from .._contracts.settings import ModelSettings
from .._errors import InvalidSettings

# A cache is resident memory from the start, so a roomy machine does not get an endless one.
_ROOMY_TOKENS = 32768
_CONTEXTS_AT_ONCE = 8
_LEAST_TOKENS = 256
_USEFUL_TOKENS = 4096


def least_tokens(settings: ModelSettings, longest: int) -> int:
    """The smallest cache with which a model loads."""
    return settings.cache_tokens or settings.context or min(_LEAST_TOKENS, longest)


def useful_tokens(settings: ModelSettings, longest: int) -> int:
    """The smallest cache that is worth unloading a model, or leaving a layer to the CPU, for."""
    return settings.cache_tokens or settings.context or min(_USEFUL_TOKENS, longest)


def size_cache(settings: ModelSettings, longest: int, in_half: int, least: int) -> int:
    """In tokens, where half of the memory holds `in_half`. Only `least` may take more."""
    if settings.cache_tokens:
        return settings.cache_tokens
    if settings.context:
        wanted = settings.context * _CONTEXTS_AT_ONCE
    else:
        wanted = min(longest * min(settings.sequences, _CONTEXTS_AT_ONCE), _ROOMY_TOKENS)
    return max(least, min(wanted, in_half // _LEAST_TOKENS * _LEAST_TOKENS))


def check_context(context: int, trained_context: int) -> None:
    if context > trained_context:
        raise InvalidSettings(
            f"a context of {context} tokens is more than the {trained_context} that this "
            "model was trained on; lower it, or stretch the model with llamacpp's RoPE options"
        )
