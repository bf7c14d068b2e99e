"""Resizes an image to fit the token limits, and splits it into marker tokens and image chunks."""

from collections.abc import Iterator
from math import ceil

import numpy as np
from PIL import Image

from booster_core import BackendSetup, InvalidRequest, InvalidSettings, Media, ModelFile, Vocabulary

from .._weights import Weights
from .encoder import Pixels, VisionEncoder, wrong_projector

_MAX_PIXELS = 2048 * 2048  # a request keeps its pixels until it ends, at three bytes each
# mtmd aborts when it scales a side down to nothing.
_MAX_ASPECT_RATIO = 200
_MIN_SIDE_PIXELS = 16
_TILE_MARKER = "<fake_token_around_image>"


class ImagePreprocessor:
    """Shrinks an image until it fits, and leaves the split into chunks to mtmd."""

    def __init__(self, setup: BackendSetup, encoder: VisionEncoder) -> None:
        self.encoder = encoder
        self._options = setup.options
        self.ubatch_tokens = 0
        """The micro-batch that a chunk needs if its attention is not causal, and otherwise 0."""
        if not encoder.causal:
            tokens = max(map(_token_count, encoder.split(_blank(2048, 2048))))
            self.ubatch_tokens = ceil(tokens / 256) * 256  # other shapes may take a few more

    def preprocess(self, pixels: Pixels) -> list[int | Media]:
        height, width, _ = pixels.shape
        if not 0 < max(width, height) <= _MAX_ASPECT_RATIO * min(width, height):
            raise InvalidRequest(
                f"an image of {width}x{height} is too narrow; its sides may differ "
                f"{_MAX_ASPECT_RATIO} times at most"
            )
        items = self._resize_and_split(pixels)
        if not self._fits(items):
            raise InvalidRequest(
                f"an image of {width}x{height} takes at least {sum(map(_token_count, items))} "
                "tokens of this model; crop it, or raise max_image_tokens"
            )
        return items

    def _resize_and_split(self, pixels: Pixels) -> list[int | Media]:
        """Split the image at the largest size that fits, or else at the smallest."""
        height, width, _ = pixels.shape
        scale = min((_MAX_PIXELS / (width * height)) ** 0.5, 1)
        min_scale = _MIN_SIDE_PIXELS / min(width, height)
        while True:
            scale = max(scale, min_scale)
            size = round(width * scale), round(height * scale)
            if scale == min_scale or self._fits(self.encoder.split(_blank(*size))):
                break
            scale *= 0.95
        if size != (width, height):
            pixels = np.asarray(_resize(Image.fromarray(pixels), *size))
        return self.encoder.split(pixels)

    def _fits(self, items: list[int | Media]) -> bool:
        counts = [_token_count(item) for item in items]
        if not self.encoder.causal and max(counts) > self.ubatch_tokens:
            return False
        limit = self._options.max_image_tokens
        return limit is None or sum(counts) <= limit


class TilingPreprocessor(ImagePreprocessor):
    """Cuts an image into tiles as the processor of Idefics3 and SmolVLM does.

    mtmd can do so too, but always at the largest size, which makes 17 tiles of an icon.
    """

    def __init__(self, setup: BackendSetup, weights: Weights, vocabulary: Vocabulary) -> None:
        # The smallest token limit keeps mtmd from enlarging a tile to cut it again.
        super().__init__(setup, VisionEncoder(setup, weights, max_tokens=1))
        assert setup.projector_file
        self._vocabulary = vocabulary
        self._tile_pixels = _vision_size(setup.projector_file, "image_size")
        max_side_pixels = _vision_size(setup.projector_file, "preproc_image_size")
        # Older files do not give the longest side. The original processor's default is four tiles.
        self._max_tiles = max_side_pixels // self._tile_pixels or 4

    def _resize_and_split(self, pixels: Pixels) -> list[int | Media]:
        image = Image.fromarray(pixels)
        max_tiles = self._max_tiles
        if not self._options.enlarge_images:
            max_tiles = min(max_tiles, ceil(max(image.size) / self._tile_pixels))
        for tiles in range(max_tiles, 0, -1):
            items = list(self._split(image, tiles))
            if self._fits(items):
                break
        return items

    def _split(self, image: Image.Image, tiles: int) -> Iterator[int | Media]:
        """Cut `tiles` tiles along the longer side, and end with a thumbnail of the whole image."""
        side = self._tile_pixels
        encode = self._vocabulary.encode
        scaled = [max(tiles * side * length // max(image.size), 1) for length in image.size]
        image = _resize(image, *(length + length % 2 for length in scaled))
        if tiles > 1:
            columns, rows = (ceil(length / side) for length in image.size)
            image = _resize(image, columns * side, rows * side)
            for y in range(rows):
                for x in range(columns):
                    newline = "\n" if y > 0 and x == 0 else ""
                    yield from encode(f"{newline}{_TILE_MARKER}<row_{y + 1}_col_{x + 1}>")
                    box = (x * side, y * side, (x + 1) * side, (y + 1) * side)
                    yield self._chunk(image.crop(box))
        blank_line = "\n\n" if tiles > 1 else ""
        yield from encode(f"{blank_line}{_TILE_MARKER}<global-img>")
        yield self._chunk(_resize(image, side, side))
        yield from encode(_TILE_MARKER)

    def _chunk(self, tile: Image.Image) -> Media:
        """mtmd's last chunk shows the whole of what it was given."""
        items = self.encoder.split(np.asarray(tile))
        return [item for item in items if isinstance(item, Media)][-1]


def load_vision(setup: BackendSetup, weights: Weights, vocabulary: Vocabulary) -> ImagePreprocessor:
    """Load the projector file, and check that it belongs to the model."""
    file = setup.projector_file
    assert file
    is_idefics3 = file.metadata.get("clip.projector_type") == "idefics3"
    uses_tiles = is_idefics3 and _vision_size(file, "image_size") > 0
    if uses_tiles:
        images: ImagePreprocessor = TilingPreprocessor(setup, weights, vocabulary)
    else:
        images = ImagePreprocessor(setup, VisionEncoder(setup, weights))
    try:
        smallest = images.preprocess(_blank(_MIN_SIDE_PIXELS, _MIN_SIDE_PIXELS))
    except InvalidRequest as error:
        raise InvalidSettings(f"no image can be read: even {error}") from None
    has_unknown_marker = any(isinstance(item, int) and item < 0 for item in smallest)
    if has_unknown_marker or (uses_tiles and _TILE_MARKER.encode() not in vocabulary.pieces):
        raise wrong_projector(setup, "the model lacks the tokens that mark its images")
    return images


def _vision_size(file: ModelFile, key: str) -> int:
    """A size from the projector's header, or 0 if it has no valid one."""
    value = file.metadata.get(f"clip.vision.{key}")
    return value if isinstance(value, int) and value > 0 else 0


def _token_count(item: int | Media) -> int:
    return item.cells if isinstance(item, Media) else 1


def _resize(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _blank(width: int, height: int) -> Pixels:
    """A black image that takes no memory."""
    return np.broadcast_to(np.uint8(0), (height, width, 3))
