"""From a problem whose rows are past records to one whose rows have every value."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cwcf_ray.core.arrays import Bools
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.records.reading import came_back_empty

if TYPE_CHECKING:
    from cwcf_ray.problem.records.imputation import Imputer

# A floor's threshold depends on the unluckiest draws.
_FLOOR_DRAWS = 20


def unrecorded(spec: ProblemSpec, rows: Rows) -> Bools:
    """Rows x features: what nobody ordered."""
    among = np.array([feature.unrecorded is not None for feature in spec.prices.features])
    blank = spec.blank(rows.as_recorded().values, among)
    return blank if rows.empty is None else blank & ~came_back_empty(spec, rows.empty)


def has_unrecorded(problem: Problem) -> bool:
    return any(unrecorded(problem.spec, rows).any() for rows in problem.data.parts.values())


def complete(problem: Problem, seed: int) -> Problem:
    """Fill what was not recorded, and mark where a feature hardly ever was.

    The test rows and a floor's rows are filled several times, to show what stays unknown.
    """
    if not has_unrecorded(problem):
        return problem
    # scikit-learn takes over a second to import.
    from cwcf_ray.problem.records.imputation import Imputer
    from cwcf_ray.problem.records.regions import unexplored_regions

    data, spec = problem.data, problem.spec
    recorded: dict[str, Any] = {name: rows.as_recorded() for name, rows in data.parts.items()}
    blank = unrecorded(spec, data.train)
    with one_blas_thread():
        imputer = Imputer(spec, recorded.pop("train"), blank, seed)
        train = imputer.filled
        fills: dict[str, Callable[[Rows, Bools], Rows]] = {
            "validation": imputer.fill,
            "floor_rows": partial(_filled_for_a_floor, imputer),
            # These come last, so that they change no other part's draws.
            "test": imputer.fill_to_score,
        }
        for name in filter(recorded.__contains__, fills):
            if (own := unrecorded(spec, recorded[name])).any():
                recorded[name] = fills[name](recorded[name], own)
        regions = list(unexplored_regions(spec, train.values, blank))
    features = [
        feature
        if feature.unrecorded is None or feature.is_useless
        else feature.model_copy(update={"unrecorded": float(share), "unexplored": own})
        for feature, share, own in zip(spec.prices.features, blank.mean(0), regions, strict=True)
    ]
    return Problem(
        replace(data, train=train, **recorded), replace(spec, prices=PriceList(features))
    )


def _filled_for_a_floor(imputer: "Imputer", rows: Rows, blank: Bools) -> Rows:
    draws = [imputer.fill(rows, blank, resample=True).values for _ in range(1, _FLOOR_DRAWS)]
    return replace(imputer.fill(rows, blank), redrawn=np.stack(draws, axis=1))
