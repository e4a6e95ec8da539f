"""The built-in example: a walk on which few steps matter, and those need a large network."""

from typing import Any

import gymnasium
import numpy as np

from cwcf_ray.core.arrays import Floats

_SIGN_BITS = 5
_STEPS = 50
_JUNCTION_CHANCE = 0.25
_TURNS = 4
# An arbitrary table. It has no rule to find, so it must be learned by heart.
_RIGHT_TURNS = [int(turn) for turn in "20313102" "03221310" "31020231" "12303012"]  # fmt: skip


class Junctions(gymnasium.Env[Floats, int]):
    """On open ground any action will do. At a junction, the turn that its sign means earns 1.

    An observation is whether this is a junction, and then its sign as five numbers, each -1 or 1.
    """

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-1, 1, (1 + _SIGN_BITS,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(_TURNS)
        self._steps = 0
        self._right_turn: int | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._arrive(), {}

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        reward = float(action == self._right_turn)
        self._steps += 1
        return self._arrive(), reward, self._steps == _STEPS, False, {}

    def _arrive(self) -> Floats:
        if self.np_random.random() >= _JUNCTION_CHANCE:
            self._right_turn = None
            return np.zeros(1 + _SIGN_BITS, np.float32)
        sign = int(self.np_random.integers(len(_RIGHT_TURNS)))
        self._right_turn = _RIGHT_TURNS[sign]
        return np.array([1, *(2 * (sign >> bit & 1) - 1 for bit in range(_SIGN_BITS))], np.float32)
