"""Orders the backends that could run a model, and says why. It is pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from .._hardware.machine import Gpu, Machine
from .._models.model_file import ModelFile
from .fit import Fit
from .placing import asked_layers

INSTALLABLE = {"llamacpp": "gguf", "opencl": "gguf", "ctransformers": "ggml"}
"""What `booster install` knows, with the format that each reads."""


@dataclass(frozen=True)
class Candidate:
    name: str
    fit: Fit
    rank: float = 0
    text_only: str | None = None
    """If it would leave out the model's projector, its words for that."""


def in_order(candidates: Sequence[Candidate]) -> list[Candidate]:
    def drawbacks(each: Candidate) -> tuple[float, ...]:
        fit = each.fit
        lacks, is_text_only = bool(fit.tally.costs.lacks), bool(each.text_only)
        return bool(fit.problem), lacks, fit.pages, not fit.gpu_layers, -each.rank, is_text_only

    return sorted(candidates, key=drawbacks)


def for_images(chosen: Candidate, candidates: Sequence[Candidate]) -> Candidate | None:
    """The one that the model moves to for an image, if the chosen one takes none."""
    if not chosen.text_only:
        return None
    return next((each for each in candidates if not each.text_only), None)


def why(
    chosen: Candidate, others: Sequence[Candidate], refusals: Mapping[str, str], file: ModelFile
) -> str:
    """In one line, why this backend and why these layers. `refusals` are other backends'."""
    backend = _why_backend(chosen, others, relevant(refusals, file))
    if file.format != "gguf" and not chosen.fit.tally.settings.backend:
        backend = "the file is in the legacy GGML format"
    return "; ".join([backend, *_why_layers(chosen.fit), *_about_images(chosen, others)])


def relevant(refusals: Mapping[str, str], file: ModelFile) -> dict[str, str]:
    """Without those of backends for another format, which are no news."""
    return {n: t for n, t in refusals.items() if INSTALLABLE.get(n, file.format) == file.format}


def _why_backend(chosen: Candidate, others: Sequence[Candidate], refusals: dict[str, str]) -> str:
    if chosen.fit.tally.settings.backend:
        return "it was named"
    if chosen.fit.problem:
        return "no backend has room for it"
    for other in others:
        if cause := other.fit.problem or other.fit.tally.costs.lacks:
            refusals[other.name] = cause
    if refusals:  # each without its fix, which is not needed
        causes = (f"{name} ({text.partition('; ')[0]})" for name, text in refusals.items())
        return f"not {' or '.join(causes)}"
    if not others:
        return "it is the only backend installed for it"
    if others[0].fit.pages and not chosen.fit.pages:
        return f"{others[0].name} would not fit in memory"
    if chosen.fit.gpu_layers and not others[0].fit.gpu_layers:
        return f"{others[0].name} would not use the GPU"
    if chosen.rank == others[0].rank:
        return "it is the first by name"
    return f"it is usually quicker than {others[0].name} on such hardware"


def _about_images(chosen: Candidate, others: Sequence[Candidate]) -> list[str]:
    seeing = for_images(chosen, others)
    if seeing and not seeing.fit.problem:
        return [f"the model moves to {seeing.name} when the first image arrives"]
    return [chosen.text_only] if chosen.text_only else []


def _why_layers(fit: Fit) -> list[str]:
    count, asked, causes = len(fit.owners), asked_layers(fit.tally), []
    if fit.gpus and asked is not None:
        causes.append(f"{fit.gpu_layers} of {count} layers are on GPUs, as asked")
        if not fit.gpus_hold(fit.cache_tokens):
            causes[0] += ", though they seem too large"
    elif fit.gpus:
        some = f"all {count}" if fit.gpu_layers == count else f"{fit.gpu_layers} of {count}"
        causes.append(f"{some} layers fit in GPU memory with a cache of {fit.cache_tokens} tokens")
    if fit.pages:
        causes.append("it is larger than free memory, so it runs from disk, very slowly")
    return causes


def install_advice(file: ModelFile, installed: Collection[str]) -> str | None:
    """For a model that no installed backend runs."""
    if file.format == "ggml":
        name, what = "ctransformers", "legacy GGML files need the ctransformers backend"
    elif installed:
        name, what = "llamacpp", "the llama.cpp backend runs nearly every GGUF model"
    else:
        return "no backend is installed; run: booster install llamacpp, or booster install opencl"
    return None if name in installed else f"{what}; run: booster install {name}"


def worthwhile_gpus(machine: Machine) -> list[Gpu]:
    """Those that a fitting build would use. No integrated one but Apple's beats its CPU."""
    gpus = (gpu for gpu in machine.gpus if gpu.memory_bytes)
    return [gpu for gpu in gpus if not gpu.shares_memory or gpu.vendor == "apple"]


def gpu_advice(machine: Machine) -> str | None:
    """For a backend that sees no GPU."""
    if not (gpus := worthwhile_gpus(machine)):
        return None
    first = "" if gpus[0].driver else "install its driver, and "
    return f"to use the {gpus[0].name}, {first}run: booster install llamacpp"
