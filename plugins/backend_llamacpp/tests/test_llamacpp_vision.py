"""Images: SmolVLM against its original, and the other kinds of model as small random files."""

import ctypes
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from booster_backend_llamacpp._native import llama
from booster_backend_llamacpp._vision.encoder import mtmd
from booster_core import (
    CacheFull,
    Checkpointing,
    InvalidModel,
    InvalidRequest,
    InvalidSettings,
    Media,
    Seeing,
    Span,
)
from support.assets import SMOLVLM, original_folder
from support.gguf_edits import copy_gguf
from support.tiny_models import write_tiny_model

A, B = (np.random.default_rng(seed).integers(3, 259, 40).tolist() for seed in (1, 2))
KINDS = ["plain", "window", "grid", "hybrid", "hybrid-grid"]


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def token_count(items):
    return sum(item.cells if isinstance(item, Media) else 1 for item in items)


def chunks(backend, pixels):
    return [item for item in backend.read_image(pixels) if isinstance(item, Media)]


def media_span(seq, start, media):
    return Span(seq=seq, start=start, tokens=[-1] * media.cells, logits=0, media=media)


def feed(backend, seq, items, start=0):
    """The logits after the last item, if that is a token."""
    text, logits = [], None
    for item in [*items, None]:
        if isinstance(item, int):
            text.append(item)
            continue
        if text:
            logits = backend.forward([Span(seq=seq, start=start, tokens=text, logits=1)])[0].copy()
            start, text = start + len(text), []
        if item:
            backend.forward([media_span(seq, start, item)])
            start += item.cells
    return logits


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.fixture(scope="module")
def write_projector(write_gguf):
    def write(path, kind, width=256):
        own = {"embedding_length": 64, "feed_forward_length": 128, "block_count": 1}
        own |= {"attention.head_count": 2, "attention.layer_norm_epsilon": 1e-5, "patch_size": 4}
        own |= {"image_size": 64, "projection_dim": width, "image_max_pixels": 128 * 128}
        own |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        keys = {"clip.projector_type": kind, "clip.has_vision_encoder": True}
        keys |= {f"clip.vision.{key}": value for key, value in own.items()}
        layer = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_out"), (64, 64))
        layer |= {"ln1": (64,), "ln2": (64,), "ffn_up": (128, 64), "ffn_down": (64, 128)}
        shapes = {"v.patch_embd.weight": (64, 3, 4, 4)}
        for name, shape in layer.items():
            shapes |= {f"v.blk.0.{name}.weight": shape, f"v.blk.0.{name}.bias": shape[:1]}
        if kind == "gemma3":
            shapes |= {"v.position_embd.weight": (256, 64), "mm.soft_emb_norm.weight": (64,)}
            shapes["mm.input_projection.weight"] = (64, width)
        elif kind == "mlp":
            shapes |= {"v.position_embd.weight": (257, 64), "v.class_embd": (64,)}
            shapes |= {"mm.0.weight": (256, 64), "mm.0.bias": (256,)}
            shapes |= {"mm.2.weight": (width, 256), "mm.2.bias": (width,)}
        else:
            shapes["v.patch_embd.weight.1"] = (64, 3, 4, 4)
            shapes |= {"mm.0.weight": (256, 256), "mm.0.bias": (256,)}
            shapes |= {"mm.2.weight": (width, 256), "mm.2.bias": (width,)}
        write_gguf(path, "clip", keys, shapes)
        return path

    return write


@pytest.fixture(scope="module")
def tiny(load, write_decoder, write_projector, tmp_path_factory):
    """Loaders by kind. The window's images are not causal, and the grids have M-RoPE."""
    folder = tmp_path_factory.mktemp("tiny")
    write_tiny_model(folder / "plain.gguf", context=2048)
    write_tiny_model(folder / "hybrid.gguf", "jamba")
    write_decoder(folder / "window.gguf", "gemma3", {"attention.sliding_window": 24})
    for kind, arch in (("grid", "qwen2vl"), ("hybrid-grid", "qwen35")):
        write_decoder(folder / f"{kind}.gguf", arch, {"rope.dimension_sections": [8, 12, 12, 0]})
    gemma = write_projector(folder / "gemma.gguf", "gemma3")
    qwen = write_projector(folder / "qwen.gguf", "qwen2vl_merger")
    return {
        kind: partial(
            load,
            folder / f"{kind}.gguf",
            projector=gemma if kind == "window" else qwen,
            sequences=4,
            cache_tokens=512,
        )
        for kind in KINDS
    }


