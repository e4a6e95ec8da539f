"""The paper's agent, `QAgent`."""

import numpy as np

from cwcf_ray.agents.q_agent import LEAST_PROBABILITY, QAgent
from cwcf_ray.export.networks import blocks_of, first_weights, forward
from cwcf_ray.export.state import State
from cwcf_ray.export.targets import Choice
from cwcf_ray.export.tensor import join, where
from cwcf_ray.problem.episodes import STOP


def choose_by_value(state: State, agent: QAgent) -> Choice:
    blocks = blocks_of(
        first_weights(agent.layers, agent.inputs),
        values=state.masked,
        known=state.known_numbers,
        blocked=(~(state.legal | state.known)).cast(np.float32),
        budget=state.budget_left,
    )
    values, loss = forward(agent.layers, blocks), agent.spec.task.loss
    buying = where(state.legal, values.take(np.arange(state.count)), -np.inf)
    predicting = values.take(state.count + np.arange(len(loss)))
    best = join([buying, predicting]).argmax()

    centred = predicting.cast(np.float64) + loss.mean(axis=0)
    solved = centred @ -agent.inverse_loss + 1 / len(loss)
    logits = solved.at_least(LEAST_PROBABILITY).apply("Log") / agent.temperature
    purchases = where(best < state.count, best, STOP)
    return Choice(purchases, 1, predicting.argmax(keep=False), logits.apply("Softmax"))
