"""The λ that a saved policy may stop by, and those at which its held-out members do as it does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.stakes import NEVER
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.training.fast.stopping.curve import HeldOut, spending, trace

# Of each part, to compare what the policy and a member spend on the same rows.
COMPARED_ROWS = 2000
# At a cliff, this share of all spending ends from one stopping λ to the next.
_CLIFF = 0.25
# A member can speak for the policy if their costs differ by at most this share.
_MISMATCH = 0.1


class StopGrid(NamedTuple):
    """A setting is a position in the policy's `lambdas`, and in each part's own."""

    policy: FastAgent
    lambdas: Floats
    # The first gives the figures that the policy will state.
    parts: list[HeldOut]

    def on(self, others: Sequence[HeldOut]) -> list[HeldOut]:
        """Its parts, each with another's rows."""
        pairs = zip(self.parts, others, strict=True)
        return [own._replace(rows=other.rows, encoded=other.encoded) for own, other in pairs]

    def is_unlike(self, settings: list[int]) -> Bools:
        """Where the first member can't speak for the policy.

        It spends otherwise, or errs less by two standard errors on rows that only the policy saw.
        """
        part = self.parts[0].sample(COMPARED_ROWS)
        own, member = (
            trace(part._replace(agent=replace(agent, trees=None)), lambdas[settings])
            for agent, lambdas in ((self.policy, self.lambdas), (part.agent, part.stop_lambdas))
        )
        losses = partial(part.agent.spec.rule.losses_of, part.rows)
        pairs = zip(own.verdicts, member.verdicts, strict=True)
        excess = np.array([losses(one) - losses(other) for one, other in pairs])
        errs_more: Bools = excess.mean(axis=1) > 2 * excess.std(axis=1) / np.sqrt(len(part.rows))
        return errs_more | _differ(own.costs.mean(axis=1), member.costs.mean(axis=1), _MISMATCH)


def spaced_lambdas(part: HeldOut) -> Floats:
    """Ascending, up to NEVER."""
    trained = part.agent.trained_lambdas
    # With rounds, each stopping λ takes a pass of its own.
    step = 0.08 if part.rounds else 0.03
    logs = np.arange(np.log(trained[0] / 2), np.log(trained[-1] * 2), step)
    return np.append(np.exp(logs), NEVER)


def stop_grid(policy: FastAgent, parts: Sequence[HeldOut]) -> StopGrid:
    """The spaced λ that are safe to stop by.

    Many rows can share a state, as all do at the start. Where its purchase is worth about its
    price, the same λ may stop the policy and not a member. So they are matched by their costs.
    """
    lambdas, some = spaced_lambdas(parts[0]), [part.sample(COMPARED_ROWS) for part in parts]
    by_members = np.array([spending(part, lambdas).mean for part in some])
    spent = [
        own if part.agent is policy else spending(part._replace(agent=policy), lambdas).mean
        for part, own in zip(some, by_members, strict=True)
    ]
    matches = np.array(list(map(closest, spent, by_members)))
    costs = np.average(spent, axis=0, weights=[len(part.rows) for part in parts])
    kept, unmatched = ~at_a_cliff(costs), _differ(spent[0], by_members[0, matches[0]], _MISMATCH)
    # If the member can follow no stop that buys, the policy must speak for itself.
    kept &= ~unmatched | ~costs[kept & ~unmatched].any()
    matched = zip(parts, lambdas[matches[:, kept]], strict=True)
    return StopGrid(policy, lambdas[kept], [p._replace(stop_lambdas=by) for p, by in matched])


def closest(wanted: Floats, offered: Floats) -> Ints:
    """For each wanted cost, the setting that comes closest. Of several, the nearest to its own."""
    gaps, places = np.abs(wanted[:, None] - offered), np.arange(len(offered))
    is_closest = gaps == gaps.min(axis=1, keepdims=True)
    return np.asarray(np.where(is_closest, np.abs(places[:, None] - places), np.inf).argmin(axis=1))


def at_a_cliff(costs: Floats) -> Bools:
    """The settings on either side of one. The last, which buys nothing, is far from any."""
    falls = _differ(costs[:-1], costs[1:], _CLIFF)
    return np.append(falls | np.append(False, falls[:-1]), False)


def _differ(one: Floats, other: Floats, share: float) -> Bools:
    differ: Bools = np.abs(one - other) > share * np.maximum(one, other)
    return differ
