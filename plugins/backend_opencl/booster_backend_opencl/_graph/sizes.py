"""The sizes that the host and the kernels must agree on."""

PAGE = 32
"""Tokens in a page of the KV cache. The kernels are written for this many."""
CHUNK = 256
"""Keys that attention weighs together."""
SPARE_PARTIALS = 1024
"""Attention has room for this many partial results of each head, beyond one for each row."""
LARGEST_HEAD = 512
MOST_LOGIT_ROWS = 32
"""Logits are computed for this many rows at a time."""
BAND = 32
"""The most rows that a CPU multiplies by weights that it has decoded once."""
FEW_ROWS, MANY_ROWS = 4, 16
"""The same for a GPU's two kernels."""
