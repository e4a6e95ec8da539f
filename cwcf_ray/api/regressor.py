"""A scikit-learn regressor that pays for the features it looks at."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from cwcf_ray.agents.rollout import play
from cwcf_ray.api.base_estimator import CostlyFeatureEstimator
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.prepare.labels import label_array
from cwcf_ray.settings.problem import USUAL_COVERAGE


class CostlyFeatureRegressor(RegressorMixin, CostlyFeatureEstimator):  # type: ignore[misc]
    """Predicts a number with an interval, and buys features while the fall in squared error pays.

    Parameters
    ----------
    costs : mapping, sequence, Series, DataFrame or path, default=None
        Each feature's price, by name or in the columns' order. None prices all at 1.
        A DataFrame has a price file's columns, and may have the features as its index.
    lam : float, default=None
        The share of the label's variance that the dearest feature must explain to be worth buying.
        Without it or a budget, it is 0.01.
    mean_budget : float, default=None
        In place of `lam`: the most that a row may cost on average, on validation rows.
    hard_budget : float, default=None
        The most that any row may cost.
    coverage : float, default=0.9
        The share of new rows whose label their interval should hold.
    max_rounds : int, default=None
        The most rounds of purchases for a row. A round may hold several features.
    max_latency : float, default=None
        The most that a row's rounds may take, by the `latency` in `costs`.
    blank_is_result : str or sequence of str, default=None
        The features whose blank is what a purchase returns, or "all". In any other priced
        feature, a blank in the training rows means that nobody ordered it.
    model : estimator, default=None
        Your own regressor. Copies of it are fitted on all features, and teach the policy.
    may_fail : str or sequence of str, default=None
        The features that live cases may well lack. Training prepares for that, and takes longer.
    effort : float, default=1.0
        Multiplies the length of training.
    device : str, default="cpu"
        The torch device to train on.
    random_state : int, RandomState or None, default=0
        Seeds training, and the choice of validation rows.
    settings : mapping, default=None
        Any other setting of the problem, such as `validation_share`, and the section `fast`.
    quiet : bool, default=False
        Hides the progress bar that `fit` shows in a terminal or a notebook.

    Attributes
    ----------
    policy_ : Policy
        The trained policy, to save or to run where features have to be fetched.
    frontier_ : DataFrame
        The validation cost and error at each λ. `policy_for` gives any of those policies.
    """

    def __init__(
        self,
        costs: Any = None,
        *,
        lam: float | None = None,
        mean_budget: float | None = None,
        hard_budget: float | None = None,
        coverage: float = USUAL_COVERAGE,
        max_rounds: int | None = None,
        max_latency: float | None = None,
        blank_is_result: Any = None,
        model: Any = None,
        may_fail: Any = None,
        effort: float = 1.0,
        device: str = "cpu",
        random_state: Any = 0,
        settings: Mapping[str, Any] | None = None,
        quiet: bool = False,
    ) -> None:
        self.costs = costs
        self.lam = lam
        self.mean_budget = mean_budget
        self.hard_budget = hard_budget
        self.coverage = coverage
        self.max_rounds = max_rounds
        self.max_latency = max_latency
        self.blank_is_result = blank_is_result
        self.model = model
        self.may_fail = may_fail
        self.effort = effort
        self.device = device
        self.random_state = random_state
        self.settings = settings
        self.quiet = quiet

    def predict(self, X: Any) -> Floats:
        values = self._values(X)
        return play(self.policy_.agent, values).predictions

    def predict_interval(self, X: Any) -> Floats:
        """Rows x 2: each row's low end and high end."""
        values, agent = self._values(X), self.policy_.agent
        return np.asarray(agent.spec.task.intervals(play(agent, values).probabilities))

    def _labels(self, y: Any) -> Any:
        return column_or_1d(label_array(y), warn=True)

    def _own_settings(self) -> dict[str, Any]:
        others = self.settings or {}
        if others.get("task") not in (None, "regression"):
            raise CwcfError("To predict a class, use CostlyFeatureClassifier.")
        coverage = others.get("coverage", self.coverage)
        if self.coverage not in (coverage, USUAL_COVERAGE):
            raise CwcfError(
                f"The coverage is given twice: {self.coverage!r}, and {coverage!r} in settings."
            )
        return {"task": "regression", "coverage": coverage}
