"""One policy as the person who decides sees it: what it buys, costs and gets wrong. No λ, no J."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from cwcf_ray.core.text import in_words, percent, rounded, shorten
from cwcf_ray.report.sweep.methods import names_of
from cwcf_ray.report.waiting import waiting_tile
from cwcf_ray.results.analysis.alternatives import buys_everything, buys_nothing
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.selection.frontier import NOTHING, PROTOCOL, RIVALS, Point
from cwcf_ray.results.trials.records import ProblemFacts
from cwcf_ray.tasks.wording import Tile

_MOST_NAMED = 5


@dataclass(frozen=True)
class Profile:
    point: Point
    # The policy that buys everything, if one was tried. It isn't charged for what is unavailable.
    everything: Point | None = None

    @property
    def problem(self) -> ProblemFacts:
        return self.point.trial.problem

    @property
    def refers_all(self) -> bool:
        return buys_nothing(self.point) and self.point.live.refers_all

    @property
    def name(self) -> str:
        point = self.point
        if buys_everything(point):
            return "Buying everything"
        if self.refers_all:
            return "Referring every case"
        if buys_nothing(point):
            if not any(feature.is_free for feature in self.problem.features):
                return "Buying nothing"
            return "One answer for all" if point.method == NOTHING else "Free features only"
        return names_of(point).policy

    @property
    def instruction(self) -> str:
        """What it does, in a sentence or two."""
        point, problem = self.point, self.problem
        uses = list(point.result.usage.features)
        if point.method == "waterfall":
            uses.sort(key=lambda use: use.mean_position)
        names = [shorten(problem.features[use.feature].name) for use in uses]
        if self.refers_all:
            return "Buy nothing, and refer every case."
        if not names and point.method not in (NOTHING, PROTOCOL):
            return "Buy nothing, and answer from what is already known."
        instruction = names_of(point, _few(names)).instruction
        if point.method not in RIVALS or not point.barred:
            return instruction
        barred = _few([shorten(problem.features[at].name) for at in point.barred])
        start = f"Buy {_few(names)}, but" if point.method == "subset" else f"{instruction} Buy"
        return f"{start} {barred} only for kinds of case that the records cover."

    @property
    def figures(self) -> str:
        """For a sentence, as in "wrong answers 1.0% and cost 22.6"."""
        return _figures(self.problem, self.point.live)

    def tiles(self) -> Iterator[Tile]:
        scores, cost = self.point.live, self.point.live.cost
        span = "the same for every case" if cost.low == cost.high else f"likely {cost.number_range}"
        yield Tile("Cost per case", rounded(cost.value), span)
        yield self._saving(cost.value)
        yield from self.problem.words.tiles(scores, cost.value)
        if scores.waiting:
            yield waiting_tile(scores.waiting)

    def _saving(self, cost: float) -> Tile:
        """Against today's practice, if the rows show it."""
        full = self.everything.live.cost.value if self.everything else self.problem.full_cost
        saved, what = max(0.0, full - cost), "of buying everything"
        if (past := self.problem.past_orders) and past.cost.value:
            full, saved, what = past.cost.value, past.cost.value - cost, "spent today"
        name, than = ("Extra cost", "more") if saved < -1e-9 * full else ("Saving", "less")
        detail = f"{rounded(abs(saved))} {than} than the {rounded(full)} {what}"
        return Tile(name, percent(abs(saved) / (full or 1)), detail)

    def purchases(self) -> list[tuple[str, str, float]]:
        """Each feature's name and price, and the share of cases that buy it."""
        uses = (
            (self.problem.features[u.feature], u.share) for u in self.point.result.usage.features
        )
        return [(feature.name, f"{feature.cost:,.10g}", share) for feature, share in uses]

    def discounts(self) -> list[str]:
        """The features that it buys whose price falls once another of their group is bought."""
        bought = [self.problem.features[use.feature] for use in self.point.result.usage.features]
        groups = Counter(feature.group for feature in bought if feature.group is not None)
        return [
            f"{shorten(feature.name)} at {feature.discounted_cost:,.10g}"
            for feature in bought
            if groups[feature.group or ""] > 1
            and feature.discounted_cost not in (None, feature.cost)
        ]

    def terms(self) -> Iterator[str]:
        """What else must be known to read the figures."""
        words, scores, told = self.problem.words, self.point.live, self.point.result.test
        yield from words.notes(scores)
        if (scores.error, scores.cost) != (told.error, told.cost):
            yield (
                "Here a value is found to be unavailable only on ordering it. "
                f"Told beforehand, it has {_figures(self.problem, told)}."
            )


def _figures(problem: ProblemFacts, scores: Scores) -> str:
    figures = [f"{metric.noun} {metric.text(scores)}" for metric in problem.metrics]
    return in_words([*figures, f"cost {rounded(scores.cost.value)}"])


def _few(names: list[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]
    return in_words(names)
