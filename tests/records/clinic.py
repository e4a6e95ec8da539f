"""A clinic whose complete values are known, and its records of what was ordered."""

import numpy as np
import pandas as pd

from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings

PRICES = {"age": 0, "screen": 2, "panel": 10, "scan": 10}
HIGH = 0.5


def patients(count=3000, seed=0):
    """The screen says who may be sick, and the panel says who is. The scan says nothing."""
    random = np.random.default_rng(seed)
    age, screen, panel, scan = random.normal(size=(4, count)).round(3)
    table = pd.DataFrame({"age": age, "screen": screen, "panel": panel, "scan": scan})
    table["label"] = np.where((screen > HIGH) & (panel > 0), "sick", "well")
    table["split"] = np.resize(["train", "train", "train", "validation", "test"], count)
    return table


def records(table, routine=0.6, others=0.2, seed=1):
    """Most get the screen. The panel follows a high one, and a share of the `others`."""
    draws = np.random.default_rng(seed).random((3, len(table)))
    screen = table["screen"].where(draws[0] < routine)
    panel = table["panel"].where((screen > HIGH) | (screen.notna() & (draws[1] < others)))
    return table.assign(screen=screen, panel=panel, scan=table["scan"].where(draws[2] < 0.5))


def load(table, **settings):
    given = {"costs": PRICES, "split_column": "split"} | settings
    return load_problem(ProblemSettings.parse(given), data=table)
