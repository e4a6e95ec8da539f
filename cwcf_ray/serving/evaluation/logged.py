"""Score policies on a log's labelled cases, as they would do live."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import joined
from cwcf_ray.data.dataset import join_rows
from cwcf_ray.data.log.reading import Log
from cwcf_ray.data.prepare.subgroups import read_subgroups
from cwcf_ray.results.analysis.subgroups import Members, Subgroup, break_down
from cwcf_ray.results.metrics.live_estimate import Played, RowResults
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.blanks import largest_share
from cwcf_ray.serving.evaluation.donors import Doubt
from cwcf_ray.serving.evaluation.like_cases import LikeCases
from cwcf_ray.serving.evaluation.replay import Replay, Replayed
from cwcf_ray.serving.evaluation.replay_scores import replay_scores
from cwcf_ray.serving.evaluation.result import Basis, Evaluation, Exploration, Scored, by_name
from cwcf_ray.serving.evaluation.roles import find_groups, weighted
from cwcf_ray.serving.evaluation.rows import LabelledFile
from cwcf_ray.serving.policy import Policy

# Up to this share of the rows may rest on draws alone, with no look at whether the log has any.
# If it has none, they may hold no more of what is at stake either.
_NEGLIGIBLE = 0.01
_CHECKED_ROWS = 30_000


def evaluate_log(
    policies: Sequence[tuple[Policy, Limits]], file: LabelledFile, log: Log
) -> list[Evaluation]:
    """`file` has the log's cases with their labels."""
    each = [_OnLog(policy, limits, file, log) for policy, limits in policies]
    wanting = np.any([own.replay.open for own in each], axis=0)
    likes = [LikeCases(own.spec, own.rows, own.log, wanting) for own in each]
    return [own.evaluation(next(x for x in likes if x.covers(own.spec))) for own in each]


class _OnLog:
    def __init__(self, policy: Policy, limits: Limits, file: LabelledFile, log: Log) -> None:
        self._file, self._warnings = file, list[str]()
        self._source = policy.source
        unread = file.absent(policy.agent.spec)
        parts = list(file.map(policy.agent, lambda batch: batch, unread, self._warnings))
        self._cells = {
            name: pa.chunked_array([part.cells[name] for part in parts], pa.string())
            for name in parts[0].cells
        }
        self._unlabelled = sum(part.unlabelled for part in parts)
        self._weightless = sum(part.weightless for part in parts)
        rows = join_rows([part.rows for part in parts])
        self.spec, rows, self._unit = weighted(policy, file, rows, self._weightless)
        self.rows = replace(rows, groups=find_groups(file.roles, rows, self._cells, self._warnings))
        self.log = log.for_features(policy.columns).take(np.concatenate([p.kept for p in parts]))
        self.replay = Replay(limits, self.rows, self.log)
        self._check_support()

    def evaluation(self, like: LikeCases) -> Evaluation:
        spec, rows, replay, cases = self.spec, self.rows, self.replay, self.log.cases
        replayed = replay.run(like)
        bought = replayed.total(lambda own, weights: weights @ replay.reads(own)) / len(rows)
        drawn = np.mean([(replay.reads(own) & replay.lacking).mean(0) for own in replayed.draws], 0)
        explored, chance, cost = (
            cases[name].to_numpy() for name in ("explored", "explore_chance", "explore_cost")
        )
        own_prices = not np.isnan(self.log.prices()).all()
        return Evaluation(
            rows=len(rows),
            scores=replay_scores(spec, rows, replayed),
            bought=by_name(spec, bought.clip(0, 1)),
            warnings=self._warnings,
            on_ordering=None,
            subgroups=self._subgroups(replayed),
            estimate=Basis(by_name(spec, drawn), None) if replayed.checks else None,
            weight_column=self._file.roles.weight,
            unlabelled=self._unlabelled,
            weightless=self._weightless,
            scored=Scored(
                spec, rows, np.arange(len(rows)), self._unit, replayed.amounts, own_prices
            ),
            exploration=Exploration(int(explored.sum()), float(chance.mean()), float(cost.mean())),
        )

    def _check_support(self) -> None:
        """With no explored case to lean on, the running policy's own orders must have like ones."""
        spec, lacking = self.spec, self._never_recorded()
        if not lacking and self.replay.unchecked.mean() > _NEGLIGIBLE:
            lacking = self._hardly_recorded()
        if not lacking:
            return
        names = [spec.prices.names[feature] for feature in lacking]
        shares = [
            f"{n!r} ({s:.1%} of the cases)" for n, s in zip(names, lacking.values(), strict=True)
        ]
        them = "them" if len(names) > 1 else "it"
        advice = "Serve with --explore 0.05 for a while"
        if self.log.cases["explored"].to_numpy().any():
            advice = "Explore more cases, within a budget and a deadline that leave room for that"
        raise CwcfError(
            f"The log {self.log.name} can't show how {self._source} would do. It "
            f"orders {joined(shares)} for cases in which the log never or hardly ever has {them}. "
            f"{advice}, or leave {them} out with --withhold {','.join(names)}."
        )

    def _never_recorded(self) -> dict[int, float]:
        """The features that it orders and no case has, each with its share of the cases."""
        replay, never = self.replay, ~(self.log.known | self.log.bought).any(axis=0)
        orders = replay.reads(replay.first) & replay.lacking
        return {
            at: float(orders[:, at].mean())
            for at in np.flatnonzero(never).tolist()
            if largest_share(orders[:, at], replay.stakes) > _NEGLIGIBLE
        }

    def _hardly_recorded(self) -> dict[int, float]:
        # scikit-learn and LightGBM take over a second to import.
        from cwcf_ray.serving.evaluation.estimate import FilledRecords

        spec, at = self.spec, np.random.default_rng(0).permutation(len(self.rows))[:_CHECKED_ROWS]
        blank, results = ~(self.log.known | self.log.bought)[at], np.zeros(len(spec.prices))
        terms = self.replay.limits.terms
        limits = self.replay.limits.on(terms and terms.take(at))
        return FilledRecords(limits, spec, self.rows.take(at), blank, results).lacking()

    def _subgroups(self, replayed: Replayed) -> list[Subgroup]:
        spec, rows, names = self.spec, self.rows, self._file.subgroups
        if not names:
            return []
        if "explored" in names and replayed.checks:
            raise CwcfError(
                "The explored cases correct the estimate for the others, so they are no subgroup "
                "of it. To score them alone, pass --where explored=true."
            )
        members = Members(
            rows.labels, [read_subgroups(n, self._cells[n].chunks, spec.schema) for n in names]
        )

        def corrected(name: str) -> Any:
            def of(own: Outcomes) -> Floats:
                return np.asarray(getattr(RowResults.of(spec, rows, own), name))

            return replayed.amounts(of).each_row

        first = RowResults.of(spec, rows, replayed.draws[0])
        figures = [
            "losses",
            "costs",
            "right",
            *["referred", "wrong"] * (first.referred is not None),
        ]
        estimate = first._replace(**{name: corrected(name) for name in figures})
        # The corrected rows show the correction's noise, and the draws what is left uncorrected.
        draws = [Played(spec, rows, [own]) for own in replayed.draws if replayed.checks]
        each = [estimate, *(draw.each_row for draw in draws)]
        tables = (break_down(members, results, type(spec.task)) for results in each)
        return list(map(Doubt(draws).subgroup, *tables))
