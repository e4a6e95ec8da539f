"""A log's cases as a table, with the labels that have come for them."""

from collections.abc import Sequence

import numpy as np

from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.log.reading import Log
from cwcf_ray.data.prepare.late_labels import Joined, LateLabels
from cwcf_ray.data.prepare.selective_labels import check_labels_are_even

# What a record says of its case, for an option that names a column.
ABOUT = ("time", "policy", "explored")


def with_labels(log: Log, labels: LateLabels, weight: str | None) -> Joined:
    """What the user should hear is noted in the table's origin."""
    origin = Origin(log.name, notes=list(log.notes))
    cases = Table(origin, log.values, np.arange(1, len(log) + 1))
    table, labelled = labels.join(cases, log.cases["id"], weight)
    named = log.cases["id"].is_valid().to_numpy()
    answers, referred = (log.cases[name].filter(named) for name in ("label", "referred"))
    origin.notes += check_labels_are_even(answers, referred.to_numpy(), labelled[named])
    cells = table.cells
    for name in lacking_about(table.names):
        cells = cells.append_column(name, log.cases[name])
    return Joined(Table(origin, cells, table.rows), labelled)


def lacking_about(names: Sequence[str]) -> list[str]:
    return [name for name in ABOUT if name not in names]
