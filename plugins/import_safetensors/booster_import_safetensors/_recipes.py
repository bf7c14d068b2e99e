"""How a checkpoint's tensors become a GGUF file's, and the check that they fit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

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
    if missing := [recipe.source for recipe in recipes if recipe.source not in stored]:
        raise InvalidModel(f"the weights lack {_some(missing)}; {fix}, and that no shard is absent")
    if unknown := sorted(stored.keys() - {recipe.source for recipe in recipes}):
        raise InvalidModel(
            f"the weights hold {_some(unknown)}, for which config.json has no place; {fix}"
        )
    for recipe in recipes:
        if (shape := stored[recipe.source].shape) != recipe.shape:
            raise InvalidModel(
                f"{recipe.source} has shape {list(shape)}, but config.json implies "
                f"{list(recipe.shape)}; {fix}"
            )


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _apply(recipe: Recipe, stored: StoredTensor) -> Iterator[Rows]:
    for rows in stored.chunks(recipe.head_size or 1):
        if recipe.offset:
            rows += recipe.offset
        if recipe.gain != 1:
            rows *= recipe.gain
        if recipe.head_size:
            halves = rows.reshape(-1, 2, recipe.head_size // 2, *rows.shape[1:])
            rows = halves.swapaxes(1, 2).reshape(rows.shape)
        yield rows
