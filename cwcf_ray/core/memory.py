"""How a process that computes on large arrays should treat its memory."""

import numpy as np

# Just under the most that glibc heeds.
_BLOCK_BYTES = 31 << 20


def reuse_freed_memory() -> None:
    """glibc hands a large block back to the system when it is freed, and the next must then be
    paged in anew. It keeps those that are no larger than one that it has seen freed.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
