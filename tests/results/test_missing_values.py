"""Gaps found only on ordering, and gaps that an earlier policy chose."""

from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import UNAVAILABLE
from cwcf_ray.agents.agent import Choices
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import play
from cwcf_ray.api.sweep import open_sweep
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.results.metrics.missing_values import chosen_gaps, play_on_ordering
from tests.results.support import counting_problem, make_problem, priced, save, scripted
from tests.serving import clinic


def test_it_is_what_live_cases_do_when_a_fetch_says_unavailable(policy):
    values = clinic.make_rows(200, 5).values
    ordered, unfilled = play_on_ordering(policy.agent, values)
    for row, answer, cost, lacked in zip(
        values, ordered.predictions, ordered.costs, unfilled, strict=True
    ):
        no_scan = np.isnan(row[4])
        fetch = clinic.Fetch(clinic.as_answers(row) | ({"scan": UNAVAILABLE} if no_scan else {}))
        live = policy.classify(fetch)
        assert (live.label, live.cost) == (policy.classes[answer], cost)
        assert lacked == 50 * (no_scan and "scan" in fetch.calls)
    assert unfilled.any()


class GapReader(SubsetAgent):
    """It buys nothing, and answers 1 where it knows that x3 can't be had."""

    def choose(self, encoded, states):
        answers = states.unavailable[:, 3].astype(int)
        return Choices(np.full((len(states), 1), STOP), answers, np.eye(2)[answers])


def test_a_policy_that_reads_the_label_from_the_gaps_does_not_win(folder):
    problem = counting_problem(
        columns=[Column(name=f"x{at}", missing_is_unavailable=True) for at in range(10)]
    )
    for rows in (problem.data.train, problem.data.validation, problem.data.test):
        rows.values[rows.labels == 1, 3] = np.nan
    stump = scripted(problem, 0, 0).agent
    reader = GapReader(stump.spec, stump.encoding, stump.predictor, stump.order, stump.base_rates)
    assert (play(reader, problem.data.test.values).predictions == problem.data.test.labels).all()
    save(folder, problem, "fast", [OperatingPoint(reader, lam=0.01)])
    save(folder, problem, "subset", [scripted(problem, 10, 1, saved=False, detail="1 feature")])

    result = open_sweep(folder.uri)
    assert result.headline.startswith("Buying adaptively gets 75.0% accuracy (95% interval")
    assert "found only on ordering. Told of them beforehand, it gets 100.0%" in result.headline
    assert "is behind the fixed subset" in result.headline and "ahead" not in result.headline
    (warning,) = (line for line in result.warnings if "leans on being told" in line)
    assert "Its error is then 0 at a cost of 0, but 0.250 at a cost of 0 when" in warning
    assert [result.rows[0][f"{way}_accuracy"] for way in ("test", "on_ordering")] == [1, 0.75]


def correlated(rows, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, 1)) + 0.5 * random.normal(size=(rows, 6))
    return values, (values.sum(axis=1) > 0).astype(int), random


def logged(rows, seed, explored=0.0):
    """An earlier policy bought x1 where x0 left it unsure, and x2 where x1 still did."""
    values, labels, random = correlated(rows, seed)
    whole = random.random(rows) < explored
    values[(np.abs(values[:, 0]) > 0.7) & ~whole, 1] = np.nan
    values[~(np.abs(values[:, 1]) < 0.7) & ~whole, 2] = np.nan
    return values, labels


@pytest.mark.parametrize(("rows", "explored"), [(400, 0), (3000, 0), (3000, 0.1)])
def test_an_earlier_policys_log_is_noticed(rows, explored):
    assert chosen_gaps(make_problem(*logged(rows, 0, explored))) == (1, 2)


def test_none_of_forty_tables_with_chance_gaps_is_taken_for_a_log():
    alarms = 0
    for seed in range(40):
        values, labels, random = correlated((120, 200, 400, 1000)[seed % 4], seed)
        # Some gaps come alone, and some together, as in an outage.
        values[random.random(values.shape) < [0, 0.02, 0.05, 0.15, 0.3, 0.6]] = np.nan
        values[random.random(len(values)) < 0.04, 2:] = np.nan
        alarms += bool(chosen_gaps(make_problem(values, labels)))
    assert alarms == 0


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize(("order", "warned"), [([0], False), ([0, 1], True)])
def test_a_log_whose_blanks_were_not_read_as_unordered_is_not_to_be_trusted(
    folder, marked, order, warned
):
    reading = {"missing_is_unavailable": marked, "blank_is_result": not marked}
    columns = [Column(name=f"x{at}", **reading) for at in range(6)]
    problem = make_problem(*logged(1600, 0), columns=columns, features=priced(1, 2, 2, 2, 2, 2))
    agent = replace(scripted(problem, 0, 0).agent, order=np.array(order))
    save(folder, problem, "fast", [OperatingPoint(agent, lam=0.01)])
    result = open_sweep(folder.uri)
    found = [line for line in result.warnings if "can't be trusted" in line]
    assert len(found) == warned == ("may not hold for live cases" in result.headline)
    for line in found:
        assert (
            "whether it has “x1”, “x2”." in line and "in --blank-is-result or --unavailable" in line
        )
        assert ("more that the table lacks" in line) == marked
