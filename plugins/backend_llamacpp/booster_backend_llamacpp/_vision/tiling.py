"""Cuts a picture into tiles as the processor of Idefics3 and SmolVLM does.

mtmd does so too, but always at the largest size: 17 tiles for an icon.
"""

from dataclasses import dataclass
from math import ceil
from pathlib import Path

from PIL import Image

from .._header import NativeHeader

BOUNDARY = "<fake_token_around_image>"


@dataclass(frozen=True)
class Tiling:
    tile: int
    """The side of a tile, in pixels."""
    most_tiles: int
    """Along the longer side of a picture."""

    def cut(self, image: Image.Image, tiles: int) -> list[str | Image.Image]:
        """Markers and tiles, with `tiles` along the longer side. The last is the whole picture."""
        side, longest = self.tile, tiles * self.tile
        scaled = [max(longest * length // max(image.size), 1) for length in image.size]
        image = _resize(image, *(length + length % 2 for length in scaled))
        items: list[str | Image.Image] = []
        text = ""
        if tiles > 1:
            columns, rows = (ceil(length / side) for length in image.size)
            image = _resize(image, columns * side, rows * side)
            for y in range(rows):
                for x in range(columns):
                    items.append(f"{text}{BOUNDARY}<row_{y + 1}_col_{x + 1}>")
                    items.append(image.crop((x * side, y * side, (x + 1) * side, (y + 1) * side)))
                    text = ""
                text = "\n"
            text += "\n"
        return [*items, f"{text}{BOUNDARY}<global-img>", _resize(image, side, side), BOUNDARY]


def read_tiling(path: Path) -> Tiling | None:
    """None for a projector of another kind."""
    with NativeHeader(path) as header:
        kind, tile = header.text("clip.projector_type"), header.number("clip.vision.image_size")
        longest = header.number("clip.vision.preproc_image_size")
    # Older files do not give the longest side. The processor's own default is four tiles.
    return Tiling(tile, longest // tile or 4) if kind == b"idefics3" and tile else None


def _resize(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.LANCZOS)
