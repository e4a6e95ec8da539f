"""What an agent weighed in one state. It is slow, and no decision depends on it."""

from functools import singledispatch
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.fast import ActionValues, FastAgent, ranking_prices
from cwcf_ray.agents.kinds.protocol import ProtocolAgent
from cwcf_ray.agents.kinds.protocol_words import question
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.kinds.rounds import RoundAgent
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.kinds.waterfall import NO_STAGE, WaterfallAgent
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.text import in_words
from cwcf_ray.problem.states import States

# By the features of a round, in the price list's order.
Scores = dict[tuple[int, ...], float]
_MUST_BUY = "the mean budget pays for every case to get this far"


class Reasons(NamedTuple):
    # A sentence on why it buys here, and one on why it stops. Only one of them applies.
    to_buy: str
    to_stop: str
    # The score of each round that it could ask for. None if it follows a rule, and compares none.
    scores: Scores | None = None
    # What its rule has found out, whyever it stops.
    found: str = ""


@singledispatch
def reasons(agent: Agent, encoded: Floats, states: States) -> Reasons:
    """For a single row."""
    return Reasons("The policy's rule asks for it.", "The policy's rule asks for nothing more.")


@reasons.register
def _fast(agent: FastAgent, encoded: Floats, states: States) -> Reasons:
    values = agent.action_values(encoded, states)
    scores, best = values.scores[0], values.best.item()
    legal = np.flatnonzero(scores > 0).tolist()
    shares: Scores = {(at,): float(scores[at] / scores[best]) for at in legal}
    if not shares:
        return Reasons("", "The features that are left were of no use in training.", {})
    if states.terms is not None:
        return _fast_on_own_terms(agent, values, states)
    worth = _in_prices(agent, values.continuations.ravel() @ agent.own_blend, values)
    price = states.quoted.of(values.best, states.bought).item()
    why = _MUST_BUY if values.must_buy.item() else f"going on was worth up to {worth:.3g}"
    ranked = "It ranked first for its price"
    if (goal := values.goal.item()) != best:
        ranked = f"It leads to {states.prices.names[goal]}, which ranked first for the whole price"
    return Reasons(
        f"{ranked}, and {why}.",
        f"Going on was worth up to {worth:.3g}, and the best purchase, "
        f"{states.prices.names[best]}, costs {price:g}.",
        shares,
    )


def _fast_on_own_terms(agent: FastAgent, values: ActionValues, states: States) -> Reasons:
    prices, (best, _, worth) = states.prices, agent.on_own_terms(values, states)
    usual, own = (
        ranking_prices(each.after(states.bought), prices.largest, agent.price_power)
        for each in (states.listed, states.quoted)
    )
    scores = (values.scores * usual / own)[0]
    legal = np.flatnonzero(scores).tolist()
    shares: Scores = {(at,): float(scores[at] / scores.max()) for at in legal}
    price, most = states.price_of(np.array([0]), best).item(), max(worth.item(), 0)
    why = _MUST_BUY if values.must_buy.item() else f"going on was worth up to {most:.3g}"
    return Reasons(
        f"It did best on this case's terms, and {why}.",
        f"On this case's terms, going on was worth up to {most:.3g}, and the best purchase, "
        f"{prices.names[best.item()]}, costs {price:g}.",
        shares,
    )


@reasons.register
def _rounds(agent: RoundAgent, encoded: Floats, states: States) -> Reasons:
    single = agent.single
    offers = agent.planner.menu.offers(single, encoded, states)
    gains, hurdles, usual = agent.weigh(offers, states)
    margins = (gains - hurdles)[0]
    # Several offers may come to one set, and then its best margin counts.
    scores = {
        tuple(np.flatnonzero(single.readable)[offers.sets[0, at]].tolist()): float(margins[at])
        for at in margins.argsort()
        if np.isfinite(margins[at])
    }
    if usual is not None:
        # As a gain at the policy's own λ.
        gains = single.stop_lambda * single.rates(offers.single, states).worth(gains, usual)
    worth = _in_prices(single, gains[0, margins.argmax()], offers.single)
    why = _MUST_BUY if offers.single.must_buy.item() else f"was worth up to {worth:.3g}"
    return Reasons(
        f"It was the round that gained most for its price, and {why}.",
        "No round that it could still ask for was worth its price.",
        scores,
    )


@reasons.register
def _q(agent: QAgent, encoded: Floats, states: States) -> Reasons:
    buying, answering = np.split(agent.values(encoded, states)[0], [len(states.prices)])
    margins = enumerate((buying - answering.max()).tolist())
    return Reasons(
        "It had the highest value, and beat answering.",
        "Answering had a higher value than any purchase.",
        {(at,): margin for at, margin in margins if np.isfinite(margin)},
    )


@reasons.register
def _subset(agent: SubsetAgent, encoded: Floats, states: States) -> Reasons:
    if (
        states.terms is not None
        and (dear := (states.legal() & ~agent.worth_buying(states))[0, agent.order]).any()
    ):
        names = in_words([states.prices.names[at] for at in agent.order[dear]])
        left_out = f"On this case's terms, it leaves out {names}, as too dear."
        return Reasons(f"It is in the fixed subset. {left_out}", left_out)
    return Reasons("The policy buys this for every case.", "The fixed subset holds nothing more.")


@reasons.register
def _waterfall(agent: WaterfallAgent, encoded: Floats, states: States) -> Reasons:
    stages, wanted = agent.progress(states)
    last = "The waterfall has no further stage."
    if states.terms is not None and wanted.any():
        return Reasons(
            "It is the waterfall's next stage that pays on this case's terms.",
            "On this case's terms, no further stage of the waterfall pays.",
        )
    if stages.item() == NO_STAGE:
        return Reasons("It is the waterfall's first stage.", last)
    risk = agent.risks(stages, agent.choose(encoded, states).probabilities).item()
    loss, threshold = f"The expected loss was {risk:.3g}", f"{agent.threshold:.3g}"
    return Reasons(
        f"{loss}, and the waterfall stops only under {threshold}.",
        f"{loss}, under the threshold of {threshold}." if risk < agent.threshold else last,
    )


@reasons.register
def _protocol(agent: ProtocolAgent, encoded: Floats, states: States) -> Reasons:
    path, trees = [at.item() for at in agent.walk(encoded, states)], agent.trees
    replies = []
    for node, following in pairwise(path):
        column, reply = trees.columns[node], "yes" if following == agent.branches(node)[1] else "no"
        is_known = states.known[0, states.prices.feature_of_column[column]]
        has_value = is_known and not np.isnan(encoded[0, column])
        reply = reply.title() if has_value else f"With no value, {reply}"
        replies.append(f"{question(agent, node)} {reply}.")
    waiting = [question(agent, path[-1])] if trees.is_split[path[-1]] else []
    asks = " ".join(["The protocol asks:", *replies[-1:], *waiting])
    found = [*replies, *(f"{each} With no reply, it ends here." for each in waiting)]
    return Reasons(asks, "The protocol has ended.", found=" ".join(found))


def _in_prices(agent: FastAgent, gain: float | Floats, values: ActionValues) -> float:
    """The price at which a gain just pays."""
    weight = values.assessed.price_weight.item()
    return max(0.0, float(gain)) * agent.spec.prices.largest / (agent.stop_lambda * weight)
