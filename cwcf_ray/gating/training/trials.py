"""What each kind of trial does, from start to end."""

import math
import time
from collections.abc import Sequence
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import numpy as np
import torch

from cwcf_ray.gating.environments.environment import Purpose
from cwcf_ray.gating.policy import files
from cwcf_ray.gating.policy.distributions import typical_gap
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.gated import GatedPolicy
from cwcf_ray.gating.policy.layouts import Layout, shrunk
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.training.calibration import calibrate, can_be_greedy, initial_gates
from cwcf_ray.gating.training.demonstrations import (
    DemonstrationPool,
    Demonstrations,
    dump_demonstrations,
    parse_demonstrations,
)
from cwcf_ray.gating.training.episodes import Player, Request, Rollouts, totals_of
from cwcf_ray.gating.training.fitting import Fitter
from cwcf_ray.gating.training.job import GateJob
from cwcf_ray.gating.training.objectives import api_loss, epi_loss
from cwcf_ray.gating.training.results import GateResult, GateTrial, Trace, read_result, result_name
from cwcf_ray.gating.training.timing import SNAPSHOTS, time_steps
from cwcf_ray.settings.gate import BASELINE_GATES
from cwcf_ray.storage.folder import RunFolder

# After the first fit come DAgger iterations (Ross et al., 2011), which the settings call `rounds`:
# the gated policy plays, the teacher labels the states that it visits, and fitting goes on.
# The shared ones don't depend on the budgets asked for, so that more can be added later.
_DAGGER_BUDGETS = (0.25, 0.15, 0.05, 0.5)
# An iteration's steps and updates, as a part of the first fit's.
_DAGGER_SIZE = 0.4
# Keeps the numbers of each iteration's episodes apart.
_DAGGER_SPACING = 1_000_003


def saved_layout(folder: RunFolder) -> Layout | None:
    """That of the networks which the run has fitted, if any."""
    for key in folder.list("shared"):
        if folder.exists(name := _network_name(key)):
            return files.read_network(folder, name)[0].layout
    return None


def _network_name(key: str) -> str:
    return f"shared/{key}/network.safetensors"


def run_trial(job: GateJob, trial: GateTrial, folder: RunFolder, player: Player) -> GateResult:
    """The result is written last, so a trial that has one is whole."""
    cpu, wall = player.cpu_seconds(), time.monotonic()
    work = _Trial(job, trial, folder, player)
    stage = {"teacher": work.demonstrate, "cheap": work.distil}.get(trial.method, work.gate)
    result = stage()
    spent = {"cpu_seconds": player.cpu_seconds() - cpu, "wall_seconds": time.monotonic() - wall}
    result = result.model_copy(update=spent)
    folder.write(result_name(trial.key), result.model_dump_json())
    return result


