"""Runs the vision encoder of a projector file (`mmproj`) with mtmd."""

import ctypes
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from llama_cpp import mtmd_cpp
from numpy.typing import NDArray

from booster_core import BackendSetup, BoosterError, InvalidModel, InvalidRequest, Media

from .._context import ImageTokens
from .._corrected import corrected_projector
from .._native import llama, log_callback, take_error
from .._weights import FLASH_ATTENTION_MODES, Weights

mtmd: Any = mtmd_cpp
mtmd.mtmd_log_set(log_callback, None)

Pixels = NDArray[np.uint8]
_MAX_PREPARED_IMAGES = 2  # each takes several times the memory of its pixels


@dataclass(eq=False)
class ImageChunk:
    """A part of an image that is encoded as a whole. It is this backend's `Media.content`."""

    pixels: Pixels
    index: int
    """Which of the chunks that mtmd splits `pixels` into."""
    positions: int
    """How far the chunk advances the position. With M-RoPE that is less than its tokens."""
    embeddings: NDArray[np.float32] | None = None
    """The encoder's output, which is kept for the next try while the KV cache is full."""


class VisionEncoder:
    """An `mtmd_context`: it splits an image into chunks, and encodes each into image tokens."""

    def __init__(self, setup: BackendSetup, weights: Weights, max_tokens: int = -1) -> None:
        file = setup.projector_file
        assert file
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = weights.on_gpu
        params.device = weights.gpus[0].handle if weights.on_gpu else None
        params.n_threads = setup.threads
        params.print_timings = params.warmup = False
        params.flash_attn_type = FLASH_ATTENTION_MODES[setup.options.flash_attention]
        params.image_max_tokens = max_tokens
        take_error()
        with corrected_projector(file) as path:
            self._handle = mtmd.mtmd_init_from_file(os.fsencode(path), weights.model, params)
        if not self._handle:
            raise wrong_projector(setup, take_error().splitlines()[0].removeprefix("error: "))
        if not mtmd.mtmd_support_vision(self._handle):
            raise wrong_projector(setup, "it is not for images")
        self._width = llama.llama_model_n_embd_inp(weights.model)
        self._prepared: list[tuple[Pixels, Any]] = []  # the most recently used comes last
        self.causal = not mtmd.mtmd_decode_use_non_causal(self._handle, None)
        self.uses_mrope: bool = mtmd.mtmd_decode_use_mrope(self._handle)
        stat = file.path.stat()
        self.identity = f"{file.path.resolve()} {stat.st_size} {stat.st_mtime_ns}"

    def split(self, pixels: Pixels) -> list[int | Media]:
        """List an image's marker tokens and chunks, from its size alone. This is thread-safe."""
        items: list[int | Media] = []
        chunks = self._tokenize(pixels, size_only=True)
        for index in range(mtmd.mtmd_input_chunks_size(chunks)):
            chunk = mtmd.mtmd_input_chunks_get(chunks, index)
            count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                ids = mtmd.mtmd_input_chunk_get_tokens_text(chunk, ctypes.byref(ctypes.c_size_t()))
                items += ids[:count]
            else:
                content = ImageChunk(pixels, index, mtmd.mtmd_input_chunk_get_n_pos(chunk))
                items.append(Media(cells=count, content=content))
        mtmd.mtmd_input_chunks_free(chunks)
        return items

    def encode(self, media: Media, position: int) -> ImageTokens:
        """Encode one chunk from `split`, for a sequence whose next position is `position`."""
        content: ImageChunk = media.content
        chunk = mtmd.mtmd_input_chunks_get(self._prepare(content.pixels), content.index)
        if not chunk or mtmd.mtmd_input_chunk_get_n_tokens(chunk) != media.cells:
            raise BoosterError("this projector splits an image by its content, not by its size")
        if content.embeddings is None:
            if mtmd.mtmd_encode_chunk(self._handle, chunk):
                raise BoosterError(f"the projector failed: {take_error()}")
            output = mtmd.mtmd_get_output_embd(self._handle)
            content.embeddings = np.ctypeslib.as_array(output, (media.cells, self._width)).copy()
        image = mtmd.mtmd_input_chunk_get_tokens_image(chunk)
        coordinates = (
            mtmd.mtmd_image_tokens_get_decoder_pos(image, position, token)
            for token in range(media.cells)
        )
        positions = np.array([(c.t, c.y, c.x, c.z) for c in coordinates], np.int32)
        return ImageTokens(content.embeddings, positions, self.causal)

    def _prepare(self, pixels: Pixels) -> Any:
        """Return mtmd's scaled and normalized chunks of an image, from a small LRU cache."""
        for index, (cached_pixels, chunks) in enumerate(self._prepared):
            if cached_pixels is pixels:
                self._prepared.append(self._prepared.pop(index))
                return chunks
        if len(self._prepared) == _MAX_PREPARED_IMAGES:
            _, oldest = self._prepared.pop(0)
            mtmd.mtmd_input_chunks_free(oldest)
        chunks = self._tokenize(pixels, size_only=False)
        self._prepared.append((pixels, chunks))
        return chunks

    def _tokenize(self, pixels: Pixels, *, size_only: bool) -> Any:
        height, width, _ = pixels.shape
        data = None
        if not size_only:
            pixels = np.ascontiguousarray(pixels)
            data = pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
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


def wrong_projector(setup: BackendSetup, cause: str) -> InvalidModel:
    return InvalidModel(
        f"{setup.settings.projector} is not a projector for {setup.file.path}: {cause}; "
        "use the one that was published with the model"
    )
