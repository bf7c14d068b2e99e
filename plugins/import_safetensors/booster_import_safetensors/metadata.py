"""GGUF metadata as plain values. An int is written unsigned, unless it is in a list."""

import numpy as np

Value = str | bool | int | np.int32 | float | list[str] | list[bool] | list[int] | list[float]
Metadata = dict[str, Value]
