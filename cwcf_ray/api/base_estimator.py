"""What the scikit-learn estimators share. They train without Ray."""

import copy
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.api.fit_output import fit_progress, for_python
from cwcf_ray.api.frontier import Frontier, row_of
from cwcf_ray.api.frontier_fit import fit_frontier
from cwcf_ray.api.pipelines import refusal_behind_steps
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import join_rows
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.prepare.new_rows import charges_in, read_values
from cwcf_ray.problem.description import assumption
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.problem import Problem
from cwcf_ray.report.cautions import OF_AN_ESTIMATOR, cautions
from cwcf_ray.report.readings import argument, gappy_names, if_blanks_are_results
from cwcf_ray.results.metrics.live_estimate import RowResults
from cwcf_ray.results.metrics.readings import OtherReading, score_as_recorded
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.unspent import unspent_by
from cwcf_ray.results.trials.scorer import Scorer
from cwcf_ray.serving.cases.decision import Decisions
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.named import by_name
from cwcf_ray.serving.cases.own_terms import read_terms
from cwcf_ray.serving.cases.table import play_table
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.base import check_amount
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.settings.sweep import GridSettings
from cwcf_ray.training.options import checked_options
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.registry import RECIPES, MethodSettings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# For a table on which half of all blind answers are wrong.
_USUAL_LAMBDA = 0.01
_CHECKED_ROWS = 10_000


