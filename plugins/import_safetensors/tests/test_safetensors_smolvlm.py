"""SmolVLM's text model and projector, against transformers."""

import json

import numpy as np
import pytest
import torch

from booster_core import InvalidModel
from booster_import_safetensors._importer import SafetensorsImporter
from support.assets import SMOLVLM, original_folder
from support.core import read_model_file

IMAGES = "preprocessor_config.json"
LAYERS = {"intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
MEAN, SPREAD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]


@pytest.fixture(params=["idefics3"])
def seeing(shrink, request):
    text = {"model_type": "llama", "vocab_size": 49280, "hidden_size": 32, **LAYERS}
    vision = {"hidden_size": 64, "image_size": 32, "patch_size": 4, **LAYERS}
    folder = shrink(
        SMOLVLM,
        request.param,
        "ForImageTextToText",
        text_config=text,
        vision_config=vision,
        pad_token_id=2,
    )
    edge = {"longest_edge": 32}
    folder.edit(IMAGES, size=edge, max_image_size=edge, image_mean=MEAN, image_std=SPREAD)
    return folder


@pytest.mark.parametrize("seeing", ["idefics3", "smolvlm"], indirect=True)
def test_both_halves_compute_what_the_original_does(seeing, convert):
    converted, model = convert(seeing), seeing.original.model
    assert converted.error(seeing.original, list(range(100, 120))) < 0.002
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    values = torch.tensor((pixels / 255 - MEAN) / SPREAD).float().permute(2, 0, 1)[None]
    with torch.no_grad():
        expected = model.connector(model.vision_model(values).last_hidden_state)[0].numpy()
    assert np.std(converted.see(pixels) - expected) < 0.01 * expected.std()


def test_the_real_model_is_stored_with_its_projector_template_and_end(smolvlm):
    file = read_model_file(smolvlm.path)
    template = (original_folder(SMOLVLM) / "chat_template.json").read_text()
    assert file.metadata["tokenizer.chat_template"] == json.loads(template)["chat_template"]
    tokenizer = file.read_tokenizer()
    end = tokenizer["tokenizer.ggml.tokens"][tokenizer["tokenizer.ggml.eos_token_id"]]
    assert (end, tokenizer["tokenizer.ggml.add_bos_token"]) == (b"<end_of_utterance>", False)
    projector = read_model_file(smolvlm.projector_path).metadata
    assert projector["clip.vision.preproc_image_size"] == 2048


def test_the_processors_template_wins_over_the_tokenizers(seeing, convert):
    seeing.edit("tokenizer_config.json", chat_template="of the text model")
    template = read_model_file(convert(seeing).path).metadata["tokenizer.chat_template"]
    assert "<image>" in template


def test_a_text_model_has_no_projector(tiny, convert):
    assert not convert(tiny).projector.exists()


@pytest.mark.parametrize(
    "changes", [{"resample": 3}, {"do_rescale": False}, {"max_image_size": {"longest_edge": 64}}]
)
def test_preprocessing_that_would_differ_is_refused_early(seeing, changes):
    seeing.edit(IMAGES, **changes)
    with pytest.raises(InvalidModel, match=f"has a {next(iter(changes))} that"):
        SafetensorsImporter().check(seeing.path)


def test_bad_image_weights_leave_neither_file(seeing, convert, tmp_path):
    with seeing.weights() as tensors:
        tensors["model.vision_model.post_layernorm.bias"][0] = float("nan")
    with pytest.raises(InvalidModel, match="NaN"):
        convert(seeing)
    assert list(tmp_path.iterdir()) == [seeing.path]
