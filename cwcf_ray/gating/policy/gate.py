"""The rule that says when to call the teacher."""

from collections.abc import Callable
from typing import Any

from cwcf_ray.gating.policy.distributions import chance_of_change
from cwcf_ray.settings.base import Frozen, Share
from cwcf_ray.settings.gate import Method

NEVER = 1e30
# Breaks ties, so that a threshold can divide the visits to one frequent state.
_JITTER = 1e-4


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
    # Whether the cheap policy repeats the last action, so that the network only serves the gate.
    repeat: bool = False

    @property
    def needs_network(self) -> bool:
        return not self.repeat or self.method != "random"

    def over_repeating(self, logits: Any, f: Any, repeating: Any) -> Any:
        """The f to go by when the cheap policy's logits are `repeating`, not the network's.

        API's f ranks states by how far the cheap policy is from the teacher. For repeating, that
        is the chance that the teacher would act otherwise, which the network's logits estimate.
        """
        return chance_of_change(logits, repeating) if self.method == "api" else f

    def urgencies(self, logits: Any, f: Any, noise: Any, entropy: Callable[[Any], Any]) -> Any:
        """Plain arithmetic, so as to serve arrays, tensors and one state's floats alike."""
        match self.method:
            case "random":
                return noise
            case "naive":
                urgencies = entropy(logits)
            case "epi1":
                urgencies = -f
            case "epi2":
                # Negative beyond T1, so those states come last if too few are within it.
                urgencies = self.entropy_limit - f
                # One state's entropy is not worked out unless it counts.
                if (within := urgencies > 0) is not False:
                    urgencies = within * entropy(logits) + (urgencies <= 0) * urgencies
            case "api":
                urgencies = f
        return urgencies + _JITTER * noise
