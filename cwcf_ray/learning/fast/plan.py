"""Everything that the fast recipe settles before it trains."""

import math
from dataclasses import dataclass

from cwcf_ray.learning.scaling import Scaling


@dataclass(frozen=True)
class FastPlan:
    scaling: Scaling = "standard"
    frequencies: tuple[float, ...] = (1.5, 3, 6)
    noise: float = 0.03
    layers: int = 3
    width: int = 192
    batch: int = 1024
    learning_rate: float = 1e-2
    weight_decay: float = 0.1
    updates: int = 4000

    planner_width: int = 96
    planner_rate: float = 3e-3
    planner_decay: float = 0.05
    planner_soap: bool = True
    windows: int = 128
    window: int = 5
    discount: float = 0.7
    price_power: float = 1.0
    trust: float = 0.0
    held_out: float = 0.15
    fold_in: float = 1.0
    fresh: float = 0.0
    target_rate: float = 0.03
    weighting: float = 1.0
    gain_weight: float = 1.0

    warm_start: bool = True
    guide_until: float = 0.3
    epsilon: float = 0.1
    length: float = 8.0
    hazard: float = 0.02
    steps: int = 384
    capacity: int = 400_000
    given_share: float = 0.05
    withheld_share: float = 0.1

    def rate_factor(self, update: int) -> float:
        """A short warm-up, a plateau, and then a straight line down."""
        warm = min(1, (update + 1) / min(50, math.ceil(self.updates / 10)))
        return warm * max(0.01, min(1, (1 - update / self.updates) / 0.7))
