"""Adds image input to any of the text backends."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from booster_core import Backend, CacheFull, InvalidModel, Logits, Media, Span

from .._backend import CheckpointingBackend, LlamaBackend
from .encoder import Pixels
from .positions import ChunkExtent, PositionMap, split_saved_state
from .preprocessing import ImagePreprocessor


class VisionBackend(Backend):
    """Wraps a text backend, encoding images and translating token counts into its positions."""

    def __init__(self, text: LlamaBackend, images: ImagePreprocessor) -> None:
        self._text = text
        self._images = images
        self._maps: defaultdict[int, PositionMap] = defaultdict(PositionMap)
        self.limits = text.limits
        self.vocabulary = text.vocabulary
        self.device = text.device
        self.on_gpu = text.on_gpu
        self.state_format = text.state_format
        self.saves_parts = text.saves_parts
        if isinstance(text, CheckpointingBackend):
            self.checkpoint = text.checkpoint  # the core looks for this method
        self._can_rewind = text.can_rewind
        if not images.encoder.causal and not self._can_rewind:
            raise InvalidModel(
                "this model's images need a forward pass of their own, which its cache cannot "
                "take back; run it without the projector"
            )

    def read_image(self, pixels: Pixels) -> Sequence[int | Media]:
        return self._images.preprocess(pixels)

    def forward(self, spans: Sequence[Span]) -> Logits:
        texts = [self._at_position(span) for span in spans if not span.media]
        span = next((span for span in spans if span.media), None)
        if span is None:
            return self._text.forward(texts)
        media = span.media
        assert media
        position = self._maps[span.seq].next_position(span.start)
        image = self._images.encoder.encode(media, position)
        image_span = replace(span, start=position, media=replace(media, content=image))
        logits = self._forward_with_image(texts, image_span)
        media.content.embeddings = None
        cached_positions = int(image.positions[:, 0].max()) + 1 - position
        extent = ChunkExtent(span.start, media.cells, media.content.positions, cached_positions)
        self._maps[span.seq] = self._maps[span.seq].with_chunks(extent)
        return logits

    def reusable(self, seq: int, n: int) -> int:
        positions = self._maps[seq]
        wanted = positions.cache_length(n)
        kept = self._text.reusable(seq, wanted)
        # A loaded part may end inside a chunk, and the next part must continue from there.
        return n if self.saves_parts and kept == wanted else positions.token_count(kept)

    def truncate(self, seq: int, n: int) -> None:
        positions = self._maps.pop(seq, PositionMap())  # CacheFull leaves the sequence empty
        self._text.truncate(seq, positions.cache_length(n))
        self._maps[seq] = positions.between(0, n)

    def fork(self, source: int, target: int, n: int) -> None:
        self._text.fork(source, target, self._maps[source].cache_length(n))
        self._maps[target] = self._maps[source].between(0, n)

    def save(self, seq: int, start: int, end: int) -> memoryview:
        positions = self._maps[seq]
        tail = positions.between(start, end).pack()
        cache_start, cache_end = positions.cache_length(start), positions.cache_length(end)
        if cache_start == cache_end:
            return memoryview(bytearray(tail))
        return self._text.save(seq, cache_start, cache_end, tail)

    def state_bytes(self, seq: int) -> int:
        return self._text.state_bytes(seq)

    def load(self, seq: int, start: int, state: memoryview) -> None:
        cache_state, chunks = split_saved_state(state)
        positions = self._maps[seq].with_chunks(*chunks)
        if cache_state:
            self._text.load(seq, positions.cache_length(start), cache_state)
        self._maps[seq] = positions

    def _at_position(self, span: Span) -> Span:
        positions = self._maps[span.seq]
        if not positions.chunks:
            return span
        return replace(span, start=positions.next_position(span.start))

    def _forward_with_image(self, texts: list[Span], image: Span) -> Logits:
        # Not every model can mix text and image tokens in a forward pass, so each gets its own.
        # A model that cannot rewind must mix them, as it could not undo the first of two passes.
        if not texts or not self._can_rewind:
            return self._text.forward([*texts, image])
        logits = self._text.forward(texts).copy()
        try:
            self._text.forward([image])
        except CacheFull:
            for span in texts:
                self._text.truncate(span.seq, span.start)
            raise
        return logits
