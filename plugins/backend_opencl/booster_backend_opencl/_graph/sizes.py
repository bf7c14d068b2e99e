"""The sizes that the host and the kernels must agree on."""

PAGE_TOKENS = 32
"""Tokens in a page of the KV cache. The kernels work with no other value."""
CHUNK_KEYS = 256
"""Attention goes through the keys in chunks of this size, and merges their partial results."""
SPARE_PARTIALS = 1024
"""Attention has room for this many partial results of each head, beyond one for each row."""
MAX_HEAD_SIZE = 512
MAX_LOGIT_ROWS = 32
"""Logits are computed for this many rows at a time, which bounds their scratch memory."""
CPU_PANEL_ROWS = 64
"""A CPU's matmul decodes its weights once for each panel, which is up to this many input rows."""
MIN_WORK_GROUP_SIZE, MIN_LOCAL_BYTES = 64, 32 << 10
"""What the GPU kernels need of a device."""
MAX_EXPERTS = 2048
"""A GPU sorts a batch's rows with a counter for each expert in local memory."""
CONVOLVED_TOKENS = 16
"""A work-item of a GPU's convolution takes this many tokens."""
SHORTLIST_TOKENS = 1536
"""The most tokens in a shortlist."""
MAX_SPLITS = 32
"""A GPU divides a row's keys among at most this many work-groups."""
