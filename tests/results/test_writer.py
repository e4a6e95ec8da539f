from dataclasses import replace

from cwcf_ray import Policy
from cwcf_ray.results.trials.records import read_rows
from cwcf_ray.storage.folder import RunFolder
from tests.results.support import counting_problem, save, scripted


def test_neighbours_that_play_alike_are_played_once_and_each_saved_under_its_own_lambda(tmp_path):
    problem, folder, played = counting_problem(), RunFolder(str(tmp_path)), []
    dear, cheap = scripted(problem, 10, 3, lam=0.01), scripted(problem, 30, 1, lam=0.3)
    counted = replace(dear, player=lambda values: played.append(1) or dear.player(values))
    save(folder, problem, "fast", [counted], key="alone")
    once = len(played)

    trial = save(folder, problem, "fast", [counted, replace(counted, lam=0.03), cheap])
    assert len(played) == 2 * once
    assert [(p.lam, p.test.cost.value) for p in trial.points] == [(0.01, 3), (0.03, 3), (0.3, 1)]
    assert [read_rows(folder, trial.key, at, "test").costs.mean() for at in range(3)] == [3, 3, 1]
    assert [Policy.load(tmp_path / p.policy).facts.lam for p in trial.points] == [0.01, 0.03, 0.3]
