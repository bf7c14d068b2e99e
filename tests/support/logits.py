"""Loads backends into the test's own process, and compares what they compute."""

import numpy as np

from booster_core import ModelSettings, Span, load_backend

TOKENS = np.random.default_rng(0).integers(3, 260, 600).tolist()
EXACT = 0.002  # the error allowed between backends: both round the cache to fp16, in their own way


def opencl(path, options=None, **settings):
    settings = {"cache_tokens": 1024, "sequences": 4, "threads": 2} | settings
    return load_backend(
        ModelSettings(model=path, backend="opencl", backend_options=options or {}, **settings)
    )


def llamacpp(path, options=None, **settings):
    # With flash attention it sums values in fp16, which is too coarse to compare with.
    options = options or {"flash_attention": False}
    settings = {"cache_tokens": 1024} | settings
    return load_backend(
        ModelSettings(model=path, backend="llamacpp", backend_options=options, **settings)
    )


def feed(backend, seq, start, tokens, logits=None):
    span = Span(
        seq=seq, start=start, tokens=tokens, logits=len(tokens) if logits is None else logits
    )
    return backend.forward([span]).copy()


def read_through(backend, sizes=(270, 7, 2, 1, 1)):
    """The logits of many rows, of a few and of one, across several pages and two chunks of keys."""
    starts = np.cumsum([0, *sizes]).tolist()
    backend.truncate(0, 0)
    return np.concatenate(
        [feed(backend, 0, at, TOKENS[at : at + n]) for at, n in zip(starts, sizes, strict=False)]
    )


def error(logits, truth):
    """The worst row's root mean square error, as a share of the logits' spread."""
    assert logits.shape == truth.shape
    return np.sqrt(((logits - truth) ** 2).mean(axis=1)).max() / truth.std()
