"""Gating runs whose results and gated policies have format 1.

Those files need no upgrade, as each field that they lack has a default. Only the manifest does.
"""

from collections.abc import Collection
from typing import Any


def may_be_greedy(kept: dict[str, Any], trials: Collection[str]) -> bool:
    """Their cheap policies always sampled, so greedy trials would flatter the methods added later.

    Such a run's manifest has trials, but has not kept this answer.
    """
    return bool(kept.setdefault("may_be_greedy", not trials))
