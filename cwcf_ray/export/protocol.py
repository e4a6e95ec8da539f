"""The walk through a protocol, without a loop whose length depends on the row."""

from itertools import zip_longest
from typing import Any

import numpy as np

from cwcf_ray.agents.kinds.protocol import ProtocolAgent, Question, last_node
from cwcf_ray.export.functions import replaces
from cwcf_ray.problem.states import States


@replaces(last_node)
def _last_node(encoded: Any, agent: ProtocolAgent, states: States) -> Any:
    """Every node is asked at once where it leads."""
    own = list(range(len(agent.answers)))
    questions = [agent.question(node) or Question(0) for node in own]
    columns, thresholds, categories, missing_is_yes = zip(*questions, strict=True)
    features = states.prices.feature_of_column[list(columns)]
    values = np.where(states.known[:, features], encoded[:, list(columns)], np.nan)
    yes = (values > np.array(thresholds, np.float32)) | (
        np.isnan(values) & np.array(missing_is_yes)
    )
    for codes in zip_longest(*categories, fillvalue=np.nan):
        yes |= values == np.array(codes, np.float32)
    branches = np.where(agent.trees.is_split, np.array([*map(agent.branches, own)]).T, own)
    following = np.where(
        agent.passes(states), np.where(yes, branches[1], branches[0]), np.array(own)
    )
    # Each turn doubles the steps taken.
    for _ in range(len(own).bit_length()):
        following = np.take_along_axis(following, following, axis=1)
    return following[:, 0]
