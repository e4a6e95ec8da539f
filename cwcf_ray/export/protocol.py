"""The protocol, `ProtocolAgent`."""

import numpy as np

from cwcf_ray.agents.protocol_agent import ProtocolAgent
from cwcf_ray.export.state import State, round_in_order
from cwcf_ray.export.targets import Choice
from cwcf_ray.export.tensor import where


def follow_protocol(state: State, agent: ProtocolAgent) -> Choice:
    """Every node is asked at once where it leads."""
    nodes, everything = agent.nodes, np.arange(state.count)
    own = np.arange(len(nodes.columns))
    values = state.visible.take(nodes.columns)
    yes = (values > nodes.thresholds) | (values.is_nan() & nodes.missing_is_yes)
    for codes in nodes.categories.T:
        yes |= values.equals(codes)
    following = where(yes, nodes.children[:, 1], nodes.children[:, 0], np.int64)
    must_buy = state.legal.take(state.prices.feature_of_column[nodes.columns])
    following = where(must_buy, own, following)
    # Each turn doubles the steps taken.
    for _ in range(len(own).bit_length()):
        following = following.pick(following)
    at = following.take(0)

    wanted = state.within_budget(everything, at.look_up(nodes.rounds, bool) & state.legal)
    answers = at.look_up(nodes.answers, np.result_type(agent.spec.task.answer_type, int).type)
    beliefs = at.look_up(nodes.beliefs, np.float32)
    return Choice(round_in_order(everything, wanted), state.count, answers, beliefs)
