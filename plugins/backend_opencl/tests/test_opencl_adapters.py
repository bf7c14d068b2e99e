"""LoRA adapters, against llama.cpp."""

import numpy as np
import pytest

from booster_core import InvalidModel
from booster_format_gguf.header import read_header
from support.logits import EXACT, error, llamacpp, opencl, read_through
from support.random_transformers import write_adapter, write_transformer

# llama.cpp adapts none of these.
UNADAPTED = ("conv", "per_layer", "ffn_gate_inp")


def matrices(path, *left_out):
    tensors = read_header(path).tensors
    names = (name for name, tensor in tensors.items() if len(tensor.shape) > 1)
    return [n for n in names if n.endswith("weight") and not any(part in n for part in left_out)]


@pytest.mark.parametrize(
    ("arch", "left_out"),
    [
        ("llama", ()),
        ("phi3", ()),
        ("gpt-oss", ()),
        ("qwen35", ()),
        ("gemma4", ("token_embd",)),
    ],
)
@pytest.mark.long
def test_an_adapter_of_every_matrix_matches_llamacpp(tmp_path, arch, left_out):
    path = write_transformer(tmp_path / "m.gguf", arch)
    adapter = write_adapter(tmp_path / "a.gguf", path, matrices(path, *UNADAPTED, *left_out))
    truth = read_through(llamacpp(path, adapters=[adapter]))
    assert error(read_through(opencl(path, adapters=[adapter])), truth) < EXACT
    assert error(read_through(opencl(path)), truth) > 10 * EXACT


def test_several_adapters_add_up_on_quantized_weights_and_over_two_devices(tmp_path):
    path = write_transformer(tmp_path / "m.gguf", kind="Q8_0")
    adapters = [
        write_adapter(tmp_path / "a.gguf", path, ["blk.0.attn_q.weight"], rank=40, alpha=0),
        write_adapter(tmp_path / "b.gguf", path, matrices(path), rank=32, kind="Q8_0", seed=1),
    ]
    ours = read_through(opencl(path, adapters=adapters))
    assert error(ours, read_through(llamacpp(path, adapters=adapters))) < 0.09
    assert error(ours, read_through(llamacpp(path, adapters=adapters[1:]))) > 0.2
    split = opencl(path, {"split_mode": "head"}, gpus=[50, 50], adapters=adapters)
    assert np.array_equal(read_through(split), ours)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"arch": "qwen3"}, "it is for qwen3, and not llama"),
        ({"hidden": 256}, r"blk.0.ffn_gate.weight.lora_b .* has the shape of another model"),
        ({"layers": 3}, "blk.2.* matches no matrix of the model"),
    ],
)
def test_an_adapter_for_another_model_is_refused(tmp_path, other, message):
    base = write_transformer(tmp_path / "other.gguf", **other)
    adapter = write_adapter(tmp_path / "a.gguf", base, matrices(base))
    with pytest.raises(InvalidModel, match=f"cannot use .*a.gguf as a LoRA adapter.*{message}"):
        opencl(write_transformer(tmp_path / "m.gguf"), adapters=[adapter])


def test_a_model_is_no_adapter(tmp_path):
    path = write_transformer(tmp_path / "m.gguf")
    with pytest.raises(InvalidModel, match="it is not a LoRA adapter"):
        opencl(path, adapters=[path])
