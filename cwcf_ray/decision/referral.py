"""Handing a case to a person, who is taken to be right."""

from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Floats


class Referral(NamedTuple):
    """Its loss is the same whatever the row's weight."""

    loss: float
    # The mean weight of each class's rows.
    mean_weights: tuple[float, ...]

    @property
    def by_class(self) -> Floats:
        """Beliefs are of weighted rows, so against those its loss is divided by the weights."""
        losses: Floats = self.loss / np.array(self.mean_weights)
        return losses
