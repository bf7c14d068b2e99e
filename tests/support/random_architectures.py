"""The keys and tensors of each architecture, sized so that every feature shows in the logits.

Each function fills a `Draft`. Its other parameters are the features that `write_transformer` takes.
"""

from dataclasses import dataclass, field

import gguf
import numpy as np

from support.random_weights import draw

WINDOW = 40
_POST = ("post_attention_norm", "post_ffw_norm")


@dataclass
class Draft:
    """A model in the making. Shapes are NumPy's, with the length of a row last."""

    arch: str
    vocabulary: int
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head: int
    tied: bool
    each_layer: tuple
    keys: dict = field(default_factory=dict)
    tensors: dict = field(default_factory=dict)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def add(self, shapes, prefix=""):
        for name, shape in shapes.items():
            self.tensors[prefix + name] = draw(self.rng, name, shape)

    def start(self, norm="output_norm"):
        self.add(_weights({"token_embd": (self.vocabulary, self.width)}) | self.norms(norm))

    def layer(self, n, shapes):
        self.add(shapes, f"blk.{n}.")
        for name in self.each_layer:
            matrix, _, role = name.rpartition(".")
            if shape := shapes.get(f"{matrix}.weight"):
                self.add({name: (1,) if role == "scale" else shape[:-1]}, f"blk.{n}.")

    def end(self):
        if not self.tied:
            self.add({"output.weight": (self.vocabulary, self.width)})

    def stack(self, shapes):
        """Make a whole model whose layers are alike."""
        self.start()
        for n in range(self.layers):
            self.layer(n, shapes)
        self.end()

    def scale(self, ending, factor):
        for name, values in self.tensors.items():
            if name.endswith(ending):
                values *= factor

    def fill(self, ending, values):
        for name, old in self.tensors.items():
            if name.endswith(ending):
                old[:] = self.rng.permutation(values)

    def norms(self, *names):
        return _weights(dict.fromkeys(names, (self.width,)))

    def head_norms(self, head=None):
        return _weights(dict.fromkeys(("attn_q_norm", "attn_k_norm"), (head or self.head,)))

    def attention(self, head=None, kv_heads=None):
        head = head or self.head
        queries, kv = self.heads * head, (kv_heads or self.kv_heads) * head
        rows = {"attn_q": queries, "attn_k": kv, "attn_v": kv}
        inputs = {name: (count, self.width) for name, count in rows.items()}
        return _weights(inputs | {"attn_output": (self.width, queries)})

    def ffn(self, hidden=None, suffix=""):
        up = (hidden or self.hidden, self.width)
        return _weights(
            {f"ffn_gate{suffix}": up, f"ffn_up{suffix}": up, f"ffn_down{suffix}": up[::-1]}
        )

    def experts(self, count, used, hidden=None, fused=False):
        """Without `hidden`, the experts are as wide as `feed_forward_length` says."""
        self.keys |= {"expert_count": count, "expert_used_count": used}
        self.keys["expert_feed_forward_length"] = hidden
        shapes = {name: (count, *shape) for name, shape in self.ffn(hidden, "_exps").items()}
        if fused:
            del shapes["ffn_gate_exps.weight"], shapes["ffn_up_exps.weight"]
            shapes["ffn_gate_up_exps.weight"] = (count, 2 * (hidden or self.hidden), self.width)
        return {"ffn_gate_inp.weight": (count, self.width)} | shapes

    def shared_expert(self, hidden):
        self.keys["expert_shared_feed_forward_length"] = hidden
        return self.ffn(hidden, "_shexp")


def _weights(shapes):
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _biases(shapes):
    return {name.replace(".weight", ".bias"): shape[:-1] or shape for name, shape in shapes.items()}


