"""The rule that says when to call the teacher."""

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.gating.policy.distributions import entropy, entropy_of_one
from cwcf_ray.settings.base import Frozen, Share
from cwcf_ray.settings.gate import Method

NEVER = 1e30
# Breaks ties, so that a threshold can divide the visits to one frequent state.
JITTER = 1e-4


class Gate(Frozen):
    """Every method ranks states by an urgency, and calls the teacher above a threshold."""

    method: Method
    budget: Share
    threshold: float = NEVER
    # What the threshold gains for each call by which an episode is ahead of its budget.
    steering: float = 0.0
    # EPI-2's T1. Its T2 is the threshold.
    entropy_limit: float = 0.0
    # Whether calls beyond the budget are refused as they come.
    cap: bool = False
    # Whether the cheap policy takes its likeliest action, even beside a teacher that samples.
    greedy: bool = False

    def urgencies(self, logits: Floats, f: Floats, random: np.random.Generator) -> Floats:
        noise = random.random(len(f))
        match self.method:
            case "random":
                return noise
            case "naive":
                urgencies = entropy(logits)
            case "epi1":
                urgencies = -f
            case "epi2":
                # Negative beyond T1, so those states come last if too few are within it.
                room = self.entropy_limit - f
                urgencies = np.where(room > 0, entropy(logits), room)
            case "api":
                urgencies = f
        return urgencies + JITTER * noise

    def urgency(self, logits: Floats, f: float, random: np.random.Generator) -> float:
        """`urgencies` for a batch of one, on which numpy would take several times as long."""
        noise = random.random()
        match self.method:
            case "random":
                return noise
            case "epi1":
                urgency = -f
            case "epi2" if f >= self.entropy_limit:
                urgency = self.entropy_limit - f
            case "naive" | "epi2":
                urgency = entropy_of_one(logits[0].tolist())
            case "api":
                urgency = f
        return urgency + JITTER * noise
