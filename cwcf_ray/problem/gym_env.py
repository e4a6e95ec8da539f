"""The decision problem as a Gymnasium environment, for other libraries to train on."""

from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.states import States

Observation: TypeAlias = dict[str, NDArray[Any]]
# The settings of a problem that an environment has no actions or rewards for.
UNPOSED = ("max_rounds", "max_latency", "min_recall", "refer_cost")
_ONLY_ROW = np.zeros(1, np.int64)
# Standardised values stay within this.
_BOUND = 10


class AcquisitionEnv(gymnasium.Env[Observation, np.int64]):
    """An episode is one row. An action buys a feature or, after those, predicts a class.

    The mean return is minus the objective. An action that the mask forbids ends the episode with
    the reward of the worst mistake, so a learner that ignores masks can't stall or gain by it.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Rows,
        encode: Callable[[Floats], Floats],
        feature_of_channel: Ints,
        lam: float,
    ) -> None:
        if not (task := problem.spec.task).has_probabilities:
            raise CwcfError(f"An environment's actions are classes, so it can't do {task.name}.")
        spec, encoded = problem.spec, encode(rows.values)
        self.problem, self.lam = problem, lam
        self.features, self.classes = spec.prices.names, spec.schema.classes
        self.row_count = len(rows)
        self._spec, self._rows, self._encode = spec, rows, encode
        self._encoded, self._feature_of_channel = encoded, feature_of_channel
        self._starts = spec.start(rows.values, charges=rows.charges)
        self._states: States | None = None
        self._row = 0
        actions = len(self.features) + len(self.classes)
        width = encoded.shape[1] + len(self.features) + (spec.hard_budget is not None)
        self.action_space = spaces.Discrete(actions)
        # RLlib's action-masking module expects these two keys.
        self.observation_space = spaces.Dict(
            observations=spaces.Box(-_BOUND, _BOUND, (width,), np.float32),
            action_mask=spaces.Box(0, 1, (actions,), np.float32),
        )

    def over(self, rows: Rows) -> "AcquisitionEnv":
        """The same environment on other rows."""
        return AcquisitionEnv(self.problem, rows, self._encode, self._feature_of_channel, self.lam)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start on a random row, or on `options["row"]`."""
        super().reset(seed=seed)
        row = (options or {}).get("row")
        if row is not None and row not in range(self.row_count):
            raise CwcfError(f"There is no row {row!r}: this split has {self.row_count}.")
        self._row = int(self.np_random.integers(self.row_count) if row is None else row)
        self._states = self._starts.take(np.array([self._row]))
        return self._observe(), {"row": self._row}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        states, spec = self._running(), self._spec
        if not 0 <= action < len(self.features) + len(self.classes):
            raise CwcfError(f"There is no action {action}.")
        legal = bool(self.action_masks()[action])
        if legal and action < len(self.features):
            before = float(states.spent[0])
            states.buy(_ONLY_ROW, np.array([action]))
            cost = float(states.spent[0])
            reward = -spec.objective(0, cost - before, self.lam)
            return self._observe(), reward, False, False, {"cost": cost}
        label, prediction = self._rows.labels[self._row], action - len(self.features)
        losses = spec.task.loss
        loss = losses[label, prediction] if legal else losses.max()
        weight = 1 if self._rows.weights is None else self._rows.weights[self._row]
        info = {"cost": float(states.spent[0]), "correct": bool(prediction == label)}
        observation, self._states = self._observe(), None
        return observation, -float(loss * weight), True, False, {**info, "illegal": not legal}

    def action_masks(self) -> Bools:
        """Which actions are legal now. Stable-Baselines3's MaskablePPO calls it by this name."""
        return np.concatenate([self._running().legal()[0], np.ones(len(self.classes), bool)])

    def _running(self) -> States:
        if self._states is None:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        return self._states

    def _observe(self) -> Observation:
        states = self._running()
        known = states.known[0]
        parts = [np.where(known[self._feature_of_channel], self._encoded[self._row], 0), known]
        if states.hard_budget is not None:
            parts.append((states.hard_budget - states.spent) / (states.hard_budget or 1))
        return {
            "observations": np.concatenate(parts, dtype=np.float32).clip(-_BOUND, _BOUND),
            "action_mask": self.action_masks().astype(np.float32),
        }
