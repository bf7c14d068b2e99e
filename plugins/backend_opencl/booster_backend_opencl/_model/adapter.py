"""A LoRA adapter: for some of a model's matrices W, two thin ones such that W becomes W + B A."""

from dataclasses import dataclass, replace

from booster_core import InvalidModel, ModelFile, TensorInfo

from .keys import unsupported
from .tensors import Tensors
from .weights import Weight, whole_weight


@dataclass(frozen=True)
class LowRank:
    a: Weight
    b: Weight
    scale: float


class Adapter:
    def __init__(self, file: ModelFile, model: ModelFile) -> None:
        self._path, metadata = file.path, file.metadata
        if (metadata.get("general.type"), metadata.get("adapter.type")) != ("adapter", "lora"):
            raise self._unfit("it is not a LoRA adapter")
        if file.architecture != model.architecture:
            raise self._unfit(f"it is for {file.architecture}, and not {model.architecture}")
        if "adapter.alora.invocation_tokens" in metadata:
            raise unsupported("an activated LoRA adapter")
        self._alpha = metadata.get("adapter.lora.alpha", 0)
        if not isinstance(self._alpha, int | float):
            raise self._unfit("its alpha is not a number")
        self.tensors = Tensors(file)

    def for_matmul(self, weight: Weight) -> LowRank | None:
        """Its `b` has the same rows as `weight`."""
        experts, height, width = weight.tensor.shape
        if not (rank := self._rank(weight)):
            return None
        a = self._read(weight, "a", experts, rank, width)
        b = self._read(weight, "b", experts, height, rank)
        return self._pair(a, replace(b, rows=weight.rows, kv_heads=weight.kv_heads), rank)

    def for_lookup(self, table: Weight) -> LowRank | None:
        """Its `a` is a table too, with a short row for each token."""
        _, tokens, width = table.tensor.shape
        if not (rank := self._rank(table)):
            return None
        a, b = self._read(table, "a", 1, tokens, rank), self._read(table, "b", 1, width, rank)
        return self._pair(a, b, rank)

    def check_all_used(self) -> None:
        # Converters copy the model's norms into an adapter, and llama.cpp ignores those too.
        if unused := [name for name in self.tensors.unused if not name.endswith("_norm.weight")]:
            raise self._unfit(f"{min(unused)} matches no matrix of the model")

    def _rank(self, weight: Weight) -> int:
        name = f"{weight.name}.weight.lora_b"
        return self.tensors.shape(name)[-1] if name in self.tensors else 0

    def _read(self, weight: Weight, factor: str, *shape: int) -> Weight:
        name = f"{weight.name}.weight.lora_{factor}"
        try:
            tensor: TensorInfo = self.tensors.info(name, *shape)
        except InvalidModel:
            raise self._unfit(f"{name} is missing, or has the shape of another model") from None
        return whole_weight(name, tensor)

    def _pair(self, a: Weight, b: Weight, rank: int) -> LowRank:
        return LowRank(a, b, self._alpha / rank if self._alpha else 1)

    def _unfit(self, cause: str) -> InvalidModel:
        return InvalidModel(f"cannot use {self._path} as a LoRA adapter of this model: {cause}")