class CostlyFeatureEstimator(BaseEstimator):  # type: ignore[misc]
    """Each subclass has these parameters, and some of its own."""

    costs: Any
    lam: float | None
    mean_budget: float | None
    hard_budget: float | None
    effort: float
    device: str
    random_state: Any
    settings: Mapping[str, Any] | None
    # An estimator that was pickled before these existed lacks its own.
    max_rounds: Any = None
    max_latency: Any = None
    blank_is_result: Any = None
    model: Any = None
    may_fail: Any = None
    recipe: Any = "fast"
    quiet: bool = False
    _frontier: Frontier | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train, keeping some rows for validation. Rows of one of `groups` stay together."""
        # A fit that fails or is interrupted must leave no new attribute beside the old policy.
        fitted = copy.copy(self)
        fitted._fit(X, y, sample_weight, groups)
        self.__dict__ = fitted.__dict__
        return self

    def decide(
        self, X: Any, *, weight: Any = None, prices: Any = None, hard_budget: Any = None
    ) -> Decisions:
        """Each row's whole decision, with what it bought and what that cost.

        `weight`, `prices` and `hard_budget` are as in `Policy.classify_batch`.
        """
        values, policy = self._values(X), self.policy_
        terms = read_terms(policy.readers, weight, prices, hard_budget, len(values))
        # Unlike a live case's values, these have come the way that training's did.
        limits = Limits(policy, {}, policy.agent.spec.hard_budget, {}).on(terms)
        if not (schema := policy.agent.spec.schema).cost_columns:
            return play_table(limits, values)
        return play_table(limits, values, charges_in(self._check(X, reset=False), schema))

    @property
    def frontier_(self) -> pd.DataFrame:
        """How `policy_for` does on validation rows, for each λ of a sweep's grid and its own."""
        check_is_fitted(self, "policy_")
        own = row_of(self.policy_.facts, self.policy_.agent.spec.prices.largest)
        return (self._frontier or Frontier([own], 1)).table()

    def policy_for(self, *, lam: float | None = None, mean_budget: float | None = None) -> Policy:
        """The policy for any λ or mean budget, as `Policy.load` chooses it. Nothing is trained."""
        check_is_fitted(self, "policy_")
        goal, facts = _goal(lam, mean_budget), self.policy_.facts
        if goal is None:
            return self.policy_
        if self._frontier:
            policy = Policy(self._frontier.file_for(goal), recipe=self.policy_._recipe)
            policy.refusal, policy._others = self.policy_.refusal, self.policy_._others
            for warning in _unspent(policy, goal):
                warnings.warn(warning, stacklevel=2)
            return policy
        own = Goal.of(facts.lam, facts.mean_budget)
        if goal == own:
            return self.policy_
        cause = (
            "an earlier release fitted it. Fit it again"
            if any(r.name == facts.method and r.serves_all_lambdas for r in RECIPES)
            else f"the {facts.method} recipe trains for one λ. Fit it with the fast recipe"
        )
        raise CwcfError(f"This estimator has a policy only for {own}, as {cause} to get any other.")

    def plot_frontier(self, ax: "Axes | None" = None) -> "Axes":
        """`frontier_`, with a ring around `policy_`, on `ax` or else on a new figure."""
        check_is_fitted(self, "policy_")
        return self.policy_.plot_frontier(ax)

    @property
    def _repr_html_(self) -> Any:
        """Once it is fitted, its policy's page takes the place of scikit-learn's diagram."""
        diagram = super()._repr_html_
        return self._page if hasattr(self, "policy_") else diagram

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if hasattr(self, "policy_") and get_config()["display"] == "diagram":
            return {"text/plain": repr(self), "text/html": self._page()}
        return dict(super()._repr_mimebundle_(**options))

    def _page(self) -> str:
        return self.policy_._page().html(type(self).__name__, "", self.policy_.refusal)

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        # Unpickling a fitted estimator and predicting with it need no torch.
        from cwcf_ray.training.loop import train

        if y is None:
            raise CwcfError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = self._check(X, reset=True), self._labels(y)
        seed = self._seed()
        method, others = self._method()
        settings = self._problem_settings(X, seed, others)
        problem = load_problem(settings, data=X, labels=y, weights=sample_weight, groups=groups)
        self._warn(problem.data.warnings)
        goal = self._own_goal(problem)
        training = _training(method, problem, goal, seed)
        may_fail = GridSettings.parse({"may_fail": () if self.may_fail is None else self.may_fail})
        options = checked_options(problem, [training.recipe], self.model, may_fail.may_fail)
        with fit_progress(self.quiet) as advance:
            points = train(problem, options.added_to(training), str(self.device), advance).points
            point, frontier = fit_frontier(points, problem, training, goal)
            doubts = _cautions(problem, point)
        self._frontier = frontier if training.recipe.serves_all_lambdas else None
        self.policy_ = Policy(frontier.own_file, recipe=self.recipe)
        self.policy_.refusal = refusal_behind_steps(self._values)
        self.policy_._others = frontier.places()
        self._warn([*doubts, *_unspent(self.policy_, goal)])

    def _warn(self, lines: Iterable[str]) -> None:
        for line in dict.fromkeys(lines):
            warnings.warn(for_python(line, self.get_params(deep=False)), stacklevel=4)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _labels(self, y: Any) -> Any:
        """Checked, and in one dimension."""
        raise NotImplementedError

    def _own_settings(self) -> dict[str, Any]:
        """The settings of the problem that only this kind of estimator has."""
        raise NotImplementedError

    def _values(self, X: Any) -> Floats:
        check_is_fitted(self, "policy_")
        return read_values(self._check(X, reset=False), self.policy_.agent.spec.schema)

    def _check(self, X: Any, *, reset: bool) -> Any:
        """A table keeps its columns' types, and its columns match by name in any order."""
        if not hasattr(X, "columns"):
            if _has_mask(X) or (not reset and _has_truth_value(X)):
                # scikit-learn's checks would drop the mask, or make True a 1.
                X = validate_data(self, X, reset=reset, skip_check_array=True)
            else:
                X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
            own = getattr(self, "feature_names_in_", None)
            return X if own is None else dict(zip(own, read_table(X).cells.columns, strict=True))
        if reset:
            return validate_data(self, X, skip_check_array=True)
        table, schema = by_name(X), self.policy_.agent.spec.schema
        names = schema.positions or [column.name for column in schema.columns]
        if hasattr(self, "feature_names_in_") or all(name in table for name in names):
            return X
        # Training had no names, so these go by position, with scikit-learn's check and warning.
        validate_data(self, X, reset=False, skip_check_array=True)
        is_pandas = hasattr(X, "iloc")
        return dict(enumerate([c for _, c in X.items()] if is_pandas else pa.table(X).columns))

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            check_amount("seed", int(self.random_state))
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _named_costs(self, X: Any) -> Any:
        if not isinstance(self.costs, list | tuple | np.ndarray):
            return self.costs
        count = self.n_features_in_
        if len(self.costs) != count:
            raise CwcfError(f"There are {len(self.costs)} prices for {count} columns.")
        names = list(by_name(X)) if hasattr(X, "columns") else [f"x{at}" for at in range(count)]
        return dict(zip(names, np.asarray(self.costs).tolist(), strict=True))

    def _method(self) -> tuple[MethodSettings, dict[str, Any]]:
        """The recipes' settings, and what is left of `settings`."""
        if not re.fullmatch(r"cpu|cuda(:\d+)?", str(self.device)):
            raise CwcfError(f"The device must be 'cpu', 'cuda' or 'cuda:N', not {self.device!r}.")
        method = MethodSettings.parse({"recipe": self.recipe, "effort": self.effort})
        others = dict(self.settings or {})
        method = method.varied({n: others.pop(n) for n in method.recipes if n in others})
        return method.varied(method.device_choices(str(self.device) != "cpu")), others

    def _problem_settings(self, X: Any, seed: int, others: dict[str, Any]) -> ProblemSettings:
        own = {
            "costs": self._named_costs(X),
            "hard_budget": self.hard_budget,
            **self._own_settings(),
            "max_rounds": self.max_rounds,
            "max_latency": self.max_latency,
            "blank_is_result": self.blank_is_result,
        }
        given = {name: value for name, value in own.items() if value is not None}
        return ProblemSettings.parse({"test_share": 0, "split_seed": seed, **others, **given})

    def _own_goal(self, problem: Problem) -> Goal:
        # Under a hard budget alone, all that counts is accuracy within it.
        least = min(problem.default_lambdas(fine=True))
        usual = _usual_lambda(problem) if self.hard_budget is None else least
        return _goal(self.lam, self.mean_budget) or Goal(usual)


