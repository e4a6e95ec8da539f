"""A sweep's answer in brief, for its last screen and for a notebook. The words are the report's."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from cwcf_ray.core.text import counted, in_words, percent, rounded, shorten
from cwcf_ray.report.subgroups import Breakdown
from cwcf_ray.report.sweep import headline
from cwcf_ray.report.sweep.gists import gists
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.reason import dissent, why_chosen
from cwcf_ray.report.sweep.records import Records
from cwcf_ray.report.sweep.simpler import simpler_answer
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.results.analysis.alternatives import (
    Advantage,
    Alternative,
    advantage,
    alternatives,
    buying_everything,
    buys_everything,
    challenger,
)
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import RIVALS, Point
from cwcf_ray.tasks.wording import Tile

# What it orders takes two indented lines of the screen, or three for a few long names.
_WIDTH, _FEW, _MOST_NAMED = 78, 4, 30
# A feature that a smaller share of cases buy is only counted.
_RARELY = 0.05


class Note(NamedTuple):
    """What bears on trusting the figures."""

    text: str
    # A few words that stand for it. Without them, it may be left to the report.
    gist: str
    is_warning: bool = False


@dataclass(frozen=True)
class Answer:
    title: str
    orders: str
    tiles: list[Tile]
    worst_class: str
    basis: str
    why: str
    simpler: str
    # The figures of the nearest simpler policy.
    rival: str
    # The gravest first.
    notes: list[Note]

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        best, others = analysis.recommendation.point, alternatives(analysis)
        profile = Profile(best, buying_everything(analysis))
        cases = counted(analysis.problem.rows[2], "test case")
        warnings = [Note(line, ", ".join(gists([line])), True) for line in sweep_warnings(analysis)]
        rival = _rival(others)
        notes = [note for note in _notes(analysis, profile, rival) if note.text]
        minor = [note._replace(gist="other policies' faults") for note in warnings if not note.gist]
        return cls(
            title=f"Recommended: {profile.name}{_aim(best)}",
            orders=_orders(profile),
            tiles=list(profile.tiles()),
            worst_class=_worst_class(best),
            basis=f"Figures are from {cases}, and “likely” is a 95% interval.",
            why=why_chosen(analysis),
            simpler=f"Would something simpler do? {' '.join(simpler_answer(analysis, others))}",
            rival=f"{Profile(rival).name}: {Profile(rival).figures}." if rival else "",
            notes=[*(note for note in warnings if note.gist), *notes, *minor],
        )


def _aim(point: Point) -> str:
    if (budget := point.result.mean_budget) is not None:
        return f" (for a mean budget of {budget:,.10g})"
    return f" (λ = {point.result.lam:g})" if point.is_adaptive and point.result.lam else ""


def _orders(profile: Profile) -> str:
    if not (purchases := profile.purchases()):
        return profile.instruction
    is_fixed = all(share == 1 for *_, share in purchases)
    usual = [each for each in purchases if each[-1] >= _RARELY] or purchases[:1]
    rare = len(purchases) - len(usual)
    ending = f", and rarely {counted(rare, 'other')}" if rare else " for every case" * is_fixed
    names = [
        shorten(name) + ("" if is_fixed else f" ({_share(share)}{'' if at else ' of cases'})")
        for at, (name, _, share) in enumerate(usual[:_MOST_NAMED])
    ]
    for count in range(len(names), 0, -1):
        more = [f"{len(usual) - count:,} more"] if usual[count:] else []
        sentence = f"It orders {in_words([*names[:count], *more])}{ending}."
        lines = textwrap.wrap(sentence, _WIDTH, break_on_hyphens=False)
        if len(lines) <= (2 if count > _FEW else 3):
            break
    return sentence


def _share(share: float) -> str:
    """In whole percents. Only what every case buys has 100%."""
    return "under 1%" if share < 0.01 else f"{share if share == 1 else min(share, 0.99):.0%}"


def _worst_class(point: Point) -> str:
    """A mean can hide that a rare class is mostly missed."""
    lines = point.trial.problem.words.task.class_lines(point.live)
    shares = {line: line.wrong.value for line in lines if line.wrong and line.wrong.value}
    if not shares:
        return ""
    worst = max(shares, key=lambda line: shares[line])
    return (
        f"It is most often wrong on “{shorten(worst.name, 24)}”: {percent(shares[worst])} of "
        f"{counted(worst.rows, 'case')}."
    )


def _rival(others: list[Alternative]) -> Point | None:
    """The one that the verdict speaks of, or else the best fixed set or order for the money."""

    def rank(other: Alternative) -> tuple[float, ...]:
        point, gap = other.point, other.difference
        if gap.does_as_well and gap.dearer < 0:
            return 0, point.cost("on_ordering")
        is_like = point.method in RIVALS and not buys_everything(point)
        return 1, not gap.does_as_well, not gap.is_trade, not is_like, point.error("on_ordering")

    nearest = min((other for other in others if other.is_simpler), key=rank, default=None)
    return nearest.point if nearest else None


def _notes(analysis: Analysis, profile: Profile, rival: Point | None) -> Iterator[Note]:
    best = analysis.recommendation.point
    records, words = Records.of(analysis), analysis.problem.words
    yield Note(headline.plainly_against_running(analysis), "the running policy's figures")
    if records:
        yield Note(records.assumption, "figures are estimates from past records")
        yield Note(records.other_reading, "figures change if blanks are results")
    yield Note(" ".join(headline.plainly_over_folds(analysis)), "cross-validation's figures")
    terms = *profile.terms(), *words.error_notes(best.live)
    yield Note(" ".join(terms), "how the figures are counted")
    differences = Breakdown.of(analysis, best).differences()
    more = " More subgroups differ: see the report." if differences[1:] else ""
    yield Note("".join(differences[:1]) + more, "subgroups differ")
    # The verdict has said as much of a simpler policy that does as well for less.
    is_said = rival and advantage(analysis, rival) is Advantage.CHEAPER
    if not (is_said and challenger(analysis) is rival):
        yield Note(" ".join(dissent(analysis)), "another policy does well on test rows")
    yield Note(_over_seeds(analysis), "the spread over seeds")
    for line in headline.unspent_budgets(analysis):
        yield Note(line, "a budget is not spent")
    if records:
        yield Note(records.unexplored, "some orders are untried")
    # Such as a cap on a rival's time, which flatters the comparison.
    compared = (t for t in analysis.trials if t is best.trial or t.method in RIVALS)
    for line in headline.trial_notes(t for t in compared if not t.protocol):
        yield Note(line, "a method was held back")
    yield Note(" ".join(words.task.sentences(best.live)), "")


def _over_seeds(analysis: Analysis) -> str:
    best, seeds = analysis.recommendation.point, analysis.recommendation.comparison.seeds
    if len(seeds) < 2 or not best.is_adaptive:
        return ""
    metric = analysis.problem.metrics[0]
    errors = sorted(metric.value(point.live) for point in seeds)
    costs = sorted(point.live.cost.value for point in seeds)
    return (
        f"Over {len(seeds)} seeds: {metric.noun} {metric.scale.text(errors[0])} to "
        f"{metric.scale.text(errors[-1])}, and cost {rounded(costs[0])} to {rounded(costs[-1])}."
    )
