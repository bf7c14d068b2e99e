"""Images in chat: decoding, fetching, and a real vision model."""

import asyncio
import base64
import io
import struct
import zlib

import numpy as np
import PIL.Image
import pytest
from pydantic import ValidationError

from booster_core import (
    GenerateRequest,
    Image,
    InvalidRequest,
    Message,
    ModelSettings,
    Preset,
    Sampling,
    SyncEngine,
)
from booster_core._engine.image_fetching import with_fetched_images
from booster_core._models.request_defaults import numbered_as_asked, with_defaults
from booster_core._text.images import decode
from support.assets import picture
from support.loopback import Handler, Site
from support.server import booster

RED, BLUE = picture("red"), picture("blue")
QUESTION = "What colour is this picture?"


def asking(text=QUESTION, **image):
    message = Message(role="user", content=text, images=[Image(**image)])
    return GenerateRequest(messages=[message], sampling=Sampling(temperature=0), max_tokens=12)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + RED[24:29]
    return RED[:12] + header + struct.pack(">I", zlib.crc32(header)) + RED[33:]


@pytest.fixture(scope="module")
def engine(smolvlm):
    settings = ModelSettings(
        model=smolvlm.path, projector=smolvlm.projector_path, backend="llamacpp", context=2048
    )
    with SyncEngine(settings) as engine:
        yield engine


def test_it_tells_red_from_blue_and_reuses_only_the_same_image(engine):
    red, blue, again = (engine.answer(asking(data=data)) for data in (RED, BLUE, RED))
    assert "red" in red.text.lower()
    assert "blue" in blue.text.lower()
    assert again.text == red.text
    assert blue.usage.cached_tokens < 10
    assert again.usage.cached_tokens == again.usage.prompt_tokens - 1


def test_a_placeholder_typed_in_a_message_is_not_an_image(engine):
    plain = engine.count_tokens(asking("a", data=RED))
    assert (
        plain < engine.count_tokens(asking("a <image> \ufdd2 <__media__>", data=RED)) < plain + 20
    )


def test_old_images_are_trimmed_with_their_turns(engine):
    turn = [*asking(data=RED).messages, Message(role="assistant", content="Red.")]
    request = GenerateRequest(messages=[*turn * 40, Message(role="user", content="Hi")])
    assert engine.count_tokens(request) > 2048
    engine.check(request.model_copy(update={"overflow": "trim"}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"%PDF-1.7", "not a PNG"),
        (b"", "not a PNG"),
        (RED[:70], "damaged"),
        (png_claiming(8000, 8000), "more than 50,000,000 pixels"),
        (png_claiming(10**6, 10**6), "more than 50,000,000 pixels"),
    ],
)
def test_a_broken_or_huge_image_is_refused_by_its_place(engine, data, message):
    with pytest.raises(InvalidRequest, match=rf"messages\.0\.images\.0: .*{message}"):
        engine.check(asking(data=data))


def test_its_place_does_not_count_a_presets_messages():
    asked = asking(data=RED)
    sent = with_defaults(asked, ModelSettings(model="m"), Preset(system="Be brief."), Sampling())
    with (
        pytest.raises(InvalidRequest, match=r"^messages\.0\.images\.0: bad"),
        numbered_as_asked(asked, sent),
    ):
        raise InvalidRequest("messages.1.images.0: bad", "messages.1.images.0")


def test_a_text_model_refuses_a_new_image_but_goes_on_past_an_old_one(tiny):
    old = Message(role="user", content="ab", images=[Image(url="http://localhost/a.png", at=1)])
    result = Message(role="tool", content="", images=[Image(data=RED)])
    later = GenerateRequest(messages=[old, Message(role="user", content="Go on."), result])
    with SyncEngine(tiny) as engine:
        with pytest.raises(InvalidRequest, match="model reads only text"):
            engine.check(asking(data=RED))
        prompt = engine.render_prompt(later)
    assert "a[An image was here, which you cannot see.]b" in prompt
    assert prompt.count("cannot see") == 2


