"""A costly-features policy as the teacher. An episode is a row; an action buys or predicts."""

from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.predictors.inputs import VectorLayout, q_inputs
from cwcf_ray.core.arrays import Bools, Floats, Ints, softmax
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.formats import digest_arrays
from cwcf_ray.data.dataset import Rows
from cwcf_ray.gating.environments.environment import Environment, EpisodeBatch, Purpose, Sizes
from cwcf_ray.gating.policy.distributions import ILLEGAL, log_softmax, masked
from cwcf_ray.gating.policy.teacher import Observations, Teacher
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.records.completion import complete
from cwcf_ray.problem.states import States

# A purchase worth 10% less than the best gets a third of its probability.
_PURCHASE_TEMPERATURE = 0.1
# Going on is three times as likely as stopping if its value exceeds its charge by this part of it.
_STOP_TEMPERATURE = 0.5


def _observation(agent: Agent) -> VectorLayout:
    each = agent.encoding.features
    return VectorLayout(values=agent.encoding.width, known=each, blocked=each, spent=1, bought=each)


def observe(agent: Agent, encoded: Floats, states: States) -> tuple[Observations, Bools]:
    """What the teacher and the cheap network see, and which actions are legal."""
    blocks = _observation(agent).arrange(
        values=agent.encoding.masked(encoded, states.known),
        known=states.known,
        blocked=~(states.goals() | states.known),
        spent=states.spent[:, None],
        bought=states.bought,
    )
    legal = states.legal() & (agent.readable if isinstance(agent, FastAgent) else True)
    predicting = np.ones((len(states), agent.spec.task.outputs), bool)
    return np.concatenate(blocks, axis=1, dtype=np.float32), np.hstack([legal, predicting])


class TableTeacher(Teacher):
    """Its actions are the features and then the classes. It acts exactly as its agent does."""

    runtime = "numpy"
    greedy = True

    def __init__(self, agent: Agent) -> None:
        if agent.spec.limits or not agent.spec.rule.is_plain:
            raise CwcfError(
                "A policy with a floor on recall, referral or a limit on rounds can't be a teacher."
            )
        if not (task := agent.spec.task).has_probabilities:
            raise CwcfError(
                f"A gate's actions are classes, so a {task.name} policy can't teach one."
            )
        if not isinstance(agent, QAgent | FastAgent):
            raise CwcfError(
                "That policy is not of the paper or fast recipe, so it can't be a teacher. In a "
                "sweep whose best is a baseline, give --lambda one of the sweep's own λ."
            )
        if agent.spec.prices.cost_columns:
            raise CwcfError("A policy whose prices have a cost_column can't teach a gate.")
        self.agent = agent
        self.gives_q_values = isinstance(agent, QAgent)
        self._features = len(agent.spec.prices)

    def evaluate(self, observations: Observations, memory: Floats) -> tuple[Floats, Floats]:
        spec, blocks = self.agent.spec, _observation(self.agent).at.values()
        seen, known, blocked, spent, bought = (observations[:, at] for at in blocks)
        # What is blocked already says what fits the budget. Rounding up must bar no more.
        spent = spent[:, 0].astype(np.float64) * (1 - 1e-6)
        states = States(spec.prices, known > 0, bought > 0, blocked > 0, spent, spec.hard_budget)
        if isinstance(self.agent, QAgent):
            return np.maximum(self.agent.values(seen, states), ILLEGAL), memory
        return _fast_logits(self.agent, seen, states), memory

    def pick(self, logits: Floats, random: np.random.Generator) -> Ints:
        if not self.gives_q_values:
            # First whether to go on, then how: many good purchases must not split their vote.
            buys = np.arange(logits.shape[1]) < self._features
            going = softmax(logits)[:, : self._features].sum(axis=1) > 0.5
            logits = masked(logits, going[:, None] == buys)
        return super().pick(logits, random)

    def fingerprint(self) -> str:
        return digest_arrays(self.agent.arrays())

    def multiplications(self, observation: Observations) -> int:
        arrays = self.agent.arrays().items()
        return sum(array.size for name, array in arrays if name.endswith(".weights"))


