"""Why the paper's own network and loss stall on a CPU: validation J on two-class Forest.

python benchmarks/paper_stall.py DATA OUT [--updates 10000] [--lam 0.003] [--changes none,retrace]

Each line is the plain preset with one change. The true values of all first purchases lie within λ
of each other, as a useless feature only wastes its price. Any more spread is the network's error.
"""

import argparse
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from rivals import table_file

from cwcf_ray import PaperRecipe
from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.device.double_dqn import best_legal
from cwcf_ray.training.loop import train
from cwcf_ray.training.paper.learner import PaperLearner
from cwcf_ray.training.paper.transitions import Transitions
from cwcf_ray.training.registry import MethodSettings

TRACE = 4


class RetraceLearner(PaperLearner):
    """The target policy is greedy, so a trace goes on exactly while the replay's actions are."""

    def _draw(self, replay, updates):
        places, steps = replay.draw((updates, self._plan.batch), self.random), []
        for _ in range(TRACE):
            steps.append(self._transitions.draw(Drawn(replay, places), places.shape, self.random))
            places = (places + (replay.take(places).steps_left > 0)) % len(replay)
        return Transitions(*(torch.stack(field, dim=2) for field in zip(*steps, strict=True)))

    def _loss(self, drawn):
        steps = [Transitions(*(field[:, k] for field in drawn)) for k in range(TRACE)]
        later = SimpleNamespace(actions=torch.tensor(-1), wanted=0)
        with torch.no_grad():
            for batch in map(self._transitions.batch, reversed(steps)):
                best = best_legal(self._online(batch.next_states), batch.next_legal)
                value = self._target_network(batch.next_states).gather(1, best)
                value = torch.where(later.actions == best, later.wanted, value)
                wanted = (batch.rewards + batch.discounts * value).clamp(batch.lowest, 0)
                later = SimpleNamespace(actions=batch.actions, wanted=wanted)
        return (self._online(batch.states).gather(1, batch.actions) - wanted).square().mean()


class Drawn:
    """A replay whose next draw is already made."""

    def __init__(self, replay, places):
        self._replay, self.take, self.draw = replay, replay.take, lambda *_: places

    def __len__(self):
        return len(self._replay)


class Retrace(PaperRecipe):
    name = "retrace"

    @classmethod
    def learner(cls, problem, training, plan, device):
        return RetraceLearner(problem, training, plan, device)


CHANGES = {
    "none": {},
    "explore-more": {"epsilon_end": 0.3},
    "explore-less": {"epsilon_end": 0.02},
    "replay-more": {"environments": 64},
    "replay-less": {"environments": 2048},
    "faster": {"learning_rate": 3e-3},
    "slower": {"learning_rate": 3e-4},
    "balanced": {},
    "retrace": {},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--lam", type=float, default=0.003)
    parser.add_argument("--changes", default=",".join(CHANGES))
    options = parser.parse_args()
    file, lam = table_file("forest-2", options.data, options.out), options.lam
    for change in options.changes.split(","):
        weights = "balanced" if change == "balanced" else None
        table = ProblemSettings(data=file, split_column="split", class_weights=weights)
        problem, recipe = load_problem(table), Retrace if change == "retrace" else "paper"
        paper = {"preset": "plain", "updates": options.updates} | CHANGES[change]
        training = MethodSettings.parse({"recipe": recipe, "paper": paper}).training([lam])
        agent, rows = train(problem, training).points[0].agent, problem.data.validation
        outcomes, first = play(agent, rows.values), rows.values[:1]
        error, cost = outcomes.predictions != rows.labels, outcomes.costs.mean()
        values = agent.values(agent.encoding.encode(first), problem.spec.start(first))
        spread = np.ptp(values[0, : len(problem.spec.prices)])
        print(
            f"{change}: J {error.mean() + lam * cost:.4f}, {1 - error.mean():.3f} @ {cost:.1f}; "
            f"first purchases spread over {spread:.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
