"""Converts saved state between the layouts of caches with and without flash attention.

The state is a header, an entry for each cell, the keys of each layer, and then the values of each.
Flash attention keeps values token by token, and plain attention keeps them transposed. The layout
is that of the pinned llama.cpp, which checks each layer's header again when it loads the state.
"""

import struct

import numpy as np

_HEADER_BYTES, _CELL_BYTES = 16, 12
_DATA = struct.Struct("<IIII")  # whether values are transposed, the layers, and two rotations
_ROWS = struct.Struct("<iQ")  # a layer's type and the bytes of a token
_COLUMNS = struct.Struct("<iII")  # its type, the bytes of a number, and the numbers of a token
_F16 = 1


def transpose(state: memoryview, tokens: int, *, to_flash: bool) -> memoryview:
    """In place. Raises ValueError unless all layers are alike and in half precision."""
    at = _HEADER_BYTES + tokens * _CELL_BYTES
    try:
        transposed, layers, *rotations = _DATA.unpack_from(state, at)
        kind, key_bytes = _ROWS.unpack_from(state, at + _DATA.size)
        start = at + _DATA.size + layers * (_ROWS.size + tokens * key_bytes)
        if (transposed, kind) != (to_flash, _F16) or start >= len(state):
            raise ValueError("it is not a cache of half-precision keys and values")
    except struct.error:
        raise ValueError("it is too short") from None
    values = np.frombuffer(state[start:], np.uint16).reshape(layers, -1)
    heads, numbers = values[:, : _ROWS.size // 2], values[:, _ROWS.size // 2 :]
    width = numbers.shape[1] // tokens
    old, new = _ROWS.pack(_F16, 2 * width), _COLUMNS.pack(_F16, 2, width)
    if to_flash:
        old, new = new, old
    if heads.tobytes() != old * layers:
        raise ValueError("its layers differ")
    _DATA.pack_into(state, at, not transposed, layers, *rotations)
    heads[:] = np.frombuffer(new, np.uint16)
    for layer in numbers if tokens > 1 else ():
        layer[:] = layer.reshape((width, tokens) if to_flash else (tokens, width)).T.ravel()
    return state