def text_and_images(backend):
    """Text, an image, text, another image. The first image begins at 10."""
    return [*A[:10], *chunks(backend, noise(48, 32)), *A[10:15], *chunks(backend, noise(24, 40, 1))]


@pytest.mark.parametrize("kind", KINDS)
def test_images_give_what_llama_cpps_own_helper_gives(tiny, kind):
    ours, theirs = tiny[kind](batch_tokens=10), tiny[kind]()
    context, encoder, position = theirs._text._context, theirs._images.encoder, ctypes.c_int32()
    for item in [*text_and_images(theirs), 7]:
        if isinstance(item, int):
            expected = context.forward([Span(seq=0, start=position.value, tokens=[item], logits=1)])
            position.value += 1
        else:
            piece = item.content
            chunk = mtmd.mtmd_input_chunks_get(encoder._prepare(piece.pixels), piece.index)
            assert not mtmd.mtmd_helper_eval_chunk_single(
                encoder._handle, context._handle, chunk, position.value, 0, 512, False, position
            )
    assert (position.value <= token_count(text_and_images(ours))) == ("grid" in kind)
    assert distance(feed(ours, 0, [*text_and_images(ours), 7]), expected[0]) < 0.005
    assert llama.llama_get_causal_attn(ours._text._context._handle)


@pytest.mark.parametrize(("kind", "looks_ahead"), [("window", True), ("plain", False)])
def test_only_gemmas_image_tokens_see_the_later_ones_of_their_image(tiny, kind, looks_ahead):
    backend, states = tiny[kind](batch_tokens=4), []
    (media,) = chunks(backend, noise(32, 32))
    rows = np.random.default_rng(0).standard_normal((media.cells, 256), np.float32)
    for sign in (1, -1):
        rows[8:] *= sign
        media.content.embeddings = rows
        backend.truncate(0, 0)
        feed(backend, 0, [media])
        backend._text.truncate(0, 8)
        states.append(feed(backend._text, 0, [7], 8))
    assert (distance(*states) > 0.005) == looks_ahead


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_beside_other_sequences_changes_neither(tiny, kind):
    backend = tiny[kind]()
    (media,) = chunks(backend, noise(48, 32))
    alone = feed(backend, 0, [*A[:5], media, 7]), feed(backend, 1, B)
    feed(backend, 2, A[:5])
    feed(backend, 3, B[:30])
    spans = [media_span(2, 5, media), Span(seq=3, start=30, tokens=B[30:], logits=2)]
    assert distance(backend.forward(spans)[1], alone[1]) < 0.005
    assert distance(feed(backend, 2, [7], 5 + media.cells), alone[0]) < 0.005


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("room", [10, 30])
def test_a_full_cache_changes_nothing_and_keeps_the_projectors_work(tiny, kind, room, monkeypatch):
    backend, roomy = tiny[kind](cache_tokens=256), tiny[kind]()
    encoded, encode = [], mtmd.mtmd_encode_chunk
    monkeypatch.setattr(mtmd, "mtmd_encode_chunk", lambda *a: encoded.append(1) or encode(*a))
    (media,) = chunks(backend, noise(48, 32))
    feed(backend, 0, A[:5])
    feed(backend, 1, B[:5])
    feed(backend, 2, (A * 7)[: 246 - room])
    spans = [Span(seq=1, start=5, tokens=B[5:25], logits=1), media_span(0, 5, media)]
    for _ in range(2):
        with pytest.raises(CacheFull):
            backend.forward(spans)
    backend.truncate(2, 0)
    beside = backend.forward(spans)[0].copy()
    after = feed(backend, 0, [7], 5 + media.cells)
    assert (len(encoded), media.content.embeddings) == (1, None)
    assert distance(beside, feed(roomy, 1, B[:25])) < 0.005
    assert distance(after, feed(roomy, 0, [*A[:5], media, 7])) < 0.005


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept", [4, 10, 11, 13, 17])
def test_a_prefix_is_continued_after_saving_forking_and_cutting(tiny, kind, kept):
    first, second = tiny[kind](), tiny[kind]()
    items = [*text_and_images(first), *B]
    n, expected = token_count(items[:kept]), feed(first, 1, [*items[:kept], 7, 8])
    feed(first, 0, items[:kept])
    if isinstance(first, Checkpointing):
        first.checkpoint(0)
    feed(first, 0, items[kept:], n)
    second.load(3, 0, first.save(0, 0, token_count(items)))
    assert second.reusable(3, n) == n
    second.fork(3, 2, n)
    second.truncate(3, n)
    for seq in (2, 3):
        assert distance(feed(second, seq, [7, 8], n), expected) < 0.005


