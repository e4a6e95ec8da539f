"""A policy in a notebook: its page and its frontier. Its figures are of validation rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cwcf_ray.agents.facts import Facts
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.frontier_chart import Chart, unbeaten
from cwcf_ray.core.notebook_page import notebook_page
from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import counted, joined, percent, rounded, shorten, stated_percent
from cwcf_ray.problem.problem import ProblemSpec

_MOST_FEATURES = 50


@dataclass(frozen=True)
class PolicyPage:
    spec: ProblemSpec
    facts: Facts
    # The validation cost and error of the policies that it was chosen from.
    others: Sequence[Sequence[float]]

    def html(self, title: str, source: str, refusal: str | None) -> str:
        facts = self.facts
        aims = {"λ =": facts.lam, "mean budget": facts.mean_budget}
        aim = "".join(f", {name} {v:g}" for name, v in aims.items() if v is not None)
        lines = [*self._orders(), *self._terms(), source]
        has_frontier = facts.validation and len(unbeaten(self.others)) > 1
        return notebook_page(
            f"{title} for “{shorten(self.spec.schema.label)}” ({facts.method}{aim})",
            list(self._tiles()),
            list(filter(None, lines)),
            [refusal] if refusal else [],
            self.chart() if has_frontier else None,
            [self._features()],
        )

    def chart(self) -> Chart:
        if (own := self.facts.validation) is None:
            raise CwcfError("This policy's file holds no validation figures to plot.")
        front, place = unbeaten(self.others), (own.cost, own.error)
        return Chart(
            x="Mean cost of a validation case",
            y=self._error_name,
            is_share=self._is_share,
            lines={"Frontier": front} if front else {"No other policy is known": [place]},
            ringed={"This policy": place},
        )

    @property
    def _is_share(self) -> bool:
        """Whether the error is the share of wrong answers."""
        is_weighted = self.facts.roles and self.facts.roles.is_weighted
        return self.spec.rule.is_plain and self.spec.task.mistakes_are_equal and not is_weighted

    @property
    def _error_name(self) -> str:
        return "Wrong answers" if self._is_share else self.spec.task.error_title

    def _tiles(self) -> Iterator[tuple[str, str, str]]:
        if (own := self.facts.validation) is None:
            return
        prices, rows = self.spec.prices, f"on {counted(own.rows, 'validation case')}"
        full = prices.total([at for at, feature in enumerate(prices.features) if not feature.gone])
        yield "Cost per case", rounded(own.cost), f"everything costs {rounded(full)}"
        if self.spec.task.usual_score == "accuracy" and not self._is_share:
            name = "Wrong best guesses" if self.spec.rule.may_refer else "Wrong answers"
            yield name, percent(1 - own.accuracy), rows
        yield self._error_name, (percent if self._is_share else rounded)(own.error), rows

    def _shares(self) -> dict[str, float]:
        """Of the validation cases, for each feature that any buys. Older files don't tell."""
        profiles, own = self.facts.bought_profiles, self.facts.validation
        if not (profiles and own):
            return {}
        priced = (feature for feature in self.spec.prices.features if not feature.is_free)
        shares = {f.name: sum(profiles[f.columns[0]].counts) / own.rows for f in priced}
        return {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name])}

    def _orders(self) -> Iterator[str]:
        if shares := self._shares():
            bought = [f"{shorten(name)} ({percent(s)})" for name, s in shares.items() if s]
            yield f"It orders {joined(bought)}." if bought else "It orders nothing."

    def _terms(self) -> Iterator[str]:
        spec = self.spec
        if floor := spec.rule.floor:
            name = shorten(str(spec.schema.classes[floor.label]))
            yield f"It is set to find at least {stated_percent(floor.recall)} of “{name}”."
        if spec.rule.may_refer:
            yield "It may refer a case to a person."
        if spec.hard_budget is not None:
            yield f"No case costs more than {spec.hard_budget:,.10g}."
        if spec.limits:
            yield f"It keeps to {spec.limits}."

    def _features(self) -> TextTable:
        shares = self._shares()
        features = sorted(self.spec.prices.features, key=lambda f: -shares.get(f.name, 1))
        rows = [
            {
                "Feature": shorten(feature.name),
                "Price": "not on sale" if feature.gone else f"{feature.cost:,.10g}",
                "Cases that order it": percent(shares[feature.name])
                if feature.name in shares
                else "",
            }
            for feature in features[:_MOST_FEATURES]
        ]
        more = len(features) - len(rows)
        notes = [f"There are {more:,} more in `prices`."] if more else []
        return TextTable.of("Features and prices", rows, *notes, words=["Feature"])
