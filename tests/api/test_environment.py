import numpy as np
import pandas as pd
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from cwcf_ray import CwcfError, make_environment

COSTS = {"age": 0, "fever": 1, "scan": 4}
FEVER, SCAN, SAY_ILL, SAY_WELL = 1, 2, 3, 4


def clinic(**options):
    ill = np.arange(60) % 2 == 0
    table = pd.DataFrame(
        {
            "age": 20 + np.arange(60) % 7,
            "fever": np.where(np.arange(60) % 3, "yes", "no"),
            "scan": np.where(ill, 3.0, 1.0),
            "label": np.where(ill, "ill", "well"),
            "split": np.repeat(["train", "validation", "test"], 20),
        }
    )
    return make_environment(table, costs=COSTS, split_column="split", **{"lam": 0.1, **options})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"hard_budget": 4}])
def test_passes_gymnasiums_checker(options):
    check_env(clinic(**options), skip_render_check=True)


def test_an_episode_worked_by_hand():
    env = clinic()
    observation, _ = env.reset(options={"row": 0})
    assert observation["action_mask"].tolist() == [0, 1, 1, 1, 1]
    observation, reward, ended, _, _ = env.step(FEVER)
    assert (reward, ended) == (pytest.approx(-0.1 * 1 / 4), False)
    assert env.action_masks().tolist() == observation["action_mask"].tolist() == [0, 0, 1, 1, 1]
    assert env.step(SCAN)[1] == pytest.approx(-0.1)
    assert env.step(SAY_ILL)[1:] == (0, True, False, {"cost": 5, "correct": True, "illegal": False})
    with pytest.raises(ResetNeeded):
        env.step(SAY_ILL)
    env.reset(options={"row": 0})
    assert env.step(SAY_WELL)[1:3] == (-1, True)


def test_only_what_was_bought_is_seen():
    env = clinic()
    # These two rows differ only in the scan, the fever and the label.
    before, after = [], []
    for row in (0, 7):
        before.append(env.reset(options={"row": row})[0]["observations"].tolist())
        after.append(env.step(SCAN)[0]["observations"].tolist())
    assert before[0] == before[1] and after[0] != after[1]


def test_a_forbidden_action_is_the_worst_mistake():
    env = clinic(hard_budget=4)
    env.reset(seed=0)
    assert env.step(FEVER)[0]["action_mask"].tolist() == [0, 0, 0, 1, 1]
    assert env.step(SCAN)[1:] == (-1, True, False, {"cost": 1, "correct": False, "illegal": True})


@pytest.mark.parametrize("options", [{"lam": -1}, {"split": "all"}, {"lable": "x"}])
def test_refusals(options):
    with pytest.raises(CwcfError):
        clinic(**options)
