import math
import re

import pytest

from cwcf_ray.cluster.capacity.autoscaling import Nodes
from cwcf_ray.cluster.capacity.resources import make_plan
from cwcf_ray.cluster.tuning.progress import Progress
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.sweeps.settings import SweepSettings, grid_of
from cwcf_ray.sweeps.trials.grid import share_models

HEAD = Nodes(cpus=0)


def choose(earlier=None, **values):
    settings = SweepSettings.parse({"lambdas": "0.1,0.01", "baselines": "none", **values})
    return grid_of(settings).choose(None, earlier or {})


def test_a_paper_trial_has_one_lambda_and_long_trials_come_first():
    assert list(
        choose(recipe="paper", seeds=2, baselines="cegb", cross_validation={"folds": 2})
    ) == [
        "paper-lambda0.1-seed0",
        "paper-lambda0.01-seed0",
        "paper-lambda0.1-seed1",
        "paper-lambda0.01-seed1",
        "fold0",
        "fold1",
        "cegb",
    ]


def test_added_lambdas_and_seeds_become_trials_for_what_is_missing():
    first = choose(baselines="subset")
    second = choose(first, lambdas="0.1,0.03,0.01", seeds=2, baselines="subset")
    assert {key: spec.lambdas for key, spec in second.items() if key not in first} == {
        "fast-seed0-2": (0.03,),
        "fast-seed1": (0.1, 0.03, 0.01),
    }
    assert choose(second, lambdas="0.1,0.03,0.01", seeds=2, baselines="subset") == second
    assert list(choose(second, lambdas="0.03")) == ["fast-seed0-2"]


def test_an_added_budget_repeats_no_lambda():
    first = choose(mean_budgets="2", baselines="subset,cegb")
    second = choose(first, mean_budgets="2,3", baselines="subset,cegb")
    new = {key: (s.mean_budgets, s.budgets_only) for key, s in second.items() if key not in first}
    assert new == {"fast-seed0-2": ((3,), True), "subset-2": ((3,), True)}


def test_the_waterfall_is_extended_by_the_lambdas_and_budgets_that_it_lacks():
    first = choose(baselines="waterfall")
    added = choose(first, lambdas="0.1,0.03", baselines="waterfall")["waterfall-2"]
    assert (added.lambdas, added.budgets_only) == ((0.03,), False)
    added = choose(first, mean_budgets="2", baselines="waterfall")["waterfall-2"]
    assert (added.mean_budgets, added.budgets_only) == ((2,), True)


def test_one_trial_runs_the_subset_and_the_waterfall_when_their_work_is_alike():
    trials = share_models(choose(baselines="waterfall,cegb,subset"))
    carried = {key: spec.carries for key, spec in trials.items()}
    assert carried == {"fast-seed0": {}, "waterfall": {"subset": "subset"}, "cegb": {}}
    # Here the subset needs only the budget, and the waterfall everything.
    first = choose(baselines="subset")
    later = choose(first, mean_budgets="2", baselines="subset,waterfall")
    missing = {key: spec for key, spec in later.items() if key not in first}
    assert share_models(missing) == missing and "subset-2" in missing


def test_a_run_keeps_its_baselines_unless_others_are_named():
    first = choose(baselines="cegb")
    unnamed = grid_of(SweepSettings.parse({"lambdas": "0.1,0.01"})).choose(None, first)
    assert list(unnamed) == ["fast-seed0", "subset", "waterfall", "cegb"]
    assert "cegb" not in choose(first, baselines="subset")


def test_lambdas_that_print_alike_get_keys_of_their_own():
    assert len(choose(recipe="paper", lambdas=[0.1, 0.10000001])) == 2