@pytest.mark.parametrize("kind", ["plain", "grid"])
@pytest.mark.parametrize("step", [7, 17])
def test_saved_parts_may_begin_and_end_inside_an_image(tiny, kind, step):
    first, second = tiny[kind](), tiny[kind]()
    n = token_count(items := text_and_images(first))
    feed(first, 0, items)
    for start in range(0, n, step):
        end = min(start + step, n)
        second.load(1, start, first.save(0, start, end))
        assert second.reusable(1, end) == end
    assert distance(feed(second, 1, B, n), feed(first, 0, B, n)) < 1e-4
    second.truncate(1, 15)
    second.truncate(1, 10)
    assert distance(feed(second, 1, B, 10), feed(first, 1, A[:10] + B)) < 0.005


def test_a_sliding_window_model_is_reused_up_to_an_image_and_not_into_it(tiny):
    backend = tiny["window"]()
    feed(backend, 0, text_and_images(backend)[:11])
    assert backend.reusable(0, 15) == 10


def test_the_decode_context_continues_a_sequence_with_images(tiny):
    pair = [tiny["plain"](o, cache_tokens=1024) for o in ({}, {"flash_attention": True})]
    for backend in pair:
        n = token_count(items := [*text_and_images(backend), *A * 11])
        feed(backend, 0, items)
    for at, token in enumerate(B[:8], n):
        assert distance(*(feed(backend, 0, [token], at) for backend in pair)) < 0.005
    assert pair[0]._text._copied_tokens[0] == n + 8


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_backend_with_a_projector_sees(tiny, kind):
    seeing, blind = tiny[kind](), tiny[kind](projector=None)
    assert isinstance(seeing, Seeing)
    assert not isinstance(blind, Seeing)
    assert isinstance(seeing, Checkpointing) == isinstance(blind, Checkpointing)


def test_saved_state_depends_on_the_projector_and_its_options(tiny, write_projector, tmp_path):
    other = write_projector(tmp_path / "p.gguf", "qwen2vl_merger")
    ways = [{}, {}, {"projector": other}, {"options": {"max_image_tokens": 99}}]
    assert len({tiny["grid"](**way).state_format for way in ways}) == 3


def test_an_image_is_shrunk_to_the_most_tokens(tiny):
    assert token_count(tiny["grid"]().read_image(noise(200, 100))) > 250
    assert (
        85 < token_count(tiny["grid"]({"max_image_tokens": 100}).read_image(noise(200, 100))) <= 100
    )
    with pytest.raises(InvalidSettings, match="raise max_image_tokens"):
        tiny["window"]({"max_image_tokens": 10})


def test_a_huge_image_is_not_kept_whole(tiny):
    (media,) = chunks(tiny["grid"](), np.zeros((3000, 4000, 3), np.uint8))
    assert media.content.pixels.nbytes < 13e6


@pytest.mark.parametrize("kind", ["window", "grid"])
@pytest.mark.parametrize("size", [(1, 1), (200, 1), (5, 1000)])
def test_an_image_of_an_odd_shape_is_read(tiny, kind, size):
    backend = tiny[kind]()
    assert np.isfinite(feed(backend, 0, backend.read_image(noise(*size)))).all()


def test_an_image_like_a_line_is_refused(tiny):
    with pytest.raises(InvalidRequest, match="5000x2 is too narrow"):
        tiny["grid"]().read_image(noise(5000, 2))


def test_a_projector_that_does_not_fit_is_refused(tiny, write_projector, tmp_path):
    with pytest.raises(InvalidModel, match=r"is not a projector for .*256.*128"):
        tiny["plain"](projector=write_projector(tmp_path / "p.gguf", "gemma3", width=128))
    with pytest.raises(InvalidModel, match="is not a projector for"):
        tiny["plain"](projector=write_tiny_model(tmp_path / "m.gguf"))


def test_a_projector_that_is_cut_short_is_refused(tiny, write_projector, tmp_path):
    path = write_projector(tmp_path / "p.gguf", "qwen2vl_merger")
    for size in (100_000, 100):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(InvalidModel, match="download or copy it again"):
            tiny["plain"](projector=path)


