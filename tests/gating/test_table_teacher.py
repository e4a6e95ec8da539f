from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.sets.synthetic import cube_with_context
from cwcf_ray.gating.environments.table import TableEnvironment, TableTeacher
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.distributions import legal_in, log_softmax
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.runs.gate_run import _usable_sizes
from cwcf_ray.gating.runs.sources import teaching_policy
from cwcf_ray.gating.training.episodes import Player, Request
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.results.selection.choice import write_index
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.gate import GateSettings
from cwcf_ray.training.loop import train
from tests.results.support import counting_problem, save, scripted
from tests.rules import class_rule
from tests.support import cube_problem, make_training

LAMBDA, HARD_BUDGET = 0.003, 0.7


@pytest.fixture(scope="module")
def problem():
    """With a shared fee, uneven mistakes and a hard budget that prices meet only by rounding."""
    data = cube_problem((600, 200, 200)).data
    features = [
        Feature(name=f"x{i}", columns=(i,), cost=0.2, group="kit" if i < 6 else None)
        for i in range(20)
    ]
    features[:6] = [f.model_copy(update={"discounted_cost": 0.1}) for f in features[:6]]
    loss = (1 - np.eye(8)) * np.random.default_rng(0).uniform(0.3, 1, (8, 8))
    return Problem(
        data,
        ProblemSpec(
            data.schema,
            PriceList(features),
            class_rule(data.schema, loss / loss.max()),
            HARD_BUDGET,
        ),
    )


@pytest.fixture(scope="module", params=["paper", "fast"])
def agent(request, problem):
    settings = {"recipe": request.param, "lambdas": [LAMBDA], request.param: {"updates": 120}}
    return train(problem, make_training(**settings)).points[0].agent


def played(problem, agent, purpose, gate):
    env = TableEnvironment(problem, agent, LAMBDA)
    network = Network(layouts.dense(env.observation, env.actions, 4, env.reads))
    request = Request(purpose, 0, range(200), network, gate)
    return Player(env, TableTeacher(agent)).play([request])[0]


def test_a_better_waterfall_does_not_take_the_teachers_place(folder):
    problem = counting_problem()
    for method, wrong in (("fast", 9), ("waterfall", 1)):
        save(folder, problem, method, [scripted(problem, wrong, 2, lam=0.01)])
    write_index(folder, analyse_run(folder).index())
    assert Policy.load(folder.uri, lam=0.01).facts.method == "waterfall"
    assert teaching_policy(folder.uri, 0.01, None).facts.method == "fast"
    assert teaching_policy(folder.uri, None, 5).facts.method == "fast"


def test_the_teacher_alone_does_what_its_agent_does(problem, agent):
    rows = problem.data.test
    outcomes, totals = play(agent, rows.values), played(problem, agent, "test", None).totals()
    error = problem.spec.task.losses(rows, outcomes.predictions).mean()
    assert outcomes.costs.mean() > 0.1
    assert sorted(totals["cost"]) == pytest.approx(sorted(outcomes.costs))
    # Observations are float32, so two purchases that tie to rounding may swap on a row.
    one_row = 1.01 / len(rows)
    accuracy = np.mean(outcomes.predictions == rows.labels)
    assert totals["accuracy"].mean() == pytest.approx(accuracy, abs=one_row)
    objective = problem.spec.objective(error, outcomes.costs.mean(), LAMBDA)
    assert totals["score"].mean() == pytest.approx(1 - objective, abs=one_row)


def test_an_untrained_cheap_policy_and_its_labels_stay_legal(problem, agent):
    batch = played(problem, agent, "train", Gate(method="random", budget=0.5, threshold=0.5))
    assert 0 < batch.measures["cost"].max() <= HARD_BUDGET
    states = batch.demonstrations
    known = states.views[:, agent.encoding.width :][:, :20] > 0
    assert known.any() and not (legal_in(states.outputs)[:, :20] & known).any()
    if agent.kind == "fast":
        assert states.outputs == pytest.approx(log_softmax(states.outputs), abs=1e-4)


def test_a_saved_gate_classifies_as_a_policy(problem, agent, run_trials, tmp_path):
    training = {"demonstration_steps": 1500, "updates": 100, "rounds": 1, "timing_batch": 1}
    env, values = TableEnvironment(problem, agent, LAMBDA), problem.data.test.values
    settings = {"methods": "api", "budgets": 0.4, "training": training}
    *_, result = run_trials(env, TableTeacher(agent), tmp_path, **settings).values()
    teacher = Policy(dump_policy(agent, Facts(method=agent.kind)))
    gated = load_gated(tmp_path / result.policy, teacher)
    outcomes = play(gated.agent, values)
    accuracy = np.mean(outcomes.predictions == problem.data.test.labels)
    assert accuracy == pytest.approx(np.mean(result.episodes["accuracy"]), abs=0.04)
    assert outcomes.costs.mean() == pytest.approx(np.mean(result.episodes["cost"]), abs=0.03)
    decision = gated.classify(lambda name: values[0, int(name[1:])], hard_budget=0.2)
    assert decision.cost <= 0.2 and decision.label in range(8)
    with pytest.raises(CwcfError, match="two files"):
        gated.save(tmp_path / "copy")


def test_a_purchase_cannot_be_repeated(problem, agent, capsys):
    job = SimpleNamespace(env=TableEnvironment(problem, agent, LAMBDA))
    settings = _usable_sizes(GateSettings.parse({"sizes": "all"}), job, Console())
    assert settings.sizes == ("full", "small", "tiny")
    assert "the size repeat is left out" in capsys.readouterr().out
    with pytest.raises(CwcfError, match="a purchase can't be repeated"):
        _usable_sizes(GateSettings.parse({"sizes": "repeat"}), job, Console())


def test_a_score_counts_from_the_best_answer_with_no_purchase(problem, agent):
    least = problem.spec.task.loss[problem.data.validation.labels].mean(axis=0).min()
    assert TableEnvironment(problem, agent, LAMBDA).floor_score(0, 1) == pytest.approx(1 - least)


def test_another_table_is_refused(agent):
    with pytest.raises(CwcfError, match="doesn't fit the table: it has 20 columns, not 51"):
        TableEnvironment(cube_problem((9, 9, 9), cube_with_context), agent, LAMBDA)
