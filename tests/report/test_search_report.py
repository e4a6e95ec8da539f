"""A search's samples, and agents trained elsewhere, in the results of scripted trials."""

import numpy as np
import pyarrow as pa
import pytest

from cwcf_ray import CwcfError, make_environment, open_sweep
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.problem.loading import fingerprint
from cwcf_ray.report.sweep import tables
from cwcf_ray.report.sweep.summary import summarise
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.sweeps.identity import DATA_HASH
from tests.results.support import counting_problem, save, scripted

WHICH, LEFT, RIGHT = np.random.default_rng(0).integers(2, size=(3, 400))
TABLE = pa.table(
    {"which": WHICH, "left": LEFT, "right": RIGHT, "label": np.where(WHICH, RIGHT, LEFT)}
)


def save_sample(folder, sample, wrong, *, seed=0, width=16, stopped_at=None, **scripting):
    problem = counting_problem()
    last = {"update": stopped_at or 100, "progress": (stopped_at or 100) / 100}
    point = scripted(problem, wrong, 2, lam=0.01, **scripting)
    details = {"sample": sample, "drawn": {"fast.width": width}, "stopped_at": stopped_at}
    save(
        folder,
        problem,
        "fast",
        [point],
        key=f"{sample}-{seed}",
        seed=seed,
        history=[last],
        **details,
    )


def test_only_one_samples_seeds_that_trained_as_far_are_seeds(folder):
    save_sample(folder, 0, 10)
    save_sample(folder, 0, 12, seed=1)
    save_sample(folder, 0, 40, seed=2, stopped_at=20)
    # The same values, drawn again.
    save_sample(folder, 1, 11)
    (comparison,) = analyse_run(folder).comparisons
    assert [point.trial.key for point in comparison.seeds] == ["0-0", "0-1"]


def test_the_report_shows_the_best_few_of_many_samples_by_validation_rows(folder):
    for sample in range(14):
        late = {"stopped_at": 20} if sample < 3 else {}
        save_sample(folder, sample, 30 - sample, width=2**sample, test_wrong=sample, **late)
    analysis = summarise(folder)
    table = tables.search_table(analysis)
    assert table.rows[0] == ["0.01", "13", "8192", "100%", "0.190"] and len(table.rows) == 10
    assert "stopped 3 of 14 samples" in table.note
    assert [row[0] for row in tables.convergence_table(analysis).rows] == ["13-0"]
    page = folder.read("report.html").decode()
    assert 'id="search-plot"' in page and 'id="swept-settings"' not in page


@pytest.fixture
def result(folder):
    problem = make_environment(TABLE).problem
    Manifest("sweep", {DATA_HASH: fingerprint(problem)}).save(folder)
    save(folder, problem, "fast", [OperatingPoint(None, 0.05, player=guess)])
    return open_sweep(folder.uri)


def guess(values):
    zeros = np.zeros(len(values), int)
    return Outcomes(zeros, np.eye(2)[zeros], zeros * 1.0, np.zeros((len(values), 0), int))


def perfect(observation):
    values, known = observation["observations"][:3], observation["observations"][3:]
    side = 1 + int(values[0] > 0)
    return 0 if not known[0] else side if not known[side] else 3 + int(values[side] > 0)


def test_an_outside_agent_is_scored_and_compared_but_never_recommended(result, folder):
    env = make_environment(TABLE, lam=0.05)
    result.add_agent("by-hand", lambda _: 3, env)
    result.add_agent("by-hand", perfect, env)
    (row,) = (row for row in result.rows if row["method"] == "by-hand")
    assert (row["test_accuracy"], row["test_cost"], row["test_objective"]) == (1, 2, 0.1)
    assert row["on_frontier"] and not (row["recommended"] or row["chosen"] or row["policy"])
    assert open_sweep(folder.uri).rows == result.rows
    (shown,) = tables.outside_table(analyse_run(folder)).rows
    assert (shown[1], shown[-1]) == ("by-hand", "behind")
    assert b"by-hand" in folder.read("frontier.csv") and b"by-hand" in folder.read("report.html")


@pytest.mark.parametrize(
    ("name", "act", "settings", "message"),
    [
        ("ppo", perfect, {"test_share": 0.3}, "rows, splits or prices differ"),
        ("ppo", perfect, {"costs": {"*": 2}}, "rows, splits or prices differ"),
        ("ppo", lambda _: 0, {}, "asked for 'which', which it has"),
        ("ppo", lambda _: np.zeros(5), {}, "one action below 5"),
        ("ppo", lambda seen: seen["obs"], {}, "The agent failed with KeyError"),
        ("fast", perfect, {}, "one of the sweep's methods"),
        ("subset", perfect, {}, "one of the sweep's methods"),
        ("../ppo", perfect, {}, "Name the agent"),
    ],
)
def test_an_agent_that_cannot_be_compared_is_refused(result, name, act, settings, message):
    with pytest.raises(CwcfError, match=message):
        result.add_agent(name, act, make_environment(TABLE, **settings))
    assert open_sweep(result.folder).rows == result.rows
