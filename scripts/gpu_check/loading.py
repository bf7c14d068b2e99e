"""Loads models into this process, and refuses a load that is not on the device under test."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from booster_core import Backend, Encoder, ModelSettings
from booster_core._hooks.registry import Plugins
from booster_core._models.backend_loading import RunningBackend, load_here
from booster_core._models.files import read_model_file
from booster_core._models.locate import ModelFiles

from .comparison import SEQUENCES


class WrongDevice(Exception):
    """A model was loaded somewhere else than it was meant to be."""


@dataclass(frozen=True)
class Target:
    """A backend with its options, on the first GPU or on the CPU."""

    backend: str
    on_gpu: bool
    options: dict[str, str] = field(default_factory=dict)

    def load(self, path: Path) -> Backend | Encoder:
        plugins = Plugins()
        file = read_model_file(path, plugins)
        sizes = {"context": 1024, "cache_tokens": 4096} if file.task == "generate" else {}
        settings = ModelSettings(
            model=str(path),
            backend=self.backend,
            backend_options=self.options,
            sequences=SEQUENCES,
            threads=1,  # Each core has a process of its own.
            **sizes,
        )
        return self.load_here(plugins, ModelFiles(file), settings).backend

    def load_here(
        self, plugins: Plugins, files: ModelFiles, settings: ModelSettings
    ) -> RunningBackend:
        """The core's function of this name, with the device chosen and then checked."""
        settings = settings.model_copy(update={"gpus": (100.0 if self.on_gpu else 0.0,)})
        running = load_here(plugins, files, settings)
        loaded = running.backend
        if loaded.on_gpu != self.on_gpu or (self.on_gpu and is_partial(loaded.device)):
            wanted = "wholly on a GPU" if self.on_gpu else "on the CPU"
            raise WrongDevice(f"it runs on {loaded.device}, and not {wanted}")
        return running


def is_partial(device: str) -> bool:
    """Whether a backend's description of its device says that a part is elsewhere."""
    layers = re.search(r"(\d+) of (\d+) layers", device)
    return bool(layers and layers[1] != layers[2]) or "on the CPU" in device
