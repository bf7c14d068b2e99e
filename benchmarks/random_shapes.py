"""The keys and tensor shapes of the real models that `random_model.py` imitates.

A model with no `output` among its tables ties its output to its embeddings. Shapes have the length
of a row last.
"""

from dataclasses import dataclass, field


@dataclass
class Shape:
    architecture: str
    keys: dict
    layers: list[dict]
    tokens: int  # The size of the real model's vocabulary.
    tables: dict = field(default_factory=dict)  # The width of each further table of tokens.
    others: dict = field(default_factory=dict)

    def tensors(self, tokens):
        width = self.keys["embedding_length"]
        tables = {"token_embd": width} | self.tables
        shapes = {name: (tokens, columns) for name, columns in tables.items()}
        shapes |= {"output_norm": (width,)} | self.others
        for n, layer in enumerate(self.layers):
            shapes |= {f"blk.{n}.{name}": shape for name, shape in layer.items()}
        return {
            name if name.endswith((".bias", "ssm_a")) else f"{name}.weight": shape
            for name, shape in shapes.items()
        }


def sizes(layers, width, hidden, heads, kv_heads):
    return {
        "block_count": layers,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
    }


def attention(width, heads, kv_heads, head):
    return {
        "attn_q": (heads * head, width),
        "attn_k": (kv_heads * head, width),
        "attn_v": (kv_heads * head, width),
        "attn_output": (width, heads * head),
    }


def ffn(width, hidden):
    return {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}


def vectors(size, *names):
    return dict.fromkeys(names, (size,))


def experts(width, hidden, count):
    matrices = {f"{name}_exps": (count, *shape) for name, shape in ffn(width, hidden).items()}
    return {"ffn_gate_inp": (count, width)} | matrices


