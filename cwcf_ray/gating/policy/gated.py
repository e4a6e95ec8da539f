"""A gated policy: the cheap network acts, unless its gate calls the teacher."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.policy.distributions import certain, entropy, entropy_of_one, masked
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.runtimes import in_runtime
from cwcf_ray.gating.policy.teacher import Observations, Runtime, Teacher


class Step(NamedTuple):
    actions: Ints
    # Where the teacher acted.
    taught: Bools
    urgencies: Floats
    # Of whichever policy acted.
    logits: Floats


class TeacherSession:
    """The teacher alone, playing a batch of episodes side by side."""

    def __init__(self, teacher: Teacher, episodes: int, seed: int | None = None) -> None:
        self._teacher = teacher
        self._random = np.random.default_rng(seed)
        self.begin(episodes)

    def begin(self, episodes: int) -> None:
        """Drop the episodes in play, and begin this many new ones."""
        self._memory = self._teacher.fresh_memory(episodes)

    def act(self, observations: Observations, legal: Bools | None = None) -> Step:
        logits, self._memory = self._teacher.evaluate(observations, self._memory)
        logits, count = masked(logits, legal), len(logits)
        actions = self._teacher.pick(logits, self._random)
        return Step(actions, np.ones(count, bool), np.zeros(count), logits)

    def restart(self, episodes: Ints | Bools | int) -> None:
        """Clear the teacher's memory of these episodes, as new ones take their places."""
        self._memory[episodes] = self._teacher.first_memory

    def keep(self, episodes: Ints | Bools) -> None:
        """Go on with only these episodes."""
        self._memory = self._memory[episodes]


class Session(TeacherSession):
    """A gated policy in play. `calls` and `steps` count over all of its episodes."""

    def __init__(
        self,
        policy: "GatedPolicy",
        episodes: int,
        seed: int | None = None,
        runtime: Runtime = "onnxruntime",
    ) -> None:
        super().__init__(policy.teacher, episodes, seed)
        self._infer, self._gate = in_runtime(policy.network, runtime), policy.gate
        self._shape = policy.network.layout.observation
        self._repeating = certain(policy.network.layout.actions)
        self.calls = self.steps = 0

    def begin(self, episodes: int) -> None:
        super().begin(episodes)
        # Each episode's calls so far, less the budget times its steps.
        self._surplus = np.zeros(episodes)
        self.last_actions = np.zeros(episodes, np.int64)

    def restart(self, episodes: Ints | Bools | int) -> None:
        super().restart(episodes)
        self._surplus[episodes] = self.last_actions[episodes] = 0

    def keep(self, episodes: Ints | Bools) -> None:
        super().keep(episodes)
        self._surplus, self.last_actions = self._surplus[episodes], self.last_actions[episodes]

    def act(self, observations: Observations, legal: Bools | None = None) -> Step:
        """One action for each episode. The teacher sees only the rows where the gate opens."""
        observations = np.asarray(observations)
        expected = (len(self._memory), *self._shape)
        if observations.shape != expected:
            raise CwcfError(f"Expected observations of shape {expected}, not {observations.shape}.")
        if not self._gate.repeat:
            logits, f = self._infer(observations)
            return self._act(observations, legal, logits, f)
        repeating, f = self._repeating[self.last_actions], np.zeros(len(observations))
        if self._gate.needs_network:
            logits, f = self._infer(observations)
            f = self._gate.over_repeating(masked(logits, legal), f, repeating)
        step = self._act(observations, legal, repeating, f)
        self.last_actions[:] = step.actions
        return step

    def _act(
        self, observations: Observations, legal: Bools | None, logits: Floats, f: Floats
    ) -> Step:
        """Given the cheap policy's logits, and f."""
        logits = masked(logits, legal)
        if len(f) == 1:
            return self._act_alone(observations, legal, logits, f.item())
        urgencies = self._gate.urgencies(logits, f, self._random.random(len(f)), entropy)
        taught = self._admit(urgencies)
        if taught.any():
            teacher_logits, memory = self._teacher.evaluate(
                observations[taught], self._memory[taught]
            )
            self._memory[taught] = memory
            logits[taught] = masked(teacher_logits, None if legal is None else legal[taught])
        actions = self._teacher.pick(logits, self._random)
        if self._gate.greedy:
            actions = np.where(taught, actions, logits.argmax(axis=1))
        return Step(actions, taught, urgencies, logits)

    def _act_alone(
        self, observations: Observations, legal: Bools | None, logits: Floats, f: float
    ) -> Step:
        """The rest of `_act` for one episode, where each call of numpy is a part of the step."""
        gate = self._gate
        urgency = gate.urgencies(logits, f, self._random.random(), entropy_of_one)
        self.steps += 1
        surplus = self._surplus.item()
        wanted = urgency - gate.steering * surplus > gate.threshold
        taught = wanted and not (gate.cap and self._calls_left() < 1)
        self._surplus[0] = surplus + taught - gate.budget
        if taught:
            self.calls += 1
            # A teacher's preprocessing may work in place.
            teacher_logits, self._memory = self._teacher.evaluate(observations.copy(), self._memory)
            logits = masked(teacher_logits, legal)
        if gate.greedy and not taught:
            actions = logits.argmax(1)
        else:
            actions = self._teacher.pick(logits, self._random)
        return Step(actions, np.array([taught]), np.array([urgency]), logits)

    def _calls_left(self) -> int:
        return int(self._gate.budget * self.steps) - self.calls

    def _admit(self, urgencies: Floats) -> Bools:
        urgencies = urgencies - self._gate.steering * self._surplus
        taught = urgencies > self._gate.threshold
        self.steps += len(taught)
        if self._gate.cap:
            taught[np.argsort(-urgencies)[self._calls_left() :]] = False
        self.calls += int(taught.sum())
        self._surplus += taught - self._gate.budget
        return taught


@dataclass(frozen=True)
class GatedPolicy:
    teacher: Teacher
    network: Network
    gate: Gate

    def start(self, episodes: int = 1, seed: int | None = None) -> Session:
        """Begin this many episodes side by side."""
        return Session(self, episodes, seed)
