"""A log's cases as a table, with the labels that have come for them."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.dataset import Roles, TrainedCases
from cwcf_ray.data.log.reading import Log
from cwcf_ray.data.prepare.late_labels import Joined, LateLabels
from cwcf_ray.data.prepare.selective_labels import check_labels_are_even

# What a record says of its case, for an option that names a column.
ABOUT = ("time", "policy", "explored")
# This bounds a policy file's size. Further test rows count as trained on.
_MOST_TESTED = 10_000


class Logged(NamedTuple):
    """What is known of a table that was made from a log. Each array has an entry for each row."""

    # By column: the blanks that a purchase returned. Nobody ordered the others.
    empty: Mapping[str, Bools]
    # The rows that neither validate nor test.
    trains: Bools
    # Of the table's last rows. Any before them are a first table's.
    cases: pa.Table

    def trained(self, test: Ints) -> TrainedCases:
        times, tested = _times(self.cases), test - (len(self.trains) - len(self.cases))
        hashes = np.sort(_hashes(self.cases.take(tested[tested >= 0])))[:_MOST_TESTED]
        return TrainedCases(first=times[0], last=times[-1], tested=b64encode(hashes.data).decode())


def with_labels(log: Log, labels: LateLabels, weight: str | None) -> Joined:
    """What the user should hear is noted in the table's origin."""
    origin = Origin(log.name, notes=list(log.notes))
    cases = Table(origin, log.values, np.arange(1, len(log) + 1))
    table, labelled = labels.join(cases, log.cases["id"], weight)
    named = log.cases["id"].is_valid().to_numpy()
    answers, referred = (log.cases[name].filter(named) for name in ("label", "referred"))
    origin.notes += check_labels_are_even(answers, referred.to_numpy(), labelled[named])
    cells = table.cells
    for name in (name for name in ABOUT if name not in table.names):
        cells = cells.append_column(name, log.cases[name])
    for name, charges in log.charges().items():
        cells = cells if name in table.names else cells.append_column(name, charges)
    return Joined(Table(origin, cells, table.rows), labelled)


def trained_on(roles: Roles | None, log: Log) -> Bools:
    """The cases on which a policy with these `roles` would flatter itself."""
    found, times = np.zeros(len(log), bool), _times(log.cases)
    if roles and (own := roles.logged):
        at = np.flatnonzero((own.first <= times) & (times <= own.last))
        is_test = np.isin(_hashes(log.cases.take(at)), np.frombuffer(b64decode(own.tested), "<i8"))
        found[at] = ~is_test & is_test.any()
    return found


def _times(cases: pa.Table) -> Ints:
    times: Ints = cases["time"].cast(pa.int64()).to_numpy()
    return times


def _hashes(cases: pa.Table) -> Ints:
    keys = zip(_times(cases).tolist(), cases["id"].to_pylist(), strict=True)
    digests = (blake2b(f"{time} {id}".encode(), digest_size=8).digest() for time, id in keys)
    return np.frombuffer(b"".join(digests), "<i8")
