"""One sequence on the CPU. Everything else that a server needs comes from the core."""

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

_STEP_TOKENS = 16  # the library's working memory is small, and it crashes when that runs out


class Options(BaseModel):
    variant: Literal["avx2", "avx", "basic"] | None = None
    """Which of the library's builds to load. By default the best that this CPU runs."""


def costs(setup: BackendSetup) -> Costs:
    """Declines what it cannot run."""
    file, settings, kind = setup.file, setup.settings, setup.file.architecture
    if settings.adapters or settings.projector or any(settings.gpus or ()):
        raise InvalidSettings("ctransformers takes no adapters, projector or gpus; omit them")
    if kind == "llama":
        check_llama(file, [Path(settings.model).name, settings.name or ""])
    size = 4 if kind in ("gpt2", "starcoder") else 2
    return Costs(key_bytes=size, value_bytes=size, pages_weights=kind == "llama")


class CTransformers(Backend):
    def __init__(self, setup: BackendSetup) -> None:
        from ctransformers import LLM, Config  # type: ignore[import-untyped]

        file, limits = setup.file, setup.plan_cache()
        self.limits = replace(limits, cache_tokens=limits.context, sequences=1)
        self.vocabulary, self._threads = read_vocabulary(file), setup.threads
        config = Config(context_length=limits.context)
        try:
            self._llm = LLM(
                str(file.path), file.architecture, config=config, lib=setup.options.variant
            )
        except OSError as error:
            advice = (
                "pip install --force-reinstall --no-deps --no-binary :all: ctransformers==0.2.27"
            )
            raise InvalidSettings(
                f"ctransformers has no build for this machine ({error}); run: {advice}"
            ) from None
        except RuntimeError:
            raise InvalidModel(f"ctransformers cannot load {file.path}; see its log") from None
        # The library sizes its working memory by the first token, so let that be the dearest.
        self._run([0], limits.context - 1)

    def forward(self, spans: Sequence[Span]) -> Logits:
        (span,) = spans
        rows = np.empty((span.logits, len(self.vocabulary.pieces)), np.float32)
        done = 0
        # It keeps only the last token's logits, so each row ends a run.
        for row, end in enumerate(range(len(span.tokens) - span.logits, len(span.tokens))):
            self._run(span.tokens[done : end + 1], span.start + done)
            rows[row] = np.ctypeslib.as_array(
                self._llm.ctransformers_llm_logits_data(), rows.shape[1:]
            )
            done = end + 1
        self._run(span.tokens[done:], span.start + done)
        return rows

    def truncate(self, seq: int, n: int) -> None:
        """Nothing to do: each run is told where it starts, and writes over what follows."""

    def reusable(self, seq: int, n: int) -> int:
        return n

    def _run(self, tokens: Sequence[int], start: int) -> None:
        # Past its context the library would silently write over the last tokens.
        assert start + len(tokens) <= self.limits.context
        ids = (c_int * len(tokens))(*tokens)
        if not self._llm.ctransformers_llm_batch_eval(
            ids, len(ids), start, _STEP_TOKENS, self._threads
        ):
            raise MemoryError("ctransformers could not allocate its working memory")
