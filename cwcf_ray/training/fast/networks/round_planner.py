"""What to ask for together? Fitted Q-iteration over a menu of rounds, once the predictor is done.

A training row has all its values, so several of a state's offers can be tried on the same row.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import Menu, Offers, RoundPlanner, best_offers, round_of
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.problem.states import States
from cwcf_ray.training.device.networks import Perceptron, TargetUpdate, frozen_copy
from cwcf_ray.training.device.soap import Soap
from cwcf_ray.training.experience.environments import Environments, TrainingTable
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.preparation.pool import Pool
from cwcf_ray.training.torch_learner import by_update

# An iteration plays until it has so many states, tries so many offers in each, and then updates.
_STATES, _TRIED, _UPDATES = 512, 10, 8
_BATCH = 256
# It starts from nothing, so a low effort may not cut it shorter than this.
_LEAST_UPDATES = 240
# Older iterations' targets are forgotten.
_KEPT_ITERATIONS = 8
# The chance of exploring, by the share of training done. A first round looks good only once the
# rounds after it are learned, so all are played at first.
_EPSILONS = (0.3, 0.6), (1.0, 0.15)
# The weight of the error that all of a state's offers share.
_SHARED = 0.1
# The rate is this over the number of inputs, within these limits: more inputs can fit more noise.
_RATE, _RATE_LIMITS = 0.16, (0.001, 0.006)
_WEIGHT_DECAY, _TARGET_RATE = 0.2, 0.05


class Judge(NamedTuple):
    """An agent, and a table from which only rows that it may judge are drawn."""

    agent: FastAgent
    table: TrainingTable


class _Samples(NamedTuple):
    inputs: Floats
    # States x the offers that were tried, and for `targets` states x λ x those.
    offers: Ints
    weights: Floats
    targets: Floats


def oversampling(pool: Pool) -> Floats:
    """How much more often each row is played. A few heavy ones would otherwise be all the noise."""
    return (1 + pool.rows.weighted(np.ones(len(pool.rows)))) / 2


def train_round_planner(
    judges: Sequence[Judge], menu: Menu, pool: Pool, plan: FastPlan, seed: int
) -> RoundPlanner:
    """On the CPU, as most of the work is playing."""
    random, agent = np.random.default_rng([seed, 2]), judges[0].agent
    nothing = agent.spec.start(pool.rows.values[:1])
    inputs = menu.offers(agent, pool.encoded[:1], nothing).inputs.shape[1]
    width, outputs = max(96, plan.planner_width), len(agent.trained_lambdas) * menu.size
    online = Perceptron([inputs, width, width, outputs], seed + 2, last_scale=0.1)
    target, optimiser = frozen_copy(online), Soap(online.parameters(), _WEIGHT_DECAY, rotate=True)
    follow, kept = TargetUpdate(target, online), deque[_Samples](maxlen=_KEPT_ITERATIONS)

    plan = replace(plan, updates=max(plan.updates, _LEAST_UPDATES))
    full_rate = float(np.clip(_RATE / inputs, *_RATE_LIMITS))
    for update in range(0, plan.updates, _UPDATES):
        planner = RoundPlanner(menu, target.layers())
        judge = judges[update // _UPDATES % len(judges)]
        epsilon = float(np.interp(update / plan.updates, *_EPSILONS))
        kept.append(_Player(judge, planner, pool, epsilon, random).samples())
        rates = [full_rate * plan.rate_factor(update + later) for later in range(_UPDATES)]
        for later, (rate,) in enumerate(by_update(optimiser.rates(rates, update)), update + 1):
            loss = _loss(online, _draw(kept, random))
            optimiser.step(torch.autograd.grad(loss, optimiser.parameters), rate)
            optimiser.refresh(later)
            follow(max(_TARGET_RATE, 3 / (later + 2)))
    return RoundPlanner(menu, target.layers())


def _draw(kept: Sequence[_Samples], random: np.random.Generator) -> _Samples:
    """A batch from a few iterations."""
    parts = []
    for samples in (kept[at] for at in random.integers(len(kept), size=8)):
        chosen = random.integers(len(samples.inputs), size=_BATCH // 8)
        parts.append([field[chosen] for field in samples])
    return _Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _loss(network: Perceptron, batch: _Samples) -> torch.Tensor:
    inputs, offers, weights, targets = map(torch.from_numpy, batch)
    outputs = network(inputs).unflatten(1, (targets.shape[1], -1))
    errors = outputs.gather(2, offers[:, None].expand_as(targets)) - targets
    weights = weights[:, None]
    # Much of a row's luck is the same for all its offers, and says nothing of which is best.
    shared = (weights * errors).sum(dim=2, keepdim=True) / (
        weights.sum(dim=2, keepdim=True) + 1e-30
    )
    loss: torch.Tensor = (weights * ((errors - shared).square() + _SHARED * shared.square())).mean()
    return loss


class _Player(NamedTuple):
    judge: Judge
    planner: RoundPlanner
    pool: Pool
    epsilon: float
    random: np.random.Generator

    def samples(self) -> _Samples:
        parts = self._episodes(_STATES // 2)
        played = sum(len(part.inputs) for part in parts)
        if (more := (_STATES - played) * _STATES // 2 // played) > 16:
            parts += self._episodes(more)
        return _Samples(*map(np.concatenate, zip(*parts, strict=True)))

    def _episodes(self, count: int) -> list[_Samples]:
        """Each follows the planner for a λ of its own, but explores now and then."""
        agent, random, parts = self.judge.agent, self.random, []
        started = Environments(self.judge.table, count, random)
        episodes = Episodes(replace(started.states, limits=agent.spec.limits))
        own_lambda = random.integers(len(agent.trained_lambdas), size=count)

        def choose(running: Ints) -> Ints:
            rows, states = started.rows[running], episodes.states.take(running)
            offers, each = self._offers(rows, states), np.arange(len(running))
            best, margins = self._best(offers)
            possible = np.isfinite(offers.charges)
            draws = random.random(possible.shape) * possible
            favoured = draws.copy()
            favoured[each[:, None], best] *= 10
            tried = np.argsort(-favoured, axis=1)[:, :_TRIED]
            parts.append(self._try(rows, states, offers, tried, possible[each[:, None], tried]))

            exploring, own = random.random(len(each)) < self.epsilon, (each, own_lambda[running])
            taken = np.where(exploring, draws.argmax(axis=1), best[own])
            going = (exploring | (margins[own] > 0)) & possible.any(axis=1)
            wanted = round_of(agent, offers.sets[each, taken] & going[:, None])
            # A row that has no round left has nothing more to teach.
            is_last = states.rounds + 1 == (states.limits and states.limits.max_rounds)
            return np.where(is_last[:, None], STOP, wanted)

        episodes.until_done(choose)
        return parts

    def _try(
        self, rows: Ints, states: States, offers: Offers, tried: Ints, possible: Bools
    ) -> _Samples:
        state, place = np.nonzero(possible)
        gains = self._gains(rows, states, offers, state, tried[state, place], ahead=1)
        targets = np.zeros((len(tried), gains.shape[1], tried.shape[1]), np.float32)
        targets[state, :, place] = gains / offers.single.scale[state]
        # A target's variance grows with its scale, as in the planner of single purchases.
        weights = possible * offers.single.scale**2 / (offers.single.scale + 0.003)
        weights = weights / oversampling(self.pool)[rows, None]
        return _Samples(offers.inputs, tried, weights.astype(np.float32), targets)

    def _gains(
        self, rows: Ints, states: States, offers: Offers, state: Ints, taken: Ints, ahead: int
    ) -> Floats:
        """Pairs of `state` and `taken` x λ: the fall in loss, plus the next round's margin."""
        agent, after, rows = self.judge.agent, states.take(state), rows[state]
        Episodes(after).step(round_of(agent, offers.sets[state, taken]))
        gains = np.zeros((len(state), len(agent.trained_lambdas)), np.float32)
        logits = np.zeros((len(state), agent.spec.task.outputs), np.float32)
        goes_on = np.asarray((after.legal() & agent.readable).any(axis=1))
        if goes_on.any():
            following = self._offers(rows[goes_on], going := after.take(goes_on))
            logits[goes_on] = following.single.logits
            gains[goes_on] = self._margins(rows[goes_on], going, following, ahead)
        if (ends := ~goes_on).any():
            masked = agent.encoding.masked(self.pool.encoded[rows[ends]], after.known[ends])
            logits[ends] = agent.predictor.outputs(masked, after.known[ends])
        return gains + self._fall_in_loss(rows, offers.single.logits[state], logits)[:, None]

    def _margins(self, rows: Ints, states: States, offers: Offers, ahead: int) -> Floats:
        """Rows x λ: what going on as the planner would is worth.

        The largest of many estimates is too hopeful, so `ahead` rounds are played, not believed.
        """
        best, margins = self._best(offers)
        state, lam = np.nonzero(margins > 0)
        margins = np.maximum(margins, 0)
        if ahead and len(state):
            taken, size = best[state, lam], self.planner.menu.size
            distinct, at = np.unique(state * size + taken, return_inverse=True)
            gains = self._gains(rows, states, offers, *np.divmod(distinct, size), ahead - 1)
            prices = self.judge.agent.trained_lambdas[lam] * offers.charges[state, taken]
            margins[state, lam] = gains[at, lam] - prices
        return margins

    def _fall_in_loss(self, rows: Ints, before: Floats, after: Floats) -> Floats:
        """Not by the predictor's belief: the planner would find the sets where that flatters."""
        task, truth = self.judge.agent.spec.task, self.pool.targets[rows]
        fall = task.fall_in_loss(before, after, truth)
        weights = self.pool.rows.weights
        return fall if weights is None else fall * weights[rows]

    def _offers(self, rows: Ints, states: States) -> Offers:
        return self.planner.menu.offers(self.judge.agent, self.pool.encoded[rows], states)

    def _best(self, offers: Offers) -> tuple[Ints, Floats]:
        """For each row and trained λ."""
        lambdas = self.judge.agent.trained_lambdas.astype(np.float32)
        return best_offers(self.planner.gains(offers), lambdas[:, None] * offers.charges[:, None])
