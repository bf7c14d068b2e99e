"""GGUF metadata as plain values. An int is written unsigned, unless it is in a list."""

import numpy as np

_List = list[str] | list[bool] | list[int] | list[float]
Value = str | bytes | bool | int | np.int32 | float | _List
Metadata = dict[str, Value]
