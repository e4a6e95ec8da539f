"""All the policies of an estimator's one training, and the choice among them. It holds no rows."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from cwcf_ray.agents.facts import Facts
from cwcf_ray.api.policy_files import unpack
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.objective import objective
from cwcf_ray.results.selection.choice import ROUNDING, Goal, IndexEntry, choose_policy
from cwcf_ray.serving.pickles import register

# A policy's goal and figures, by their names in frontier.csv.
Row: TypeAlias = dict[str, Any]
_FIGURES = ("accuracy", "cost", "error")


@dataclass(frozen=True)
class Frontier:
    """Pickles hold these fields, so they are plain values."""

    # One for each policy: first those that were `asked` for, and then a ladder of budgets.
    rows: list[Row]
    asked: int
    # The file of the estimator's own policy, and all the files packed against it.
    own_file: bytes = b""
    packed: bytes = b""

    def file_for(self, goal: Goal) -> bytes:
        return unpack(self.packed, self.own_file, self.choose(goal))

    def table(self) -> pd.DataFrame:
        """For each goal that was asked for, the figures of the policy that it gets."""
        rows = []
        for row in self.rows[: self.asked]:
            chosen = self.rows[self.choose(_goal_of(row))]
            rows.append(chosen | {name: row[name] for name in ("lambda", "mean_budget")})
        table = pd.DataFrame(rows, dtype=float)
        parts = table["validation_error"], table["validation_cost"], table["lambda"]
        return table.assign(validation_objective=objective(*parts, table.pop("largest_price")))

    def places(self) -> list[tuple[float, float]]:
        """The validation cost and error for each goal that was asked for."""
        return [
            (row["validation_cost"], row["validation_error"]) for row in self.rows[: self.asked]
        ]

    def choose(self, goal: Goal) -> int:
        if goal.mean_budget is not None:
            return self._within(goal.mean_budget)
        index = list(map(_entry, self.rows[: self.asked]))
        chosen = choose_policy("the estimator", index, goal.lam, None)
        return [entry.policy for entry in index].index(chosen)

    def _within(self, budget: float) -> int:
        """The one made for the largest such budget, as it has been weighed against cheaper ones."""
        rows = self.rows
        within = [
            at
            for at, row in enumerate(rows)
            if row["mean_budget"] is not None and row["mean_budget"] <= budget * ROUNDING
        ]
        if not within:
            raise CwcfError(f"No policy keeps to a mean budget of {budget:g}. Fit one for it.")
        return max(within, key=lambda at: rows[at]["mean_budget"])


register("frontier", Frontier)


def row_of(facts: Facts, largest_price: float) -> Row:
    figures = {f"validation_{name}": getattr(facts.validation, name) for name in _FIGURES}
    goal = {"lambda": facts.lam, "mean_budget": facts.mean_budget}
    return goal | figures | {"largest_price": largest_price}


def _goal_of(row: Row) -> Goal:
    return Goal(row["lambda"] or 0.0, row["mean_budget"])


def _entry(row: Row) -> IndexEntry:
    figures = row["validation_error"], row["validation_cost"], row["largest_price"]
    return IndexEntry(f"the one for {_goal_of(row)}", row["lambda"], False, *figures)
