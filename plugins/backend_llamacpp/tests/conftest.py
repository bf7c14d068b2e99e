from dataclasses import replace

import gguf
import numpy as np
import pytest

from booster_backend_llamacpp import _load
from booster_backend_llamacpp._costs import costs
from booster_backend_llamacpp._options import Options
from booster_core import ModelSettings
from support.core import backend_setup
from support.tiny_models import TOKENS

# Qwen3.5, with a recurrent layer and then one of attention.
_GATED_KEYS = {
    "full_attention_interval": 2,
    "ssm.conv_kernel": 4,
    "ssm.inner_size": 128,
    "ssm.state_size": 64,
    "ssm.time_step_rank": 2,
    "ssm.group_count": 2,
}
_GATED_SHAPES = {
    "blk.0.attn_qkv.weight": (384, 256),
    "blk.0.attn_gate.weight": (128, 256),
    "blk.0.ssm_conv1d.weight": (384, 4),
    "blk.0.ssm_dt.bias": (2,),
    "blk.0.ssm_a": (2,),
    "blk.0.ssm_beta.weight": (2, 256),
    "blk.0.ssm_alpha.weight": (2, 256),
    "blk.0.ssm_norm.weight": (64,),
    "blk.0.ssm_out.weight": (256, 128),
    "blk.1.attn_q.weight": (512, 256),
}


@pytest.fixture(scope="session")
def load():
    def load(path, options=None, *, threads=1, free_bytes=2**33, **settings):
        settings, options = ModelSettings(model=path, **settings), Options(**options or {})
        setup = backend_setup(path, settings, options, threads=threads, free_bytes=free_bytes)
        return _load(replace(setup, costs=costs(setup)))

    return load


@pytest.fixture(scope="session")
def write_gguf():
    """Writes a file of random tensors, each seeded by its name, and returns them."""

    def write(path, arch, keys, shapes):
        writer, tensors = gguf.GGUFWriter(path, arch), {}
        for key, value in keys.items():
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else None
            writer.add_key_value(key, value, kind or gguf.GGUFValueType.get_type(value))
        for name, shape in shapes.items():
            values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
            values *= np.float32(1 if name == "token_embd.weight" else shape[-1] ** -0.5)
            tensors[name] = values + (len(shape) == 1 and name.endswith("weight"))
            if name.endswith("ssm_a"):
                tensors[name] = -np.abs(values)
            writer.add_tensor(name, tensors[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return tensors

    return write


@pytest.fixture(scope="session")
def write_decoder(write_gguf):
    """A small qwen3, qwen35, qwen2vl or gemma3. `own` are keys under the architecture's name."""

    def write(path, arch, own=None, keys=None, shapes=None):
        square, row = (256, 256), (256,)
        own = {
            "context_length": 2048,
            "embedding_length": 256,
            "feed_forward_length": 256,
            "block_count": 2,
            "attention.head_count": 4,
            "attention.layer_norm_rms_epsilon": 1e-5,
        } | (own or {})
        keys = {
            "tokenizer.ggml.model": "llama",
            "tokenizer.ggml.tokens": TOKENS,
            "tokenizer.ggml.token_type": [2, 3, 3, *[6] * 256, 1],
            **{f"{arch}.{key}": value for key, value in own.items()},
        } | (keys or {})
        matrices = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down"
        layer = dict.fromkeys(matrices.split(), square) | {"attn_norm": row, "ffn_norm": row}
        if arch != "qwen2vl":
            layer |= {"attn_q_norm": (64,), "attn_k_norm": (64,)}
        if arch == "gemma3":
            layer |= {"post_attention_norm": row, "post_ffw_norm": row}
        table = (len(TOKENS), 256)
        whole = {"token_embd": table, "output": table, "output_norm": row} | (shapes or {})
        whole |= {f"blk.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
        whole = {f"{name}.weight": shape for name, shape in whole.items()}
        if arch == "qwen35":
            keys |= {f"{arch}.{key}": value for key, value in _GATED_KEYS.items()}
            unused = ("blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_v", "blk.0.attn_output")
            whole = {
                name.replace("ffn_norm", "post_attention_norm"): shape
                for name, shape in whole.items()
                if not name.startswith(unused)
            } | _GATED_SHAPES
        return write_gguf(path, arch, keys, whole)

    return write
