"""The protocol, `ProtocolAgent`."""

from itertools import zip_longest

import numpy as np

from cwcf_ray.agents.protocol_agent import ProtocolAgent, Question
from cwcf_ray.export.state import State, round_in_order
from cwcf_ray.export.targets import Choice
from cwcf_ray.export.tensor import where


def follow_protocol(state: State, agent: ProtocolAgent) -> Choice:
    """Every node is asked at once where it leads."""
    own, everything = np.arange(len(agent.answers)), np.arange(state.count)
    questions = [agent.question(node) or Question(0) for node in own]
    columns, thresholds, categories, missing_is_yes = zip(*questions, strict=True)
    values = state.visible.take(list(columns))
    yes = (values > np.float32(thresholds)) | (values.is_nan() & np.array(missing_is_yes))
    for codes in zip_longest(*categories, fillvalue=np.nan):
        yes |= values.equals(np.float32(codes))
    branches = np.where(agent.trees.is_split, np.array([*map(agent.branches, own)]).T, own)
    following = where(yes, branches[1], branches[0], np.int64)
    must_buy = state.legal.take(state.prices.feature_of_column[list(columns)])
    following = where(must_buy, own, following)
    # Each turn doubles the steps taken.
    for _ in range(len(own).bit_length()):
        following = following.pick(following)
    at = following.take(0)

    wanted = state.within_budget(everything, at.look_up(agent.rounds, bool) & state.legal)
    answers = at.look_up(agent.answers, np.result_type(agent.spec.task.answer_type, int).type)
    beliefs = at.look_up(agent.beliefs, np.float32)
    return Choice(round_in_order(everything, wanted), state.count, answers, beliefs)