@pytest.mark.long
def test_the_terminal_chat_takes_a_dragged_file(smolvlm, tmp_path):
    (path := tmp_path / "a blue one.jpg").write_bytes(picture("blue", kind="JPEG"))
    flags = [
        "-m",
        smolvlm.path,
        "--projector",
        smolvlm.projector_path,
        "--temp",
        0,
        "--predict",
        12,
    ]
    done = booster(
        "chat", *flags, input=f"/image '{path}' \n{QUESTION}\n/image {tmp_path}/no.png\n"
    )
    assert "blue" in done.stdout.lower()
    assert "no.png cannot be read" in done.stderr


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF", "BMP"])
def test_each_format_decodes(kind):
    assert decode(picture("red", (5, 3), kind)) == pytest.approx(
        np.full((3, 5, 3), (255, 0, 0)), abs=3
    )


def test_pictures_look_as_they_do_in_a_viewer():
    new, exif = PIL.Image.new, PIL.Image.Exif()
    exif[0x0112] = 6  # taken with the phone upright
    assert decode(saved(new("RGB", (4, 2)), "JPEG", exif=exif)).shape == (4, 2, 3)
    assert (decode(saved(new("RGBA", (2, 2), (0, 0, 0, 0)))) == 255).all()
    assert (decode(saved(new("I;16", (2, 2), 0x8000))) == 128).all()
    assert (decode(saved(new("CMYK", (2, 2), (0, 0, 0, 0)), "JPEG")) == 255).all()


def test_base64_is_read_as_people_send_it():
    text = base64.b64encode(RED).decode()
    wrapped, safe = base64.encodebytes(RED).decode(), base64.urlsafe_b64encode(RED).decode()
    for given in ({"data": wrapped}, {"data": safe.rstrip("=")}, {"url": f"DATA:x;base64,{text}"}):
        assert Image(**given).data == RED
    assert Image.model_validate_json(Image(data=RED).model_dump_json()).data == RED
    with pytest.raises(ValidationError, match="not base64"):
        Image(data="photo.png")
    with pytest.raises(ValidationError, match="larger than 20 MiB"):
        Image(data=bytes(21 << 20))


class Pictures(Handler):
    def do_GET(self):
        site = self.server.site
        site.hits.append(self.path)
        target = {
            "/moved": "/red",
            "/loop": "/loop",
            "/away": site.url.replace("127.0.0.1", "localhost"),
        }
        if self.path in target:
            self.answer(302, headers={"Location": target[self.path]})
        else:
            self.answer(
                *{"/red": (200, RED), "/huge": (200, bytes(21 << 20))}.get(self.path, (404,))
            )


@pytest.fixture
def site():
    with Site(Pictures) as site:
        site.hits = []
        yield site


def fetch(url, *hosts):
    return asyncio.run(with_fetched_images(asking(url=url), hosts)).messages[0].images[0].data


def test_nothing_is_fetched_unless_the_settings_allow_it(engine, site):
    with pytest.raises(InvalidRequest, match="--image-host"):
        engine.check(asking(url=f"{site.url}/red"))
    with pytest.raises(InvalidRequest, match="not a public host"):
        fetch(f"{site.url}/red", "*")
    assert site.hits == []


def test_an_allowed_host_is_fetched_from(site):
    assert fetch(f"{site.url}/moved", "127.0.0.1") == RED


@pytest.mark.parametrize(
    ("path", "message"),
    [("away", "'localhost' is off"), ("loop", "redirects"), ("huge", "20 MiB"), ("no", "404")],
)
def test_a_fetch_that_goes_wrong_says_why(site, path, message):
    with pytest.raises(InvalidRequest, match=message):
        fetch(f"{site.url}/{path}", "127.0.0.1")


def test_a_url_never_names_a_file(tmp_path):
    (path := tmp_path / "red.png").write_bytes(RED)
    for url in (path.as_uri(), str(path)):
        with pytest.raises(InvalidRequest, match="not an HTTP or data URL"):
            fetch(url, "*")