def _fast_logits(agent: FastAgent, seen: Floats, states: States) -> Floats:
    """The fast recipe has no single Q. Going on is shared over purchases, stopping over classes."""
    values, legal = agent.action_values(seen, states), states.legal() & agent.readable
    margins = agent.margins(values, np.array([agent.stop_lambda]))[:, 0]
    scale = agent.stop_lambda * np.clip(values.charge, 1e-6, 1e6) * _STOP_TEMPERATURE
    going = np.clip(margins / scale, -20, 20)[:, None]
    worth = np.log(np.maximum(values.scores, 1e-30))
    purchases = log_softmax(masked(worth / _PURCHASE_TEMPERATURE, legal))
    classes = agent.final_outputs(seen, states.known) if agent.trees else values.logits.copy()
    # When mistakes differ in cost, the answer need not be the likeliest class.
    classes[np.arange(len(classes)), agent.predictions(classes)] = classes.max(axis=1) + 1e-3
    parts = [
        masked(purchases - np.logaddexp(0, -going), legal),
        log_softmax(classes) - np.logaddexp(0, going),
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


class TableEnvironment(Environment):
    """The score of a row is 1 - J: one, less its loss and λ times its scaled cost."""

    def __init__(self, problem: Problem, agent: Agent, lam: float) -> None:
        _check_same_table(problem, agent)
        data, features = complete(Problem(problem.data, agent.spec), 0).data, len(agent.spec.prices)
        self._agent, self._lam = agent, lam
        self._rows = {"train": data.train, "validation": data.validation, "test": data.test}
        self.validation_episodes, self.test_episodes = len(data.validation), len(data.test)
        self.observation = (_observation(agent).width,)
        self.actions = features + agent.spec.task.outputs
        self.reads = q_inputs(agent.encoding, agent.spec).width
        steps = min(400_000, 10**8 // self.reads, max(20 * len(data.train), 10_000))
        batch = min(2048, len(data.validation), max(64, 2**24 // self.reads // features))
        self.sizes = Sizes(steps, max(1500, steps // 50), 512, 50_000, 8 * batch, batch)

    def start(self, purpose: Purpose, seed: int, numbers: range) -> EpisodeBatch:
        rows = self._rows[purpose]
        # Every seed is reported on the same rows.
        order = np.random.default_rng(0 if purpose == "test" else seed).permutation(len(rows))
        chosen = rows.take(order[np.array(numbers) % len(rows)])
        return _TableEpisodes(self._agent, chosen, self._lam)

    def floor_score(self, seed: int, episodes: int) -> float:
        """That of the best answer with no purchase, which is near 1 if one class prevails."""
        rows, task = self._rows["validation"], self._agent.spec.task
        answers = (np.full(len(rows), answer) for answer in range(task.outputs))
        return 1 - min(float(task.losses(rows, each).mean()) for each in answers)

    def identity(self) -> dict[str, Any]:
        arrays = {
            f"{purpose} {name}": array
            for purpose, rows in self._rows.items()
            for name, array in vars(rows).items()
            if array is not None
        }
        return {"data": digest_arrays(arrays)[:16]}


def _check_same_table(problem: Problem, agent: Agent) -> None:
    found, trained = problem.data.schema, agent.spec.schema
    misfit = "The teacher doesn't fit the table:"
    if found.classes != trained.classes:
        raise CwcfError(f"{misfit} its classes are {trained.classes}, not {found.classes}.")
    if len(found.columns) != len(trained.columns):
        raise CwcfError(
            f"{misfit} it has {len(trained.columns)} columns, not {len(found.columns)}."
        )
    for column, expected in zip(found.columns, trained.columns, strict=True):
        if column.name != expected.name:
            raise CwcfError(f"{misfit} the column {column.name!r} is not its {expected.name!r}.")
        if not column.is_coded_like(expected):
            raise CwcfError(
                f"{misfit} the column {column.name!r} is not read as in its training. Its values "
                "have changed, or a later cwcf-ray corrected how they are read."
            )
    if len(problem.data.test) < 2:
        raise CwcfError("Gating reports on test rows, and this table has none.")


class _TableEpisodes:
    def __init__(self, agent: Agent, rows: Rows, lam: float) -> None:
        self._agent, self._rows, self._lam = agent, rows, lam
        self._encoded = agent.encoding.encode(rows.values)
        self._episodes = Episodes(agent.spec.start(rows.values))
        self._correct = np.zeros(len(rows))

    def observe(self) -> tuple[Observations, Bools | None]:
        running = self._episodes.running
        return observe(self._agent, self._encoded[running], self._episodes.states.take(running))

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        spec, episodes, rewards = self._agent.spec, self._episodes, np.zeros(len(actions))
        going = actions < len(spec.prices)
        ended, predictions = episodes.running[~going], actions[~going] - len(spec.prices)
        rows, costs = self._rows.take(ended), episodes.states.spent[ended]
        losses = spec.task.losses(rows, predictions)
        rewards[~going] = 1 - spec.objective(losses, costs, self._lam)
        self._correct[ended] = predictions == rows.labels
        episodes.step(np.where(going, actions, STOP)[:, None])
        return rewards, going

    def measures(self) -> dict[str, Floats]:
        return {"accuracy": self._correct, "cost": self._episodes.states.spent}
