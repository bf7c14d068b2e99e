"""The Encoder contract: one pooled vector, or one score, for each passage of a batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from booster_core import Encoder, Limits, Passage, Span, Vocabulary

from ._architectures.bert import Pooling
from ._device.model import DeviceModel
from ._plan.batch import Batch
from ._plan.pools import pages_for
from ._tokenizer.encoders import Framing


class OpenCLEncoder(Encoder):
    """Encodes each batch in one pass. It keeps nothing, so every batch starts at page 0."""

    def __init__(
        self,
        model: DeviceModel,
        limits: Limits,
        vocabulary: Vocabulary,
        framing: Framing,
        pooling: Pooling,
    ) -> None:
        self.limits, self.vocabulary, self.dimensions = limits, vocabulary, pooling.dimensions
        self.device, self.on_gpu = model.device, model.on_gpu
        self._model, self._framing, self._pooling = model, framing, pooling

    def frame(self, text: Sequence[int], document: Sequence[int] | None = None) -> Passage:
        return self._framing.frame(text, document)

    def encode(self, passages: Sequence[Passage]) -> NDArray[np.float32]:
        self._check(passages)
        spans, pages, first_segments = [], [], []
        page = 0
        for seq, passage in enumerate(passages):
            length = len(passage.tokens)
            spans.append(Span(seq=seq, start=0, tokens=passage.tokens, logits=length))
            pages.append((range(page, page + pages_for(length)), ()))
            first_segments.append(passage.first_segment if self._framing.has_segments else length)
            page += pages_for(length)
        rows = self._model.run(Batch(spans, pages, first_segments))
        ends = np.cumsum([span.logits for span in spans])
        return np.array([self._pooling.pool(own) for own in np.split(rows, ends[:-1])], np.float32)

    def _check(self, passages: Sequence[Passage]) -> None:
        """The kernels check no bounds, so a bad passage would corrupt memory."""
        limits = self.limits
        lengths = [len(passage.tokens) for passage in passages]
        fits = 0 < len(passages) <= limits.sequences and sum(lengths) <= self._model.plan.max_rows
        if not (fits and min(lengths) > 0 and max(lengths) <= limits.context):
            raise ValueError(f"passages of {lengths} tokens are beyond {limits}")
        size = len(self.vocabulary.pieces)
        if any(min(passage.tokens) < 0 or max(passage.tokens) >= size for passage in passages):
            raise ValueError(f"token ids must be from 0 to {size - 1}")
