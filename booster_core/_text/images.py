"""Decodes images, and gives them a place among a prompt's tokens."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._contracts.backend import Media, Seeing
from .._contracts.conversation import Image
from .._contracts.errors import InvalidRequest
from .._contracts.request import GenerateRequest

MAX_PIXELS = 50_000_000
_LONGEST_SIDE = 4096  # no projector sees more
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"RIFF", b"GIF8", b"BM")
_UNKNOWN_FORMAT = "the image is not a PNG, JPEG, WebP, GIF or BMP file"


@dataclass
class Cells:
    """Tokens, among which negative numbers stand in for media.

    Those follow from the image's bytes, so prefixes match only where their images do.
    """

    tokens: list[int] = field(default_factory=list)
    media: dict[int, Media] = field(default_factory=dict)
    """By where each begins."""

    def extend(self, other: "Cells") -> None:
        self.media |= {len(self.tokens) + at: piece for at, piece in other.media.items()}
        self.tokens += other.tokens


class Album:
    """A request's images, each read when it is first needed."""

    def __init__(
        self, request: GenerateRequest, eyes: Seeing | None, *, has_projector: bool
    ) -> None:
        self._eyes = eyes
        self._places = {id(image): where for where, image in _images(request)}
        self._cells: dict[bytes, Cells] = {}
        where = next(iter(self._places.values()), None)
        if where and eyes is None:
            problem = "this model reads only text; use a vision model, or give it its --projector"
            if has_projector:
                problem = "this backend reads only text; use llamacpp: booster install llamacpp"
            raise InvalidRequest(f"{where}: images cannot be used, as {problem}", where)
        check_signatures(request)

    def cells(self, image: Image) -> Cells:
        assert self._eyes
        assert image.data is not None  # the Engine has fetched it
        if image.data not in self._cells:
            self._cells[image.data] = _read_image(self._eyes, image.data, self._places[id(image)])
        return self._cells[image.data]


def has_images(request: GenerateRequest) -> bool:
    return any(message.images for message in request.messages or ())


def check_signatures(request: GenerateRequest) -> None:
    """Refuse what can be refused without a decoder, which may crash and so runs in a worker."""
    for where, image in _images(request):
        with _blaming(where):
            if request.history_tokens or request.return_tokens:
                raise InvalidRequest("an image cannot be kept as tokens")
            if not (image.data or b"").startswith(_SIGNATURES):
                raise InvalidRequest(_UNKNOWN_FORMAT)


def check_images(request: GenerateRequest) -> None:
    """Refuse what can be refused without a projector."""
    check_signatures(request)
    for where, image in _images(request):
        with _blaming(where):
            decode(image.data or b"")


def _images(request: GenerateRequest) -> Iterator[tuple[str, Image]]:
    """Each with the field that holds it."""
    for at, message in enumerate(request.messages or ()):
        for number, image in enumerate(message.images):
            yield f"messages.{at}.images.{number}", image


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"{where}: {error}", where) from None


def _read_image(backend: Seeing, data: bytes, where: str) -> Cells:
    with _blaming(where):
        pieces = backend.read_image(decode(data))
    cells, digest = Cells(), hashlib.sha256(data).digest()
    for piece in pieces:
        if isinstance(piece, Media):
            cells.media[at := len(cells.tokens)] = piece
            noise = hashlib.shake_128(digest + at.to_bytes(4)).digest(4 * piece.cells)
            cells.tokens += (np.frombuffer(noise, "<i4") | np.int32(-(2**31))).tolist()
        else:
            cells.tokens.append(piece)
    return cells


def decode(data: bytes) -> NDArray[np.uint8]:
    """Upright and in RGB, with white behind what is transparent. Of an animation, its start."""
    import PIL.Image
    import PIL.ImageOps

    too_large = InvalidRequest(f"the image has more than {MAX_PIXELS:,} pixels; shrink it")
    warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            image = PIL.ImageOps.exif_transpose(file)
        if image.mode.startswith("I"):  # 16 bits, which converting would clip
            image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.has_transparency_data:
            white = PIL.Image.new("RGBA", image.size, "white")
            image = PIL.Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("RGB")
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return np.asarray(image)
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except PIL.UnidentifiedImageError:
        raise InvalidRequest(_UNKNOWN_FORMAT) from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InvalidRequest(f"the image is damaged ({error}); send the whole file") from None
