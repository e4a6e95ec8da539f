from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from cwcf_ray import Policy, open_sweep
from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.kinds.protocol_words import question
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import parse_policy
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.episodes import round_in_order
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.prices import Feature
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.protocol.distil import Aim, distil
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.report.sweep.chooser import choices
from cwcf_ray.report.sweep.tables import references_table
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.results.metrics.flowchart import chart
from cwcf_ray.results.trials.records import read_result
from cwcf_ray.settings.problem import ProblemSettings
from tests.protocol.by_hand import COLUMNS, protocol
from tests.results.support import make_problem, priced, save, switch_table

AIM = Aim(lam=0.001, most_cost=np.inf, most_questions=12)


class Blind(Agent):
    """It buys everything, whatever the limits, and believes the base rates."""

    def __init__(self, problem):
        prices = problem.spec.prices
        self.spec, self.prior = (
            replace(problem.spec, limits=None, hard_budget=None),
            problem.prior(),
        )
        self.encoding = Encoding([ColumnCode()] * len(prices), prices)

    def choose(self, encoded, states):
        beliefs = np.tile(self.prior, (len(states), 1))
        wanted = round_in_order(np.arange(len(states.prices)), states.legal())
        return Choices(wanted, self.spec.task.decide(beliefs), beliefs)


def questions(agent):
    return [question(agent, node) for node in np.flatnonzero(agent.trees.is_split)]


def clinic(rows=2000, **spec):
    """Its labels are the answers of the protocol that was made by hand."""
    random = np.random.default_rng(0)
    fever, scan = random.normal(38, 1, rows).round(1), random.uniform(0, 0.012, rows).round(3)
    scan[random.random(rows) < 0.1] = np.nan
    values = np.column_stack([fever, random.integers(3, size=rows), scan]).astype(np.float32)
    labels = play(protocol(), values).predictions
    features = protocol().spec.prices.features
    classes = "well", "sick"
    return make_problem(values, labels, columns=COLUMNS, classes=classes, features=features, **spec)


def follow(step, row, names):
    """The end that a person reaches from the flowchart's words alone, and what they pay."""
    paid, known = 0, set()
    while step.question:
        paid, known = paid + step.price, known | {names[at] for at in step.buys}
        name, _, asked = step.question.removeprefix("Is ").removesuffix("?").partition(" ")
        assert name in known
        value = row[names.index(name)]
        if np.isnan(value):
            if step.missing_is_yes is None:
                return step.unanswered, paid
            yes = step.missing_is_yes
        else:
            yes = asked != "missing" and float(str(value)) > float(asked.split()[1])
        step = step.yes if yes else step.no
    return step, paid


def test_it_finds_the_rules_behind_a_policy_with_their_real_thresholds():
    problem = clinic()
    agent = distil(problem, protocol(), AIM)
    assert sorted(questions(agent)) == [
        "Is fever above 38.1 °C?",
        "Is pain “none”?",
        "Is scan above 0.006?",
    ]
    ends = play(agent, problem.data.test.values)
    assert (ends.predictions == problem.data.test.labels).all()
    assert ends.costs.mean() <= play(protocol(), problem.data.test.values).costs.mean()


def test_test_rows_choose_nothing():
    problem = make_problem(*switch_table())
    test = replace(problem.data.test, labels=1 - problem.data.test.labels)
    other = replace(problem, data=replace(problem.data, test=test))
    first, second = (questions(distil(p, Blind(problem), AIM)) for p in (problem, other))
    assert first == second and first


@pytest.mark.parametrize(("most_cost", "most_questions"), [(1.0, 12), (2.2, 12), (9, 2)])
def test_it_keeps_to_its_cost_and_its_length(most_cost, most_questions):
    problem = make_problem(*switch_table())
    agent = distil(problem, Blind(problem), Aim(0.0, most_cost, most_questions))
    assert play(agent, problem.data.validation.values).costs.mean() <= most_cost
    assert 1 <= len(questions(agent)) <= most_questions


