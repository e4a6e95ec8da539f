import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.agents.policy_file import dump_policy, parse_policy
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.boosted.boosting import Boosting
from cwcf_ray.baselines.fixed_order import waterfall
from cwcf_ray.baselines.fixed_order.subset_models import SubsetModels
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.core.spare_cores import borrowing
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.prices import Feature
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.settings.baselines import BaselineSettings
from tests.results.support import make_problem, priced
from tests.support import make_training

pytestmark = pytest.mark.usefixtures("quickly")


@dataclass
class Reads(Predictor):
    """One column holds the second class's probability. Unknown, it counts as 0.99."""

    column: int

    def outputs(self, masked, known):
        second = np.where(known[:, self.column], masked[:, self.column], 0.99)
        return np.log(np.column_stack([1 - second, second]))

    def arrays(self):
        return {}


# The first stage buys x0 and believes it. The second buys x1 and x2, and believes x2.
ROWS = np.array([[0.95, 0.5, 0.1], [0.6, 0.5, 0.1], [0.3, 0.5, 0.55]], np.float32)
LABELS = [1, 0, 0]


def by_hand(threshold=0.2, **options):
    problem = make_problem(np.tile(ROWS, (4, 1)), LABELS * 4, features=priced(1, 2, 4), **options)
    spec = problem.spec
    raw = Encoding([ColumnCode()] * 3, spec.prices)
    stages = (Reads(0), Reads(2)), np.arange(3), np.array([1, 3])
    return problem, WaterfallAgent(spec, raw, *stages, threshold, np.array([0.9, 0.1]))


def test_a_row_stops_at_the_first_stage_under_the_threshold_or_at_the_last():
    outcomes = play(by_hand()[1], ROWS)
    assert outcomes.costs.tolist() == [1, 7, 7]
    assert outcomes.probabilities[:, 1] == pytest.approx([0.95, 0.1, 0.55])


def test_the_threshold_is_on_the_cost_of_mistakes():
    # A false alarm costs a tenth, so answering 1 risks 0.005, 0.04 and 0.07.
    outcomes = play(by_hand(0.05, loss=[[0, 0.1], [1, 0]])[1], ROWS)
    assert outcomes.costs.tolist() == [1, 1, 7] and outcomes.predictions.tolist() == [1, 1, 1]


def test_a_stage_that_can_buy_nothing_does_not_answer():
    agent = by_hand()[1]
    for outcomes in (play(agent, ROWS, np.arange(3) > 0), play(agent, ROWS, hard_budget=2)):
        assert outcomes.costs.tolist() == [1, 1, 1]
        assert outcomes.probabilities[:, 1] == pytest.approx(ROWS[:, 0])
    assert play(agent, ROWS, np.arange(3) == 0).costs.tolist() == [6, 6, 6]
    assert play(agent, ROWS, hard_budget=0).probabilities[:, 1] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("goal", "error", "cost"),
    [
        # Only the second row gains by going on: a third of the error, for a mean of 2 more.
        (Goal(0.01), 0, 3),
        (Goal(0.8), 1 / 3, 0),
        (Goal(mean_budget=3), 0, 3),
        (Goal(mean_budget=2.9), 1 / 3, 0),
    ],
)
def test_validation_rows_choose_the_threshold_and_the_last_stage(goal, error, cost):
    problem, agent = by_hand()
    rule = goal.best(waterfall.Waterfall(agent).rules(problem.data.validation))
    assert rule.standing == pytest.approx((error, cost, 4))


