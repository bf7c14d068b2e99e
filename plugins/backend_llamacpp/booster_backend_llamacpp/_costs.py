"""llama.cpp's part of the memory estimate. It loads nothing native."""

import platform

from booster_core import BackendSetup, Checkpoints, Costs, ModelFile

from ._options import Options

# ggml's number for each cache type, and the bytes that 32 values take.
CACHE_TYPES = {
    "f32": (0, 128),
    "f16": (1, 64),
    "bf16": (30, 64),
    "q8_0": (8, 34),
    "q5_1": (7, 24),
    "q5_0": (6, 22),
    "q4_1": (3, 20),
    "q4_0": (2, 18),
    "iq4_nl": (20, 18),
}
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_REPACKED = {"Q4_0", "Q4_K", "IQ4_NL", "MXFP4", *(() if IS_X86 else ("Q5_K", "Q6_K", "Q8_0"))}
# llama.cpp has snapshots for more architectures, but only these are tested with them.
_ROLLBACK_ARCHITECTURES = ("qwen35", "qwen35moe", "lfm2", "lfm2moe")
_MAX_SNAPSHOTS = 4  # each is a whole recurrent state, for every sequence


def costs(setup: BackendSetup) -> Costs:
    file, options = setup.file, setup.options
    longest = None
    if options.rope_scaling:  # it replaces whatever scaling the file has
        unscaled = shape(file, "rope.scaling.original_context_length") or file.trained_context or 0
        longest = int((options.yarn_original_context or unscaled) * (options.rope_scale or 1))
    # The device is not chosen yet, so the estimate allows for a GPU that lacks the kernel.
    may_lack_flash = options.flash_attention is None and lacks_flash_kernel(file)
    return Costs(
        key_bytes=CACHE_TYPES[options.cache_type][1] / 32,
        value_bytes=CACHE_TYPES[options.value_type][1] / 32,
        keeps_scores=options.flash_attention is False or may_lack_flash,
        copied_bytes=repacked_bytes(file) if options.mmap else 0,
        pages_weights=options.mmap is not False,
        copies_a_sequence=allows_decode_context(options) and file.task == "generate",
        checkpoints=Checkpoints.EACH_SEQUENCE + wanted_snapshots(setup),
        # Rows are shared out by each GPU's number of layers, which presumes layers of one size.
        splits_experts=options.cpu_moe_layers is None and options.split_mode == "layer",
        cpu_expert_layers=1 << 20 if options.cpu_moe else options.cpu_moe_layers or 0,
        gpu_layers=options.gpu_layers,
        longest_context=longest,
        smaller_cache="give -o cache_type=q8_0",
    )


def wanted_snapshots(setup: BackendSetup) -> int:
    """The recurrent states that each sequence keeps to take drafts back, if spare memory allows."""
    file = setup.file
    rolls_back = file.architecture in _ROLLBACK_ARCHITECTURES and file.task == "generate"
    return _MAX_SNAPSHOTS if rolls_back and setup.settings.drafters else 0


def allows_decode_context(options: Options) -> bool:
    """Whether a lone sequence may get a context of its own, which decodes faster."""
    is_f16 = options.cache_type == options.value_type == "f16"
    return IS_X86 and is_f16 and options.flash_attention is None


def lacks_flash_kernel(file: ModelFile) -> bool:
    """CUDA's flash attention has logit softcapping for two head sizes, and aborts for others."""
    if file.architecture not in ("gemma2", "grok"):
        return False
    width, heads = shape(file, "embedding_length"), shape(file, "attention.head_count")
    return (shape(file, "attention.key_length") or width / (heads or 1)) not in (128, 256)


def repacked_bytes(file: ModelFile) -> int:
    """The matrices that a CPU copies into a layout of its own."""
    tensors = file.read_tensors()
    looked_up = "token_embd.weight" if "output.weight" in tensors else None
    return sum(t.size_bytes for n, t in tensors.items() if t.type in _REPACKED and n != looked_up)


def shape(file: ModelFile, key: str) -> float:
    """A number from the header: the mean if it differs by layer, 0 if it is absent."""
    value = file.metadata.get(f"{file.architecture}.{key}")
    if isinstance(value, list | tuple):
        return sum(value) / len(value) if value else 0
    return value if isinstance(value, int | float) else 0