def test_noise_gets_no_protocol():
    values, labels = switch_table()
    problem = make_problem(values[:, 3:], labels)
    assert distil(problem, Blind(problem), AIM._replace(lam=0.1)) is None


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"hard_budget": 4.0},
        {"limits": RoundLimits(max_rounds=1)},
        {"limits": RoundLimits(max_rounds=2)},
        {"limits": RoundLimits(max_latency=30)},
    ],
    ids=str,
)
def test_following_the_flowchart_by_hand_gives_the_policys_answers_and_costs(limits):
    random = np.random.default_rng(1)
    values = random.normal(size=(2000, 4))
    labels = values.sum(axis=1) > 0
    values[random.random(values.shape) < 0.1] = np.nan
    blood = {"group": "blood", "discounted_cost": 1, "latency": 20}
    features = [
        *(Feature(name=f"x{at}", columns=(at,), cost=2, **blood) for at in (0, 1)),
        *(Feature(name=f"x{at}", columns=(at,), cost=1.5, latency=10) for at in (2, 3)),
    ]
    columns = [Column(name=f"x{at}", blank_is_result=at > 0) for at in range(4)]
    problem = make_problem(values, labels, columns=columns, features=features, **limits)
    agent, test = distil(problem, Blind(problem), AIM), problem.data.test
    first, ends = chart(agent, test), play(agent, test.values)
    by_hand = [follow(first, row, problem.spec.prices.names) for row in test.values]
    assert [end.answer for end, _ in by_hand] == ends.predictions.tolist()
    assert [paid for _, paid in by_hand] == pytest.approx(ends.costs)
    # One feature alone gets 65%.
    assert (ends.predictions == test.labels).mean() > 0.7


def test_heavy_rows_decide_the_answer_and_the_probabilities_stay_the_classes_own():
    random = np.random.default_rng(0)
    flag = random.integers(2, size=4000)
    labels = random.random(4000) < np.where(flag, 0.2, 0.01)
    problem = make_problem(
        flag[:, None], labels, weights=np.where(labels, 5, 0.5), features=priced(1)
    )
    point = OperatingPoint(distil(problem, Blind(problem), AIM)).with_fitted_rule(problem)
    ends = point.play(np.array([[0], [1]], np.float32))
    assert ends.predictions.tolist() == [0, 1] and questions(point.agent) == ["Is x0 1?"]
    assert ends.probabilities[:, 1] == pytest.approx([0.01, 0.2], abs=0.025)


def graded(weights=None, **settings):
    """x0 of 0, 1 and 2 means a class of 1 in 1%, 50% and 99% of rows."""
    random = np.random.default_rng(0)
    grade = random.integers(3, size=3000)
    labels = random.random(3000) < np.array([0.01, 0.5, 0.99])[grade]
    if settings.get("task"):
        labels = 10.0 * grade + random.normal(0, 1, 3000)
    table = {"x0": grade, "label": labels} | ({} if weights is None else {"weight": weights})
    settings |= {"label": "label", "weight_column": "weight" if "weight" in table else None}
    problem = load_problem(ProblemSettings(**settings), data=pa.table(table))
    policy = distil(problem, Blind(problem), AIM._replace(lam=0))
    return problem, policy


def ends_of(problem, agent):
    first = chart(OperatingPoint(agent).with_fitted_rule(problem).agent, problem.data.test)
    return [follow(first, np.array([grade], float), ["x0"])[0] for grade in range(3)]


def test_a_floor_on_recall_sets_the_flowcharts_answers():
    assert [end.answer for end in ends_of(*graded(min_recall={"True": 0.9}))] == [0, 1, 1]


