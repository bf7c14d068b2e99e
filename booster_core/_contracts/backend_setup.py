"""What the core tells a backend before it loads a model, and what the backend declares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .backend import Limits
from .model_file import ModelFile
from .settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """A GPU as its driver describes it."""

    vendor: Literal["nvidia", "amd", "intel", "apple", "other"]
    name: str
    memory_bytes: int | None
    """None if the driver does not say."""
    free_bytes: int | None = None
    shares_memory: bool = False
    """Whether its memory is a part of main memory, as an integrated GPU's is."""
    driver: str | None = None
    """None if it has no driver that this process can use."""
    compute_capability: tuple[int, int] | None = None
    """For an NVIDIA GPU."""

    @property
    def usable_bytes(self) -> int:
        """The memory that a model may take, or 0 if the driver does not say."""
        if self.free_bytes is not None:
            return self.free_bytes
        # Where a driver tells only the total, the screen and other programs need some of it.
        total = self.memory_bytes or 0
        return total if self.vendor == "apple" else total * 9 // 10


@dataclass(frozen=True, kw_only=True)
class Costs:
    """A backend's part of the memory estimate: how its use differs from what the header says."""

    process_bytes: int = 30_000_000
    """The main memory of its libraries and its driver."""
    tokenizer_bytes: int = 300
    """The tokenizer's memory for each token of the vocabulary."""
    weight_bytes: int | None = None
    """The weights in memory, if loading changes their type. Each layer gets an equal share."""
    key_bytes: float = 2
    """The size of one element of a key in the KV cache."""
    value_bytes: float = 2
    """The size of one element of a value in the KV cache."""
    token_bytes: int | None = None
    """The KV cache of one token in all layers, if the header is no guide to it."""
    state_scale: float = 1
    """A recurrent state with what is kept to take drafts back, as a multiple of the state alone."""
    padding_tokens: int = 0
    """The KV cache that it allocates beyond `cache_tokens`."""
    window_layers: frozenset[int] = frozenset()
    """The sliding-window layers, counted from 0, whose cache stops growing at `window_tokens`."""
    window_tokens: int = 0
    """The most that a sliding-window layer caches, in all sequences together and with padding."""
    pass_bytes: int | None = None
    """The activations of a forward pass on each device. By default the model's widths decide."""
    keeps_scores: bool = False
    """Whether a pass holds all attention scores at once, as it does without flash attention."""
    copied_bytes: int = 0
    """The weights that it holds a second time, repacked, when all are in main memory."""
    head_bytes: int = 0
    """The weights that it loads from `settings.mtp_head`. They go where the output layer is."""
    head_token_bytes: int = 0
    """The KV cache of one token in that head."""
    pages_weights: bool = True
    """Whether it can run a model that is larger than memory, by mapping the file."""
    copies_a_sequence: bool = False
    """Whether on a CPU it keeps a second copy of one sequence's KV cache in `spare_bytes`."""
    checkpoints: int = 0
    """How many states of each sequence it keeps in `spare_bytes`, if they cannot be rewound."""
    looks_up_on_cpu: bool = True
    """Whether the embedding table stays in main memory, wherever the layers are."""
    splits_experts: bool = False
    """Whether it can keep a layer's routed experts in main memory while the rest is on a GPU.

    If so, it must follow `Layout.cpu_expert_layers`.
    """
    cpu_expert_layers: int = 0
    """Its options keep the experts of this many first layers in main memory."""
    gpu_layers: int | None = None
    """How many layers its options put on GPUs, if they say. The output is a layer too."""
    longest_context: int | None = None
    """The longest context that it can run, if that is not the one the model was trained on."""
    smaller_cache: str | None = None
    """How a user can shrink its KV cache, as a clause such as `give -o cache_type=q8_0`."""
    lacks: str | None = None
    """What it would leave out, as in `it takes no images`. Any other backend then goes first.

    A backend that lacks nothing once `settings.projector` is taken away is loaded without the
    projector, in its usual turn. The model moves to another backend when the first image arrives.
    """


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a model's layers go on this machine, as `booster fit` shows it."""

    owners: Sequence[int | None]
    """Each layer's index in `BackendSetup.gpus`, or None for the CPU. The output is the last."""
    pages: bool
    """Whether the weights are larger than memory, and so must be read from the file as needed."""
    token_bytes: int
    """The KV cache of one token in all layers."""
    spare_bytes: int
    """The main memory that a backend may take besides, for speed."""
    cpu_expert_layers: int = 0
    """The routed experts of this many first layers stay in main memory, whatever `owners` says.

    Layers without experts count too. It is 0 if every layer on a GPU has its experts there.
    """

    @property
    def gpu_layers(self) -> int:
        """How many layers are on GPUs, with or without their experts."""
        return sum(owner is not None for owner in self.owners)


@dataclass(frozen=True, kw_only=True)
class BackendSetup(ABC):
    """What a backend is loaded with. The backend honours each setting or raises InvalidSettings."""

    file: ModelFile
    projector_file: ModelFile | None = None
    """The header of `settings.projector`."""
    head_file: ModelFile | None = None
    """The header of `settings.mtp_head`, unless it is unreadable or would crowd the model."""
    adapter_files: Sequence[ModelFile] = ()
    """The headers of `settings.adapters`."""
    settings: ModelSettings
    options: Any
    """`settings.backend_options`, parsed into the pydantic model that the backend registered."""
    threads: int
    """`settings.threads`, else the cores that this process may use."""
    shares_cores: bool = False
    """Whether the loaded models have more threads than there are cores, so none should spin."""
    free_bytes: int
    """The main memory that this process may still use, before the weights are loaded."""
    least_context: int = 0
    """The context that a waiting request needs. `plan_cache` gives at least this."""
    cache_folder: Path
    """For what can be made again, such as compiled kernels. It may not exist yet."""
    costs: Costs = field(default_factory=Costs)
    """What the backend's own `costs` function returned."""
    gpus: Sequence[Gpu] = ()
    """What the backend's own `gpus` function returned."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The GPU of each layer, and the memory to spare."""

    @abstractmethod
    def plan_cache(self, *, most_tokens: int | None = None) -> Limits:
        """The limits that the settings ask for and memory allows.

        `most_tokens` is the largest KV cache that a driver can allocate. Raises InvalidSettings if
        the model does not fit.
        """
