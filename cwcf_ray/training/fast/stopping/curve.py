"""How rows would end under each of many stopping λ, found in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import RoundPlanner, best_offers, round_of
from cwcf_ray.agents.rollout import chunks
from cwcf_ray.core.arrays import Floats, Ints, Records
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.problem.states import States


def sample_of(count: int, most: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[:most]


class HeldOut(NamedTuple):
    """Rows, and an agent that never learned from them."""

    agent: FastAgent
    rows: Rows
    encoded: Floats
    # The rows take turns to lack one of these features.
    failing: tuple[int, ...] = ()
    # What plans the purchases in the agent's place, under a limit on rounds or latency.
    rounds: RoundPlanner | None = None
    # For each setting of a `StopGrid`, the λ by which the agent spends as the saved policy does.
    stop_lambdas: Floats = np.zeros(0)

    def take(self, index: Ints | slice) -> "HeldOut":
        return self._replace(rows=self.rows.take(index), encoded=self.encoded[index])

    def sample(self, most: int) -> "HeldOut":
        return self.take(sample_of(len(self.rows), most))


class Curve(NamedTuple):
    """Stopping λ x rows."""

    # As `DecisionRule.settle` leaves them.
    verdicts: Records
    costs: Floats
    purchases: Ints
    # Stopping λ x rows x classes, or x 0 unless they were asked for.
    logits: Floats


class Spending(NamedTuple):
    """For each stopping λ, what a row costs on average, and at most."""

    mean: Floats
    most: Floats


class _Ends(NamedTuple):
    """Each `setting` ends in its `state`, which is a position in the other three."""

    state: Ints
    setting: Ints
    rows: Ints
    states: States
    logits: Floats


def spending(part: HeldOut, stop_lambdas: Floats) -> Spending:
    """It is quicker than `trace`, as it needs no answers and keeps no rows."""
    total, most = np.zeros((2, len(stop_lambdas)))
    for at in chunks(len(part.rows)):
        for ends in _walk(part.take(at), stop_lambdas):
            spent = ends.states.spent[ends.state]
            total += np.bincount(ends.setting, spent, len(total))
            np.maximum.at(most, ends.setting, spent)
    return Spending(total / max(1, len(part.rows)), most)


def trace(part: HeldOut, stop_lambdas: Floats) -> Curve:
    return trace_settings([part._replace(stop_lambdas=stop_lambdas)], slice(None))


def trace_settings(
    parts: Sequence[HeldOut], settings: list[int] | slice, *, logits: bool = False
) -> Curve:
    curves = [
        _curve(part.take(at), part.stop_lambdas[settings], logits)
        for part in parts
        for at in chunks(len(part.rows))
    ]
    curve = Curve(*(np.concatenate(field, axis=1) for field in zip(*curves, strict=True)))
    labels = np.concatenate([part.rows.labels for part in parts])
    for verdicts in curve.verdicts:
        parts[0].agent.spec.rule.settle(verdicts, labels)
    return curve


def _curve(part: HeldOut, stop_lambdas: Floats, keep_logits: bool) -> Curve:
    agent, spec, shape = part.agent, part.agent.spec, (len(stop_lambdas), len(part.rows))
    curve = Curve(
        verdicts=np.zeros(shape, spec.rule.verdict_type),
        costs=np.zeros(shape, np.float32),
        purchases=np.zeros(shape, np.int16),
        logits=np.zeros((*shape, spec.task.outputs * keep_logits), np.float32),
    )
    for state, setting, rows, states, logits in _walk(part, stop_lambdas):
        if len(ended := np.flatnonzero(np.bincount(state))):
            known, at = states.known[ended], (setting, rows[state])
            logits[ended] = agent.with_trees(logits[ended], part.encoded[rows[ended]], known)
            verdicts = spec.rule.verdicts(agent.predictions(logits), agent.probabilities(logits))
            curve.verdicts[at], curve.costs[at] = verdicts[state], states.spent[state]
            curve.purchases[at] = states.bought.sum(axis=1)[state]
            curve.logits[at] = logits[state, : curve.logits.shape[2]]
    return curve


def _walk(part: HeldOut, lambdas: Floats) -> Iterator[_Ends]:
    """The ends that each step brings."""
    spec, count = part.agent.spec, len(part.rows)
    failed = np.zeros((count, len(spec.prices)), bool)
    if part.failing:
        failed[np.arange(count), np.resize(part.failing, count)] = True
    start = spec.start(part.rows.values, failed, part.rows.charges)
    if part.rounds:
        return _by_rounds(part, part.rounds, start, lambdas)
    return _one_at_a_time(part, replace(start, limits=None), lambdas)


def _one_at_a_time(part: HeldOut, start: States, lambdas: Floats) -> Iterator[_Ends]:
    """The stopping λ doesn't change the order of purchases, so one pass serves them all."""
    episodes, going = Episodes(start), np.ones((len(start), len(lambdas)), bool)
    while len(rows := episodes.running):
        states = episodes.states.take(rows)
        found = part.agent.action_values(part.encoded[rows], states)
        goes_on = going & (part.agent.margins(found, lambdas) > 0)
        state, setting = np.divmod(np.flatnonzero(going ^ goes_on), len(lambdas))
        yield _Ends(state, setting, rows, states, found.logits)
        buys = goes_on.any(axis=1)
        going = goes_on[buys]
        episodes.step(np.where(buys, found.best, STOP)[:, None])


def _by_rounds(
    part: HeldOut, planner: RoundPlanner, states: States, lambdas: Floats
) -> Iterator[_Ends]:
    """A row's state splits wherever its stopping λ ask for different rounds."""
    agent, rows = part.agent, np.arange(len(states))
    blend = agent.blend(lambdas).T.astype(np.float32)
    state, setting = np.indices((len(rows), len(blend))).reshape(2, -1)
    while len(state):
        offers = planner.menu.offers(agent, part.encoded[rows], states)
        gains, taken = planner.gains(offers), np.full(len(state), STOP)
        can_go, least = offers.charges.min(axis=1)[state] < np.inf, offers.single.least_margin
        for at in np.unique(setting[can_go]):
            pairs = np.flatnonzero(can_go & (setting == at))
            (near,), own = np.nonzero(blend[at]), state[pairs]
            charges = lambdas[at] * offers.charges[own].astype(np.float64)
            best, margins = best_offers(blend[at, near] @ gains[own[:, None], near], charges)
            taken[pairs] = np.where(margins > least[own], best, STOP)
        ends = taken == STOP
        yield _Ends(state[ends], setting[ends], rows, states, offers.single.logits)
        paths = state[~ends] * planner.menu.size + taken[~ends]
        paths, state = np.unique(paths, return_inverse=True)
        parents, taken = np.divmod(paths, planner.menu.size)
        states, rows, setting = states.take(parents), rows[parents], setting[~ends]
        Episodes(states).step(round_of(agent, offers.sets[parents, taken]))
