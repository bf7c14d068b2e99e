"""The backend runs one sequence on the CPU. All else that a server needs comes from the core."""

from collections.abc import Sequence
from ctypes import c_int
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from booster_core import Backend, BackendSetup, Costs, InvalidModel, InvalidSettings, Logits, Span

from ._llama import check_llama
from ._vocabulary import read_vocabulary

_BATCH_TOKENS = 16  # the library's scratch buffer is small, and it crashes when that runs out


class Options(BaseModel):
    """The backend's options, which `-o` sets."""

    variant: Literal["avx2", "avx", "basic"] | None = None
    """Which of the library's builds to load. By default the best that this CPU runs."""


def costs(setup: BackendSetup) -> Costs:
    """What the memory estimate needs to know. Raises for a model or setting that cannot run."""
    settings, architecture = setup.settings, setup.file.architecture
    if settings.adapters or settings.projector or any(settings.gpus or ()):
        raise InvalidSettings("ctransformers takes no adapters, projector or gpus; omit them")
    if architecture == "llama":
        check_llama(setup.file, [Path(settings.model).name, settings.name or ""])
    kv_bytes = 4 if architecture in ("gpt2", "starcoder") else 2  # a KV cache in fp32 or in fp16
    return Costs(key_bytes=kv_bytes, value_bytes=kv_bytes, pages_weights=architecture == "llama")


class CTransformers(Backend):
    """A legacy GGML model, run through the C functions of ctransformers."""

    def __init__(self, setup: BackendSetup) -> None:
        from ctransformers import LLM, Config  # type: ignore[import-untyped]

        file = setup.file
        limits = setup.plan_cache()
        self.limits = replace(limits, cache_tokens=limits.context, sequences=1)
        self.vocabulary = read_vocabulary(file)
        self._threads = setup.threads
        config = Config(context_length=limits.context)
        try:
            self._llm = LLM(
                str(file.path), file.architecture, config=config, lib=setup.options.variant
            )
        except OSError as error:
            raise InvalidSettings(
                f"ctransformers has no build for this machine ({error}); run: pip install "
                "--force-reinstall --no-deps --no-binary :all: ctransformers==0.2.27"
            ) from None
        except RuntimeError:
            raise InvalidModel(f"ctransformers cannot load {file.path}; see its log") from None
        # The library sizes its scratch buffer by its first call, so make the costliest one first.
        self._run([0], limits.context - 1)

    def forward(self, spans: Sequence[Span]) -> Logits:
        (span,) = spans
        rows = np.empty((span.logits, len(self.vocabulary.pieces)), np.float32)
        done = 0
        # The library keeps only the last token's logits, so each row takes a call of its own.
        for row, end in enumerate(range(len(span.tokens) - span.logits, len(span.tokens))):
            self._run(span.tokens[done : end + 1], span.start + done)
            logits = self._llm.ctransformers_llm_logits_data()
            rows[row] = np.ctypeslib.as_array(logits, rows.shape[1:])
            done = end + 1
        self._run(span.tokens[done:], span.start + done)
        return rows

    def truncate(self, seq: int, n: int) -> None:
        """Nothing to do: each call is told its position, and overwrites the KV cache from there."""

    def reusable(self, seq: int, n: int) -> int:
        return n

    def _run(self, tokens: Sequence[int], start: int) -> None:
        # Past its context the library would silently write over the last tokens.
        assert start + len(tokens) <= self.limits.context
        ids = (c_int * len(tokens))(*tokens)
        if not self._llm.ctransformers_llm_batch_eval(
            ids, len(ids), start, _BATCH_TOKENS, self._threads
        ):
            raise MemoryError("ctransformers could not allocate its working memory")
