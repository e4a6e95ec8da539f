"""Play one batch of episodes, and keep what was asked for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.gating.environments.environment import Environment, Purpose, episode_seed
from cwcf_ray.gating.policy.distributions import masked
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.gated import GatedPolicy, TeacherSession
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import Observations, Teacher
from cwcf_ray.gating.training.demonstrations import Demonstrations
from cwcf_ray.training.gpu import check_gpu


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
    reservoir = _Reservoir(request.snapshots)
    live, memory = np.arange(count), teacher.fresh_memory(count)
    log, labelled = [], []
    while len(live):
        observations, legal = episodes.observe()
        # Copied first, as a teacher's preprocessing may work in place.
        reservoir.offer(observations, legal)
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
        live, memory = live[going], memory[going]
        session.keep(going)
    numbers, rewards, taught, urgencies = map(np.concatenate, zip(*log, strict=True))
    demonstrations = Demonstrations.join(labelled) if labelled else None
    measures, snapshots = episodes.measures(), reservoir.snapshots()
    return Rollouts(numbers, rewards, taught, urgencies, measures, demonstrations, snapshots)


class _Reservoir:
    """A uniform sample of a stream of unknown length (Vitter's algorithm R)."""

    def __init__(self, size: int) -> None:
        self._size, self._seen = size, 0
        self._kept: dict[int, tuple[Observations, Bools | None]] = {}
        self._random = np.random.default_rng(0)

    def offer(self, observations: Observations, legal: Bools | None) -> None:
        if not self._size:
            return
        positions = self._seen + np.arange(len(observations))
        self._seen += len(observations)
        slots = np.where(positions < self._size, positions, self._random.integers(positions + 1))
        for row in np.flatnonzero(slots < self._size):
            mask = None if legal is None else legal[row].copy()
            self._kept[slots[row]] = (observations[row].copy(), mask)

    def snapshots(self) -> Snapshots | None:
        if not self._kept:
            return None
        observations, masks = zip(*self._kept.values(), strict=True)
        unmasked = any(mask is None for mask in masks)
        return Snapshots(np.stack(observations), None if unmasked else np.stack(masks))
