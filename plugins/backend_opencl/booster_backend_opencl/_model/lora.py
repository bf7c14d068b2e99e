"""LoRA adapters. An adapted matrix W acts as W + B A, where B and A have a low rank."""

from dataclasses import dataclass, replace

from booster_core import InvalidModel, ModelFile

from .reader import Tensors, unsupported
from .weights import Weight, whole_weight


@dataclass(frozen=True)
class LoraPair:
    """The two factors that adapt one matrix, and the scale of B A."""

    a: Weight
    b: Weight
    scale: float


class Adapter:
    """A LoRA adapter's file, checked against the model that it adapts."""

    def __init__(self, file: ModelFile, model: ModelFile) -> None:
        self._path, metadata = file.path, file.metadata
        if (metadata.get("general.type"), metadata.get("adapter.type")) != ("adapter", "lora"):
            raise self._mismatch("it is not a LoRA adapter")
        if file.architecture != model.architecture:
            raise self._mismatch(f"it is for {file.architecture}, and not {model.architecture}")
        if "adapter.alora.invocation_tokens" in metadata:
            raise unsupported("an activated LoRA adapter")
        self._alpha = metadata.get("adapter.lora.alpha", 0)
        if not isinstance(self._alpha, int | float):
            raise self._mismatch("its alpha is not a number")
        self.tensors = Tensors(file)

    def for_matmul(self, weight: Weight) -> LoraPair | None:
        """The factors for a weight, if any. `b` has the same selection of rows as the weight."""
        experts, height, width = weight.tensor.shape
        if not (rank := self._rank(weight)):
            return None
        a = self._read(weight, "a", experts, rank, width)
        b = self._read(weight, "b", experts, height, rank)
        return self._pair(a, replace(b, rows=weight.rows, kv_heads=weight.kv_heads), rank)

    def for_lookup(self, table: Weight) -> LoraPair | None:
        """The factors for an embedding table, if any. `a` is a table with a short row per token."""
        _, tokens, width = table.tensor.shape
        if not (rank := self._rank(table)):
            return None
        a, b = self._read(table, "a", 1, tokens, rank), self._read(table, "b", 1, width, rank)
        return self._pair(a, b, rank)

    def check_all_used(self) -> None:
        # Converters copy the model's norms into an adapter, and llama.cpp ignores those too.
        if unused := [name for name in self.tensors.unused if not name.endswith("_norm.weight")]:
            raise self._mismatch(f"{min(unused)} matches no matrix of the model")

    def _rank(self, weight: Weight) -> int:
        name = f"{weight.name}.weight.lora_b"
        return self.tensors.shape(name)[-1] if name in self.tensors else 0

    def _read(self, weight: Weight, factor: str, *shape: int) -> Weight:
        name = f"{weight.name}.weight.lora_{factor}"
        try:
            tensor = self.tensors.info(name, *shape)
        except InvalidModel:
            raise self._mismatch(f"{name} is missing, or has the shape of another model") from None
        return whole_weight(name, tensor)

    def _pair(self, a: Weight, b: Weight, rank: int) -> LoraPair:
        return LoraPair(a, b, self._alpha / rank if self._alpha else 1)

    def _mismatch(self, cause: str) -> InvalidModel:
        return InvalidModel(f"cannot use {self._path} as a LoRA adapter of this model: {cause}")
