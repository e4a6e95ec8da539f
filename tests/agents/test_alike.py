"""Rows that are alike share one answer, which must be the one that each would get alone."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents import rollout
from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.alike import first_alike
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.states import States
from cwcf_ray.problem.terms import Terms
from tests.results.support import make_problem
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of

RAW = Encoding.raw(clinic.PRICES)


def coarse_rows(count):
    """Few enough values for many rows to be alike up to their last purchase."""
    values = clinic.make_rows(count, seed=3).values
    steps = np.float32([40, 1, 3, 15, 2, 1])
    return np.round(values / steps) * steps


def rows_asked(agent, monkeypatch):
    asked, usual = [], type(agent).choose

    def choose(agent, encoded, states):
        asked.append(len(states))
        return usual(agent, encoded, states)

    monkeypatch.setattr(type(agent), "choose", choose)
    return asked


def test_only_known_values_tell_rows_apart():
    values = np.float32([[30, 0, 5, 1, 1, 0], [40, 0, 5, 1, 1, 0], [30, 1, np.nan, 1, 1, 1]] * 2)
    states = States.start(clinic.PRICES, np.zeros((6, 5), bool))
    assert first_alike(RAW, values, states).tolist() == [0, 1, 0, 0, 1, 0]
    states.known[[3, 5], 4] = True
    assert first_alike(RAW, values, states).tolist() == [0, 1, 0, 3, 1, 5]
    states.known[:] = False
    assert first_alike(RAW, values, states).tolist() == [0] * 6


def test_all_that_an_agent_may_see_of_a_state_tells_rows_apart():
    terms = Terms(np.full((3, 5), np.nan), np.ones(3), np.full(3, np.nan))
    states = States.start(clinic.PRICES, np.zeros((3, 5), bool), np.ones((3, 1)))
    masks = {name: np.zeros((3, 5), bool) for name in ("met", "empty")}
    amounts = {name: np.zeros((3, 5)) for name in ("forecasts", "charges")}
    states = replace(states, terms=terms, **masks, **amounts)
    arrays = {**vars(states), **terms._asdict()}
    for name, array in arrays.items():
        if isinstance(array, np.ndarray):
            usual, array[1] = array[1].copy(), 2
            is_hidden = name in ("empty", "charges")
            found = first_alike(RAW, np.ones((3, 6), np.float32), states)
            assert found.tolist() == [0, 0 if is_hidden else 1, 0], name
            array[1] = usual


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_ends_among_others_as_it_does_alone(kind, monkeypatch):
    agent, values = policy_of(kind).agent, coarse_rows(150)
    alone = Outcomes.join([play(agent, row[None]) for row in values])
    asked = rows_asked(agent, monkeypatch)
    # Several blocks, each with several chunks.
    monkeypatch.setattr(rollout, "_CHUNK", 7)
    monkeypatch.setattr(rollout, "_CELLS", 100 * (agent.encoding.width + 2))
    together = play(agent, values)
    assert sum(asked) < (alone.rounds + 1).sum()
    for name, expected in vars(alone).items():
        assert getattr(together, name) == pytest.approx(expected, abs=1e-5), name


def test_an_agent_that_draws_at_random_is_asked_for_every_row(monkeypatch):
    agent = policy_of("paper").agent
    monkeypatch.setattr(type(agent), "deterministic", False)
    asked = rows_asked(agent, monkeypatch)
    assert (play(agent, coarse_rows(100)).rounds + 1).sum() == sum(asked)


class Shortlisted(Agent):
    """It reads only the first feature, and buys nothing."""

    def __init__(self, spec):
        unread = [ColumnCode(form="one-hot")] * (len(spec.prices) - 1)
        self.spec, self.encoding = spec, Encoding([ColumnCode(), *unread], spec.prices)

    def choose(self, encoded, states):
        count = len(states)
        return Choices(np.full((count, 1), STOP), np.zeros(count, int), np.full((count, 2), 0.5))


def test_rows_of_a_wide_table_are_played_in_less_memory_than_they_take():
    agent = Shortlisted(make_problem(np.eye(30, 500), np.arange(30) % 2).spec)
    values = np.zeros((20_000, 500), np.float32)
    tracemalloc.start()
    try:
        play(agent, values)
        most = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert most < values.nbytes / 2
