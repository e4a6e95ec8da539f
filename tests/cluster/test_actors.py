"""The pipeline of actors, with the test itself as the learner."""

from functools import partial

import pytest
import ray

from cwcf_ray.cluster.actors import ActorFeed, ShardActor
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.loop import limited_threads, train, training_loop
from tests.cluster.support import QUICK_PAPER, write_table
from tests.support import make_training

TRAININGS = {
    "paper": make_training([0.05], recipe="paper", paper=QUICK_PAPER | {"updates": 100}),
    "fast": make_training([0.05], fast={"updates": 60, "width": 16}),
}


@pytest.fixture(scope="module")
def problem(ray_cluster, tmp_path_factory):
    table = write_table(tmp_path_factory.mktemp("data") / "table.csv")
    with limited_threads(1):
        yield load_problem(ProblemSettings(data=table))


@pytest.mark.parametrize("recipe", TRAININGS)
def test_one_seed_gives_one_result_and_a_resumed_run_plays_no_step_twice(problem, folder, recipe):
    def reports(key, seconds):
        feed, checkpoint = partial(ActorFeed, shards=1), CheckpointFile(folder, key)
        return training_loop(problem, TRAININGS[recipe], "cpu", feed, checkpoint, seconds)

    def losses(some):
        return [value for each in some for name, value in each.items() if name.startswith("loss/")]

    whole = list(reports("whole", 1e9))
    interrupted = reports("resumed", 0)
    before = [next(interrupted) for _ in range(5)]
    interrupted.close()
    after = list(reports("resumed", 1e9))
    assert losses(before) == losses(whole[:5]) != []
    assert after[0]["resumed_at_update"] == before[-1]["update"]
    assert [report["update"] for report in before + after] == [r["update"] for r in whole]

    # One process reports the same metrics, and does the same work.
    alone = train(problem, TRAININGS[recipe]).history
    assert [set(report) for report in alone] == [set(report) for report in whole]
    for count in ("transitions", "samples"):
        assert after[-1][count] == whole[-1][count] == alone[-1][count]


def test_a_lost_shards_replacement_plays_other_rows(problem):
    learner = start_learner(problem, TRAININGS["fast"], "cpu")[0]
    options = {"num_cpus": 0, "max_restarts": 1, "max_task_retries": -1}
    shard = ray.remote(**options)(ShardActor).remote(learner.table, 8, 0)
    first = played = ray.get(shard.collect.remote(learner.explorer(), 80))
    ray.kill(shard, no_restart=False)
    for _ in range(10_000):
        if (played := ray.get(shard.collect.remote(learner.explorer(), 80))).counts[
            "shards_replaced"
        ]:
            break
    assert played.counts["shards_replaced"] == 1
    assert played.records["row"][:20].tolist() != first.records["row"][:20].tolist()
