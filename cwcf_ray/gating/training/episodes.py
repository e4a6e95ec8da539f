"""Play one batch of episodes, and keep what was asked for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.gating.environments.environment import (
    Environment,
    Purpose,
    episode_seed,
    stacked,
)
from cwcf_ray.gating.policy.distributions import masked
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.gated import GatedPolicy, TeacherSession
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import Observations, Teacher
from cwcf_ray.gating.training.demonstrations import Demonstrations
from cwcf_ray.training.device.gpu import check_gpu


@dataclass(frozen=True)
class Request:
    purpose: Purpose
    seed: int
    numbers: range
    network: Network
    # None lets the teacher play alone.
    gate: Gate | None
    # How many whole observations to keep, drawn uniformly over the steps.
    snapshots: int = 0


class Snapshots(NamedTuple):
    observations: Observations
    legal: Bools | None
    last_actions: Ints


@dataclass(frozen=True)
class Rollouts:
    # One entry for each step, in the order of time.
    episodes: Ints
    rewards: Floats
    taught: Bools
    urgencies: Floats
    # One entry for each episode.
    measures: dict[str, Floats]
    # Training episodes are labelled by the teacher, whoever acted.
    demonstrations: Demonstrations | None
    snapshots: Snapshots | None

    def totals(self) -> dict[str, Floats]:
        """Each episode's score, steps, teacher calls and other measures."""
        columns = {"score": self.rewards, "steps": None, "calls": self.taught}
        sums = {name: np.bincount(self.episodes, each) for name, each in columns.items()}
        return {name: total.astype(float) for name, total in sums.items()} | self.measures


@dataclass
class Player:
    """Plays in this process. A subclass shares the requests out among actors."""

    env: Environment
    teacher: Teacher
    # Where the teacher computes, and where the trial fits its networks.
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.device.startswith("cuda"):
            check_gpu(self.device)
        self.teacher = self.teacher.on(self.device)

    def play(self, requests: Sequence[Request]) -> list[Rollouts]:
        return [_play(self.env, self.teacher, request) for request in requests]

    def cpu_seconds(self) -> float:
        return time.process_time()


def totals_of(batches: Sequence[Rollouts]) -> dict[str, Floats]:
    totals = [batch.totals() for batch in batches]
    return {name: np.concatenate([each[name] for each in totals]) for name in totals[0]}


def _play(env: Environment, teacher: Teacher, request: Request) -> Rollouts:
    count, network = len(request.numbers), request.network
    # Not an episode's own seed, or the policy's draws would repeat the environment's.
    seed = episode_seed(request.purpose, request.seed, request.numbers.start) + 1
    session = TeacherSession(teacher, count, seed)
    if request.gate is not None:
        session = GatedPolicy(teacher, network, request.gate).start(count, seed)
    episodes = env.start(request.purpose, request.seed, request.numbers)
    # Reservoir sampling: each state gets a random key, and the lowest keys are kept.
    keys, reservoir = np.random.default_rng(0), []
    live, memory = np.arange(count), teacher.fresh_memory(count)
    log, labelled = [], []
    last_actions: Ints = np.zeros(count, np.int64)
    while len(live):
        observations, legal = episodes.observe()
        # Copied first, as a teacher's preprocessing may work in place.
        if request.snapshots:
            for row, observation in enumerate(observations):
                mask = None if legal is None else legal[row].copy()
                reservoir.append((keys.random(), (observation.copy(), mask), last_actions[row]))
            reservoir = sorted(reservoir, key=itemgetter(0))[: request.snapshots]
        is_labelled = request.purpose == "train"
        views = network.view(observations).copy() if is_labelled else None
        step = session.act(observations, legal)
        if views is not None:
            outputs = step.logits
            if request.gate is not None:
                outputs, memory = teacher.evaluate(observations, memory)
            labelled.append(Demonstrations(views, masked(outputs, legal)))
        rewards, going = episodes.step(step.actions)
        log.append((live, rewards, step.taught, step.urgencies))
        live, memory, last_actions = live[going], memory[going], step.actions[going]
        session.keep(going)
    numbers, rewards, taught, urgencies = map(np.concatenate, zip(*log, strict=True))
    demonstrations = Demonstrations.join(labelled) if labelled else None
    snapshots = None
    if reservoir:
        _, states, before = zip(*reservoir, strict=True)
        snapshots = Snapshots(*stacked(states), np.array(before))
    measures = episodes.measures()
    return Rollouts(numbers, rewards, taught, urgencies, measures, demonstrations, snapshots)
