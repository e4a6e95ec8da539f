"""The shortcuts for one row must give what the batch code gives."""

from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents.one_row import FastRow, start_row
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import States
from cwcf_ray.training.loop import train
from tests.rules import class_rule
from tests.serving import clinic
from tests.support import make_training

UNGROUPED = PriceList([f.model_copy(update={"group": None}) for f in clinic.PRICES.features])


def shaken(layers, random):
    """Large random weights, so that every input has a say."""
    return tuple(
        tuple(np.float32(random.normal(0, 1.5 / inputs**0.5, part.shape)) for part in layer)
        for layer in layers
        for inputs in [layer[0].shape[-2]]
    )


@pytest.mark.parametrize(("frequencies", "shortlist", "members"), [((), None, 5), ((1.5, 3), 3, 1)])
@pytest.mark.parametrize(
    ("prices", "budget"), [(clinic.PRICES, None), (UNGROUPED, None), (clinic.PRICES, 60)]
)
def test_a_fast_row_chooses_as_its_agent_does(prices, budget, frequencies, shortlist, members):
    random = np.random.default_rng(0)
    problem = clinic.make_problem(rows=200, hard_budget=budget)
    spec = replace(
        problem.spec, prices=prices, rule=class_rule(problem.spec.schema, [[0, 0.4], [1, 0]])
    )
    fast = {"updates": 4, "width": 16, "frequencies": frequencies, "shortlist": shortlist}
    training = make_training([0.1, 0.01], fast=fast | {"members": members})
    agent = train(replace(problem, spec=spec), training).points[0].agent
    assert agent.readable.all() == (shortlist is None)
    purchases, cuts = set(), agent.predictor.cuts
    assert len(cuts.channels)
    for values in clinic.make_rows(60, seed=1).values * random.choice([1, 1, 3, -9], (60, 6)):
        agent = replace(
            agent,
            predictor=NetworkPredictor(
                agent.encoding, shaken(agent.predictor.layers, random), np.array(frequencies), cuts
            ),
            planner=shaken(agent.planner, random),
            stop_lambda=0.03,
            price_power=0.2,
            temperature=1.7,
            tie_spread=random.choice([0, 0.9]),
            least_known=random.choice([0, 3]),
        )
        row = start_row(agent, budget)
        assert type(row) is FastRow
        states = States(prices, *np.zeros((3, 1, len(prices)), bool), np.zeros(1), budget)
        encoded = agent.encoding.encode(np.float32([values]))
        for feature in random.permutation(len(prices)):
            how = (
                random.choice(["paid", "known", "unavailable"])
                if states.legal()[0, feature]
                else ""
            )
            if how == "unavailable":
                row.rule_out(feature)
                states.unavailable[0, feature] = True
            elif how:
                columns = list(prices.features[feature].columns)
                row.learn(feature, values[columns].tolist())
                if how == "paid":
                    row.pay(feature)
                    states.buy(np.array([0]), np.array([feature]))
                states.known[0, feature] = True
            expected = agent.choose(encoded, states)
            assert [*row.choose(), STOP][0] == expected.purchases[0, 0]
            assert row.answer()[0] == expected.predictions[0]
            assert row.answer()[1] == pytest.approx(expected.probabilities[0], abs=1e-5)
            assert row.states.spent == states.spent
            visible = states.known[:, agent.encoding.feature_of_channel]
            np.testing.assert_array_equal(row.encoded, encoded * visible)
            purchases.add(expected.purchases[0, 0])
    assert purchases == {STOP, *np.flatnonzero(agent.readable)}
