"""A scikit-learn classifier that pays for the features it looks at. It trains without Ray."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cwcf_ray.agents.facts import measure_facts
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.rollout import OperatingPoint, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import join_rows
from cwcf_ray.data.prepare.labels import label_array
from cwcf_ray.data.prepare.new_rows import read_values
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.problem import Problem
from cwcf_ray.report.cautions import OF_AN_ESTIMATOR, cautions
from cwcf_ray.results.finishing import Finishing
from cwcf_ray.results.scoring import Scorer
from cwcf_ray.serving.answers import names_in
from cwcf_ray.serving.decision import Decisions
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.tables import Limits, play_table
from cwcf_ray.settings.base import check_amount
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.settings.sweep import GridSettings
from cwcf_ray.training.options import checked_options
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.registry import MethodSettings

# For a table on which half of all blind answers are wrong.
_USUAL_LAMBDA = 0.01
_CHECKED_ROWS = 10_000


class CostlyFeatureClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns which features to buy for each row, and when to stop and answer.

    Parameters
    ----------
    costs : mapping, sequence or path, default=None
        Each feature's price, by name or in the columns' order. None prices all at 1.
    lam : float, default=None
        How much error the dearest feature must save to be worth buying. Without it or a budget,
        it is 0.01, or less in proportion if always giving one answer has little error.
    mean_budget : float, default=None
        In place of `lam`: the most that a row may cost on average, on validation rows.
    hard_budget : float, default=None
        The most that any row may cost.
    class_weight : "balanced" or mapping, default=None
        How much a mistake on each class counts.
    min_recall : mapping, default=None
        One class, and the recall that it must have on new rows, as in `{"sick": 0.95}`.
    refer_cost : float, default=None
        What it costs to hand a case to a person, where a mistake costs 1. `decide` marks those.
    max_rounds : int, default=None
        The most rounds of purchases for a row. A round may hold several features.
    max_latency : float, default=None
        The most that a row's rounds may take, by the `latency` in `costs`.
    model : estimator, default=None
        Your own classifier. Copies of it are fitted on all features, and teach the policy.
    may_fail : str or sequence of str, default=None
        The features that live cases may well lack. Training prepares for that, and takes longer.
    recipe : {"fast", "paper"}, a recipe class or "FILE.py:NAME", default="fast"
    effort : float, default=1.0
        Multiplies the length of training.
    device : str, default="cpu"
        The torch device to train on.
    random_state : int, RandomState or None, default=0
        Seeds training, and the choice of validation rows.
    settings : mapping, default=None
        Any other setting of the problem, such as `mistakes` or `validation_share`, and the
        sections `fast` and `paper`.

    Attributes
    ----------
    policy_ : Policy
        The trained policy, to save or to run where features have to be fetched.
    """

    # An estimator that was pickled before these existed lacks its own.
    min_recall: Any = None
    refer_cost: Any = None
    max_rounds: Any = None
    max_latency: Any = None
    model: Any = None
    may_fail: Any = None

    def __init__(
        self,
        costs: Any = None,
        *,
        lam: float | None = None,
        mean_budget: float | None = None,
        hard_budget: float | None = None,
        class_weight: Any = None,
        min_recall: Mapping[Any, float] | None = None,
        refer_cost: float | None = None,
        max_rounds: int | None = None,
        max_latency: float | None = None,
        model: Any = None,
        may_fail: Any = None,
        recipe: Any = "fast",
        effort: float = 1.0,
        device: str = "cpu",
        random_state: Any = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.costs = costs
        self.lam = lam
        self.mean_budget = mean_budget
        self.hard_budget = hard_budget
        self.class_weight = class_weight
        self.min_recall = min_recall
        self.refer_cost = refer_cost
        self.max_rounds = max_rounds
        self.max_latency = max_latency
        self.model = model
        self.may_fail = may_fail
        self.recipe = recipe
        self.effort = effort
        self.device = device
        self.random_state = random_state
        self.settings = settings

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train, keeping some rows for validation. Rows of one of `groups` stay together."""
        # Unpickling a fitted estimator and predicting with it need no torch.
        from cwcf_ray.training.loop import train

        if y is None:
            raise CwcfError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = self._check(X, reset=True), column_or_1d(label_array(y), warn=True)
        check_classification_targets(y)
        seed = self._seed()
        method, others = self._method()
        settings = self._problem_settings(X, seed, others)
        problem = load_problem(settings, data=X, labels=y, weights=sample_weight, groups=groups)
        for warning in problem.data.warnings:
            warnings.warn(warning, stacklevel=2)
        # The policy's classes are in this order too.
        self.classes_ = np.unique(y)
        training = self._training(method, problem, seed)
        may_fail = GridSettings.parse({"may_fail": () if self.may_fail is None else self.may_fail})
        options = checked_options(problem, [training.recipe], self.model, may_fail.may_fail)
        points = train(problem, options.added_to(training), str(self.device)).points
        point = next(p for p in points if p.mean_budget == self.mean_budget)
        point = Finishing(problem)(point)
        assert point.agent is not None
        facts = measure_facts(point, problem, method.recipe, seed)
        self.policy_ = Policy(dump_policy(point.agent, facts), recipe=self.recipe)
        for warning in _cautions(problem, point):
            warnings.warn(warning, stacklevel=2)
        return self

    def decide(self, X: Any) -> Decisions:
        """Each row's whole decision, with what it bought and what that cost."""
        values = self._values(X)
        return play_table(self.policy_, values, Limits.of(self.policy_))

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of least expected loss. With unequal losses it may not be the likeliest."""
        values = self._values(X)
        return np.asarray(self.classes_[play(self.policy_.agent, values).predictions])

    def predict_proba(self, X: Any) -> Floats:
        values = self._values(X)
        # scikit-learn's metrics check the sum more finely than float32 can give it.
        odds: Floats = play(self.policy_.agent, values).probabilities.astype(np.float64)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _values(self, X: Any) -> Floats:
        check_is_fitted(self, "policy_")
        return read_values(self._check(X, reset=False), self.policy_.agent.spec.schema)

    def _check(self, X: Any, *, reset: bool) -> Any:
        """A table keeps its columns' types, and its columns match by name in any order."""
        if not hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
        return validate_data(self, X, skip_check_array=True) if reset else X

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
        names = names_in(X) if hasattr(X, "columns") else [f"x{at}" for at in range(count)]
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
            "class_weights": self.class_weight,
            "min_recall": self.min_recall,
            "refer_cost": self.refer_cost,
            "max_rounds": self.max_rounds,
            "max_latency": self.max_latency,
        }
        given = {name: value for name, value in own.items() if value is not None}
        return ProblemSettings.parse({"test_share": 0, "split_seed": seed, **others, **given})

    def _training(self, method: MethodSettings, problem: Problem, seed: int) -> Training:
        lam, budget = check_amount("λ", self.lam), check_amount("mean budget", self.mean_budget)
        if budget is not None and lam is not None:
            raise CwcfError("Give either lam or mean_budget, not both.")
        grid = problem.default_lambdas(fine=True)
        if budget is None:
            # Under a hard budget alone, all that counts is accuracy within it.
            usual = _usual_lambda(problem) if self.hard_budget is None else min(grid)
            return method.training([usual if lam is None else lam], seed=seed)
        if not method.recipes[method.recipe].serves_all_lambdas:
            raise CwcfError(
                f"The {method.recipe} recipe trains for one λ. Give lam, or use the fast recipe."
            )
        return method.training(grid, [budget], seed)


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
    return cautions(scorer.describe_problem(), scorer.score(point, "policy")[0], OF_AN_ESTIMATOR)
