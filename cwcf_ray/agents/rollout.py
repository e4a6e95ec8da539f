"""Play an agent on rows whose values are all at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.alike import first_alike
from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.problem.episodes import STOP, Buy, Episodes
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.problem.terms import Terms

_CHUNK = 2048
# The cells that are played together. The more rows, the more are alike, and the fewer steps have
# only a few rows left.
_CELLS = 1 << 20
# Looking for rows that are alike pays among so many rows, and while it spares such a share.
_LEAST_ROWS, _LEAST_SPARED = 64, 0.15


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
        # For each row, the one that was last asked for it.
        self._asked_for = np.arange(len(states))
        self._seeks_alike = agent.deterministic

    def finish(self, buy: Buy | None = None) -> Outcomes:
        with one_blas_thread():
            self.until_done(self.choose, buy)
            asked, places = _distinct(self._asked_for)
            told = [self._end(asked[at]) for at in chunks(len(asked))]
        answers, beliefs, referred = zip(*told, strict=True)
        return Outcomes.of(
            self,
            np.concatenate(answers)[places],
            np.concatenate(beliefs)[places],
            None if referred[0] is None else np.concatenate(referred)[places],
        )

    def choose(self, rows: Ints) -> Ints:
        firsts: Ints = np.arange(len(rows))
        if self._seeks_alike and len(rows) >= _LEAST_ROWS:
            firsts = first_alike(self.agent.encoding, self.encoded[rows], self.states.take(rows))
        self._asked_for[rows] = rows[firsts]
        asked, places = _distinct(firsts)
        self._seeks_alike &= len(asked) <= (1 - _LEAST_SPARED) * len(rows)
        with one_blas_thread():
            rounds = [self._choose(rows[asked[at]]) for at in chunks(len(asked))]
        return np.concatenate(rounds)[places]

    def _choose(self, rows: Ints) -> Ints:
        choices = self.agent.choose(self.encoded[rows], self.states.take(rows))
        self._predictions[rows] = choices.predictions
        self._probabilities[rows] = choices.probabilities
        return choices.purchases

    def _end(self, rows: Ints) -> Conclusions:
        last = self._predictions[rows], self._probabilities[rows]
        return self.agent.end(*last, self.encoded[rows], self.states.take(rows))


def _distinct(firsts: Ints) -> tuple[Ints, Ints]:
    """The rows that stand for themselves, and the place among them of what stands for each row."""
    is_first = firsts == np.arange(len(firsts))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[firsts]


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
    # A wide table's policy reads few of its features, but a state has an entry for each.
    width = max(agent.encoding.width, len(spec.prices)) + spec.task.outputs
    for at in chunks(len(values), _CELLS // width):
        real = None if charges is None else charges[at]
        states = spec.start(values[at], False if withheld is None else withheld, real)
        states = states.under(terms and terms.take(at))
        parts.append(Rollout(agent, agent.encoding.encode(values[at]), states).finish())
    return Outcomes.join(parts)


def chunks(rows: int, least: int = 0) -> list[slice]:
    """Runs of rows small enough for a network's pass to stay in cache. There is at least one.

    They are longer only if each must have at `least` so many rows, but for the last.
    """
    size = max(least, _CHUNK)
    return [slice(start, start + size) for start in range(0, rows or 1, size)]
