"""The architectures, each a row that says how it differs from Llama."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Architecture:
    rotates_neighbours: bool = False
    """Whether RoPE pairs each value of a head with the next, and not with the other half's."""
    gelu: bool = False
    scales_embedding: bool = False
    head_norms: bool = False
    """On queries and keys."""
    post_norms: bool = False
    """On what attention and the feed-forward network add to the residual."""
    sub_norms: bool = False
    """Before the last product of each."""
    window_period: int = 0
    """One layer in this many sees all the context, and the rest a sliding window."""
    window: int = 0
    """This and the caps apply where the file gives none. None is never capped."""
    score_cap: float | None = None
    logit_cap: float | None = None
    unscaled_window_rope: bool = False
    """Whether window layers have a RoPE of their own, with base 10,000 and no scaling."""
    wide_scale_layers: int = 0
    """The model with this many layers scales scores by width / heads, and not by a head's size."""
    tunes_yarn: bool = False
    """Whether the file may set YaRN's ramp and gain, and scale queries up with their position."""


_GEMMA = Architecture(gelu=True, scales_embedding=True)

ARCHITECTURES = {
    "llama": Architecture(rotates_neighbours=True),  # Mistral before version 3 too
    "mistral3": Architecture(rotates_neighbours=True, tunes_yarn=True),
    "gemma": _GEMMA,
    "gemma2": replace(
        _GEMMA,
        post_norms=True,
        window_period=2,
        window=4096,
        score_cap=50,
        logit_cap=30,
        wide_scale_layers=46,
    ),
    "gemma3": replace(
        _GEMMA,
        head_norms=True,
        post_norms=True,
        window_period=6,
        logit_cap=0,
        unscaled_window_rope=True,
        wide_scale_layers=62,
    ),
    "qwen2": Architecture(),
    "qwen3": Architecture(head_norms=True),
    "bitnet": Architecture(sub_norms=True),
}
