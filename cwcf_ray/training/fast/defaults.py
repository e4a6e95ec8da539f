"""Every default of the fast recipe: a few presets, and the rule that picks one for a table."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Preset: TypeAlias = Literal["usual", "large", "clean", "detailed", "vast", "wide"]

_USUAL: dict[str, Any] = {
    "updates": 1000,
    "stall": 0.35,
    "calibrate": True,
    "trees": True,
    "optimiser": "soap",
    "target_rate": 0.03,
    "bfloat16": True,
    "tf32": False,
    "cuda_graph": False,
    # The predictor.
    "members": 5,
    "refit": 0.0,
    "width": 64,
    "layers": 3,
    "batch": 256,
    "learning_rate": 0.01,
    "weight_decay": 0.1,
    "scaling": "blended",
    "frequencies": (1.5,),
    "cuts": 64,
    "cut_size": 0.5,
    "noise": 0.08,
    "graded_noise": False,
    "soft_labels": 0.35,
    "own_rows": 0.2,
    "focus": False,
    # The planner.
    "planner_width": 64,
    "planner_rate": 0.008,
    "planner_decay": 0.02,
    "windows": 64,
    "window_steps": 4,
    "discount": 0.35,
    "price_power": 1.0,
    "label_rewards": 0.5,
    "all_targets": False,
    # Episodes.
    "epsilon": 0.1,
    "patience": 2.0,
    "first_length": 6.0,
    "warm_start": True,
    "warm_start_until": 0.3,
    "random_starts": True,
    "given_share": 0.02,
    "withheld_share": 0.04,
    "failing_share": 0.5,
}
# With enough rows, one larger network beats several.
_LARGE = _USUAL | {
    "members": 1,
    "refit": 0.3,
    "width": 96,
    "batch": 512,
    "frequencies": (),
    "cuts": 192,
    "cut_size": 1.0,
    "noise": 0.12,
    "soft_labels": 0.8,
    "own_rows": 0.0,
    "label_rewards": 0.0,
}
# Labels with little noise need no steadying, and reward longer training.
_CLEAN = _USUAL | {
    "updates": 2000,
    "members": 1,
    "refit": 0.3,
    "width": 128,
    "batch": 512,
    "weight_decay": 0.04,
    "cuts": 16,
    "noise": 0.06,
    "soft_labels": 0.0,
    "own_rows": 0.3,
    "planner_width": 96,
    "planner_rate": 0.006,
    "planner_decay": 0.005,
    "windows": 128,
    "label_rewards": 0.0,
}
_DETAILED = _CLEAN | {
    "updates": 1650,
    "width": 160,
    "batch": 2048,
    "weight_decay": 0.055,
    "scaling": "standard",
    "cuts": 0,
    "frequencies": (1.5, 3.0, 6.0),
    "noise": 0.03,
    "graded_noise": True,
    "own_rows": 0.025,
    "focus": True,
    "planner_rate": 0.003,
    "planner_decay": 0.05,
    "patience": 2.5,
    "first_length": 7.5,
}
_VAST = _DETAILED | {
    "updates": 4500,
    "refit": 0.2,
    "width": 192,
    "frequencies": (1.5, 3.0, 6.0, 12.0),
    "noise": 0.02,
}
_WIDE = _CLEAN | {
    "updates": 4500,
    "batch": 1024,
    "weight_decay": 0.1,
    "scaling": "quantile",
    "frequencies": (),
    "cuts": 0,
    "noise": 0.15,
    "planner_rate": 0.003,
    "planner_decay": 0.05,
    "all_targets": True,
    "patience": 8.0,
    "first_length": 16.0,
}
PRESETS: dict[Preset, dict[str, Any]] = {
    "usual": _USUAL,
    "large": _LARGE,
    "clean": _CLEAN,
    "detailed": _DETAILED,
    "vast": _VAST,
    "wide": _WIDE,
}

# Each class may need its own order of purchases, so the planner has more to learn.
MANY_CLASSES = 5
WITH_MANY_CLASSES = {"planner_width": 96, "windows": 128}
# Where the user's model saves over this share of the base models' loss, the policy copies it.
LARGE_LEAD = 0.15
WITH_A_BETTER_MODEL = {
    "updates": 2000,
    "batch": 512,
    "width": 96,
    "noise": 0.04,
    "soft_labels": 0.8,
}
# What counts is then all that the budget buys, not the next step's bargain.
UNDER_A_HARD_BUDGET = {"price_power": 0.0, "discount": 0.9}
# To prepare for a feature's failure is to learn the table a second time, without it.
UPDATES_IF_FEATURES_MAY_FAIL = 2.5
# A smaller table gets the usual preset, whatever else is true of it.
MANY_ROWS = 2500


class MetaFeatures(NamedTuple):
    # Their effective number.
    rows: float
    features: int
    classes: int = 2
    # The commonest class's share of the rows.
    majority: float = 0.0
    # The base models' loss, as a share of that of knowing no feature.
    doubt: float = 1.0
    # The share of coarse trees' loss that is saved by adding fully grown ones.
    detail: float = 0.0
    # The share of the base models' loss that is saved by adding the user's model.
    lead: float = 0.0
    # See `Task.few_rows_decide`. Only the usual preset has folds to calibrate on.
    few_rows_decide: bool = False

    @property
    def preset(self) -> Preset:
        others = self.rows * (1 - self.majority)
        if self.rows < MANY_ROWS or others < 500:
            return "usual"
        is_large = self.rows >= 15_000 and others >= 2000
        if self.few_rows_decide:
            return "large" if is_large else "usual"
        is_clean, is_detailed = self.doubt < 0.18, self.detail > 0.04
        if is_large and self.features >= 100:
            return "wide"
        if is_large and is_detailed and not is_clean:
            return "vast" if self.rows >= 75_000 else "detailed"
        if is_clean or is_detailed:
            return "clean"
        return "large" if is_large else "usual"


def shortlist_for(rows: float) -> int:
    return round(float(np.interp(np.log(rows), np.log([1000, 30_000]), (44, 224))))


def synthetic_share(lead: float) -> float:
    return round(float(np.interp(lead, (0.02, 0.3), (0, 0.8))), 5)
