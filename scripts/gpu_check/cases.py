"""The small random models on which results are checked: one for each type and architecture."""

from dataclasses import dataclass, field
from typing import Any

# The commonest come first, as the deadline cuts off the end.
TYPES = """Q4_K Q6_K Q8_0 Q5_K Q4_0 F16 BF16 F32 MXFP4 IQ4_XS IQ4_NL Q3_K Q2_K Q5_0 Q5_1 Q4_1 IQ1_S
    IQ1_M IQ2_S IQ2_XS IQ2_XXS IQ3_S IQ3_XXS TQ1_0 TQ2_0 Q1_0 Q2_0"""
_WINDOW = {"attention.sliding_window": 40}
_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


@dataclass(frozen=True)
class Case:
    """A model for `write_transformer`, and the backend options with which it is loaded."""

    architecture: str
    features: dict[str, Any] = field(default_factory=dict)
    kind: str | None = None
    """The weight type under test. Without one, the case tests the architecture."""
    experts: int = 0
    options: dict[str, str] = field(default_factory=dict)
    tolerance: float = 0.15
    """The RMS error allowed in a row of logits, as a share of the spread of the exact ones.

    It is at least twice llama.cpp's on a CPU, which rounds each matmul's input to 8 bits as GPU
    kernels do. It is below the error that comes from reading a part of the keys wrongly.
    """

    @property
    def group(self) -> str:
        return "Weight types" if self.kind else "Architectures"

    @property
    def generates(self) -> bool:
        return self.architecture != "bert"


def _type_case(kind: str) -> Case:
    """With a shared expert, one model takes a type through the dense and the expert kernels."""
    keys = dict.fromkeys(("embedding_scale", "residual_scale", "logit_scale"), 1.0)
    keys["attention.scale"] = 0.1  # Sharper attention would magnify rounding.
    features = {"hidden": 256, "shared_expert": True, "keys": keys}
    return Case("granitemoe", features, kind, experts=3)


_ARCHITECTURES = {
    "llama": Case("llama"),
    "llama-head128": Case("llama", {"head": 128, "heads": 8}),
    "llama-q8-cache": Case("llama", options={"cache_type": "q8_0"}),
    "qwen3": Case("qwen3"),
    "qwen3moe": Case("qwen3moe", experts=8),
    "qwen35": Case("qwen35", tolerance=0.25),
    "qwen35moe": Case("qwen35moe", experts=4, tolerance=0.45),
    "gemma4": Case("gemma4"),
    "gemma4-experts": Case("gemma4", experts=8),
    "gpt-oss": Case("gpt-oss", experts=8),
    "gemma3": Case("gemma3", {"layers": 6, "keys": _WINDOW}),
    "qwen2": Case("qwen2", {"each_layer": ["attn_q.bias", "attn_k.bias", "attn_v.bias"]}),
    "bert": Case("bert", tolerance=0.04),
    "mistral3": Case("mistral3", {"keys": {"rope.freq_base": 1e6}}),
    "granite": Case("granite"),
    "granitemoe": Case("granitemoe", experts=8),
    "lfm2": Case("lfm2", tolerance=0.17),
    "lfm2moe": Case("lfm2moe", experts=8),
    "phi3": Case("phi3"),
    "smollm3": Case("smollm3"),
    "gemma2": Case("gemma2", {"keys": _WINDOW | {"attn_logit_softcapping": 2.0}}),
    "gemma": Case("gemma", tolerance=0.06),
    "bitnet": Case("bitnet", {"each_layer": [f"{name}.scale" for name in _MATRICES]}),
}
_TYPES = [(kind, _type_case(kind)) for kind in TYPES.split()]
CASES = dict(_TYPES[:5]) | _ARCHITECTURES | dict(_TYPES[5:])
