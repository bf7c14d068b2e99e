import gguf
import numpy as np
import pytest
import torch

from booster_core import InvalidModel
from booster_import_safetensors import _checkpoint as checkpoint

DOWN = "model.layers.0.mlp.down_proj.weight"
EMBEDDING = "model.embed_tokens.weight"


def contents(converted):
    return {name: tensor.data.tobytes() for name, tensor in converted.tensors.items()}


def types(converted):
    return {name: tensor.tensor_type.name for name, tensor in converted.tensors.items()}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_input_gives_the_same_file(dtype, tiny, convert):
    expected = contents(convert(tiny))
    with tiny.weights() as weights:
        weights.update({name: tensor.to(dtype) for name, tensor in weights.items()})
    assert contents(convert(tiny)) == expected


@pytest.mark.parametrize("with_index", [True, False])
def test_shards_give_the_same_file(with_index, tiny, make_model, convert):
    sharded = make_model(max_shard_size="100KB")
    assert not (sharded / "model.safetensors").exists()
    (sharded / "consolidated.safetensors").write_bytes((tiny / "model.safetensors").read_bytes())
    if not with_index:
        (sharded / "model.safetensors.index.json").unlink()
    assert contents(convert(sharded)) == contents(convert(tiny))


def test_chunk_size_does_not_change_the_file(make_model, convert, monkeypatch):
    folder = make_model(attention_bias=True)
    expected = contents(convert(folder, "Q8_0"))
    monkeypatch.setattr(checkpoint, "_CHUNK_VALUES", 7)
    assert contents(convert(folder, "Q8_0")) == expected


@pytest.mark.parametrize(("tied", "output"), [(True, "token_embd"), (False, "output")])
def test_q4_0_keeps_the_output_layer_at_q8_0(tied, output, make_model, convert):
    found = types(convert(make_model(tie_word_embeddings=tied), "Q4_0"))
    matrices = {name: kind for name, kind in found.items() if "norm" not in name}
    assert {name: kind for name, kind in matrices.items() if kind != "Q4_0"} == {
        f"{output}.weight": "Q8_0"
    }


def test_only_rows_that_fit_no_block_stay_f16(make_model, convert):
    found = types(convert(make_model(intermediate_size=72), "Q8_0"))
    assert (found["blk.0.ffn_down.weight"], found["blk.0.ffn_up.weight"]) == ("F16", "Q8_0")


@pytest.mark.parametrize("quant", ["F16", "Q8_0", "Q4_0"])
def test_only_a_tensor_beyond_f16_becomes_f32(quant, tiny, convert):
    with tiny.weights() as weights:
        weights[DOWN][-1, -1] = 1e9
    found = types(convert(tiny, quant))
    assert (found["blk.0.ffn_down.weight"], found["blk.1.ffn_down.weight"]) == ("F32", quant)


@pytest.mark.parametrize("quant", ["Q8_0", "Q4_0"])
def test_vanishing_weights_become_zero(quant, tiny, convert):
    with tiny.weights() as weights:
        weights[DOWN][0] = 1e-38
    tensor = convert(tiny, quant).tensors["blk.0.ffn_down.weight"]
    assert np.all(gguf.dequantize(tensor.data, tensor.tensor_type)[0] == 0)


def test_a_stored_copy_of_tied_embeddings_is_dropped(make_model, convert):
    folder = make_model(tie_word_embeddings=True)
    with folder.weights() as weights:
        weights["lm_head.weight"] = weights[EMBEDDING].clone()
    assert "output.weight" not in convert(folder).tensors


def test_tied_embeddings_may_be_stored_as_the_output_layer(make_model, convert):
    folder = make_model(tie_word_embeddings=True)
    expected = contents(convert(folder))
    with folder.weights() as weights:
        weights["lm_head.weight"] = weights.pop(EMBEDDING)
    assert contents(convert(folder)) == expected


def test_an_output_layer_that_differs_is_kept_though_tied(tiny, convert):
    expected = contents(convert(tiny))
    tiny.edit(tie_word_embeddings=True)
    assert contents(convert(tiny)) == expected


def test_cached_rope_frequencies_are_ignored(tiny, convert):
    expected = contents(convert(tiny))
    with tiny.weights() as weights:
        weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8)
    assert contents(convert(tiny)) == expected


def test_progress_runs_from_nothing_to_every_weight(tiny, convert):
    reports = []
    convert(tiny, progress=reports.append)
    total = tiny.original.num_parameters()
    assert [(at.done, at.total) for at in reports if at.total] == [(0, total), (total, total)]


@pytest.mark.parametrize("value", [float("nan"), float("-inf")])
def test_weights_that_are_not_numbers_are_refused(value, tiny, convert):
    with tiny.weights() as weights:
        weights[DOWN][3, 3] = value
    with pytest.raises(InvalidModel, match=r"blk\.0\.ffn_down\.weight hold NaN or infinity"):
        convert(tiny)


def test_an_interrupted_conversion_leaves_no_file(tiny, convert, tmp_path):
    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert(tiny, progress=interrupt)
    assert not list(tmp_path.glob("*.gguf"))
