"""A table whose best policy is known. The bold way is best most often, but not on average.

It loses 0, or 20 if it fails, and the safe way always loses 3. In calm water it fails once in 40,
and is best. Among reefs it fails once in 4, which a pilot foresees. In fog it fails as often, and
nobody can tell. So: buy the water, and a pilot among reefs, and take the safe way in fog.
"""

import numpy as np
import pandas as pd

COSTS = {"water": 0.05, "pilot": 1, "rumour": 0.2}
PROBLEM = {"loss_columns": "loss:*", "costs": COSTS, "same_unit": True, "split_column": "split"}
# The best policy's mean loss and mean cost.
LOSS, COST = (0.5 + 0.75 + 3) / 3, 0.05 + 1 / 3


def voyages(blocks=(6, 2, 2)):
    """Each block of 240 rows has those very shares. A rumour tells only how bad the wild way is."""
    row = np.arange(240 * sum(blocks))
    water, rumour, turn = np.array(["calm", "reefs", "fog"])[row % 3], row // 3 % 2, row // 6 % 40
    fails = np.where(water == "calm", turn == 0, turn % 4 == 0)
    warns = np.where(water == "reefs", fails, turn // 4 % 2 == 1)
    warns &= water != "calm"
    return pd.DataFrame(
        {
            "water": water,
            "pilot": np.where(warns, "danger", "clear"),
            "rumour": rumour,
            "loss:bold": 20.0 * fails,
            "loss:safe": 3.0,
            "loss:wild": 100.0 + 900 * rumour,
            "split": np.repeat(["train", "validation", "test"], 240 * np.array(blocks)),
        }
    )


def best_answers(table):
    is_risky = (table["water"] == "fog") | (
        (table["water"] == "reefs") & (table["pilot"] != "clear")
    )
    return np.where(is_risky, "safe", "bold").tolist()
