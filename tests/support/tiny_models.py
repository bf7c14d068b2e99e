"""Variants of the kit's tiny model, for what it and SmolLM2 cannot show."""

import gguf
import numpy as np

from booster_core.testing._tiny_model import (
    CONTEXT,
    KV_HEADS,
    LAYERS,
    TEMPLATE,
    TOKENS,
    WIDTH,
    add_sizes,
    add_transformer,
    add_vocabulary,
    write_weights,
)


def write_tiny_model(
    path,
    arch="llama",
    *,
    dtype=np.float32,
    experts=0,
    split=0,
    template=TEMPLATE,
    splitter=None,
    context=CONTEXT,
):
    """`arch` is llama, gemma2 (a sliding window of 8), mamba or jamba (a layer of each kind).

    `split` is the tensors in each part.
    """
    writer = gguf.GGUFWriter(path, arch, split_max_tensors=split)
    add_sizes(writer, context)
    if splitter:  # a BPE vocabulary with that pre-tokenizer, which knows only "!"
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(splitter)
        writer.add_token_list([*TOKENS[:-2], "!", "!!"])
        writer.add_token_merges(["! !"])
        writer.add_token_types([2, 3, 3, *[1] * 257])
    else:
        add_vocabulary(writer)
    if template:
        writer.add_chat_template(template)
    if arch == "jamba":
        layers = _jamba(writer)
    elif arch == "mamba":
        writer.add_feed_forward_length(0)
        writer.add_head_count(0)
        layers = [_mamba(writer)] * LAYERS
    else:
        layers = [_transformer(writer, arch, experts)] * LAYERS
    write_weights(writer, layers, dtype=dtype, tied=arch == "gemma2")
    return min(path.parent.glob(f"{path.stem}-0*")) if split else path


def _transformer(writer, arch, experts):
    shapes = add_transformer(writer, [0, KV_HEADS] if arch == "jamba" else KV_HEADS)
    ffn = {name: shapes.pop(f"{name}.weight") for name in ("ffn_gate", "ffn_up", "ffn_down")}
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
        ffn = {f"{name}_exps": (experts, *shape) for name, shape in ffn.items()}
        ffn["ffn_gate_inp"] = (experts, WIDTH)
    if arch == "gemma2":
        writer.add_sliding_window(8)
        shapes |= {"post_attention_norm.weight": (WIDTH,), "post_ffw_norm.weight": (WIDTH,)}
    return shapes | {f"{name}.weight": shape for name, shape in ffn.items()}


def _jamba(writer):
    attention = _transformer(writer, "jamba", experts=0)
    feed_forward = {name: shape for name, shape in attention.items() if name.startswith("ffn")}
    norms = {f"ssm_{name}_norm.weight": (16,) for name in ("dt", "b", "c")}
    return [_mamba(writer) | feed_forward | norms, attention]


def _mamba(writer):
    inner, state, rank = 2 * WIDTH, 16, 16
    writer.add_ssm_conv_kernel(4)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    return {
        "attn_norm.weight": (WIDTH,),
        "ssm_in.weight": (2 * inner, WIDTH),
        "ssm_conv1d.weight": (inner, 4),
        "ssm_conv1d.bias": (inner,),
        "ssm_x.weight": (rank + 2 * state, inner),
        "ssm_dt.weight": (inner, rank),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, state),
        "ssm_d": (inner,),
        "ssm_out.weight": (WIDTH, inner),
    }
