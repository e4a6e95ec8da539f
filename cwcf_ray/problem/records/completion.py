"""From a problem whose rows are past records to one whose rows have every value."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cwcf_ray.core.arrays import Bools
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec

if TYPE_CHECKING:
    from cwcf_ray.problem.records.imputation import Imputer

# Every policy plays each draw of the test rows, so many rows get few.
_DRAWS, _DRAWN_ROWS = (3, 10), 15_000
# A floor's threshold depends on the unluckiest draws.
_FLOOR_DRAWS = 20


def unrecorded(spec: ProblemSpec, rows: Rows) -> Bools:
    """Rows x features: what nobody ordered."""
    among = np.array([feature.unrecorded is not None for feature in spec.prices.features])
    return spec.blank(rows.as_recorded().values, among)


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
    recorded = {name: rows.as_recorded() for name, rows in data.parts.items()}
    blank = unrecorded(spec, data.train)
    draws = {"validation": 1, "test": draws_for(len(data.test)), "floor_rows": _FLOOR_DRAWS}
    with one_blas_thread():
        imputer = Imputer(spec, recorded.pop("train"), blank, seed)
        train = replace(imputer.filled, unrecorded=blank[:, spec.prices.feature_of_column])
        # The test rows come last, so that they change no other part's draws.
        parts: dict[str, Any] = {
            name: filled(imputer, spec, rows, unrecorded(spec, rows), draws[name])
            for name, rows in sorted(recorded.items(), key=lambda part: part[0] == "test")
        }
        regions = list(unexplored_regions(spec, train.values, blank))
    features = [
        feature
        if feature.unrecorded is None
        else feature.model_copy(update={"unrecorded": float(share), "unexplored": own})
        for feature, share, own in zip(spec.prices.features, blank.mean(0), regions, strict=True)
    ]
    return Problem(replace(data, train=train, **parts), replace(spec, prices=PriceList(features)))


def draws_for(rows: int) -> int:
    return int(np.clip(_DRAWN_ROWS // max(rows, 1), *_DRAWS))


def filled(imputer: "Imputer", spec: ProblemSpec, rows: Rows, blank: Bools, draws: int) -> Rows:
    """The rows with a draw for each `blank` feature, and any further draws."""
    if not blank.any():
        return rows
    first, *others = (imputer.draw(rows, blank, resample=draw > 0) for draw in range(draws))
    return replace(
        rows,
        values=first,
        unrecorded=blank[:, spec.prices.feature_of_column],
        redrawn=np.stack(others, axis=1) if others else None,
    )