class _Trial:
    def __init__(self, job: GateJob, trial: GateTrial, folder: RunFolder, player: Player) -> None:
        self.job, self.trial, self.folder, self.player = job, trial, folder, player
        self.sizes = job.sizes
        self.refit_updates = math.ceil(self.sizes.updates * _DAGGER_SIZE)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(trial.seed)
            self.network = Network(shrunk(job.layout, trial.size))
        self.weak = job.weak if trial.size == "full" else None
        distinct = min(self.sizes.calibration_episodes, job.env.validation_episodes)
        self.validation_batches = math.ceil(distinct / self.sizes.episode_batch)
        # Several choices ask for the same batch from the same gate.
        self._validated: dict[tuple[Gate, int], Rollouts] = {}

    def demonstrate(self) -> GateResult:
        names = self._save(self._collect(None, self.sizes.demonstration_steps, 0))
        size = self.sizes.episode_batch
        count = int(min(self.validation_batches * size, self.job.env.validation_episodes))
        validated = self._play("validation", None, 0, count)
        return self._result(
            self._evaluate(None),
            validated,
            demonstrations=names,
            floor_score=self.job.env.floor_score(self.trial.seed, size),
        )

    def distil(self) -> GateResult:
        """EPI's network, which the baselines use too and from which API starts."""
        states = DemonstrationPool(self._load(self.trial.teacher()))
        given = len(states.parts)
        fitter = self._fitter(states)
        self.network.standardise(states.held_out().views)
        fitter.fit(self.network, epi_loss, self.sizes.updates)
        for index in range(self.job.training.rounds):
            budget = _DAGGER_BUDGETS[index % len(_DAGGER_BUDGETS)]
            gate = initial_gates("epi1", budget, self.network, states.held_out())[0]
            states.extend(self._dagger_states(gate, index + 1))
            fitter.fit(self.network, epi_loss, self.refit_updates)
        self.folder.write(_network_name(self.trial.key), files.dump_network(self.network))
        self._save([states.held_out()], "held-out")
        names = self._save(states.parts[given:])
        self.network = self.weak or self.network
        return self._deliver([Gate(method="random", budget=0)], demonstrations=names)

    def gate(self) -> GateResult:
        method, budget = self.trial.method, self.trial.budget
        assert method != "teacher" and method != "cheap"
        self.network, _ = files.read_network(self.folder, _network_name(self.trial.cheap().key))
        if method in BASELINE_GATES and self.weak is not None:
            self.network = self.weak
        repeat = self.trial.size == "repeat"
        if method == "api" and 0 < budget < 1 and not repeat:
            held_out = self._alternate()
        else:
            held_out = self._read(f"shared/{self.trial.cheap().key}/held-out-0.safetensors")
        guesses = initial_gates(method, budget, self.network, held_out, self._steps, repeat)
        return self._deliver(guesses)

    @cached_property
    def _steps(self) -> float:
        """Of the teacher's mean episode."""
        return fmean(read_result(self.folder, self.trial.teacher().key).episodes["steps"])

    def _deliver(self, guesses: list[Gate], **fields: Any) -> GateResult:
        """Calibrate a gate, save the policy, and measure its score and its time."""
        training, max_steps = self.job.training, self.sizes.calibration_episodes * self._steps
        guesses = self._greedy_if_safe(guesses)
        gate = calibrate(guesses, self._validate, max_steps, self._steps)
        gate = gate.model_copy(update={"cap": training.cap and gate.budget > 0})
        # Calibration's own batches had other thresholds, and no cap.
        validated = [self._validate([gate], index)[0] for index in range(self.validation_batches)]
        policy = GatedPolicy(self.job.teacher, self.network, gate)
        name = f"policies/{self.trial.key}.safetensors"
        self.folder.write(name, files.dump_gated(policy))
        played = self._evaluate(gate, SNAPSHOTS)
        snapshots, batches = played[0].snapshots, dict.fromkeys([training.timing_batch, 1])
        assert snapshots is not None
        return self._result(
            played,
            validated,
            cheap_cost=self.network.multiplications() * gate.needs_network,
            policy=name,
            timings=tuple(time_steps(policy, snapshots, batch) for batch in batches),
            trace=_median_episode(played[0], gate),
            **fields,
        )

    def _greedy_if_safe(self, gates: list[Gate]) -> list[Gate]:
        if gates[0].repeat or self.job.teacher.greedy or not self.job.training.prefer_greedy:
            return gates
        greedy = can_be_greedy(gates[0], self._validate, self.validation_batches)
        return [gate.model_copy(update={"greedy": greedy}) for gate in gates]

    def _alternate(self) -> Demonstrations:
        """API: both heads learn on, for this budget. Returns held-out states."""
        states = DemonstrationPool(
            self._load(self.trial.teacher()) + self._load(self.trial.cheap())
        )
        fitter, loss = self._fitter(states), partial(api_loss, budget=self.trial.budget)
        # So far f was an entropy. The gate starts undecided.
        for parameter in self.network.number[-1].parameters():
            torch.nn.init.zeros_(parameter)
        fitter.fit(self.network, loss, self.refit_updates)
        if iterations := self.job.training.rounds:
            gate = initial_gates("api", self.trial.budget, self.network, states.held_out())[0]
            states.extend(self._dagger_states(gate, iterations + 1))
            fitter.fit(self.network, loss, self.refit_updates)
        return states.held_out()

    def _fitter(self, states: DemonstrationPool) -> Fitter:
        training, temperature = self.job.training, 1.0
        if self.job.teacher.gives_q_values:
            # The typical best action then has about seven times the second's probability.
            temperature = typical_gap(states.parts[0].outputs) / 2
        return Fitter(
            states,
            training.temperature or temperature,
            self.sizes.update_batch,
            training.learning_rate,
            self.trial.regularisation or 0.0,
            np.random.default_rng([self.trial.seed, len(states.parts)]),
            self.player.device,
        )

    def _dagger_states(self, gate: Gate, iteration: int) -> list[Demonstrations]:
        return self._collect(gate, self.sizes.demonstration_steps * _DAGGER_SIZE, iteration)

    def _collect(self, gate: Gate | None, steps: float, iteration: int) -> list[Demonstrations]:
        """About `steps` labelled states. The first batch shows how many episodes that takes."""
        first, size = iteration * _DAGGER_SPACING, self.sizes.episode_batch
        played = self._play("train", gate, first, size)
        more = math.ceil(size * (steps / len(played[0].taught) - 1))
        # A small remainder is not worth a batch of its own.
        played += self._play("train", gate, first + size, more if more > size // 4 else 0)
        parts = [each.demonstrations for each in played if each.demonstrations is not None]
        # Many small parts would slow every draw.
        return [Demonstrations.join(parts)] if len(parts) > 8 else parts

    def _validate(self, gates: Sequence[Gate], index: int) -> list[Rollouts]:
        size, seed = self.sizes.episode_batch, self.trial.seed
        batch = partial(Request, "validation", seed, range(index * size, (index + 1) * size))
        new = [(gate, index) for gate in gates if (gate, index) not in self._validated]
        played = self.player.play([batch(self.network, gate) for gate, _ in new])
        self._validated.update(zip(new, played, strict=True))
        return [self._validated[gate, index] for gate in gates]

    def _evaluate(self, gate: Gate | None, snapshots: int = 0) -> list[Rollouts]:
        return self._play("test", gate, 0, self.sizes.episodes, snapshots)

    def _play(
        self, purpose: Purpose, gate: Gate | None, first: int, count: int, snapshots: int = 0
    ) -> list[Rollouts]:
        """`count` episodes, in batches. Only the first batch gives snapshots."""
        numbers, size = range(first, first + count), self.sizes.episode_batch
        batch = partial(Request, purpose, self.trial.seed, network=self.network, gate=gate)
        starts = range(0, count, size)
        return self.player.play(
            [batch(numbers[at : at + size], snapshots=0 if at else snapshots) for at in starts]
        )

    def _result(
        self,
        played: Sequence[Rollouts],
        validated: Sequence[Rollouts],
        cheap_cost: int = 0,
        **fields: Any,
    ) -> GateResult:
        scores = totals_of(validated)["score"]
        return GateResult(
            trial=self.trial,
            episodes={name: values.tolist() for name, values in totals_of(played).items()},
            teacher_cost=self.job.teacher_multiplications,
            cheap_cost=cheap_cost,
            validation_score=float(scores.mean()),
            calibration_episodes=len(scores),
            validation_scores=tuple(scores.tolist()),
            **fields,
        )

    def _save(self, parts: Sequence[Demonstrations], stem: str = "states") -> tuple[str, ...]:
        names = [f"shared/{self.trial.key}/{stem}-{i}.safetensors" for i in range(len(parts))]
        for name, part in zip(names, parts, strict=True):
            self.folder.write(name, dump_demonstrations(part))
        return tuple(names)

    def _load(self, trial: GateTrial) -> list[Demonstrations]:
        return [self._read(name) for name in read_result(self.folder, trial.key).demonstrations]

    def _read(self, name: str) -> Demonstrations:
        return parse_demonstrations(self.folder.read(name), self.folder.location(name))


def _median_episode(played: Rollouts, gate: Gate) -> Trace:
    """By length, so that it is neither a fluke nor a stump."""
    by_length = np.argsort(np.bincount(played.episodes))
    steps = played.episodes == by_length[len(by_length) // 2]
    excess = played.taught[steps] - gate.budget
    steered = played.urgencies[steps] - gate.steering * (excess.cumsum() - excess)
    return Trace(
        taught=played.taught[steps].tolist(),
        urgencies=steered.round(4).tolist(),
        rewards=played.rewards[steps].tolist(),
        threshold=gate.threshold,
    )