def _goal(lam: float | None, mean_budget: float | None) -> Goal | None:
    lam, budget = check_amount("λ", lam), check_amount("mean budget", mean_budget)
    if budget is not None and lam is not None:
        raise CwcfError("Give either lam or mean_budget, not both.")
    return Goal.of(lam, budget)


def _unspent(policy: Policy, goal: Goal) -> list[str]:
    remedy = "`frontier_` shows what spending more would gain, and `policy_for` gives any of those."
    return [f"{note} {remedy}" for note in unspent_by(policy.facts, goal.mean_budget)]


def _training(method: MethodSettings, problem: Problem, goal: Goal, seed: int) -> Training:
    """That of a sweep with the default grid, and the goal."""
    lambdas, budgets = ([goal.lam], []) if goal.mean_budget is None else ([], [goal.mean_budget])
    if method.recipes[method.recipe].serves_all_lambdas:
        grid = sorted({*problem.default_lambdas(fine=True), *lambdas}, reverse=True)
        return replace(method.training(grid, budgets, seed), all_budgets=True)
    if budgets:
        raise CwcfError(
            f"The {method.recipe} recipe trains for one λ. Give lam, or use the fast recipe."
        )
    return method.training(lambdas, seed=seed)


def _has_mask(X: Any) -> bool:
    return any(map(np.ma.isMaskedArray, X if isinstance(X, list | tuple) else [X]))


def _has_truth_value(X: Any) -> bool:
    rows = (row for row in X if isinstance(row, list | tuple)) if isinstance(X, list) else ()
    return any(isinstance(cell, bool | np.bool_) for row in rows for cell in row)


def _usual_lambda(problem: Problem) -> float:
    """Like the sweep's grid, it shrinks with the error that there is to remove."""
    scaled = _USUAL_LAMBDA * min(1, 2 * problem.blind_error())
    return min(problem.default_lambdas(fine=True), key=lambda lam: abs(math.log(lam / scaled)))


def _cautions(problem: Problem, point: OperatingPoint) -> list[str]:
    """There are no test rows, so some of those that it learned from stand in for them."""
    data, random = problem.data, np.random.default_rng(0)
    parts = data.train, data.validation
    rows = join_rows([part.take(random.permutation(len(part))[:_CHECKED_ROWS]) for part in parts])
    scorer = Scorer(replace(problem, data=replace(data, test=rows)))
    facts, (result, validation) = scorer.describe_problem(), scorer.score(point, "policy")
    lines = cautions(facts, result, OF_AN_ESTIMATOR)
    if facts.past_orders is None:
        return lines
    from cwcf_ray.baselines.references.telling_blanks import telling_blank

    # It has learned the values that were drawn for the training rows, so those would flatter it.
    live = RowResults.of(problem.spec, data.validation, validation)
    scores = score_as_recorded(problem.spec, data.validation, live, point.validate)
    other = OtherReading(as_recorded=scores, telling=telling_blank(problem))
    policy = "on validation rows the policy"
    said = if_blanks_are_results(facts, result.validation, other, policy, argument)
    return [*lines, f"{assumption(gappy_names(facts))} {said}"] if said else lines
