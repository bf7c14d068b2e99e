"""Small transformers with seeded random weights, in any architecture and type of weights."""

import itertools
import string

import gguf
import numpy as np

from booster_format_gguf.header import read_header
from support.random_architectures import ARCHITECTURES, Draft
from support.random_weights import draw, layout, write_gguf
from support.tiny_models import TEMPLATE, TOKENS

TOKEN_TYPES = [2, 3, 3, *[6] * 256, 1]
_WORDS = ("the", "of", "and", "to", "in", "is", "what", "how", "hello", "world", "cat", "dog")
# The values of the residual stream that steady routers read. They fall in every lane of a vector.
_ROUTED = slice(None, None, 17)
_ADD_TO_STREAM = (
    "attn_output",
    "ssm_out",
    "out_proj",
    "ffn_down",
    "ffn_down_exps",
    "ffn_down_shexp",
)


def write_transformer(
    path,
    arch="llama",
    *,
    kind="F32",
    dequantized=False,
    layers=None,
    width=256,
    hidden=512,
    heads=4,
    kv_heads=2,
    head=64,
    tied=False,
    keys=(),
    each_layer=(),
    tensors=(),
    steady=True,
    **features,
):
    """`kind` is a type, or a function from a matrix's name to one.

    With `dequantized` the file holds, as F32, exactly the values that the type would. `keys` are
    more of the architecture's keys. `each_layer` names more vectors, such as `attn_q.bias`, and
    `tensors` adds or replaces arrays by their full names. None leaves a key or a tensor out.

    With `steady` the token alone ranks the experts, so that rounding cannot swap two of them.
    `features` go to the architecture's function in `random_architectures`.
    """
    build, usual_layers = ARCHITECTURES.get(arch, ARCHITECTURES["llama"])
    layers = usual_layers if layers is None else layers
    model = Draft(arch, len(TOKENS), layers, width, hidden, heads, kv_heads, head, tied, each_layer)
    model.keys = {
        "context_length": 1024,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "block_count": layers,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    build(model, **features)
    if steady and "expert_count" in model.keys:
        _steady_the_routers(model)

    writer = gguf.GGUFWriter(path, arch)
    for key, value in (model.keys | dict(keys)).items():
        if value is not None:
            known = gguf.GGUFValueType.UINT32 if type(value) is int else None
            writer.add_key_value(
                f"{arch}.{key}", value, known or gguf.GGUFValueType.get_type(value)
            )
    if arch == "bert":
        _add_word_pieces(writer)
    else:
        _add_bytes(writer)
    write_gguf(writer, model.tensors | dict(tensors), kind, dequantized)
    return path


def write_adapter(path, model_path, names, rank=8, alpha=16, kind="F32", seed=0):
    """A LoRA adapter for the named matrices, such as `blk.0.attn_q.weight`, of a model from here.

    With the default `alpha`, it changes each by half its size. A matrix whose rows are too short
    for the blocks of `kind` stays in F32.
    """
    model = read_header(model_path)
    arch = model.metadata["general.architecture"]
    writer = gguf.GGUFWriter(path, arch)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", float(alpha))
    rng, arrays = np.random.default_rng(seed), {}
    for name in names:
        *experts, rows, columns = model.tensors[name].shape
        if name == "token_embd.weight":  # Its first factor is a table with a row for each token.
            a, b = draw(rng, name, (rows, rank)), draw(rng, name, (columns, rank))
            a *= (rank / columns) ** 0.5
        else:
            a = draw(rng, name, (*experts, rank, columns))
            b = draw(rng, name, (*experts, rows, rank))
        if f"{arch}.expert_count" in model.metadata and _adds_to_stream(name):
            b[..., _ROUTED, :] = 0
        arrays |= {f"{name}.lora_a": a, f"{name}.lora_b": b * (rank / 32)}
    _, block, _ = layout(kind)
    write_gguf(writer, arrays, lambda name: "F32" if arrays[name].shape[-1] % block else kind)
    return path


def _adds_to_stream(name):
    return name.rpartition(".")[0].endswith(_ADD_TO_STREAM)


def _steady_the_routers(model):
    """Let routers read only a few values of the stream, which no layer adds to.

    Those stay the token's embedding times a factor that all of them share. The layers' rounding
    errors reach only that factor, which changes the experts' weights but not their order.
    """
    scale = model.width**0.5 if model.arch == "gemma4" else model.keys.get("embedding_scale", 1)
    for name, values in model.tensors.items():
        if name.endswith("ffn_gate_inp.weight"):
            read = values[:, _ROUTED].copy()
            values[:] = 0
            values[:, _ROUTED] = read * model.width / read.shape[1] ** 0.5 / scale
        elif name.endswith("ffn_gate_inp.bias"):
            # A moderate bias would let the factor change the order, so this only bars one expert.
            values[:] = np.where(values == values.min(), -30, 0)
        elif _adds_to_stream(name) and name.endswith(".weight"):
            values[..., _ROUTED, :] = 0
        elif _adds_to_stream(name) and name.endswith(".bias"):
            values[..., _ROUTED] = 0


def _add_bytes(writer):
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_token_types(TOKEN_TYPES)
    writer.add_chat_template(TEMPLATE)


def _add_word_pieces(writer):
    """A vocabulary that spells any ASCII text, with the special tokens where BERT has them."""
    letters = string.ascii_lowercase + string.digits
    starts = [f"▁{word}" for word in (*letters, *string.punctuation, *_WORDS)]
    tokens = ["[PAD]", *starts, *letters, "ing", "ed", "er"]
    tokens[100:100] = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    types = [3 if token.startswith("[") else 1 for token in tokens]
    spare = len(TOKENS) - len(tokens)
    writer.add_tokenizer_model("bert")
    writer.add_token_list(tokens + [f"▁[unused{n}]" for n in range(spare)])
    writer.add_token_types(types + [1] * spare)
    writer.add_token_type_count(2)
    ids = {"padding": 0, "unknown": 100, "bos": 101, "eos": 102, "seperator": 102, "mask": 103}
    for name, token in ids.items():
        writer.add_uint32(f"tokenizer.ggml.{name}_token_id", token)
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(True)
    writer.add_add_sep_token(False)


def write_types(path, arch, types, **options):
    """A model whose matrices take turns among the types."""
    kinds = itertools.cycle(types)
    return write_transformer(
        path, arch, kind=lambda _: next(kinds), layers=4, hidden=256, **options
    )
