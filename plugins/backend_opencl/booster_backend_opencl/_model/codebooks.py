"""Builds the kernels' lookup tables for the IQ and MXFP4 types, from the `gguf` package's tables.

Each of these types ends its decoding with a table of 16 `codes`, which a CPU looks up in one
shuffle instruction. IQ1, IQ2 and IQ3_XXS first look up a point with 4 or 8 coordinates in a `grid`.
Here a point is one word, with the rank of each coordinate's magnitude in a nibble: the first four
in the low nibbles, and the rest in the high ones. A decoder adds 8 to a rank for a minus sign.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


def codebooks(kind: str, has_grid: bool) -> dict[str, NDArray[np.uint32]]:
    """A type's tables by name, as arrays of 32-bit words. Most types have none."""
    if kind in ("IQ4_NL", "IQ4_XS", "MXFP4"):
        values = np.array(_tables("MXFP4" if kind == "MXFP4" else "IQ4_NL").kvalues)
        return {"codes": _as_words(values - values.min())}
    if not has_grid:
        return {}
    magnitudes, ranks = grid_ranks(kind)
    grid = ranks[:, :4] | ranks[:, 4:] << 4 if ranks.shape[1] == 8 else ranks
    if kind.startswith("IQ1"):  # a weight is -1, 0 or 1, and its sign bit adds or subtracts 1/8
        plus, minus = 8 * magnitudes + 1, 8 * magnitudes - 1
    else:
        plus, minus = magnitudes, -magnitudes
    codes = np.concatenate([np.resize(plus, 8), np.resize(minus, 8)]) - minus.min()
    return {"codes": _as_words(codes), "grid": _as_words(grid)}


@cache
def grid_ranks(kind: str) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The magnitudes of a grid's coordinates, and each point as indexes into them."""
    tables = _tables(kind)
    tables.init_grid()
    points = tables.grid[0, 0].astype(np.int64)
    magnitudes = np.unique(points)
    return magnitudes, np.searchsorted(magnitudes, points).astype(np.uint8)


def _tables(kind: str) -> Any:
    from gguf import quants  # slow to import, and most types do not need it

    return getattr(quants, kind)


def _as_words(values: NDArray[Any]) -> NDArray[np.uint32]:
    return values.astype(np.uint8).reshape(-1).view("<u4")