def messy_problem(seed, classes=2):
    """Bundles, a group, a free column, many categories, gaps, weights and a hard budget."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(1200, 6))
    values[:, 2] = random.integers(30, size=1200)
    signal = values[:, [0, 1, 3, 4, 5]] @ [2, 1, 1, 0.7, 0.5] + values[:, 2] % 2
    values[random.random(1200) < 0.2, 0] = np.nan
    columns = [Column(name=f"x{i}", missing_is_unavailable=i == 0) for i in range(6)]
    columns[2] = Column(name="x2", kind="categorical", categories=tuple(map(str, range(30))))
    features = [
        Feature(name="x0", columns=(0,), cost=3, group="blood", discounted_cost=1),
        Feature(name="panel", columns=(1, 2), cost=4, group="blood", discounted_cost=2),
        *priced(0, 0, 0, *random.integers(1, 5, size=2), seed % 2)[3:],
    ]
    return make_problem(
        values,
        np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal),
        columns=columns,
        features=features,
        weights=random.uniform(0.5, 1.5, 1200),
        loss=(1 - np.eye(classes)) * np.linspace(0.3, 1, classes)[:, None],
        hard_budget=float(random.integers(6, 10)),
    )


def job_for(problem, lambdas=(9, 0.03, 0.001), mean_budgets=(0.1, 4.5), **options):
    return Job(problem, BaselineSettings(), make_training(lambdas, mean_budgets), **options)


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 3), (3, 3)])
def test_a_saved_waterfall_does_what_was_scored_and_keeps_its_budgets(seed, classes):
    problem = messy_problem(seed, classes)
    points, values = list(waterfall.operating_points(job_for(problem))), problem.data.test.values
    goals = [(point.lam, point.mean_budget) for point in points]
    assert goals == [(9, None), (0.03, None), (0.001, None), (None, 0.1), (None, 4.5)]
    for point in points:
        agent, _ = parse_policy(dump_policy(point.agent, Facts(method="waterfall")))
        loaded, scored = play(agent, values), point.play(values)
        for name, expected in vars(scored).items():
            assert getattr(loaded, name) == pytest.approx(expected, abs=1e-5), name
        assert loaded.costs.max() <= problem.spec.hard_budget
        assert play(agent, values, hard_budget=3.5).costs.max() <= 3.5
        spent = play(agent, problem.data.validation.values).costs.mean()
        assert spent <= (point.mean_budget or np.inf)
    assert not points[0].play(values).costs.any()
    assert len(set((points[1].play(values).purchases >= 0).sum(axis=1))) > 1


def test_test_rows_choose_nothing():
    problem = messy_problem(0)
    flipped = replace(problem.data.test, labels=1 - problem.data.test.labels)
    files = [
        [dump_policy(p.agent, Facts(method="")) for p in waterfall.operating_points(job_for(each))]
        for each in (problem, replace(problem, data=replace(problem.data, test=flipped)))
    ]
    assert files[0] == files[1]


def test_a_trial_for_an_added_budget_repeats_no_lambda():
    job = job_for(messy_problem(0), mean_budgets=(4,), budgets_only=True)
    assert [(p.lam, p.mean_budget) for p in waterfall.operating_points(job)] == [(None, 4)]


def test_after_the_fixed_subset_it_fits_no_model_and_gives_the_same_policies(folder, monkeypatch):
    alone = run_baseline(folder, "alone", "waterfall", job_for(messy_problem(0)))
    job = job_for(messy_problem(0))
    run_baseline(folder, "subset", "subset", job)
    monkeypatch.setattr(Boosting, "_grow", lambda *_, **__: pytest.fail("It fitted a model."))
    shared = run_baseline(folder, "shared", "waterfall", job)
    assert [p.test for p in shared.points] == [p.test for p in alone.points]


def test_spare_cores_change_no_policy(folder):
    alone = run_baseline(folder, "alone", "waterfall", job_for(messy_problem(2, 3)))
    with borrowing(lambda: 2):
        helped = run_baseline(folder, "helped", "waterfall", job_for(messy_problem(2, 3)))
    assert [p.test for p in helped.points] == [p.test for p in alone.points]


@pytest.mark.parametrize(("rows", "is_fitted"), [(4000, True), (48_000, False)])
def test_twins_get_no_model_where_many_rows_show_that_another_pair_beats_them(rows, is_fitted):
    random = np.random.default_rng(0)
    strong, weak, noise = random.normal(size=(3, rows))
    twins = strong, strong + 0.01 * noise
    problem = make_problem(np.column_stack([*twins, weak]), strong + 0.4 * weak > 0)
    models = SubsetModels(job_for(problem))
    # Gain can rank both twins above the weak feature.
    models._importances = np.array([3.0, 2.0, 1.0])
    wanted = {frozenset(subset) for subsets in models.promising.values() for subset in subsets}
    assert (frozenset({0, 1}) in wanted) == is_fitted
    assert frozenset({0, 1, 2}) in wanted and any(len(s) == 2 and 2 in s for s in wanted)


def test_it_opens_in_a_fresh_process_without_lightgbm(folder):
    (point,) = run_baseline(folder, "w", "waterfall", job_for(messy_problem(0), (0.01,), ())).points
    script = (
        "import sys, cwcf_ray; print(cwcf_ray.Policy.load(sys.argv[1]).agent.kind,"
        "'lightgbm' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", script, folder.location(point.policy)])
    assert said.split() == [b"waterfall", b"False"]
