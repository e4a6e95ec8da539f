"""Score a saved policy on a file of labelled rows: exactly if they have all that it orders."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, joined, listed
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.subgroups import read_subgroups
from cwcf_ray.problem.loading import named_features
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.terms import Terms
from cwcf_ray.results.analysis.subgroups import Members, Subgroup, break_down
from cwcf_ray.results.metrics.live_estimate import Played
from cwcf_ray.results.metrics.missing_values import is_clearly_worse, play_on_ordering
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.amounts import Amounts
from cwcf_ray.serving.evaluation.blanks import Reading, largest_share, read_file_blanks
from cwcf_ray.serving.evaluation.donors import Doubt
from cwcf_ray.serving.evaluation.drift import Bins, drift_warnings
from cwcf_ray.serving.evaluation.recorded import AsRecorded, play_file
from cwcf_ray.serving.evaluation.result import Basis, Evaluation, Measure, Scored, by_name
from cwcf_ray.serving.evaluation.roles import find_groups, weighted
from cwcf_ray.serving.evaluation.rows import LabelledFile
from cwcf_ray.serving.evaluation.sample import read_sample
from cwcf_ray.serving.policy import Policy

# The rows that order a blank need no estimate up to this share of the rows, cost and error.
_NEGLIGIBLE = 0.01


class _Found(NamedTuple):
    """How the policy did, exactly or by estimate."""

    played: Played
    ordered: Played | None
    # The share of rows that had each feature, free or bought.
    seen: Floats
    bins: Bins
    # The rows' positions among the labelled ones.
    at: Ints | slice
    estimate: Basis | None = None
    doubt: Doubt = Doubt()

    def amounts(self, of: Measure) -> Amounts:
        each_row, correction = self.played.corrected(of)
        drawn = [float(of(own.draws[0]).mean()) for own in self.doubt.draws]
        # As in its scores, the correction may be wrong by half.
        return Amounts.known(each_row, math.hypot(correction / 2, self.doubt.reach(drawn)))


def evaluate(policy: Policy, file: LabelledFile, limits: Limits) -> Evaluation:
    """The file is streamed, and read a second time only for an estimate."""
    spec, warnings = policy.agent.spec, list[str]()
    named = named_features(spec.schema, spec.prices, file.blank_is_result, "--blank-is-result")
    absent = file.absent(spec)
    # Records may well have no column for what nobody ordered.
    unordered = absent & ~spec.prices.free & ~spec.of_features("missing_is_unavailable")
    recorded = play_file(limits, policy.facts, file, unordered | limits.withheld, warnings)
    spec, rows, unit = weighted(policy, file, recorded.rows, recorded.weightless)
    rows = replace(rows, groups=find_groups(file.roles, rows, recorded.cells, warnings))
    reading = read_file_blanks(spec, policy.facts, recorded.tally, named, absent)
    lacking, outcomes = recorded.tally.ordered_blank(reading.lacking), recorded.outcomes
    if largest_share(lacking, outcomes.losses(spec, rows), outcomes.costs) > _NEGLIGIBLE:
        found = _estimated(policy, file, limits, spec, rows, recorded, reading, absent)
        warnings += _doubts(spec, reading)
    else:
        ordered = Played(spec, rows, [recorded.ordered]) if recorded.ordered else None
        seen = recorded.seen / len(rows)
        found = _Found(Played(spec, rows, [outcomes]), ordered, seen, recorded.bins, slice(None))
        if lacking.any():
            warnings.append(
                f"{counted(int(lacking.sum()), 'row')} ordered a value that is blank, which "
                "counts as a purchase that came back empty."
            )
    played, ordered = found.played, found.ordered
    scores = found.doubt.scores(played.scores())
    if names := _names(spec, unordered & ~limits.withheld):
        warnings.append(f"There is no column for {listed(names)}; read as never ordered.")
    warnings += drift_warnings(
        limits,
        policy.facts,
        found.bins,
        reading,
        played.each_row.costs,
        found.seen,
        bool(file.terms.names),
    )
    warnings += _row_warnings(recorded)
    if ordered and is_clearly_worse(spec, played.rows, ordered.draws[0], played.draws[0]):
        warnings.append(
            "It leans on being told which values are unavailable, and does clearly worse when it "
            "finds gaps only on ordering."
        )
    at = np.arange(len(rows))[found.at]
    return Evaluation(
        rows=len(played.rows),
        scores=scores,
        bought=by_name(spec, found.seen),
        warnings=warnings,
        on_ordering=ordered.scores() if ordered else None,
        subgroups=_subgroups(file, recorded, found),
        estimate=found.estimate,
        weight_column=file.roles.weight,
        unlabelled=recorded.unlabelled,
        weightless=recorded.weightless,
        scored=Scored(spec, played.rows, at, unit, found.amounts, bool(file.terms.prices)),
    )


def _estimated(
    policy: Policy,
    file: LabelledFile,
    limits: Limits,
    spec: ProblemSpec,
    every: Rows,
    recorded: AsRecorded,
    reading: Reading,
    absent: Bools,
) -> _Found:
    # scikit-learn and LightGBM take over a second to import.
    from cwcf_ray.serving.evaluation.estimate import FilledRecords

    def on_ordering(values: Floats, terms: Terms | None = None) -> Outcomes:
        limited = limits.withheld, limits.hard_budget, terms
        return play_on_ordering(policy.agent, values, *limited).outcomes

    rows, terms, at = read_sample(limits, file, every, absent)
    limits = limits.on(terms)
    blank = spec.blank(rows.values, reading.unrecorded)
    filled = FilledRecords(limits, spec, rows, blank, reading.results * reading.unrecorded)
    if lacking := filled.lacking():
        raise CwcfError(_refusal(spec, file, lacking, absent))
    played, ordered = filled.played(), None
    if recorded.ordered:
        first = on_ordering(played.rows.values, limits.terms)
        ordered = Played.on(spec, played.rows, first, on_ordering, limits.terms)
    bought = [draw.with_purchases(np.zeros_like(blank)) for draw in played.draws]
    seen = np.where(spec.prices.free, recorded.seen / len(every), np.mean(bought, axis=(0, 1)))
    drawn = by_name(spec, np.mean(bought & blank, axis=(0, 1)))
    buyers = Bins.of(spec, policy.facts, rows.values, bought[0]).of_buyers
    basis = Basis(drawn, len(every) if len(at) < len(every) else None)
    return _Found(
        played,
        ordered,
        seen,
        recorded.bins._replace(of_buyers=buyers),
        at,
        basis,
        filled.doubt(),
    )


def _subgroups(file: LabelledFile, recorded: AsRecorded, found: _Found) -> list[Subgroup]:
    spec, cells = found.played.spec, recorded.cells
    columns = [read_subgroups(name, cells[name].chunks, spec.schema) for name in file.subgroups]
    columns = [column._replace(codes=column.codes[found.at]) for column in columns]
    members = Members(found.played.rows.labels, columns)

    def of(played: Played) -> list[Subgroup]:
        return break_down(members, played.each_row, type(spec.task))

    each = (found.played, *found.doubt.draws) if columns else [found.played]
    return list(map(found.doubt.subgroup, *map(of, each)))


def _refusal(spec: ProblemSpec, file: LabelledFile, beyond: dict[int, float], absent: Bools) -> str:
    names = spec.prices.names
    shares = [
        f"{names[at]!r} ({share:.1%} of the rows{', with no column' if absent[at] else ''})"
        for at, share in beyond.items()
    ]
    flagged, them = ",".join(names[at] for at in beyond), "them" if len(beyond) > 1 else "it"
    return (
        f"{file.name} can't show how this policy would do. It orders {joined(shares)} for "
        f"cases in which the file never or hardly ever has {them}. Order {them} for a random "
        f"sample of cases, or leave {them} out with --withhold {flagged}. If a blank there is "
        f"what a purchase returned, pass --blank-is-result {flagged}."
    )


def _doubts(spec: ProblemSpec, reading: Reading) -> Iterator[str]:
    for at, (now, before) in reading.doubted.items():
        yield (
            f"{now:.0%} of its orders of {spec.prices.names[at]!r} are blank, against "
            f"{before:.0%} in validation, so these blanks are read as not ordered. If they are "
            "results, name it in --blank-is-result."
        )


def _row_warnings(recorded: AsRecorded) -> Iterator[str]:
    if flagged := recorded.flagged:
        yield f"{counted(flagged, 'row')} bought an unseen category or a value far out of range."


def _names(spec: ProblemSpec, features: Bools) -> list[str]:
    return [spec.prices.names[at] for at in np.flatnonzero(features)]
