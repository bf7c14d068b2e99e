"""Adds images to any of the backends, which go on counting positions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from booster_core import Backend, CacheFull, InvalidModel, Logits, Media, Span

from .._backend import LlamaBackend
from .._checkpointing import CheckpointingBackend
from .layout import Layout, Mark, unpack
from .projector import Pixels
from .reader import ImageReader


class SeeingBackend(Backend):
    def __init__(self, text: LlamaBackend, images: ImageReader) -> None:
        self._text, self._images = text, images
        self._layouts: defaultdict[int, Layout] = defaultdict(Layout)
        self.limits, self.vocabulary = text.limits, text.vocabulary
        self.device, self.on_gpu = text.device, text.on_gpu
        self.state_format, self.saves_parts = text.state_format, text.saves_parts
        if not (images.projector.causal or self.limits.draft_tokens):
            raise InvalidModel(
                "this model's images need a pass of their own, which its cache cannot take back; "
                "run it without the projector"
            )

    def read_image(self, pixels: Pixels) -> Sequence[int | Media]:
        return self._images.read(pixels)

    def forward(self, spans: Sequence[Span]) -> Logits:
        texts = [self._positioned(span) for span in spans if not span.media]
        span = next((span for span in spans if span.media), None)
        if not (span and span.media):
            return self._text.forward(texts)
        media, position = span.media, self._layouts[span.seq].position(span.start)
        cells = self._images.projector.compute(media, position)
        logits = self._run(
            texts, replace(span, start=position, media=replace(media, content=cells))
        )
        media.content.rows = None
        held = int(cells.positions[:, 0].max()) + 1 - position
        mark = Mark(span.start, media.cells, media.content.positions, held)
        self._layouts[span.seq] = self._layouts[span.seq].joined(mark)
        return logits

    def reusable(self, seq: int, n: int) -> int:
        layout = self._layouts[seq]
        kept = self._text.reusable(seq, layout.held(n))
        # A loaded part may end inside a piece, and the next part must find it as it is.
        return n if self.saves_parts and kept == layout.held(n) else layout.cells(kept)

    def truncate(self, seq: int, n: int) -> None:
        layout = self._layouts.pop(seq, Layout())  # CacheFull leaves the sequence empty
        self._text.truncate(seq, layout.held(n))
        self._layouts[seq] = layout.between(0, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._text.fork(source, target, self._layouts[source].held(n))
        self._layouts[target] = self._layouts[source].between(0, n)

    def save(self, seq: int, start: int, end: int) -> memoryview:
        layout = self._layouts[seq]
        tail = layout.between(start, end).pack()
        if layout.held(start) == layout.held(end):
            return memoryview(bytearray(tail))
        return self._text.save(seq, layout.held(start), layout.held(end), tail)

    def state_bytes(self, seq: int) -> int:
        return self._text.state_bytes(seq)

    def load(self, seq: int, start: int, state: memoryview) -> None:
        own, marks = unpack(state)
        layout = self._layouts[seq].joined(*marks)
        if own:
            self._text.load(seq, layout.held(start), own)
        self._layouts[seq] = layout

    def _positioned(self, span: Span) -> Span:
        layout = self._layouts[span.seq]
        return replace(span, start=layout.position(span.start)) if layout.marks else span

    def _run(self, texts: list[Span], media: Span) -> Logits:
        # Not every model can mix the two in a pass, so only those that cannot rewind are asked to.
        if not (texts and self.limits.draft_tokens):
            return self._text.forward([*texts, media])
        logits = self._text.forward(texts).copy()
        try:
            self._text.forward([media])
        except CacheFull:
            for span in texts:
                self._text.truncate(span.seq, span.start)
            raise
        return logits


class SeeingCheckpointingBackend(SeeingBackend):
    _text: CheckpointingBackend

    def checkpoint(self, seq: int) -> None:
        self._text.checkpoint(seq)