@pytest.mark.parametrize(
    ("wanted", "nodes", "trials", "small", "expected"),
    [
        ({}, [Nodes(2)], 1, True, (1, 0, 1, 2)),
        ({}, [HEAD, Nodes(8, 1, 4)], 4, True, (3, 1, 2, 4)),
        ({}, [HEAD, Nodes(8, 1, 4)], 8, True, (2, 0.5, 1, 8)),
        ({}, [HEAD, Nodes(8, 1, 4)], 99, True, (2, 0.25, 1, 16)),
        ({}, [HEAD, Nodes(8, 1, 4)], 99, False, (3, 1, 2, 4)),
        ({"gpus": 0.4}, [Nodes(64, 2)], 9, True, (2, 0.4, 1, 4)),
        ({"shards": 6, "cpus": 8}, [Nodes(8, 1, math.inf)], 9, True, (8, 1, 6, math.inf)),
    ],
)
def test_the_plan_follows_the_nodes(wanted, nodes, trials, small, expected):
    use_gpu = any(size.gpus for size in nodes)
    kind = {"use_gpu": use_gpu, "small": small, "shards_for_gpu": 2}
    plan = make_plan(ClusterSettings(**wanted), nodes, trials, **kind)
    assert (plan.cpus, plan.gpus, plan.shards, plan.room) == expected
    assert "limit" not in plan.describe()


@pytest.mark.parametrize(
    ("preset", "features", "cores", "wanted", "shards", "limit"),
    [
        ("miniboone", 50, 16, {}, 2, None),
        ("forest", 54, 16, {}, 3, None),
        ("cifar", 400, 16, {}, 4, None),
        ("cifar", 400, 4, {}, 3, "Its cores .* about 4 shards and 5 CPUs"),
        ("cifar", 400, 16, {"cpus": 8, "shards": 1}, 1, "Its shards"),
    ],
)
def test_a_larger_network_gets_more_shards_and_the_plan_says_what_they_lack(
    preset, features, cores, wanted, shards, limit
):
    training = SweepSettings.parse({"recipe": "paper", "paper": {"preset": preset}}).training([0.1])
    needed = training.recipe.shards_for_gpu(training.settings, features)
    kind = {"use_gpu": True, "small": False, "shards_for_gpu": needed}
    plan = make_plan(ClusterSettings(**wanted), [Nodes(cores, 1)], 1, **kind)
    assert plan.shards == shards
    assert re.search(limit or r"at once\.$", plan.describe())


@pytest.mark.parametrize(
    ("wanted", "nodes", "message"),
    [
        ({"cpus": 3}, [Nodes(2), Nodes(2)], "--cpus 2 would fit"),
        ({"cpus": 8, "gpus": 1}, [Nodes(16), Nodes(4, 1)], "--cpus 4 would fit"),
        ({"gpus": 0.5}, [Nodes(16)], "--gpus 0 would fit"),
        ({}, [HEAD], "Add a node"),
    ],
)
def test_a_plan_that_can_never_fit_is_refused_with_one_that_would(wanted, nodes, message):
    with pytest.raises(CwcfError, match=message):
        make_plan(ClusterSettings(**wanted), nodes, 1, use_gpu="gpus" in wanted, small=True)


def test_time_left_comes_from_each_trials_pace_and_its_kinds():
    progress = Progress({"a": "fast", "b": "fast", "c": "subset"})
    progress.start("a", 0)
    progress.advance("a", 0.1, 20)
    assert progress.seconds_left(20) is None
    progress.advance("a", 0.5, 60)
    # a needs 50 s more and 110 s in all, so b needs 110 s after it. Nothing tells of c.
    assert progress.line(60) == "0 of 3 trials done; at least 0:02:40 left; running a 50%"
    assert progress.share == 0.5 / 3
    progress.start("b", 60)
    assert progress.seconds_left(70) == pytest.approx(100)
    progress.end("c", 70)
    assert progress.line(70).startswith("1 of 3 trials done; about 0:01:40 left")


def test_progress_counts_a_carried_trial_and_never_says_that_no_time_is_left():
    progress = Progress({"fast": "fast", "waterfall": "waterfall"}, {"waterfall": 1})
    progress.start("fast", 0), progress.start("waterfall", 0)
    progress.advance("fast", 0.5, 10), progress.advance("fast", 1, 20)
    assert progress.line(25) == "0 of 3 trials done; running fast 100%, waterfall"
    progress.end("waterfall", 30)
    assert progress.line(30) == "2 of 3 trials done; running fast 100%"