def llama(m, experts=0, used=2):
    """Llama, Mixtral, and every architecture that differs from them only in its norms."""
    own = {
        "gemma2": m.norms(*_POST),
        "gemma3": m.norms(*_POST) | m.head_norms(),
        "qwen3": m.head_norms(),
        "bitnet": m.norms("attn_sub_norm") | {"ffn_sub_norm.weight": (m.hidden,)},
    }
    m.tied |= m.arch.startswith(("gemma", "bitnet"))
    ffn = m.experts(experts, used) if experts else m.ffn()
    m.stack(m.attention() | ffn | m.norms("attn_norm", "ffn_norm") | own.get(m.arch, {}))


def smollm3(m):
    m.keys |= {"rope.freq_base": 5e6, "rope.dimension_count": m.head, "vocab_size": m.vocabulary}
    m.tied = True
    llama(m)


def granite(m, experts=0, used=3, shared_expert=False):
    m.keys |= {
        "rope.freq_base": 1.5e6,
        "rope.dimension_count": m.head,
        "vocab_size": m.vocabulary,
        "attention.scale": 0.2,
        "embedding_scale": 6.0,
        "residual_scale": 0.6,
        "logit_scale": 4.0,
    }
    m.tied = True
    ffn = m.experts(experts, used) if experts else m.ffn()
    shared = m.shared_expert(m.hidden + 256) if shared_expert else {}
    m.stack(m.attention() | ffn | shared | m.norms("attn_norm", "ffn_norm"))


def granitemoe(m, experts=8, used=3, shared_expert=False):
    granite(m, experts, used, shared_expert)


def qwen3moe(m, experts=8, used=3, expert_hidden=256):
    m.keys["rope.freq_base"] = 1e6
    ffn = m.experts(experts, used, expert_hidden)
    m.stack(m.attention() | m.head_norms() | ffn | m.norms("attn_norm", "ffn_norm"))


def gpt_oss(m, experts=8, used=4):
    m.keys |= {
        "attention.sliding_window": WINDOW,
        "rope.freq_base": 1.5e5,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": 8.0,
        "rope.scaling.original_context_length": 128,
        "rope.scaling.yarn_beta_fast": 32.0,
        "rope.scaling.yarn_beta_slow": 1.0,
    }
    matrices = m.attention() | m.experts(experts, used, m.hidden)
    vectors = m.norms("attn_norm", "post_attention_norm") | {"attn_sinks.weight": (m.heads,)}
    m.stack(matrices | _biases(matrices) | vectors)
    m.fill("attn_sinks.weight", np.linspace(2, 6, m.heads))
    m.scale(("attn_v.bias", "attn_output.bias"), 0.3)
    m.scale("ffn_gate_inp.bias", 2)
    # About one value in ten passes the clamp at 7.
    m.scale(("gate_exps.weight", "gate_exps.bias", "up_exps.weight", "up_exps.bias"), 4)
    m.scale("ffn_down_exps.weight", 1 / 8)


def qwen35(m, fused=True, **features):
    """`fused` joins the delta layers' inputs, as the pinned converter does but no older one."""
    _qwen35(m, m.ffn(), fused, **features)


def qwen35moe(m, experts=8, used=3, expert_hidden=256, fused=False, **features):
    """`fused` joins the experts' gate and up matrices."""
    ffn = m.experts(experts, used, expert_hidden, fused) | m.shared_expert(m.hidden)
    m.keys["feed_forward_length"] = None
    _qwen35(m, ffn | m.norms("ffn_gate_inp_shexp"), False, **features)
    m.fill("ffn_gate_inp_shexp.weight", np.linspace(-3, 3, m.width) * m.width**-0.5)


