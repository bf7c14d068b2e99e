"""Tells the core which of Booster's own plugins would supply something that is missing."""

from collections.abc import Collection

from booster_core import Gpu, ModelFile
from booster_core._contracts.components import InstallAdviser

from .machine import Machine
from .probe import probe
from .suggestions import suggestion_lines

# The name for `booster install`, by the kind and the name of what the plugin offers. A logit
# processor goes by the option that turns it on.
_PLUGINS: dict[tuple[str, str | None], str] = {
    ("backend", "llamacpp"): "llamacpp",
    ("backend", "opencl"): "opencl",
    ("backend", "ctransformers"): "ctransformers",
    ("sampler", "janus"): "janus",
    ("logit_processor", "dry_multiplier"): "logits",
    ("logit_processor", "xtc_probability"): "logits",
    ("logit_processor", "top_n_sigma"): "logits",
    ("prompt_format", "templates"): "templates",
    ("frontend", None): "openai",
}
_LEGACY_MAGICS = (b"lmgg", b"fmgg", b"tjgg")  # ggml, ggmf and ggjt, as little-endian numbers


class Adviser(InstallAdviser):
    """The advice of Booster's own catalogue of plugins."""

    def for_offer(self, kind: str, name: str | None = None) -> str | None:
        plugin = _PLUGINS.get((kind, name))
        return f"run: booster install {plugin}" if plugin else None

    def for_model(self, file: ModelFile, installed: Collection[str]) -> str | None:
        if file.format != "gguf" or "llamacpp" in installed:
            return None
        if not installed:
            return (
                "no backend is installed; run: booster install llamacpp, or booster install opencl"
            )
        return "the llama.cpp backend runs nearly every GGUF model; run: booster install llamacpp"

    def for_backend_options(self, installed: Collection[str]) -> str | None:
        if "llamacpp" in installed:
            return None
        return "for llama.cpp's options, run: booster install llamacpp"

    def for_unknown_file(self, start: bytes) -> str | None:
        if start[:4] in _LEGACY_MAGICS:
            return "is a legacy GGML file, which needs a plugin; run: booster install ctransformers"
        if start[:4] in (b"algg", b"ccgg"):  # old adapters, and Falcon's own format
            return "is in a legacy GGML format that cannot be used here; get a GGUF version of it"
        return None

    def for_unused_gpu(self, file: ModelFile) -> str | None:
        return gpu_advice(probe()) if file.format == "gguf" else None

    def suggest_models(self, command: str) -> list[str]:
        return suggestion_lines(probe(), command)

    def useful_gpus(self) -> list[Gpu]:
        return probe().useful_gpus


def gpu_advice(machine: Machine) -> str | None:
    """How to get this machine's GPU used, for when the backend sees none."""
    if not machine.useful_gpus:
        return None
    gpu = machine.useful_gpus[0]
    first = "" if gpu.driver else "install its driver, and "
    return f"to use the {gpu.name}, {first}run: booster install llamacpp"