def llama(layers, width, hidden, heads, kv_heads, tokens=128256):
    keys = sizes(layers, width, hidden, heads, kv_heads)
    keys |= {"context_length": 8192, "attention.layer_norm_rms_epsilon": 1e-5}
    layer = attention(width, heads, kv_heads, width // heads) | ffn(width, hidden)
    return Shape("llama", keys, [layer | vectors(width, "attn_norm", "ffn_norm")] * layers, tokens)


def llama_1b():
    """Llama 3.2 1B, with a context of 8,192 tokens."""
    return llama(layers=16, width=2048, hidden=8192, heads=32, kv_heads=8)


def llama_8b():
    """Llama 3.1 8B, with a context of 8,192 tokens."""
    shape = llama(layers=32, width=4096, hidden=14336, heads=32, kv_heads=8)
    shape.keys["rope.freq_base"] = 5e5
    shape.tables["output"] = 4096
    return shape


def tiny():
    """No real model: one that is small enough to rehearse a benchmark with."""
    return llama(layers=2, width=256, hidden=512, heads=4, kv_heads=2, tokens=8192)


def qwen3_30b_a3b():
    layers, width, hidden, heads, kv_heads, head = 48, 2048, 768, 32, 4, 128
    keys = sizes(layers, width, 6144, heads, kv_heads) | {
        "context_length": 40960,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
        "expert_count": 128,
        "expert_used_count": 8,
        "expert_feed_forward_length": hidden,
    }
    layer = attention(width, heads, kv_heads, head) | experts(width, hidden, 128)
    layer |= vectors(width, "attn_norm", "ffn_norm") | vectors(head, "attn_q_norm", "attn_k_norm")
    return Shape("qwen3moe", keys, [layer] * layers, tokens=151936, tables={"output": width})


def granite_3b_a800m():
    """Granite 3.1 3B-A800M, a model with experts that fits a small card.

    The real one ties its output. With random weights it would then repeat one token, and so use
    the same few experts in every stream.
    """
    layers, width, hidden, heads, kv_heads = 32, 1536, 512, 24, 8
    keys = sizes(layers, width, hidden, heads, kv_heads) | {
        "context_length": 131072,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.scale": 0.015625,
        "rope.freq_base": 1e7,
        "embedding_scale": 12.0,
        "residual_scale": 0.22,
        "logit_scale": 1.0,  # The real 6 would let sampling draw the tokens that end an answer.
        "expert_count": 40,
        "expert_used_count": 8,
    }
    layer = attention(width, heads, kv_heads, width // heads) | experts(width, hidden, 40)
    layer |= vectors(width, "attn_norm", "ffn_norm")
    return Shape("granitemoe", keys, [layer] * layers, tokens=49155, tables={"output": width})


def qwen35_08b():
    """Without the MTP layer, and with the delta layers' inputs apart, as ik_llama.cpp needs."""
    layers, width, hidden, heads, kv_heads, head = 24, 1024, 3584, 8, 2, 256
    delta_heads, delta_head = 16, 128
    inner = delta_heads * delta_head
    keys = sizes(layers, width, hidden, heads, kv_heads) | {
        "context_length": 262144,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "full_attention_interval": 4,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": delta_head,
        "ssm.group_count": delta_heads,
        "ssm.time_step_rank": delta_heads,
        "ssm.inner_size": inner,
    }
    delta = vectors(delta_heads, "ssm_a", "ssm_dt.bias") | {
        "attn_qkv": (3 * inner, width),
        "attn_gate": (inner, width),
        "ssm_conv1d": (3 * inner, 4),
        "ssm_alpha": (delta_heads, width),
        "ssm_beta": (delta_heads, width),
        "ssm_norm": (delta_head,),
        "ssm_out": (width, inner),
    }
    gated = attention(width, heads, kv_heads, head) | {"attn_q": (2 * heads * head, width)}
    gated |= vectors(head, "attn_q_norm", "attn_k_norm")
    common = ffn(width, hidden) | vectors(width, "attn_norm", "post_attention_norm")
    stack = [(gated if n % 4 == 3 else delta) | common for n in range(layers)]
    return Shape("qwen35", keys, stack, tokens=248320)


def gemma4_e2b():
    """The last 20 layers read earlier layers' caches, and have FFNs twice as wide."""
    layers, shared, width, heads, kv_heads, per_layer = 35, 20, 1536, 8, 1, 256
    local = [n % 5 != 4 for n in range(layers)]
    hidden = [6144] * (layers - shared) + [12288] * shared
    keys = sizes(layers, width, hidden, heads, kv_heads) | {
        "context_length": 131072,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": 512,
        "attention.sliding_window_pattern": local,
        "attention.shared_kv_layers": shared,
        "embedding_length_per_layer_input": per_layer,
        "final_logit_softcapping": 30.0,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        keys |= {key: 512, f"{key}_swa": 256}
    norms = ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "post_norm")
    common = vectors(width, *norms) | vectors(1, "layer_output_scale")
    common |= {"inp_gate": (per_layer, width), "proj": (width, per_layer)}
    stack = []
    for is_local, own_hidden in zip(local, hidden, strict=True):
        head = 256 if is_local else 512
        own = attention(width, heads, kv_heads, head) | vectors(head, "attn_q_norm", "attn_k_norm")
        stack.append(own | ffn(width, own_hidden) | common)
    others = {
        "per_layer_model_proj": (layers * per_layer, width),
        "per_layer_proj_norm": (per_layer,),
        "rope_freqs": (256,),
    }
    tables = {"per_layer_token_embd": layers * per_layer}
    return Shape("gemma4", keys, stack, tokens=262144, tables=tables, others=others)


SHAPES = {
    "tiny": tiny,
    "llama-1b": llama_1b,
    "llama-8b": llama_8b,
    "granite-3b-a800m": granite_3b_a800m,
    "qwen3-30b-a3b": qwen3_30b_a3b,
    "qwen3.5-0.8b": qwen35_08b,
    "gemma4-e2b": gemma4_e2b,
}