def _qwen35(m, ffn, fused, mtp=False, key_heads=2, value_heads=4, delta_head=64):
    """`mtp` adds an MTP head. With "head" or "model", the file has only that half of the two."""
    recurrent = [n % 4 != 3 for n in range(m.layers)] + [False] * bool(mtp)
    pairs, values = m.head // 8, value_heads * delta_head
    m.keys |= {
        "block_count": len(recurrent),
        "nextn_predict_layers": 1 if mtp else None,
        "attention.recurrent_layers": recurrent,
        "full_attention_interval": 4,
        "rope.freq_base": 1e7,
        "rope.dimension_count": 2 * pairs,
        "rope.dimension_sections": [(pairs + 2) // 3, (pairs + 1) // 3, pairs // 3, 0],
        "ssm.conv_kernel": 4,
        "ssm.state_size": delta_head,
        "ssm.group_count": key_heads,
        "ssm.time_step_rank": value_heads,
        "ssm.inner_size": values,
    }
    mixed = 2 * key_heads * delta_head + values
    rows = {"attn_qkv": mixed, "attn_gate": values}
    rows |= {"ssm_beta": value_heads, "ssm_alpha": value_heads}
    if fused:
        rows = {"attn_qkv_gate": mixed + values, "ssm_beta_alpha": 2 * value_heads}
    delta = _weights({name: (count, m.width) for name, count in rows.items()}) | {
        "ssm_conv1d.weight": (mixed, 4),
        "ssm_dt.bias": (value_heads,),
        "ssm_a": (value_heads,),
        "ssm_norm.weight": (delta_head,),
        "ssm_out.weight": (m.width, values),
    }
    gated = m.attention() | m.head_norms() | {"attn_q.weight": (2 * m.heads * m.head, m.width)}
    m.start()
    for n, is_delta in enumerate(recurrent):
        mixer = delta if is_delta else gated
        m.layer(n, mixer | ffn | m.norms("attn_norm", "post_attention_norm"))
    if mtp:
        joint = {"eh_proj.weight": (m.width, 2 * m.width)}
        m.add(joint | m.norms("enorm", "hnorm", "shared_head_norm"), f"blk.{m.layers}.nextn.")
    m.end()
    # The slowest head remembers hundreds of tokens, and the fastest a few.
    m.fill("ssm_a", -np.geomspace(0.002, 0.3, value_heads))
    m.fill("ssm_dt.bias", np.linspace(-1, 1, value_heads))
    m.scale("attn_output.weight", 6)  # The gate and the mean over many keys both shrink it.
    if mtp in ("head", "model"):
        for name in [name for name in m.tensors if name.startswith("blk.")]:
            if name.startswith(f"blk.{m.layers}.") != (mtp == "head"):
                del m.tensors[name]
    if mtp == "model":
        m.keys |= {"block_count": m.layers, "nextn_predict_layers": None}
        recurrent.pop()


def gemma4(m, experts=0, used=3, expert_hidden=256, fused=True, unused_kv=True):
    """Like E2B, or with `experts` like the 26B. Every third layer is global.

    Layers that share a cache may still hold the keys' and values' weights, as `unused_kv` says.
    """
    local = [n % 3 != 2 for n in range(m.layers)]
    first_shared = m.layers if experts else max(3, m.layers // 6 * 3)
    per_layer = 0 if experts else 256
    hidden = [m.hidden * (1 + (n >= first_shared)) for n in range(m.layers)]
    kv_heads = [m.kv_heads if own or not experts else max(1, m.kv_heads // 2) for own in local]
    m.keys |= {
        "feed_forward_length": m.hidden if experts else hidden,
        "attention.head_count_kv": kv_heads if experts else m.kv_heads,
        "attention.sliding_window": WINDOW,
        "attention.sliding_window_pattern": local,
        "attention.shared_kv_layers": m.layers - first_shared,
        "embedding_length_per_layer_input": per_layer,
        "final_logit_softcapping": 3.0,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        m.keys |= {key: 2 * m.head, f"{key}_swa": m.head}
    common = m.norms("attn_norm", "ffn_norm", *_POST) | {"layer_output_scale.weight": (1,)}
    m.start()
    if experts:
        common |= m.experts(experts, used, expert_hidden, fused)
        common |= m.norms("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        common |= {"ffn_gate_inp.scale": (m.width,), "ffn_down_exps.scale": (experts,)}
    else:
        common |= _per_layer_embeddings(m, per_layer)
    for n in range(m.layers):
        head = m.head if local[n] else 2 * m.head
        shapes = m.attention(head, kv_heads[n]) | m.head_norms(head) | m.ffn(hidden[n]) | common
        if experts and not local[n]:
            del shapes["attn_v.weight"]
        if n >= first_shared and not unused_kv:
            del shapes["attn_k.weight"], shapes["attn_v.weight"], shapes["attn_k_norm.weight"]
        m.layer(n, shapes)
        m.tensors[f"blk.{n}.layer_output_scale.weight"][:] = 1.3 if n % 2 else 0.6
    # Global layers turn a quarter of their pairs, and a huge divisor holds the others still.
    m.tensors["rope_freqs.weight"] = np.where(np.arange(m.head) < m.head // 4, 1, 1e30).astype("f4")
    m.scale("attn_k_norm.weight", m.head**-0.5)  # Nothing else scales the scores.
    m.scale("ffn_gate_inp.scale", m.width**0.5)
    m.fill("ffn_down_exps.scale", np.geomspace(0.5, 2, experts))


def gemma4_assistant(m, model_width=256):
    """The MTP head of `gemma4`. Its last layer is global."""
    local = [n < m.layers - 1 for n in range(m.layers)]
    m.keys |= {
        "embedding_length_out": model_width,
        "nextn_predict_layers": m.layers,
        "attention.sliding_window": WINDOW,
        "attention.sliding_window_pattern": local,
        "attention.shared_kv_layers": m.layers,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        m.keys |= {key: 2 * m.head, f"{key}_swa": m.head}
    m.start()
    projections = {"pre": (m.width, 2 * model_width), "post": (model_width, m.width)}
    m.add({f"nextn.{name}_projection.weight": shape for name, shape in projections.items()})
    for n in range(m.layers):
        head = m.head if local[n] else 2 * m.head
        shapes = m.attention(head) | m.ffn() | m.norms("attn_norm", "ffn_norm", *_POST)
        del shapes["attn_k.weight"], shapes["attn_v.weight"]
        m.layer(n, shapes | _weights({"attn_q_norm": (head,), "layer_output_scale": (1,)}))
    m.tensors["rope_freqs.weight"] = np.where(np.arange(m.head) < m.head // 4, 1, 1e30).astype("f4")


def _per_layer_embeddings(m, size):
    """Add the tables, and return what each layer needs to read them."""
    tables = {
        "per_layer_token_embd": (m.vocabulary, m.layers * size),
        "per_layer_model_proj": (m.layers * size, m.width),
        "per_layer_proj_norm": (size,),
    }
    m.add(_weights(tables))
    m.scale("per_layer_token_embd.weight", m.layers**0.5)
    return _weights({"inp_gate": (size, m.width), "proj": (m.width, size)}) | m.norms("post_norm")


def lfm2(m):
    _lfm2(m, [m.ffn()] * m.layers)


def lfm2moe(m, experts=8, used=3, expert_hidden=256):
    m.keys |= {"leading_dense_block_count": 1, "expert_gating_func": 2}
    routed = m.experts(experts, used, expert_hidden) | {"exp_probs_b.bias": (experts,)}
    _lfm2(m, [m.ffn()] + [routed] * (m.layers - 1))
    # No score outweighs these, so they change the choice without making ties.
    m.fill("exp_probs_b.bias", [1.5, -1.5] + [0] * (experts - 2))


def _lfm2(m, ffns):
    kv_heads = [m.kv_heads if n % 3 == 2 else 0 for n in range(m.layers)]
    m.keys |= {
        "attention.head_count_kv": kv_heads,
        "attention.key_length": None,
        "attention.value_length": None,
        "rope.freq_base": 1e6,
        "shortconv.l_cache": 3,
        "vocab_size": m.vocabulary,
    }
    head = m.width // m.heads
    convolution = {
        "shortconv.conv.weight": (m.width, 3),
        "shortconv.in_proj.weight": (3 * m.width, m.width),
        "shortconv.out_proj.weight": (m.width, m.width),
    }
    m.start("token_embd_norm")
    for n, ffn in enumerate(ffns):
        mixer = m.attention(head) | m.head_norms(head) if kv_heads[n] else convolution
        m.layer(n, mixer | ffn | m.norms("attn_norm", "ffn_norm"))
    m.scale("attn_output.weight", 4)  # The mean over many keys is small beside a convolution.


def phi3(m, partial_rope=False, long_rope=False):
    """With `long_rope` the original context is 256 tokens."""
    head = m.width // m.heads
    turned = head * 3 // 4 if partial_rope else head
    m.keys |= {
        "attention.key_length": None,
        "attention.value_length": None,
        "attention.sliding_window": 0,
        "rope.freq_base": 1e4,
        "rope.dimension_count": turned,
        "rope.scaling.original_context_length": 256 if long_rope else 1024,
    }
    matrices = {
        "attn_qkv": ((m.heads + 2 * m.kv_heads) * head, m.width),
        "attn_output": (m.width, m.width),
        "ffn_up": (2 * m.hidden, m.width),
        "ffn_down": (m.width, m.hidden),
    }
    m.stack(_weights(matrices) | m.norms("attn_norm", "ffn_norm"))
    if long_rope:
        m.keys["rope.scaling.attn_factor"] = 1.25**0.5
        for name, most in (("short", 3), ("long", 40)):
            factors = np.geomspace(1, most, turned // 2, dtype="f4")
            m.tensors[f"rope_factors_{name}.weight"] = factors


def bert(m, pooling="mean"):
    """`pooling` is mean or cls for an embedder, and rank for a reranker."""
    m.keys |= {
        "context_length": 512,
        "attention.head_count_kv": None,
        "attention.key_length": None,
        "attention.value_length": None,
        "attention.layer_norm_rms_epsilon": None,
        "attention.layer_norm_epsilon": 1e-12,
        "attention.causal": False,
        "pooling_type": gguf.PoolingType[pooling.upper()].value,
    }
    m.start("token_embd_norm")
    m.add(_weights({"position_embd": (512, m.width), "token_types": (2, m.width)}))
    m.add(_biases(m.norms("token_embd_norm")))
    layer = m.attention(m.width // m.heads, m.heads) | m.ffn()
    layer |= m.norms("attn_output_norm", "layer_output_norm")
    del layer["ffn_gate.weight"]
    for n in range(m.layers):
        m.layer(n, layer | _biases(layer))
    m.scale("attn_q.weight", 2)  # Sharper attention lets the text show in the first token.
    if pooling == "rank":
        m.keys["classifier.output_labels"] = ["LABEL_0"]
        head = _weights({"cls": (m.width, m.width), "cls.output": (1, m.width)})
        m.add(head | _biases(head))


# Each architecture's function and its usual count of layers. Any other is made as Llama is.
ARCHITECTURES = {
    "llama": (llama, 2),
    "smollm3": (smollm3, 4),
    "granite": (granite, 2),
    "granitemoe": (granitemoe, 2),
    "qwen3moe": (qwen3moe, 2),
    "gpt-oss": (gpt_oss, 2),
    "qwen35": (qwen35, 4),
    "qwen35moe": (qwen35moe, 4),
    "gemma4": (gemma4, 6),
    "gemma4-assistant": (gemma4_assistant, 3),
    "lfm2": (lfm2, 4),
    "lfm2moe": (lfm2moe, 4),
    "phi3": (phi3, 2),
    "bert": (bert, 2),
}
