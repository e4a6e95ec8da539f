"""LightGBM, whose wheel needs the system's OpenMP library. Import it from here."""

from typing import Any

from cwcf_ray.core.errors import CwcfError, one_line

try:
    import lightgbm as lightgbm
except OSError as error:
    raise CwcfError(
        "LightGBM can't load, most likely for want of OpenMP. Install it with "
        "`apt-get install libgomp1` on Debian or Ubuntu, or `brew install libomp` on macOS. "
        f"The cause: {one_line(error)}."
    ) from None


def common_parameters(objective: dict[str, Any], seed: int) -> dict[str, Any]:
    """Silent, and on one thread."""
    return {
        **objective,
        # Without it, a rare class's leaves can grow without bound.
        "lambda_l2": 1,
        "feature_pre_filter": False,
        "num_threads": 1,
        "force_col_wise": True,
        "seed": seed,
        "verbosity": -1,
    }


def quick_parameters(objective: dict[str, Any], rows: int, seed: int) -> dict[str, Any]:
    """For trees that only help to train something else."""
    own = {"learning_rate": 0.15, "min_data_in_leaf": min(max(rows // 50, 1), 20), "max_bin": 255}
    return common_parameters(objective, seed) | own
