"""What a sweep says of past records: what it assumed, what is spent today, and what to try."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import counted, in_words, joined, percent, rounded, shorten
from cwcf_ray.problem.description import assumption
from cwcf_ray.report.readings import flag, gappy_names, if_blanks_are_results
from cwcf_ray.results.analysis.blanks import Untried, untried_orders
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.metrics.past_orders import PastOrders

_MOST_FEATURES = 25


class Orders(NamedTuple):
    """Features that the records lack for the same cases."""

    # Such as "T3 and TT4 where TSH is at most 0.006".
    name: str
    evidence: str
    # What ordering them might gain, and their prices.
    outlook: str
    is_worth_trying: bool


@dataclass(frozen=True)
class Records:
    analysis: Analysis
    past: PastOrders

    @classmethod
    def of(cls, analysis: Analysis) -> "Records | None":
        past = analysis.past_orders
        return None if past is None else cls(analysis, past)

    def headline(self) -> list[str]:
        practice = "" if self.analysis.running else self.practice
        lines = self.assumption, self.other_reading, practice, self.unexplored
        return list(filter(None, lines))

    @property
    def assumption(self) -> str:
        if self.past.is_log:
            return (
                "Values that the log lacks were drawn from like cases, so figures are estimates "
                "for a policy as it will run live."
            )
        return assumption(gappy_names(self.analysis.problem))

    @property
    def flag(self) -> str:
        return flag(gappy_names(self.analysis.problem))

    @property
    def other_reading(self) -> str:
        if (found := self.analysis.blanks) is None:
            return ""
        problem, live = self.analysis.problem, self.analysis.recommendation.point.live
        policy = "the recommended policy"
        return if_blanks_are_results(problem, live, found.other_reading, policy, flag)

    @property
    def practice(self) -> str:
        today, own = self.past.cost.value, self.analysis.recommendation.point.live.cost.value
        share = f"{abs(own / today - 1):.0%}" if today else ""
        against = f"{share} {'less' if own < today else 'more'}" if share else rounded(own)
        against = against if own else "nothing"
        against = "about the same" if share == "0%" else against
        unknown = f" The records don't show {self.analysis.problem.words.task.unrecorded}."
        return (
            f"Today's practice spent {rounded(today)} a case, and the recommended policy spends "
            f"{against}.{'' if self.past.is_log else unknown}"
        )

    def comparison(self) -> TextTable:
        """What only some cases had comes first, and then whatever either spends most on."""
        usages = self.past.usage, self.analysis.recommendation.point.result.usage
        shares = [{use.feature: use.share for use in usage.features} for usage in usages]
        spends = [{use.feature: use.mean_spend or 0 for use in usage.features} for usage in usages]
        # Four digits of the larger total, and as many places for all.
        places = max(0, 3 - math.floor(math.log10(max(sum(s.values()) for s in spends) or 1)))

        def rank(at: int) -> tuple[object, ...]:
            return at not in self.past.gappy, -max(own.get(at, 0) for own in spends), at

        def spent(features: list[int]) -> list[str]:
            return [f"{sum(own.get(at, 0) for at in features):,.{places}f}" for own in spends]

        features, ranked = self.analysis.problem.features, sorted(shares[0] | shares[1], key=rank)
        rows = [
            [shorten(features[at].name), *(percent(own.get(at, 0)) for own in shares), *spent([at])]
            for at in ranked[:_MOST_FEATURES]
        ]
        if others := ranked[_MOST_FEATURES:]:
            rows.append([counted(len(others), "other"), "", "", *spent(others)])
        notes = ["Spend is the mean over all test cases."]
        if any(features[at].group for at in ranked):
            notes.append(
                "It counts group discounts. Records don't say what came first, so today a "
                "group's most ordered feature is taken to pay the full price."
            )
        headers = ["Feature", "Cases today", "Cases by policy", "Spend today", "Spend by policy"]
        return TextTable("", headers, [*rows, ["All", "", "", *spent(ranked)]], " ".join(notes))

    @cached_property
    def orders(self) -> list[Orders]:
        """Those worth trying come first."""
        alike: dict[object, list[Untried]] = {}
        for one in untried_orders(self.analysis.recommendation, self.analysis.blanks):
            key = one.region.model_copy(update={"feature": 0}), one.is_worth_trying
            alike.setdefault(key, []).append(one)
        return [self._worded(group) for group in alike.values()]

    @property
    def unexplored(self) -> str:
        if not self.orders:
            return ""
        names = [order.name for order in self.orders]
        worth = list(itertools.compress(names, (order.is_worth_trying for order in self.orders)))
        verdict = " None looks worth trying on a sample." if self.analysis.blanks else ""
        if worth == names:
            verdict = f" {'That is' if len(names) == 1 else 'Each is'} worth trying on a sample."
        elif worth:
            verdict = f" Of these, {worth[0]} is the most worth trying on a sample."
        more = f"; and {len(names) - 2:,} more in the report" if names[2:] else ""
        shown = "; ".join(names[:2]) + more
        return f"The records are too few for a policy to order {shown}.{verdict}"

    def _worded(self, group: list[Untried]) -> Orders:
        problem, (region, share, is_worth_trying) = self.analysis.problem, group[0]
        features = [problem.features[one.region.feature] for one in group]
        name = _few([shorten(feature.name) for feature in features])
        recorded = f"recorded for {region.recorded:,} of {counted(region.rows, 'training case')}"
        if region.where:
            name += f" where {region.where}"
            recorded = f"{percent(region.rows / problem.rows[0])} of cases, {recorded}"
        else:
            name += f" ({'hardly ever' if region.recorded else 'never'} recorded)"
        prices = _few([f"{feature.cost:,.10g}" for feature in features])
        outlook = f"{'The prices are' if features[1:] else 'The price is'} {prices}."
        if share is not None and region.where:
            error = problem.words.task.avoidable
            outlook = f"These cases make {share:.0%} of the recommended policy's {error}. {outlook}"
        return Orders(name, recorded, outlook, is_worth_trying)


def _few(texts: list[str]) -> str:
    return in_words(texts) if len(texts) <= 5 else joined(texts, 4)
