"""Decodes a request's images, and puts their image tokens among the prompt's tokens.

Image tokens have no ids, so negative numbers stand in for them. Those numbers are a hash of the
image's bytes, so that two prompts share a cached prefix only as far as their images are the same.
"""

import hashlib
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._contracts.backend import Media, Seeing
from .._contracts.conversation import Image, Message
from .._contracts.errors import InvalidRequest
from .._contracts.request import GenerateRequest
from .._contracts.unknown_fields import report_ignored
from .tokenizer import IMAGE, TokenizedPrompt, Tokenizer

MAX_PIXELS = 50_000_000
_LONGEST_SIDE = 4096  # no vision encoder takes more
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"RIFF", b"GIF8", b"BM")
_UNKNOWN_FORMAT = "the image is not a PNG, JPEG, WebP, GIF or BMP file"
_UNSEEN_IMAGE = "[An image was here, which you cannot see.]"


class RequestImages:
    """The images of one request. Each is decoded once, and only if trimming needs or keeps it."""

    def __init__(
        self, request: GenerateRequest, vision_encoder: Seeing | None, why_no_images: str
    ) -> None:
        self._vision_encoder = vision_encoder
        self._fields = {id(image): field for field, image in _images_by_field(request)}
        self._tokenized: dict[bytes, TokenizedPrompt] = {}
        if self._fields and vision_encoder is None:
            with _naming(next(iter(self._fields.values()))):
                raise InvalidRequest(f"images cannot be used, as {why_no_images}")
        check_signatures(request)

    def tokenize_prompt(
        self, text: str, messages: Sequence[Message], tokenizer: Tokenizer, limit: int
    ) -> TokenizedPrompt:
        """Tokenize a rendered prompt, with image tokens for each of its placeholders."""
        images = [image for message in messages for image in message.images]
        first, *others = text.split(IMAGE)
        if len(others) != len(images) or not others[-1]:
            problem = "this model's prompt format has no place for these images"
            raise InvalidRequest(f"{problem}; send them in a user message", "messages")
        tokens = tokenizer.with_bos(tokenizer.encode_rendered(first))
        media: dict[int, Media] = {}
        for done, (image, text_after) in enumerate(zip(images, others, strict=True)):
            if done and len(tokens) > limit:  # stop here, as each decoded image holds memory
                return TokenizedPrompt(text, [], len(tokens) * len(images) // done)
            tokenized = self.tokenize(image)
            media |= {len(tokens) + at: piece for at, piece in tokenized.media.items()}
            tokens += tokenized.tokens
            if text_after:
                tokens += tokenizer.encode_rendered(text_after, midway=True)
        return TokenizedPrompt(text, tokens, media=media)

    def tokenize(self, image: Image) -> TokenizedPrompt:
        """The stretch of a prompt that stands for one image."""
        assert self._vision_encoder
        assert image.data is not None  # the Engine has fetched any URL
        if image.data in self._tokenized:
            return self._tokenized[image.data]
        with _naming(self._fields[id(image)]):
            pieces = self._vision_encoder.read_image(decode(image.data))
        digest = hashlib.sha256(image.data).digest()
        tokens: list[int] = []
        media = {}
        for piece in pieces:
            if isinstance(piece, Media):
                media[len(tokens)] = piece
                hashed = hashlib.shake_128(digest + len(tokens).to_bytes(4)).digest(4 * piece.cells)
                tokens += (np.frombuffer(hashed, "<i4") | np.int32(-(2**31))).tolist()
            else:
                tokens.append(piece)
        self._tokenized[image.data] = TokenizedPrompt("", tokens, media=media)
        return self._tokenized[image.data]


def has_images(request: GenerateRequest) -> bool:
    return any(message.images for message in request.messages or ())


def without_unusable_images(request: GenerateRequest, *, takes_images: bool) -> GenerateRequest:
    """Put a note in place of each image that the model cannot read, unless it has just been sent.

    A client replays earlier messages and tools' results, so refusing an image in those would block
    the conversation for ever. One in the user's last message stays, and is refused later.
    """
    if not has_images(request):
        return request
    messages = list(request.messages or ())
    last_question = max((at for at, one in enumerate(messages) if one.role == "user"), default=-1)
    for at, message in enumerate(messages):
        look_like_images = all(
            one.data is None or one.data.startswith(_SIGNATURES) for one in message.images
        )
        if not message.images or at == last_question or (takes_images and look_like_images):
            continue
        report_ignored([f"messages.{at}.images"])
        cuts = pairwise([0, *sorted(image.at for image in message.images), len(message.content)])
        content = _UNSEEN_IMAGE.join(message.content[start:end] for start, end in cuts)
        messages[at] = message.model_copy(update={"content": content, "images": ()})
    return request.model_copy(update={"messages": tuple(messages)})


def check_signatures(request: GenerateRequest) -> None:
    """Check each image's first bytes. A decoder may crash, so only a worker runs one."""
    for field, image in _images_by_field(request):
        with _naming(field):
            if request.history_tokens or request.return_tokens:
                raise InvalidRequest("an image cannot be kept as tokens")
            if not (image.data or b"").startswith(_SIGNATURES):
                raise InvalidRequest(_UNKNOWN_FORMAT)


def check_images(request: GenerateRequest) -> None:
    """Check that each image decodes, which needs no vision encoder."""
    check_signatures(request)
    for field, image in _images_by_field(request):
        with _naming(field):
            decode(image.data or b"")


def _images_by_field(request: GenerateRequest) -> Iterator[tuple[str, Image]]:
    for at, message in enumerate(request.messages or ()):
        for number, image in enumerate(message.images):
            yield f"messages.{at}.images.{number}", image


@contextmanager
def _naming(field: str) -> Iterator[None]:
    """Add the field at fault to an InvalidRequest."""
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"{field}: {error}", field) from None


def decode(data: bytes) -> NDArray[np.uint8]:
    """The first frame's pixels: upright, in RGB, and with white behind what is transparent."""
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
