"""Chooses the size at which a model sees a picture, and lists its tokens and media."""

from math import ceil

import numpy as np
from PIL import Image

from booster_core import BackendSetup, InvalidRequest, InvalidSettings, Media, Vocabulary

from .._options import Options
from .._weights import Weights
from .projector import Pixels, Projector, misfit
from .tiling import BOUNDARY, Tiling, read_tiling

_MOST_PIXELS = 2048 * 2048  # kept for as long as the request, at three bytes each
# mtmd aborts when it scales a side down to nothing.
_MOST_ASPECT = 200
_LEAST_SIDE = 16


class ImageReader:
    """Leaves the division of a picture to the projector."""

    def __init__(self, projector: Projector, options: Options) -> None:
        self.projector = projector
        self._options = options
        self.pass_cells = 0
        """The most cells that must be computed at once. Causal ones never must."""
        if not projector.causal:
            cells = max(map(_cells, projector.divide(_blank(2048, 2048))))
            self.pass_cells = ceil(cells / 256) * 256  # other shapes may round to a few more

    def read(self, pixels: Pixels) -> list[int | Media]:
        height, width, _ = pixels.shape
        if not 0 < max(width, height) <= _MOST_ASPECT * min(width, height):
            raise InvalidRequest(
                f"an image of {width}x{height} is too narrow; its sides may differ "
                f"{_MOST_ASPECT} times at most"
            )
        items = self._read(pixels)
        if not self._fits(items):
            raise InvalidRequest(
                f"an image of {width}x{height} takes at least {sum(map(_cells, items))} tokens of "
                "this model; crop it, or raise max_image_tokens"
            )
        return items

    def _read(self, pixels: Pixels) -> list[int | Media]:
        """At the largest size that fits, or else the smallest."""
        height, width, _ = pixels.shape
        scale = min((_MOST_PIXELS / (width * height)) ** 0.5, 1)
        least = _LEAST_SIDE / min(width, height)
        while True:
            scale = max(scale, least)
            size = round(width * scale), round(height * scale)
            if scale == least or self._fits(self.projector.divide(_blank(*size))):
                break
            scale *= 0.95
        if size != (width, height):
            pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))
        return self.projector.divide(pixels)

    def _fits(self, items: list[int | Media]) -> bool:
        count = sum(map(_cells, items))
        in_one_pass = self.projector.causal or max(map(_cells, items)) <= self.pass_cells
        return in_one_pass and count <= (self._options.max_image_tokens or count)


class TilingReader(ImageReader):
    """Gives the projector one tile at a time."""

    def __init__(
        self, projector: Projector, options: Options, tiling: Tiling, vocabulary: Vocabulary
    ) -> None:
        super().__init__(projector, options)
        self._tiling, self._vocabulary = tiling, vocabulary

    def _read(self, pixels: Pixels) -> list[int | Media]:
        image, tiles = Image.fromarray(pixels), self._tiling.most_tiles
        if not self._options.enlarge_images:
            tiles = min(tiles, ceil(max(image.size) / self._tiling.tile))
        while not self._fits(items := self._cut(image, tiles)) and tiles > 1:
            tiles -= 1
        return items

    def _cut(self, image: Image.Image, tiles: int) -> list[int | Media]:
        items: list[int | Media] = []
        for part in self._tiling.cut(image, tiles):
            if isinstance(part, str):
                items += self._vocabulary.encode(part)
            else:  # the last of mtmd's pieces is the whole of what it was given
                pieces = self.projector.divide(np.asarray(part))
                items.append([piece for piece in pieces if isinstance(piece, Media)][-1])
        return items


def open_reader(setup: BackendSetup, weights: Weights, vocabulary: Vocabulary) -> ImageReader:
    path, options = setup.settings.projector, setup.options
    assert path
    if tiling := read_tiling(path):
        # The smallest limit keeps mtmd from enlarging a tile to cut it again.
        projector = Projector(path, setup, weights, most_tokens=1)
        reader: ImageReader = TilingReader(projector, options, tiling, vocabulary)
    else:
        reader = ImageReader(Projector(path, setup, weights), options)
    try:
        smallest = reader.read(_blank(_LEAST_SIDE, _LEAST_SIDE))
    except InvalidRequest as error:
        raise InvalidSettings(f"no image can be read: even {error}") from None
    unknown = any(isinstance(item, int) and item < 0 for item in smallest)
    if unknown or (tiling and BOUNDARY.encode() not in vocabulary.pieces):
        raise misfit(path, setup, "the model lacks the tokens that mark its images")
    return reader


def _cells(item: int | Media) -> int:
    return item.cells if isinstance(item, Media) else 1


def _blank(width: int, height: int) -> Pixels:
    """It takes no memory."""
    return np.broadcast_to(np.uint8(0), (height, width, 3))