@pytest.mark.usefixtures("freed_at_once")
@pytest.mark.long
def test_a_projector_for_another_model_of_the_same_width_is_refused(load, smollm2, smolvlm):
    with pytest.raises(InvalidModel, match="lacks the tokens that mark its images"):
        load(smollm2, projector=smolvlm.projector_path)


@pytest.fixture(scope="module")
def smolvlm_backend(load, smolvlm):
    return load(smolvlm.path, projector=smolvlm.projector_path, threads=2, context=512)


@pytest.fixture(scope="module")
def processor():
    return AutoProcessor.from_pretrained(original_folder(SMOLVLM))


PROMPT = "<|im_start|>User:<image>What color is this?<end_of_utterance>\nAssistant: The color is"


def question(backend, pixels):
    before, after = map(backend.vocabulary.encode, PROMPT.split("<image>"))
    return [*before, *backend.read_image(pixels), *after]


def original_inputs(processor, pixels, side):
    image = Image.fromarray(pixels)
    return processor(text=PROMPT, images=[image], size={"longest_edge": side}, return_tensors="pt")


@pytest.mark.long
@pytest.mark.parametrize(("name", "color"), [(b" red", (255, 0, 0)), (b" blue", (0, 0, 255))])
def test_smolvlm_tells_red_from_blue(smolvlm_backend, name, color):
    smolvlm_backend.truncate(0, 0)
    logits = feed(
        smolvlm_backend, 0, question(smolvlm_backend, np.full((64, 64, 3), color, np.uint8))
    )
    assert smolvlm_backend.vocabulary.pieces[logits.argmax()] == name


@pytest.mark.long
def test_smolvlm_gives_the_originals_logits(smolvlm_backend, processor):
    pixels = np.asarray(Image.fromarray(noise(4, 3)).resize((400, 300)))
    model = AutoModelForImageTextToText.from_pretrained(original_folder(SMOLVLM), dtype="float32")
    with torch.no_grad():
        expected = model(**original_inputs(processor, pixels, 512)).logits[0, -1].numpy()
    found = feed(smolvlm_backend, 1, question(smolvlm_backend, pixels))
    print(f"Correlation: {np.corrcoef(found, expected)[0, 1]:.4f}")
    assert np.corrcoef(found, expected)[0, 1] > 0.995


@pytest.mark.parametrize(
    ("size", "options", "side"),
    [
        ((64, 64), {}, 512),
        ((700, 300), {}, 1024),
        ((901, 2500), {}, 2048),
        ((100, 60), {"enlarge_images": True}, 2048),
        ((2000, 2000), {"max_image_tokens": 400}, 1024),
    ],
)
@pytest.mark.usefixtures("freed_at_once")
def test_tiles_and_markers_are_the_originals(
    load, smolvlm, smolvlm_backend, processor, size, options, side
):
    if options:
        smolvlm_backend = load(smolvlm.path, options, projector=smolvlm.projector_path, context=512)
    pixels = noise(*size)
    items, expected = question(smolvlm_backend, pixels), original_inputs(processor, pixels, side)
    (stand_in,) = smolvlm_backend.vocabulary.encode("<image>")
    ids = [[stand_in] * item.cells if isinstance(item, Media) else [item] for item in items]
    assert np.concatenate(ids).tolist() == expected.input_ids[0].tolist()
    tiles = np.stack([item.content.pixels for item in items if isinstance(item, Media)])
    theirs = expected.pixel_values[0].permute(0, 2, 3, 1).numpy()
    assert np.abs(tiles / 127.5 - 1 - theirs).max() < 0.01


def test_a_llava_projector_that_names_no_type_sees_as_one_that_does(
    load, write_projector, tmp_path
):
    model = write_tiny_model(tmp_path / "model.gguf")
    twin = write_projector(tmp_path / "twin.gguf", "mlp")
    untyped = copy_gguf(twin, tmp_path / "untyped.gguf", {"clip.projector_type": None})

    def logits(projector, seed):
        backend = load(model, projector=projector)
        return feed(backend, 0, [*backend.read_image(noise(64, 64, seed)), *A[:3]])

    truth = logits(twin, seed=0)
    assert distance(logits(untyped, seed=0), truth) < 1e-5 < distance(logits(twin, seed=1), truth)
