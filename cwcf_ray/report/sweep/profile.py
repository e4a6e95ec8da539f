"""One policy as the person who decides sees it: what it buys, costs and gets wrong. No λ, no J."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cwcf_ray.core.text import counted, rounded, shorten
from cwcf_ray.intervals import Estimate, wilson
from cwcf_ray.report.error_scale import ErrorScale
from cwcf_ray.report.wording import (
    against_floor,
    constant_answer,
    method_name,
    number_range,
    percent,
    percent_range,
)
from cwcf_ray.results.analysis.alternatives import buys_everything, buys_nothing
from cwcf_ray.results.metrics.scores import Scores, Waiting
from cwcf_ray.results.selection.frontier import NOTHING, PROTOCOL, Point
from cwcf_ray.results.trials.records import ProblemFacts

_MOST_CLASSES, _MOST_NAMED = 6, 5


class Tile(NamedTuple):
    name: str
    value: str
    detail: str


class ClassLine(NamedTuple):
    name: str
    rows: int
    # None if no test row is of this class.
    wrong: Estimate | None
    referred: float | None


@dataclass(frozen=True)
class Profile:
    point: Point
    # The policy that buys everything, if one was tried. It isn't charged for what is unavailable.
    everything: Point | None = None

    @property
    def problem(self) -> ProblemFacts:
        return self.point.trial.problem

    @property
    def scores(self) -> Scores:
        """Those that live cases are likeliest to repeat."""
        return self.point.scores("on_ordering")

    @property
    def refers_all(self) -> bool:
        referrals = self.scores.referrals
        return buys_nothing(self.point) and referrals is not None and referrals.share.value == 1

    @property
    def name(self) -> str:
        point, detail = self.point, self.point.result.detail
        if buys_everything(point):
            return "Buying everything"
        if self.refers_all:
            return "Referring every case"
        if buys_nothing(point):
            if all(feature.cost for feature in self.problem.features):
                return "Buying nothing"
            return "One answer for all" if point.method == NOTHING else "Free features only"
        names = {
            "subset": f"Fixed set of {detail}",
            "waterfall": f"Fixed order, {detail}",
            PROTOCOL: f"Protocol of {detail}",
        }
        return (
            "Case by case"
            if point.is_adaptive
            else names.get(point.method, method_name(point.method))
        )

    @property
    def instruction(self) -> str:
        """What it does, in one sentence."""
        point, problem = self.point, self.problem
        uses = list(point.result.usage.features)
        if point.method == "waterfall":
            uses.sort(key=lambda use: use.mean_position)
        names = [shorten(problem.features[use.feature].name) for use in uses]
        if self.refers_all:
            return "Buy nothing, and refer every case."
        if point.method == NOTHING:
            return f"Buy nothing, and always answer {constant_answer(problem)}."
        if point.method == PROTOCOL:
            return f"Follow the one-page protocol of {point.result.detail}."
        if not names:
            return "Buy nothing, and answer from what is already known."
        if point.method == "waterfall":
            return f"Buy {_some(names)} in a fixed order, until the answer is clear enough."
        if point.method == "subset":
            return f"Buy {_some(names)} for every case."
        return f"Let the policy choose what to buy for each case, from {_some(names)}."

    def tiles(self) -> Iterator[Tile]:
        scores, full, scale = self.scores, self.problem.full_cost, ErrorScale.of(self.problem)
        if self.everything:
            full = self.everything.cost("on_ordering")
        cost = scores.cost
        span = (
            "the same for every case" if cost.low == cost.high else f"likely {number_range(cost)}"
        )
        yield Tile("Cost per case", rounded(cost.value), span)
        saved = max(0.0, full - cost.value)
        detail = f"{rounded(saved)} less than the {rounded(full)} of buying everything"
        yield Tile("Saving", percent(saved / (full or 1)), detail)
        if scores.number:
            miss = ErrorScale.of_scores(scores, is_plain=False)
            detail = f"likely {miss.range(scores.error)}"
            yield Tile(miss.name, miss.text(scores.error.value), detail)
        else:
            wrong = self._wrong()
            yield Tile("Wrong answers", percent(wrong.value), f"likely {percent_range(wrong)}")
        if referrals := scores.referrals:
            detail = f"likely {percent_range(referrals.share)}"
            yield Tile("Referred to a person", percent(referrals.share.value), detail)
        if scale.kind == "amount":
            mistakes = scale.scaled(scores.error.value)
            kinds = "mistakes and referrals" if referrals else "mistakes"
            detail = f"with {rounded(mistakes)} for {kinds}"
            yield Tile("Total per case", rounded(mistakes + cost.value), detail)
        if scores.waiting:
            yield waiting_tile(scores.waiting)

    def _wrong(self) -> Estimate:
        scores, right = self.scores, self.scores.accuracy
        if scores.referrals and scores.referrals.by_class:
            rows, wrong = self.problem.rows[2], sum(n for _, n in scores.referrals.by_class)
            return wilson(wrong / rows, sum(scores.effective_rows) or rows)
        return Estimate(value=1 - right.value, low=1 - right.high, high=1 - right.low)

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

    def classes(self) -> list[ClassLine]:
        """Of many, the one that was named and those with most mistakes come first."""
        scores, lines = self.scores, []
        by_class = scores.referrals.by_class if scores.referrals else ()
        for label, counts in enumerate(scores.confusion):
            rows = sum(counts)
            referred, wrong = by_class[label] if by_class else (None, rows - counts[label])
            line = ClassLine(
                self.problem.classes[label],
                rows,
                scores.class_share(label, wrong) if rows else None,
                referred / rows if rows and referred is not None else None,
            )
            lines.append((label != self.problem.positive, -wrong, line))
        if len(lines) > _MOST_CLASSES:
            lines.sort(key=lambda entry: entry[:2])
        return [line for *_, line in lines]

    def misses(self) -> list[tuple[str, str]]:
        """For a number."""
        number, coverage = self.scores.number, self.problem.coverage
        if number is None or coverage is None:
            return []
        held = f"{percent(number.coverage.value)} ({percent_range(number.coverage)})"
        return [
            ("Typical miss (root mean square)", rounded(number.root_mean_squared_error)),
            ("Average miss (mean absolute error)", rounded(number.mean_absolute_error)),
            (f"Average width of its {100 * coverage:g}% intervals", rounded(number.interval_width)),
            ("Cases within their interval", held),
            ("Variance explained", percent(self.scores.accuracy.value)),
        ]

    def terms(self) -> Iterator[str]:
        """What else must be known to read the figures."""
        problem, scores, told = self.problem, self.scores, self.point.result.test
        if problem.floor:
            yield against_floor(problem.floor, problem.classes, scores)
        if scores.referrals and scores.referrals.by_class:
            yield "A referred case counts as neither right nor wrong."
        elif scores.referrals:
            yield "A referred case counts as right or wrong by the policy's best guess."
        if (scores.error, scores.cost) != (told.error, told.cost):
            yield (
                "Here a value is found to be unavailable only on ordering it. "
                f"Told beforehand, its {'variance explained' if told.number else 'accuracy'} is "
                f"{percent(told.accuracy.value)} at a cost of {rounded(told.cost.value)}."
            )


def waiting_tile(waiting: Waiting) -> Tile:
    most, mean = waiting.largest_rounds, waiting.mean_latency
    name = "Rounds per case" if mean is None else "Wait per case"
    if not most:
        return Tile(name, "0", "no case waits for a purchase")
    is_fixed = waiting.mean_rounds == most
    rounds = f"{'' if is_fixed else 'up to '}{counted(most, 'round')}"
    if mean is not None:
        return Tile(name, rounded(mean), f"at most {waiting.largest_latency:,g}, in {rounds}")
    if is_fixed:
        return Tile(name, f"{most:,}", "the same for every case")
    return Tile(name, rounded(waiting.mean_rounds), rounds)


def _some(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} more"]
    return in_words(names)


def in_words(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
