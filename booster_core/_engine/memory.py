"""Estimates what models take in memory, and how much is left for another."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from .._contracts.settings import ModelSettings
from .._machine import free_memory_bytes
from .._models.model_file import ModelFile

PROCESS_BYTES = 150_000_000
_USEFUL_CONTEXT = 4096


def held_bytes(file: ModelFile, settings: ModelSettings, cache_tokens: int) -> int:
    """With its cache full, at two bytes a value."""

    def count(key: str, default: int = 0) -> int:
        value = file.metadata.get(f"{file.architecture}.{key}", default)
        value = max(value, default=default) if isinstance(value, list) else value
        return max(value, 0) if isinstance(value, int) else default

    heads = count("attention.head_count")
    head = count("embedding_length") // max(heads, 1)
    values = count("attention.key_length", head) + count("attention.value_length", head)
    token_bytes = 2 * count("block_count") * count("attention.head_count_kv", heads) * values
    working = 50_000_000 + file.size_bytes // 20
    extras = (*settings.adapters, *filter(None, [settings.projector]))
    working += sum(path.stat().st_size for path in extras if path.exists())
    return PROCESS_BYTES + working + file.size_bytes + cache_tokens * token_bytes


def useful_tokens(file: ModelFile, settings: ModelSettings) -> int:
    """The smallest cache that is worth unloading another model for."""
    usual = min(_USEFUL_CONTEXT, file.trained_context or 0)
    return settings.cache_tokens or settings.context or usual


def needed_bytes(file: ModelFile, settings: ModelSettings, context: int) -> int:
    return held_bytes(file, settings, max(useful_tokens(file, settings), context))


def left_bytes(budget_bytes: int | None, workers: Iterable[tuple[int, int]]) -> int:
    """`workers` are each one's process id and what it holds in main memory, by estimate."""
    free, held = free_memory_bytes(), 0
    for pid, estimate in workers:
        held += estimate
        # Mapped weights, and a cache that has not filled yet, look free to the system.
        with suppress(psutil.Error):
            memory = psutil.Process(pid).memory_info()
            free -= max(estimate - (memory.rss - getattr(memory, "shared", 0)), 0)
    return free if budget_bytes is None else min(free, budget_bytes - held)
