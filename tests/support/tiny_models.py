"""Small GGUF files with seeded random weights, for what SmolLM2 cannot show."""

import gguf
import numpy as np

WIDTH, LAYERS, HEADS, KV_HEADS, FFN = 256, 2, 4, 2, 256
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


def write_tiny_model(
    path,
    arch="llama",
    *,
    dtype=np.float32,
    experts=0,
    split=0,
    template=TEMPLATE,
    splitter=None,
    context=512,
):
    """`arch` is llama, gemma2 (a sliding window of 8), mamba or jamba (a layer of each kind).

    `split` is the tensors in each part.
    """
    writer = gguf.GGUFWriter(path, arch, split_max_tensors=split)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_layer_norm_rms_eps(1e-5)
    if splitter:  # a BPE vocabulary with that pre-tokenizer, which knows only "!"
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(splitter)
        writer.add_token_list([*TOKENS[:-2], "!", "!!"])
        writer.add_token_merges(["! !"])
    else:
        writer.add_tokenizer_model("llama")
        writer.add_token_list(TOKENS)
        writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_token_types([2, 3, 3, *[1 if splitter else 6] * 256, 1])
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
    shapes = {"token_embd.weight": (len(TOKENS), WIDTH), "output_norm.weight": (WIDTH,)}
    if arch != "gemma2":
        shapes["output.weight"] = (len(TOKENS), WIDTH)
    shapes |= {f"blk.{n}.{name}": shape for n in range(LAYERS) for name, shape in layers[n].items()}
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5)
        if "norm" in name:
            values += 1
        elif name == "token_embd.weight" and arch != "gemma2":
            values *= WIDTH**0.5
        elif name.endswith("ssm_a"):
            values = -np.abs(values)
        writer.add_tensor(name, values.astype(dtype) if len(shape) > 1 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return min(path.parent.glob(f"{path.stem}-0*")) if split else path


def _transformer(writer, arch, experts):
    writer.add_feed_forward_length(FFN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv([0, KV_HEADS] if arch == "jamba" else KV_HEADS)
    kv = WIDTH // HEADS * KV_HEADS
    shapes = {
        "attn_norm": (WIDTH,),
        "ffn_norm": (WIDTH,),
        "attn_k": (kv, WIDTH),
        "attn_v": (kv, WIDTH),
    }
    shapes |= {"attn_q": (WIDTH, WIDTH), "attn_output": (WIDTH, WIDTH)}
    ffn = {"ffn_gate": (FFN, WIDTH), "ffn_up": (FFN, WIDTH), "ffn_down": (WIDTH, FFN)}
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
        ffn = {f"{name}_exps": (experts, *shape) for name, shape in ffn.items()}
        ffn["ffn_gate_inp"] = (experts, WIDTH)
    if arch == "gemma2":
        writer.add_sliding_window(8)
        shapes |= {"post_attention_norm": (WIDTH,), "post_ffw_norm": (WIDTH,)}
    return {f"{name}.weight": shape for name, shape in (shapes | ffn).items()}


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
