"""The importer: reads and checks everything small, then streams the weights."""

from collections.abc import Sequence
from pathlib import Path

from booster_core import Conversion, Importer, InvalidModel, Progress

from . import repository
from .checkpoint import read_checkpoint, read_index
from .config import read_config
from .generation import read_generation, sampling_metadata
from .hyperparameters import hyperparameters
from .metadata import Metadata
from .rope import read_rope
from .tensors import plan_tensors
from .tokenizer.keys import tokenizer_metadata
from .writer import QUANTS, write_gguf


class SafetensorsImporter(Importer):
    quants = QUANTS

    def select(self, files: Sequence[str]) -> Sequence[str]:
        return repository.select(files)

    def check(self, folder: Path) -> None:
        config = read_config(folder)
        hyperparameters(config, read_rope(config))
        read_generation(folder)
        if (folder / repository.INDEX).exists():
            read_index(folder)

    def convert(self, conversion: Conversion) -> None:
        folder, target, quant = conversion.source, conversion.target, conversion.quant
        if quant not in self.quants:
            raise InvalidModel(f"cannot convert to {quant}; choose from {', '.join(self.quants)}")
        conversion.progress(Progress(stage="reading the model"))
        config = read_config(folder)
        rope = read_rope(config)
        generation = read_generation(folder)
        metadata: Metadata = {
            "general.type": "model",
            "general.name": repository.model_name(folder),
            **sampling_metadata(generation),
            **hyperparameters(config, rope),
        }
        # The weights come first, as they confirm the vocab_size that the tokens are padded to.
        tensors = plan_tensors(config, rope, read_checkpoint(folder))
        metadata |= tokenizer_metadata(folder, config, generation)
        try:
            name = config.architecture.name
            write_gguf(target, name, metadata, tensors, quant, conversion.progress)
        except BaseException:
            target.unlink(missing_ok=True)
            raise
