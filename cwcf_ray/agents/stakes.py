"""What a planner's gains are worth to a row with its own prices and stakes: w acts as λ / w.

A planner learned its values at the list's prices. They are read as that, and then corrected. A
feature's part is its value as a share of the most valuable one's.
"""

from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, pick

# A λ to stop by that is so dear that nothing is bought.
NEVER = 1e30


class Rates(NamedTuple):
    """How much a purchase must gain for each unit of its price. Arrays are rows x offers.

    Calibration may have set the λ to stop by far above the policy's own, since smaller gains proved
    unreal. That is no sign that prices weigh more. So a purchase that is dearer than usual must
    pass both: that λ at the list's price, and the policy's own λ at the row's.
    """

    stop: float
    # For what is cheaper than usual, and for what is dearer.
    of_cheaper: float
    of_dearer: float
    # A column.
    stakes: Floats

    @classmethod
    def of(cls, stop: float, lam: float | None, trained: Floats, stakes: Floats) -> Self:
        """`lam` is None for a policy that was made for a budget."""
        finite = stop if stop < NEVER else lam or 2 * float(trained[-1])
        own = finite if lam is None else min(max(lam, float(trained[0])), finite)
        return cls(stop, finite, own, stakes[:, None])

    @property
    def lambdas(self) -> Floats:
        """A column: each row's λ at the list's prices."""
        return self._replace(stop=self.of_cheaper).hurdles(np.ones(1), np.ones(1))

    def hurdles(self, usual: Floats, own: Floats) -> Floats:
        """The gain at which an offer just pays, from its charges at the list's and own prices."""
        own = own / self.stakes
        dearer = np.maximum(self.stop * usual, self.of_dearer * own)
        return np.where(own < usual, self.of_cheaper * own, dearer)

    def worth(self, gains: Floats, usual: Floats) -> Floats:
        """The inverse: the own charge at which such a gain just pays."""
        less = np.minimum(gains / self.of_cheaper, usual)
        return self.stakes * np.where(gains > self.stop * usual, gains / self.of_dearer, less)

    def gains(self, gains: Floats, trained: Floats) -> Floats:
        """From rows x trained λ x offers, each offer's at its row's λ.

        Beyond the trained λ, the nearest stands in. A gain can only fall as λ rises, which a
        network doesn't promise. So it is held to that, going out from the usual λ.
        """
        own, usual = self.lambdas, np.full((len(gains), 1), self.of_cheaper)
        places = np.log(np.hstack([own, usual]))
        shares = [np.interp(places, np.log(trained), unit) for unit in np.eye(len(trained))]
        ends = np.einsum("rto,tre->reo", gains, np.array(shares))
        is_between = (trained > own) != (trained > usual)
        passed = np.hstack([ends, np.where(is_between[..., None], gains, ends[:, :1])])
        held: Floats = np.where(own < usual, passed.max(axis=1), passed.min(axis=1))
        return held

    def less_extras(self, gains: Floats, sets: Bools, parts: Floats, extras: Floats) -> Floats:
        """The offers' gains count on later purchases at the list's prices. This corrects that.

        `sets` is rows x offers x features. Each feature outside a set takes off its extra charge,
        or at most its part of the gain. The set keeps its own part.
        """
        extras = (extras * self.of_dearer / self.stakes)[:, None].clip(0, gains.clip(0)[..., None])
        lost = (~sets * parts[:, None] * extras).sum(axis=2)
        kept = np.minimum(gains * (sets * parts[:, None]).max(axis=2), gains)
        left: Floats = np.maximum(gains - lost, kept)
        return left

    def of_each(
        self, going_on: Floats, first: Ints, parts: Floats, usual: Floats, own: Floats
    ) -> Floats:
        """What each feature would gain, given what `going_on` does if it begins with the `first`.

        Another gains its part of that or, in the place of a dearer first, its part of the first's.
        """
        is_first = np.arange(parts.shape[1]) == first[:, None]
        left = self.less_extras(going_on, is_first[:, None], parts, own - usual)
        whole = np.where(pick(own > usual, first), pick(parts, first).clip(1e-30), 1)
        gains: Floats = left * np.where(is_first, 1, np.minimum(parts / whole[:, None], 1))
        return gains

    def choose(
        self, gains: Floats, first: Ints, parts: Floats, ranks: Floats, usual: Floats, own: Floats
    ) -> tuple[Ints, Bools]:
        """Each row's feature, and whether it pays. `ranks` are the parts for the row's own prices.

        A planner knows best the states that its own choices lead to. So its `first` stands, unless
        a feature whose price rose less leaves more, or the most valuable one now outranks it.
        """
        is_rival = own * pick(usual, first)[:, None] < usual * pick(own, first)[:, None]
        is_rival[np.arange(len(first)), first] = True
        pays = is_rival & (parts > 0) & (gains > self.hurdles(usual, own))
        left = np.where(pays, gains - self.of_dearer * own / self.stakes, -np.inf)
        best, top = np.where(pays.any(axis=1), left.argmax(axis=1), first), parts.argmax(axis=1)
        is_sooner = pick(pays & (own < usual), top) & (pick(ranks, top) > pick(ranks, best))
        return np.where(is_sooner, top, best), pays.any(axis=1)
