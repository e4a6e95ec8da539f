import numpy as np
import pytest

from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.environments import record_type
from cwcf_ray.training.paper.experience import Transitions
from cwcf_ray.training.replay import Replay
from cwcf_ray.training.shard import Shard
from tests.support import make_training
from tests.training.exact import noisy_tests

COSTS = np.array([4.0, 1, 2, 3])


@pytest.fixture(scope="module", params=["paper", "fast"])
def learner(request):
    problem = noisy_tests((8, 7, 6, 5), (1, 1), costs=list(COSTS), hard_budget=7)
    training = make_training(recipe=request.param, lambdas=(0.01,), effort=0.01)
    return start_learner(problem, training, "cpu")[0]


def bits(packed):
    return np.unpackbits(packed, axis=-1)[..., :4].astype(bool)


def check_successors(now, following):
    buying = now["steps_left"] > 0
    now, following = now[buying], following[buying]
    bought = np.eye(4, dtype=bool)[now["action"]]
    assert bits(now["legal"])[bought].all()
    assert (following["row"] == now["row"]).all()
    assert (following["steps_left"] == now["steps_left"] - 1).all()
    assert (bits(following["known"]) == bits(now["known"]) | bought).all()
    assert following["spent"] - now["spent"] == pytest.approx(COSTS[now["action"]] / 4)


def test_a_shard_returns_whole_legal_episodes_and_holds_its_rate(learner):
    shard = Shard(learner.table, environments=64, seed=0)
    records = np.concatenate([shard.play(learner.explorer(), 100) for _ in range(32)])
    assert shard.steps == 3200
    assert len(records) >= 3200 - 64 * 4
    assert ((records["action"] >= 4) == (records["steps_left"] == 0)).all()
    assert not (bits(records["known"]) & bits(records["legal"])).any()
    assert records["spent"].max() == 7 / 4
    check_successors(records[:-1], records[1:])


def test_replay_keeps_successors_as_the_ring_wraps_and_across_a_checkpoint(learner):
    shard, replay = Shard(learner.table, 64, seed=0), Replay(1001, Transitions(500), seed=0)
    for steps in (700, 3000, 300, 500):
        replay.add(shard.play(learner.explorer(), steps))
        batches = replay.sample(2)
        check_successors(batches["now"], batches["next"])
    assert len(replay) == 1001
    restored = Replay(1001, Transitions(500), seed=9)
    restored.restore(replay.save())
    more = shard.play(learner.explorer(), 200)
    replay.add(more)
    restored.add(more)
    assert restored.sample(1)["now"].tobytes() == replay.sample(1)["now"].tobytes()


def test_a_transition_takes_27_bytes_at_50_features():
    assert record_type(50).itemsize == 27
