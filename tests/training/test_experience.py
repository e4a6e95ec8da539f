import numpy as np
import pytest
import torch

from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.experience.records import record_type
from cwcf_ray.training.experience.replay import Replay
from cwcf_ray.training.experience.shard import Shard
from cwcf_ray.training.fast.networks import sampling as draws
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
    records = np.concatenate([shard.collect(learner.explorer(), 100).records for _ in range(32)])
    assert shard.steps == 3200
    assert len(records) >= 3200 - 64 * 4
    assert ((records["action"] >= 4) == (records["steps_left"] == 0)).all()
    assert not (bits(records["known"]) & bits(records["legal"])).any()
    assert records["spent"].max() == 7 / 4
    check_successors(records[:-1], records[1:])


def held_by(mirror):
    steps, records = mirror.take(torch.arange(len(mirror))), np.zeros(len(mirror), record_type(4))
    for name, field in steps._asdict().items():
        records[name] = field.numpy()
    return records


def test_the_mirror_holds_what_the_replay_holds_as_the_ring_wraps_and_across_a_checkpoint(learner):
    shard, replay, mirror = Shard(learner.table, 64, 0), Replay(1001, 4), Mirror(1001, 4, "cpu")
    played = np.zeros(0, record_type(4))
    for steps in (700, 3000, 300, 500, 400):
        experience = shard.collect(learner.explorer(), steps)
        played = np.concatenate([played, experience.records])
        mirror.add(replay.add(experience).records)
        records = held_by(mirror)
        check_successors(records, np.roll(records, -1))
        assert sorted(map(bytes, records)) == sorted(map(bytes, played[-1001:]))
        restored = Replay(1001, 4).restore(replay.save()).records
        assert restored.tobytes() == played[-1001:].tobytes()


@pytest.mark.parametrize("rows", [[0, 0, 1, 1, 1, 2, 0, 3, 3, 2], [0, 0, 1, 3, 1]])
def test_windows_come_from_each_group_in_turn_and_follow_its_records(rows):
    records, mirror = np.zeros(len(rows), record_type(4)), Mirror(20, 4, "cpu")
    records["row"] = rows
    mirror.add(records)
    groups = torch.arange(4, dtype=torch.int8)
    places = draws.windows(mirror, (50, 3, 8), torch.Generator().manual_seed(0), groups, 4).numpy()
    for group in range(4):
        own = [at for at, row in enumerate(rows) if row == group or group not in rows]
        drawn = places[:, :, 2 * group : 2 * group + 2].transpose(0, 2, 1).reshape(-1, 3)
        assert set(map(tuple, drawn)) == {tuple((3 * own)[at : at + 3]) for at in range(len(own))}


def test_fuller_masks_are_the_second_fullest_of_four_states(learner):
    records, mirror = np.zeros(2, record_type(9)), Mirror(2, 9, "cpu")
    records["known"] = [[128, 0], [1, 128]]  # One feature, and two.
    mirror.add(records)
    places = draws.fuller_states(mirror, learner._rows, (2, 10_000), learner.random)
    assert places.float().mean() == pytest.approx(11 / 16, abs=0.01)


def test_a_transition_takes_27_bytes_at_50_features():
    assert record_type(50).itemsize == 27
