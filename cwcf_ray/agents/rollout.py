"""Play an agent on rows whose values are all at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP, Buy, Episodes
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.problem.terms import Terms

_CHUNK = 2048


@dataclass(frozen=True)
class Outcomes:
    predictions: Labels
    # The beliefs, which for classes are their probabilities.
    probabilities: Floats
    costs: Floats
    # Each row's purchases in order, padded with STOP.
    purchases: Ints
    # Each row's rounds and what they took, where that is known.
    rounds: Ints | None = None
    latencies: Floats | None = None
    # Which rows go to a person, if any may. Their predictions are then only the best guess.
    referred: Bools | None = None

    @classmethod
    def of(
        cls,
        ended: Episodes,
        predictions: Labels,
        probabilities: Floats,
        referred: Bools | None = None,
    ) -> "Outcomes":
        bought = ended.states.spent, ended.purchases, ended.states.rounds, ended.states.waited
        return cls(predictions, probabilities, *bought, referred)

    def with_purchases(self, known: Bools) -> Bools:
        """A copy of rows x features, with what each row bought marked too, even if empty."""
        known, (rows, steps) = known.copy(), np.nonzero(self.purchases != STOP)
        known[rows, self.purchases[rows, steps]] = True
        return known

    def losses(self, spec: ProblemSpec, rows: Rows) -> Floats:
        return spec.rule.losses(rows, self.predictions, self.referred)

    def charged(self, spec: ProblemSpec, rows: Rows, terms: Terms | None = None) -> "Outcomes":
        """At the rows' real charges. No decision depends on those, so they can come last."""
        if rows.charges is None:
            return self
        again = Episodes(spec.start(rows.values, charges=rows.charges).under(terms))
        again.charge_round(np.arange(len(rows)), self.purchases)
        return replace(self, costs=again.states.spent)

    def at_prices(self, own: PriceList, prices: PriceList) -> "Outcomes":
        """Its purchases, numbered and charged by a list that `can_charge` its `own`."""
        places = [prices.names.index(n) if n in prices.names else STOP for n in own.names]
        count = len(self.costs)
        again = Episodes(States.start(prices, np.zeros((count, len(prices)), bool)))
        again.charge_round(np.arange(count), np.array([*places, STOP], np.int16)[self.purchases])
        return replace(self, costs=again.states.spent, purchases=again.purchases)

    def take(self, rows: Ints) -> "Outcomes":
        return replace(
            self, **{k: part[rows] for k, part in vars(self).items() if part is not None}
        )

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        most = max(part.purchases.shape[1] for part in parts)
        padded = (
            np.pad(p.purchases, ((0, 0), (0, most - p.purchases.shape[1])), constant_values=STOP)
            for p in parts
        )
        whole: dict[str, Any] = {"purchases": np.concatenate(list(padded))}
        for name in vars(parts[0]).keys() - whole:
            arrays = [getattr(part, name) for part in parts]
            whole[name] = None if arrays[0] is None else np.concatenate(arrays)
        return cls(**whole)


class Rollout(Episodes):
    """Episodes in which an agent chooses. It keeps each row's latest answer."""

    def __init__(self, agent: Agent, encoded: Floats, states: States) -> None:
        super().__init__(states)
        self.agent, self.encoded = agent, encoded
        self._predictions = np.zeros(len(states), np.result_type(agent.spec.task.answer_type, int))
        self._probabilities = np.zeros((len(states), agent.spec.task.outputs), np.float32)

    def finish(self, buy: Buy | None = None) -> Outcomes:
        self.until_done(self.choose, buy)
        last = self._predictions, self._probabilities, self.encoded, self.states
        return Outcomes.of(self, *self.agent.end(*last))

    def choose(self, rows: Ints) -> Ints:
        with one_blas_thread():
            return np.concatenate([self._choose(rows[at]) for at in chunks(len(rows))])

    def _choose(self, rows: Ints) -> Ints:
        choices = self.ask(rows)
        self._predictions[rows] = choices.predictions
        self._probabilities[rows] = choices.probabilities
        return np.broadcast_to(choices.purchases, (len(rows), choices.purchases.shape[1]))

    def ask(self, rows: Ints) -> Choices:
        return self.agent.choose(self.encoded[rows], self.states.take(rows))


def play(
    agent: Agent,
    values: Floats,
    withheld: Bools | None = None,
    hard_budget: float | None = None,
    terms: Terms | None = None,
    charges: Floats | None = None,
) -> Outcomes:
    """Classify each row of raw `values`, never buying the `withheld` features.

    A `hard_budget` replaces the one that the agent was trained with. `charges` are as in `Rows`.
    """
    spec, parts = agent.spec, []
    if hard_budget is not None:
        spec = replace(spec, hard_budget=hard_budget)
    for at in chunks(len(values)):
        real = None if charges is None else charges[at]
        states = spec.start(values[at], False if withheld is None else withheld, real)
        states = states.under(terms and terms.take(at))
        parts.append(Rollout(agent, agent.encoding.encode(values[at]), states).finish())
    return Outcomes.join(parts)


def chunks(rows: int) -> list[slice]:
    """Runs of rows small enough for a network's pass to stay in cache. There is at least one."""
    return [slice(start, start + _CHUNK) for start in range(0, rows or 1, _CHUNK)]
