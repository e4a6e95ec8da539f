"""The pipeline of actors, with the test itself as the learner."""

import pytest
import ray
import torch
from threadpoolctl import threadpool_limits

from cwcf_ray.cluster.actors import ShardActor
from cwcf_ray.cluster.resources import ResourcePlan
from cwcf_ray.cluster.training import train_with_actors
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.training.start import start_learner
from tests.distributed.support import QUICK_PAPER, write_table

TRAINING = TrainingSettings(recipe="paper", lambdas=[0.05], paper=QUICK_PAPER | {"updates": 100})


@pytest.fixture(scope="module")
def problem(ray_cluster, tmp_path_factory):
    threads = torch.get_num_threads()
    with threadpool_limits():
        yield load_problem(
            ProblemSettings(data=write_table(tmp_path_factory.mktemp("d") / "t.csv"))
        )
    torch.set_num_threads(threads)


def reports(problem, path, checkpoint_seconds):
    checkpoint = CheckpointFile(RunFolder(path), "trial")
    return train_with_actors(problem, TRAINING, ResourcePlan(), checkpoint, checkpoint_seconds)


def test_one_seed_gives_one_result_and_a_resumed_run_plays_no_step_twice(problem, tmp_path):
    whole = list(reports(problem, tmp_path / "whole", 1e9))
    interrupted = reports(problem, tmp_path / "resumed", 0)
    before = [next(interrupted) for _ in range(5)]
    interrupted.close()
    after = list(reports(problem, tmp_path / "resumed", 1e9))

    assert [report["loss/q"] for report in before] == [report["loss/q"] for report in whole[:5]]
    assert after[0]["resumed_at_update"] == before[-1]["update"]
    assert [report["update"] for report in before + after] == [r["update"] for r in whole]
    for count in ("transitions", "samples"):
        assert after[-1][count] == whole[-1][count]


def test_a_lost_shards_replacement_plays_other_rows(problem):
    learner = start_learner(problem, TRAINING, "cpu")
    options = {"num_cpus": 0, "max_restarts": 1, "max_task_retries": -1}
    shard = ray.remote(**options)(ShardActor).remote(learner.table, 8, 0)
    first = played = ray.get(shard.play.remote(learner.explorer(), 80))
    ray.kill(shard, no_restart=False)
    for _ in range(10_000):
        if (played := ray.get(shard.play.remote(learner.explorer(), 80))).counts["shards_replaced"]:
            break
    assert played.counts["shards_replaced"] == 1
    assert played.records["row"][:20].tolist() != first.records["row"][:20].tolist()