def test_there_is_no_protocol_if_the_floor_gives_every_end_the_same_answer(folder):
    problem, policy = graded(min_recall={"True": 0.9})
    save(folder, problem, "fast", [OperatingPoint(policy, lam=0.001)])
    set_aside = problem.data.floor_rows
    unlucky = replace(
        problem,
        data=replace(problem.data, floor_rows=replace(set_aside, values=0 * set_aside.values)),
    )
    add_protocol(folder, unlucky, 12)
    findings = analyse_run(folder)
    assert findings.protocol is None and "the same answer" in findings.trials[-1].notes[0]


def test_the_doubtful_end_refers():
    ends = ends_of(*graded(refer_cost=0.3))
    assert [end.referred for end in ends] == [False, True, False]


@pytest.mark.parametrize("weighted", [False, True])
def test_under_a_floor_with_referral_the_doubtful_alarm_is_referred(folder, weighted):
    weights = {"weights": np.tile([0.8, 1.2], 1500)} if weighted else {}
    problem, policy = graded(min_recall={"True": 0.9}, refer_cost=0.3, **weights)
    save(folder, problem, "fast", [OperatingPoint(policy, lam=0.001)])
    add_protocol(folder, problem, 12)
    trial, test = read_result(folder, "protocol"), problem.data.test
    by_hand = [follow(trial.protocol.first, row, ["x0"])[0] for row in test.values]
    answers, referred = np.array([(end.answer, end.referred) for end in by_hand]).T
    # The floor needs the middle grade, half of whose alarms are false.
    assert (answers == (test.values[:, 0] > 0)).all() and answers[test.labels == 1].mean() > 0.9
    assert (referred == (test.values[:, 0] == 1)).all()
    saved = play(parse_policy(folder.read(trial.points[0].policy))[0], test.values)
    assert (saved.predictions == answers).all() and (saved.referred == referred).all()


def test_a_numbers_ends_have_intervals_that_hold():
    problem, policy = graded(task="regression")
    for _ in range(5):
        policy = distil(problem, policy, AIM)
    ends = ends_of(problem, policy)
    assert [end.answer for end in ends] == pytest.approx([0, 10, 20], abs=0.4)
    assert sum(end.right for end in ends) / 600 == pytest.approx(0.9, abs=0.04)


def test_a_run_keeps_its_protocol_until_it_is_damaged_or_another_is_wanted(folder):
    problem = clinic()
    save(folder, problem, "fast", [OperatingPoint(protocol(), lam=0.001)])
    add_protocol(folder, problem, 12)
    (row,) = (row for row in open_sweep(folder.uri).rows if row["method"] == "protocol")
    assert (row["detail"], row["test_accuracy"], row["on_frontier"]) == ("3 questions", 1, True)
    policy = Policy.load(folder.location(row["policy"]))
    assert policy.classify({"fever": 39, "pain": "dull", "scan": 0.01}.get).label == "sick"

    record, content = folder.read("results/protocol.json"), folder.read(row["policy"])
    add_protocol(folder, problem, 12)
    assert folder.read("results/protocol.json") == record
    folder.write(row["policy"], content[:100])
    add_protocol(folder, problem, 12)
    add_protocol(folder, problem, 2)
    assert folder.read(row["policy"]) == content
    assert analyse_run(folder).protocol.result.policy.startswith("policies/protocol-2/")


def test_a_report_advises_no_protocol_but_the_one_that_it_draws(folder):
    problem = clinic(loss_unit=1000.0)
    save(folder, problem, "fast", [OperatingPoint(protocol(together=True), lam=0.01)])
    add_protocol(folder, problem, 12)
    assert analyse_run(folder).recommendation.point.method == "protocol"
    add_protocol(folder, problem, 2)
    findings = analyse_run(folder)
    assert findings.recommendation.point.method == "fast"
    assert [p for p in choices(findings, []) if p.method == "protocol"] == [findings.protocol]
    assert references_table(findings).rows[-1][0].endswith(f"({findings.protocol.result.detail})")
    assert sum(row["method"] == "protocol" for row in open_sweep(folder.uri).rows) == 2
