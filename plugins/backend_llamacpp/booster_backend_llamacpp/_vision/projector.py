"""A projector in mtmd: how it divides a picture, and what it makes of each piece."""

import ctypes
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from llama_cpp import mtmd_cpp
from numpy.typing import NDArray

from booster_core import BackendSetup, BoosterError, InvalidModel, InvalidRequest, Media

from .._corrected import corrected_projector
from .._media_batch import Cells
from .._native import llama, log_callback, take_error
from .._weights import FLASH_ATTENTION, Weights

mtmd: Any = mtmd_cpp
mtmd.mtmd_log_set(log_callback, None)

Pixels = NDArray[np.uint8]
_PREPARED_PICTURES = 2  # each is several times its pixels' size


@dataclass(eq=False)
class Piece:
    """The `content` of the Media that this backend gives out."""

    pixels: Pixels
    index: int
    """Among the chunks that mtmd divides the pixels into."""
    positions: int
    """How far it moves the position. With M-RoPE that is less than its cells."""
    rows: NDArray[np.float32] | None = None
    """Kept from one try to the next while the cache is full."""


class Projector:
    def __init__(
        self, path: Path, setup: BackendSetup, weights: Weights, most_tokens: int = -1
    ) -> None:
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = bool(weights.gpus)
        params.device = weights.gpus[0].handle if weights.gpus else None
        params.n_threads = setup.threads
        params.print_timings = params.warmup = False
        params.flash_attn_type = FLASH_ATTENTION[setup.options.flash_attention]
        params.image_max_tokens = most_tokens
        take_error()
        assert setup.projector_file
        with corrected_projector(setup.projector_file) as corrected:
            self._handle = mtmd.mtmd_init_from_file(os.fsencode(corrected), weights.model, params)
        if not self._handle:
            raise misfit(path, setup, take_error().splitlines()[0].removeprefix("error: "))
        if not mtmd.mtmd_support_vision(self._handle):
            raise misfit(path, setup, "it is not for images")
        self._width = llama.llama_model_n_embd_inp(weights.model)
        self._prepared: list[tuple[Pixels, Any]] = []  # the latest last
        self.causal = not mtmd.mtmd_decode_use_non_causal(self._handle, None)
        self.has_grid_positions: bool = mtmd.mtmd_decode_use_mrope(self._handle)
        stat = path.stat()
        self.identity = f"{path.resolve()} {stat.st_size} {stat.st_mtime_ns}"

    def divide(self, pixels: Pixels) -> list[int | Media]:
        """Thread-safe, and quick: it goes by the picture's size alone."""
        items: list[int | Media] = []
        chunks = self._tokenize(pixels, size_only=True)
        for index in range(mtmd.mtmd_input_chunks_size(chunks)):
            chunk = mtmd.mtmd_input_chunks_get(chunks, index)
            count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                ids = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(ctypes.c_size_t()))
                items += ids[:count]
            else:
                piece = Piece(pixels, index, mtmd.mtmd_input_chunk_get_n_pos(chunk))
                items.append(Media(cells=count, content=piece))
        mtmd.mtmd_input_chunks_free(chunks)
        return items

    def compute(self, media: Media, position: int) -> Cells:
        piece: Piece = media.content
        chunk = mtmd.mtmd_input_chunks_get(self._prepare(piece.pixels), piece.index)
        if not chunk or mtmd.mtmd_input_chunk_get_n_tokens(chunk) != media.cells:
            raise BoosterError("this projector divides an image by more than its size")
        if piece.rows is None:
            if mtmd.mtmd_encode_chunk(self._handle, chunk):
                raise BoosterError(f"the projector failed: {take_error()}")
            output = mtmd.mtmd_get_output_embd(self._handle)
            piece.rows = np.ctypeslib.as_array(output, (media.cells, self._width)).copy()
        image = mtmd.mtmd_input_chunk_get_tokens_image(chunk)
        places = (
            mtmd.mtmd_image_tokens_get_decoder_pos(image, position, cell)
            for cell in range(media.cells)
        )
        positions = np.array([(at.t, at.y, at.x, at.z) for at in places], np.int32)
        return Cells(piece.rows, positions, self.causal)

    def _prepare(self, pixels: Pixels) -> Any:
        """The scaled and normalized pieces of a picture."""
        found = next((entry for entry in self._prepared if entry[0] is pixels), None)
        self._prepared = [entry for entry in self._prepared if entry is not found]
        if len(self._prepared) == _PREPARED_PICTURES:
            mtmd.mtmd_input_chunks_free(self._prepared.pop(0)[1])
        self._prepared.append(found or (pixels, self._tokenize(pixels, size_only=False)))
        return self._prepared[-1][1]

    def _tokenize(self, pixels: Pixels, *, size_only: bool) -> Any:
        height, width, _ = pixels.shape
        whole = None if size_only else np.ascontiguousarray(pixels)
        data = None if whole is None else whole.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        bitmaps = (ctypes.c_void_p * 1)(mtmd.mtmd_bitmap_init(width, height, data))
        marker = mtmd.mtmd_default_marker()
        text = mtmd.mtmd_input_text(marker, len(marker), False, True)
        chunks = mtmd.mtmd_input_chunks_init()
        status = mtmd.mtmd_tokenize(self._handle, chunks, ctypes.byref(text), bitmaps, 1)
        mtmd.mtmd_bitmap_free(bitmaps[0])
        if status:
            mtmd.mtmd_input_chunks_free(chunks)
            raise InvalidRequest(
                f"this model cannot take an image of {width}x{height}: {take_error()}"
            )
        return chunks


def misfit(path: Path, setup: BackendSetup, cause: str) -> InvalidModel:
    return InvalidModel(
        f"{path} is not a projector for {setup.file.path}: {cause}; use the one that was published "
        "with the model"
    )
