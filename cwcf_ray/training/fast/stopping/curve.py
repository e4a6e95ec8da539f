"""How rows would end under each of many stopping λ, found in one pass."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import RoundPlanner, best_offers, round_of
from cwcf_ray.agents.rollout import chunks
from cwcf_ray.core.arrays import Floats, Ints, Records
from cwcf_ray.core.spare_cores import side_by_side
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


class Ends(NamedTuple):
    """The states in which some rows end. Each is there once, however many stopping λ end in it."""

    # Stopping λ x rows: a position in the others.
    places: Ints
    costs: Floats
    purchases: Ints
    rounds: Ints
    latencies: Floats
    # With any trees' share.
    logits: Floats


class _Step(NamedTuple):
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
        for step in _walk(part.take(at), stop_lambdas):
            spent = step.states.spent[step.state]
            total += np.bincount(step.setting, spent, len(total))
            np.maximum.at(most, step.setting, spent)
    return Spending(total / max(1, len(part.rows)), most)


def trace(part: HeldOut, stop_lambdas: Floats) -> Curve:
    return trace_settings([part._replace(stop_lambdas=stop_lambdas)], slice(None))


def trace_settings(
    parts: Sequence[HeldOut], settings: list[int] | slice, *, logits: bool = False
) -> Curve:
    pieces = (part.take(at) for part in parts if len(part.rows) for at in chunks(len(part.rows)))
    curves = side_by_side(lambda own: _curve(own, own.stop_lambdas[settings], logits), pieces)
    labels = np.concatenate([part.rows.labels for part in parts])
    curve = _joined(curves, len(labels))
    for verdicts in curve.verdicts:
        parts[0].agent.spec.rule.settle(verdicts, labels)
    return curve


def _joined(curves: Iterator[Curve], rows: int) -> Curve:
    """Each is let go once it is copied, as together they can be as large as a table."""
    first, done = next(curves), 0
    whole = Curve._make(np.empty((len(f), rows, *f.shape[2:]), f.dtype) for f in first)
    for curve in itertools.chain([first], curves):
        at = slice(done, done := done + curve.costs.shape[1])
        for field, own in zip(whole, curve, strict=True):
            field[:, at] = own
    return whole


def ends_of(agent: FastAgent, encoded: Floats, steps: Iterable[_Step], settings: int) -> Ends:
    places, found, count = np.zeros((settings, len(encoded)), np.int32), [], 0
    for state, setting, rows, states, logits in steps:
        has_ended = np.bincount(state, minlength=len(rows)) > 0
        places[setting, rows[state]] = count + has_ended.cumsum()[state] - 1
        own = states.take(has_ended)
        counts = own.bought.sum(axis=1, dtype=np.int16), own.rounds.astype(np.int16)
        found.append(
            (rows[has_ended], own.known, logits[has_ended], own.spent, *counts, own.waited)
        )
        count += len(own)
    rows, known, logits, costs, purchases, rounds, waited = map(
        np.concatenate, zip(*found, strict=True)
    )
    mixed = [agent.with_trees(logits[at], encoded[rows[at]], known[at]) for at in chunks(count)]
    return Ends(places, costs, purchases, rounds, waited, np.concatenate(mixed))


def _curve(part: HeldOut, stop_lambdas: Floats, keep_logits: bool) -> Curve:
    agent = part.agent
    ends = ends_of(agent, part.encoded, _walk(part, stop_lambdas), len(stop_lambdas))
    answers = agent.predictions(ends.logits), agent.probabilities(ends.logits)
    return Curve(
        verdicts=agent.spec.rule.verdicts(*answers).take(ends.places),
        costs=ends.costs.astype(np.float32).take(ends.places),
        purchases=ends.purchases.take(ends.places),
        logits=ends.logits[:, : None if keep_logits else 0][ends.places],
    )


def _walk(part: HeldOut, lambdas: Floats) -> Iterator[_Step]:
    """The ends that each step brings."""
    spec, count = part.agent.spec, len(part.rows)
    failed = np.zeros((count, len(spec.prices)), bool)
    if part.failing:
        failed[np.arange(count), np.resize(part.failing, count)] = True
    start = spec.start(part.rows.values, failed, part.rows.charges)
    if part.rounds:
        return _by_rounds(part, part.rounds, start, lambdas)
    return one_at_a_time(part.agent, part.encoded, Episodes(replace(start, limits=None)), lambdas)


def one_at_a_time(
    agent: FastAgent, encoded: Floats, episodes: Episodes, lambdas: Floats
) -> Iterator[_Step]:
    """The stopping λ doesn't change the order of purchases, so one pass serves them all."""
    going = np.ones((len(encoded), len(lambdas)), bool)
    while len(rows := episodes.running):
        states = episodes.states.take(rows)
        found = agent.action_values(encoded[rows], states)
        goes_on = going & (agent.margins(found, lambdas) > 0)
        state, setting = np.divmod(np.flatnonzero(going ^ goes_on), len(lambdas))
        yield _Step(state, setting, rows, states, found.logits)
        buys = goes_on.any(axis=1)
        going = goes_on[buys]
        episodes.step(np.where(buys, found.best, STOP)[:, None])


def _by_rounds(
    part: HeldOut, planner: RoundPlanner, states: States, lambdas: Floats
) -> Iterator[_Step]:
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
        yield _Step(state[ends], setting[ends], rows, states, offers.single.logits)
        paths = state[~ends] * planner.menu.size + taken[~ends]
        paths, state = np.unique(paths, return_inverse=True)
        parents, taken = np.divmod(paths, planner.menu.size)
        states, rows, setting = states.take(parents), rows[parents], setting[~ends]
        Episodes(states).step(round_of(agent, offers.sets[parents, taken]))
