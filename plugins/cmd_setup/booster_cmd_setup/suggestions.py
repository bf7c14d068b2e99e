"""The models that Booster suggests while none is stored, and which of them fit a machine."""

from dataclasses import dataclass

from booster_core._system.terminal import amount

from .machine import Machine

_SHARE_FOR_A_MODEL = 0.75  # of main memory; the system and other programs need the rest
_CACHE_AND_WORKING_BYTES = 1_000_000_000  # about what a short conversation adds to the weights


@dataclass(frozen=True)
class Suggestion:
    """A model by the name that `booster pull` takes. Its size includes any projector."""

    reference: str
    size_bytes: int
    summary: str


SUGGESTIONS = (
    Suggestion("HuggingFaceTB/SmolLM2-360M-Instruct", 390_000_000, "tiny, for a first try"),
    Suggestion("ggml-org/Qwen3-1.7B-GGUF", 1_280_000_000, "reasoning, tools"),
    Suggestion("unsloth/Qwen3.5-4B-GGUF", 3_410_000_000, "reasoning, tools, images"),
    Suggestion("unsloth/Qwen3.5-9B-GGUF", 6_600_000_000, "reasoning, tools, images"),
    Suggestion("ggml-org/gpt-oss-20b-GGUF", 12_100_000_000, "reasoning, tools"),
    Suggestion("unsloth/Qwen3.5-35B-A3B-GGUF", 22_900_000_000, "reasoning, tools, images"),
    Suggestion("ggml-org/gpt-oss-120b-GGUF", 63_400_000_000, "reasoning, tools"),
)
"""The smallest comes first. Both backends run each of these architectures."""


def suggestions_for(machine: Machine, limit_bytes: int | None = None) -> list[Suggestion]:
    """The smallest, a middling and the largest of the models that fit. There may be none.

    `limit_bytes` is the most main memory that a server lets its models take.
    """
    main_bytes = machine.memory_bytes * _SHARE_FOR_A_MODEL
    if limit_bytes is not None:
        main_bytes = min(main_bytes, limit_bytes)
    gpu_bytes = sum(gpu.memory_bytes or 0 for gpu in machine.useful_gpus if not gpu.shares_memory)
    room_bytes = main_bytes + gpu_bytes - _CACHE_AND_WORKING_BYTES
    fitting = [model for model in SUGGESTIONS if model.size_bytes <= room_bytes]
    if len(fitting) <= 3:
        return fitting
    return [fitting[0], fitting[len(fitting) // 2], fitting[-1]]


def suggestion_lines(machine: Machine, command: str) -> list[str]:
    """A heading, and a `booster COMMAND` to paste for each suggested model."""
    models = suggestions_for(machine)
    heading = "These fit this machine's memory:"
    if not models:
        models = [SUGGESTIONS[0]]
        heading = "This machine has little memory, so even this one may not fit:"
    # The sizes are on a line of their own, as zsh and cmd.exe take no comment after a command.
    lines = [heading]
    for model in models:
        lines.append(f"  {amount(model.size_bytes)}; {model.summary}")
        lines.append(f"    booster {command} {model.reference}")
    return lines
