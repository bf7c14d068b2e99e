"""How a checkpoint's tensors become a GGUF file's, and the check that they fit."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from booster_core import InvalidModel

from ._checkpoint import Rows, StoredTensor

EMBEDDING = "token_embd.weight"
OUTPUT = "output.weight"


@dataclass(frozen=True)
class Tensor:
    """One tensor of the GGUF file. Nothing is read until `chunks` is called."""

    name: str
    shape: tuple[int, ...]
    chunks: Callable[[], Iterable[Rows]]
    fixed_type: str | None = None
    """Its type whatever the file's is."""


@dataclass(frozen=True)
class Recipe:
    source: str
    name: str
    shape: tuple[int, ...]
    offset: float = 0.0
    gain: float = 1.0
    head_size: int | None = None
    """Set to interleave the two halves of each head."""
    fixed_type: str | None = None
    half: Literal[0, 1] | None = None
    """Set to take only the first or the second half of the rows of each stored matrix."""

    @property
    def stored_shape(self) -> tuple[int, ...]:
        if self.half is None:
            return self.shape
        *stack, rows, width = self.shape
        return (*stack, 2 * rows, width)


def with_bias(source: str, name: str, *shape: int, fixed_type: str | None = None) -> list[Recipe]:
    """A linear layer or a layer norm."""
    return [
        Recipe(f"{source}.weight", f"{name}.weight", shape, fixed_type=fixed_type),
        Recipe(f"{source}.bias", f"{name}.bias", shape[:1]),
    ]


def follow(recipes: list[Recipe], stored: dict[str, StoredTensor]) -> list[Tensor]:
    """Raises InvalidModel unless the recipes use exactly the stored tensors."""
    _check(recipes, stored)
    return [
        Tensor(one.name, one.shape, partial(_apply, one, stored[one.source]), one.fixed_type)
        for one in recipes
    ]


def _check(recipes: list[Recipe], stored: dict[str, StoredTensor]) -> None:
    fix = "check that config.json and the weights come from the same model"
    sources = dict.fromkeys(recipe.source for recipe in recipes)  # two recipes may share one
    if missing := [source for source in sources if source not in stored]:
        raise InvalidModel(f"the weights lack {_some(missing)}; {fix}, and that no shard is absent")
    if unknown := sorted(stored.keys() - sources.keys()):
        raise InvalidModel(
            f"the weights hold {_some(unknown)}, for which config.json has no place; {fix}"
        )
    for recipe in recipes:
        if (shape := stored[recipe.source].shape) != recipe.stored_shape:
            raise InvalidModel(
                f"{recipe.source} has shape {list(shape)}, but config.json implies "
                f"{list(recipe.stored_shape)}; {fix}"
            )


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _read(recipe: Recipe, stored: StoredTensor) -> Iterator[Rows]:
    if recipe.half is None:
        yield from stored.chunks(recipe.head_size or 1)
        return
    *stack, rows, _ = recipe.shape
    for matrix in range(math.prod(stack)):
        yield from stored.rows((2 * matrix + recipe.half) * rows, rows).chunks()


def _apply(recipe: Recipe, stored: StoredTensor) -> Iterator[Rows]:
    for rows in _read(recipe, stored):
        if recipe.offset:
            rows += recipe.offset
        if recipe.gain != 1:
            rows *= recipe.gain
        if recipe.head_size:
            halves = rows.reshape(-1, 2, recipe.head_size // 2, *rows.shape[1:])
            rows = halves.swapaxes(1, 2).reshape(rows.shape)
        yield rows
