"""A scikit-learn classifier that pays for the features it looks at."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from cwcf_ray.agents.rollout import play
from cwcf_ray.api.base_estimator import CostlyFeatureEstimator
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.prepare.labels import label_array
from cwcf_ray.settings.problem import TableSettings
from cwcf_ray.tasks.classification.labels import TRY_REGRESSION, ClassReader


class CostlyFeatureClassifier(ClassifierMixin, CostlyFeatureEstimator):  # type: ignore[misc]
    """Learns which features to buy for each row, and when to stop and answer.

    Parameters
    ----------
    costs : mapping, sequence, Series, DataFrame or path, default=None
        Each feature's price, by name or in the columns' order. None prices all at 1.
        A DataFrame has a price file's columns, and may have the features as its index.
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
    blank_is_result : str or sequence of str, default=None
        The features whose blank is what a purchase returns, or "all". In any other priced
        feature, a blank in the training rows means that nobody ordered it.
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
    quiet : bool, default=False
        Hides the progress bar that `fit` shows in a terminal or a notebook.

    Attributes
    ----------
    policy_ : Policy
        The trained policy, to save or to run where features have to be fetched.
    frontier_ : DataFrame
        The validation cost and error at each λ. `policy_for` gives any of those policies.
    """

    # An estimator that was pickled before these existed lacks its own.
    min_recall: Any = None
    refer_cost: Any = None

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
        blank_is_result: Any = None,
        model: Any = None,
        may_fail: Any = None,
        recipe: Any = "fast",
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
        self.class_weight = class_weight
        self.min_recall = min_recall
        self.refer_cost = refer_cost
        self.max_rounds = max_rounds
        self.max_latency = max_latency
        self.blank_is_result = blank_is_result
        self.model = model
        self.may_fail = may_fail
        self.recipe = recipe
        self.effort = effort
        self.device = device
        self.random_state = random_state
        self.settings = settings
        self.quiet = quiet

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of least expected loss. With unequal losses it may not be the likeliest."""
        values = self._values(X)
        return np.asarray(self.classes_[play(self.policy_.agent, values).predictions])

    def predict_proba(self, X: Any) -> Floats:
        values = self._values(X)
        # scikit-learn's metrics check the sum more finely than float32 can give it.
        odds: Floats = play(self.policy_.agent, values).probabilities.astype(np.float64)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _labels(self, y: Any) -> Any:
        y = column_or_1d(label_array(y), warn=True)
        if type_of_target(y, "y") == "continuous":
            raise CwcfError(f"Unknown label type: continuous, not classes. {TRY_REGRESSION}")
        check_classification_targets(y)
        # The policy's classes are in this order too, and a code such as -999 is none of them.
        stated = {k: v for k, v in (self.settings or {}).items() if k in ("missing", "not_missing")}
        meaning = ClassReader().read_array(y, TableSettings.parse(stated), [])[0]
        self.classes_ = np.array(meaning["classes"], y.dtype)
        return y

    def _own_settings(self) -> dict[str, Any]:
        if (self.settings or {}).get("task") == "regression":
            raise CwcfError("To predict a number, use CostlyFeatureRegressor.")
        return {
            "class_weights": self.class_weight,
            "min_recall": self.min_recall,
            "refer_cost": self.refer_cost,
        }
