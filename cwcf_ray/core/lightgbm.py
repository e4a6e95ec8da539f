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


def objective_settings(classes: int | None) -> dict[str, Any]:
    """There are no classes in regression."""
    if classes and classes > 2:
        return {"objective": "multiclass", "num_class": classes}
    return {"objective": "binary" if classes else "regression", "num_class": 1}
