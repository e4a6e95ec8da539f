"""A price file's latencies, and what limits say of features that are gone."""

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CwcfError
from cwcf_ray.baselines.charging import on_all_features
from cwcf_ray.baselines.job import Job
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.settings.problem import ProblemSettings
from tests.support import make_training

TABLE = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 3)), None, ["a", "b", "label"])
TIMED = {"a": {"cost": 1, "latency": 10}, "b": {"cost": 5, "latency": 50}}


def posed(costs, earlier=None, **settings):
    settings = ProblemSettings.parse({"costs": costs, **settings})
    return load_problem(settings, data=TABLE, earlier=earlier and posed(earlier).spec.prices)


def said(problem):
    return " ".join(problem.data.warnings)


@pytest.mark.parametrize("heading", ["latency_ms", "Latency ms", "Latency in hours", "latency [s]"])
def test_the_heading_may_name_the_unit(heading, tmp_path):
    (tmp_path / "prices.csv").write_text(f"feature,cost,{heading}\na,1,10\nb,5,50\n")
    assert posed(tmp_path / "prices.csv", max_latency=60).spec.prices.latencies.tolist() == [10, 50]


def test_two_columns_of_latencies_are_refused_only_under_a_limit(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("feature,cost,latency (mean),latency (p99)\na,1,10,20\nb,5,50,90\n")
    problem = posed(path)
    assert not problem.spec.prices.has_latencies and "'latency (p99)' is not used" in said(problem)
    with pytest.raises(CwcfError, match="Only one column"):
        posed(path, max_latency=60)


def test_a_latency_that_results_leave_out_gets_a_warning():
    assert "latency" not in said(posed(TIMED))
    assert "no latency for 'b'" in said(posed(TIMED | {"b": 5}))
    assert "of 'b' is not counted" in said(posed(TIMED | {"b": {"cost": 0, "latency": 50}}))


def test_a_feature_that_is_gone_counts_for_no_limit_and_no_latency():
    assert not posed({"b": 5}, TIMED).spec.prices.has_latencies
    with pytest.raises(CwcfError, match="the cheapest feature costs 5"):
        posed({"b": 5}, TIMED, hard_budget=2)
    with pytest.raises(CwcfError, match="the quickest takes 50"):
        posed({"b": TIMED["b"]}, TIMED, max_latency=20)
    only_gone = said(posed({"a": TIMED["a"]}, TIMED, hard_budget=2, max_latency=20))
    assert only_gone.count("'b'") == 1


@pytest.mark.parametrize(("limit", "notes"), [("max_latency", 1), ("max_rounds", 0)])
def test_a_model_on_all_features_says_that_it_ignores_a_deadline(limit, notes):
    job = Job(posed(TIMED, **{limit: 20}), BaselineSettings(), make_training([0.1]))
    on_all_features(job, np.zeros_like, "")
    assert sum("whatever the limit on latency" in note for note in job.notes) == notes
