"""A file format whose models are folders, and its backend. A model says the text of one file."""

import json

import numpy as np

from booster_core import Costs, FileFormat, ModelFile, hookimpl
from booster_core.testing import FakeBackend

BOOSTER_API = 2

END = 256
TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}>"


def write_model(folder, says="Hello.", weight_mb=1):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "toy.json").write_text(json.dumps({"weight_mb": weight_mb}))
    (folder / "says.txt").write_text(says)
    return folder


class ToyFormat(FileFormat):
    def recognises_folder(self, folder):
        return (folder / "toy.json").exists()

    def read(self, path):
        config = json.loads((path / "toy.json").read_text())
        return ModelFile(
            format="toy",
            path=path,
            parts=(path / "toy.json", path / "says.txt"),
            metadata={
                "general.architecture": "toy",
                "toy.context_length": 512,
                "toy.weight_mb": config["weight_mb"],
                "tokenizer.chat_template": TEMPLATE,
            },
            size_bytes=(path / "says.txt").stat().st_size,
            parameters=1000,
            quant="TEXT",
        )


class Toy(FakeBackend):
    def __init__(self, setup):
        super().__init__(setup.plan_cache())
        self._says = (setup.file.path / "says.txt").read_bytes()

    def logits_after(self, tokens):
        logits = super().logits_after(tokens)
        _, is_chat, said = bytes(token for token in tokens if token != END).rpartition(b">")
        if is_chat:
            logits = np.zeros_like(logits)
            logits[self._says[len(said)] if len(said) < len(self._says) else END] = 100
        return logits


def costs(setup):
    weight_bytes = setup.file.metadata["toy.weight_mb"] * 10**6
    return Costs(weight_bytes=weight_bytes, token_bytes=1000, pages_weights=False)


@hookimpl
def register_file_formats(register):
    register("toy", ToyFormat)


@hookimpl
def register_backends(register):
    register("toy", Toy, formats=["toy"], costs=costs)
    register("any_file", lambda setup: FakeBackend(setup.plan_cache()), rank=lambda _: 99)
