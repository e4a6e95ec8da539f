"""Read a file a second time, to hold the values of its labelled rows or of a sample of them."""

from dataclasses import replace

import numpy as np

from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Rows, join_rows
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.rows import Labelled, LabelledFile

# A larger file is sampled, to so many cells within these bounds on rows.
_CELLS, _ROWS = 2_500_000, (5000, 100_000)


def read_sample(
    limits: Limits, file: LabelledFile, every: Rows, absent: Bools
) -> tuple[Rows, Terms | None, Ints]:
    """Some of `every` row, now with values, with any terms of theirs and their positions."""
    agent, count = limits.policy.agent, len(every)
    most = int(np.clip(_CELLS // len(agent.spec.schema.columns), *_ROWS))
    at = np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))

    def read(unread: Bools) -> tuple[Rows, Terms | None]:
        parts, terms, start = [], [], 0
        for part, own in file.map(agent, _rows, unread, []):
            first, last = np.searchsorted(at, [start, start + len(part)])
            parts.append(part.take(at[first:last] - start))
            terms += [own.take(at[first:last] - start)] if own else []
            start += len(part)
        if start != count:
            raise CwcfError(f"{file.name} changed while it was being read.")
        found = join_rows(parts)
        rows = replace(every.take(at), values=found.values, charges=found.charges)
        return rows, Terms.join(terms) if terms else None

    # Past orders may have followed from a feature that is now withheld, so it is read if it can be.
    try:
        return *read(absent), at
    except CwcfError:
        return *read(absent | limits.withheld), at


def _rows(batch: Labelled) -> tuple[Rows, Terms | None]:
    return batch.rows, batch.terms
