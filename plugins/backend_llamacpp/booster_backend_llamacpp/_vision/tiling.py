"""Cuts a picture into tiles as the processor of Idefics3 and SmolVLM does.

mtmd does so too, but always at the largest size: 17 tiles for an icon.
"""

import ctypes
import os
from dataclasses import dataclass
from math import ceil
from pathlib import Path

from PIL import Image

from .._native import ggml

BOUNDARY = "<fake_token_around_image>"
_UINT32, _STRING = 4, 8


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
    pointer, index = ctypes.c_void_p, ctypes.c_int64
    opening = ggml("gguf_init_from_file", pointer, ctypes.c_char_p, _HeaderOnly)
    if not (header := opening(os.fsencode(path), _HeaderOnly(no_alloc=True))):
        return None

    def find(key: bytes, kind: int) -> int | None:
        at: int = ggml("gguf_find_key", index, pointer, ctypes.c_char_p)(header, key)
        kind_of = ggml("gguf_get_kv_type", ctypes.c_int, pointer, index)
        return at if at >= 0 and kind_of(header, at) == kind else None

    def number(key: bytes) -> int:
        at = find(key, _UINT32)
        read = ggml("gguf_get_val_u32", ctypes.c_uint32, pointer, index)
        return 0 if at is None else read(header, at)

    at = find(b"clip.projector_type", _STRING)
    kind = at is not None and ggml("gguf_get_val_str", ctypes.c_char_p, pointer, index)(header, at)
    tile, longest = number(b"clip.vision.image_size"), number(b"clip.vision.preproc_image_size")
    ggml("gguf_free", None, pointer)(header)
    # Older files do not give the longest side. The processor's own default is four tiles.
    return Tiling(tile, longest // tile or 4) if kind == b"idefics3" and tile else None


class _HeaderOnly(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def _resize(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.LANCZOS)
