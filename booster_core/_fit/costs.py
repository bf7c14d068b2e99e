"""A backend's own part of the sum."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Costs:
    """How a backend's use of memory differs from what the header and the settings say."""

    process_bytes: int = 30_000_000
    """Its libraries and its driver, in main memory."""
    tokenizer_bytes: int = 300
    """For each token of the vocabulary."""
    key_bytes: float = 2
    """For each number of a cached key."""
    value_bytes: float = 2
    token_bytes: int | None = None
    """One cached token in all layers, if the header is no guide to it."""
    padding_tokens: int = 0
    """What it allocates beyond `cache_tokens`."""
    window_layers: frozenset[int] = frozenset()
    """The layers, counted from 0, whose cache stops growing at `window_tokens`."""
    window_tokens: int = 0
    """The most that each of those caches, in all sequences together and with any padding."""
    pass_bytes: int | None = None
    """The activations on each device, if it knows them better than the model's widths tell."""
    keeps_scores: bool = False
    """Whether a pass holds all of attention's scores at once, as one without flash attention."""
    copied_bytes: int = 0
    """Weights that it holds a second time, repacked, when all are in main memory."""
    pages_weights: bool = True
    """Whether it can run a model larger than memory, from its file."""
    copies_a_sequence: bool = False
    """Whether on a CPU it keeps one sequence's cache twice, as far as `spare_bytes` allow."""
    checkpoints: int = 0
    """How many states of each sequence it keeps in `spare_bytes`, if they cannot be rewound."""
    looks_up_on_cpu: bool = True
    """Whether the embedding table stays in main memory, wherever the layers are."""
    cpu_expert_layers: int = 0
    """The experts of this many first layers stay in main memory."""
    gpu_layers: int | None = None
    """If its options say. The output is a layer too."""
    longest_context: int | None = None
    """If not the one that the model was trained on."""
    lacks: str | None = None
    """What it would leave out, as in `it takes no images`. Any other backend then goes first.

    If it lacks nothing once `settings.projector` is taken away, it is loaded without that, in its
    usual turn. The model then moves to another backend when the first image arrives.
    """
