"""The lookup tables of the IQ and MXFP4 types, from the `gguf` package, as the kernels want them.

Each of these types ends its decoding with a table of 16 `codes`, which a processor looks up in one
instruction. The IQ1, IQ2 and IQ3 types begin with a `grid` of points with 4 or 8 coordinates. Here
a point is one word, with the rank of each coordinate's size in a nibble: the first four in the low
nibbles, and the rest in the high ones. A decoder adds 8 to a rank for a minus sign.
"""

import numpy as np
from numpy.typing import NDArray


def codebooks(kind: str) -> dict[str, NDArray[np.uint32]]:
    """By name, as words. Most types have none."""
    if not kind.startswith(("IQ", "MX")):
        return {}
    from gguf import quants  # it takes a while to import

    if kind.startswith(("IQ4", "MX")):
        values = np.array((quants.MXFP4 if kind == "MXFP4" else quants.IQ4_NL).kvalues)
        return {"codes": _as_words(values - values.min())}

    table = getattr(quants, kind)
    table.init_grid()
    points = table.grid[0, 0].astype(np.int64)
    sizes = np.unique(points)
    ranks = np.searchsorted(sizes, points)
    if ranks.shape[1] == 8:
        ranks = ranks[:, :4] | ranks[:, 4:] << 4
    if kind.startswith("IQ1"):  # -1, 0 or 1, and the sign is that of an eighth that is added
        plus, minus = 8 * sizes + 1, 8 * sizes - 1
    else:
        plus, minus = sizes, -sizes
    codes = np.concatenate([np.resize(plus, 8), np.resize(minus, 8)]) - minus.min()
    return {"codes": _as_words(codes), "grid": _as_words(ranks)}


def _as_words(values: NDArray[np.int64]) -> NDArray[np.uint32]:
    return values.astype(np.uint8).reshape(-1).view("<u4")
