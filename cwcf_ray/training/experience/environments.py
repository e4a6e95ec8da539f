"""Many episodes at once over the training rows, written down as compact records."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Bools, Floats, Ints, Records
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.training.experience.records import join, record_type


@dataclass(frozen=True)
class TrainingTable:
    """What an environment needs, and how its episodes start."""

    spec: ProblemSpec
    encoded: Floats
    # None when every feature can be had on every row.
    unavailable: Bools | None = None
    # `Support.met` of the rows.
    met: Bools | None = None
    # As in `States`.
    charges: Floats | None = None
    forecasts: Floats | None = None
    # The running total of the rows' chances of being drawn. None draws them evenly.
    cumulative_chance: Floats | None = None
    # The shares of episodes that start with some features given, and with one withheld.
    given_share: float = 0.0
    withheld_share: float = 0.0
    # The features that may fail, and the share of episodes in which some of them do.
    may_fail: tuple[int, ...] = ()
    failing_share: float = 0.0
    # Whether records count as legal what still waits for its prerequisites.
    records_goals: bool = False

    @classmethod
    def of(cls, problem: Problem, encoding: Encoding, **starts: Any) -> "TrainingTable":
        spec, values = problem.spec, problem.data.train.values
        gaps, met = spec.unavailable(values), spec.prices.support.met(values)
        starts["charges"] = spec.by_feature(problem.data.train.charges)
        starts["forecasts"] = spec.prices.forecast(values)
        return cls(spec, encoding.encode(values), gaps if gaps.any() else None, met, **starts)


class Environments:
    """Each environment starts a new episode, on a new row, as soon as one ends."""

    def __init__(self, table: TrainingTable, count: int, random: np.random.Generator) -> None:
        self._table = table
        self._random = random
        self._prices = table.spec.prices
        self._record_type = record_type(len(self._prices))
        self._popularity = np.ones(len(self._prices))
        self.rows, self.states = self._start(count)
        self.encoded: Floats = table.encoded[self.rows]
        self._episodes = np.arange(count)
        self._next_episode = count
        self._log: list[Records] = [np.empty(0, self._record_type)]
        self._log_episodes: list[Ints] = [np.empty(0, np.int64)]

    def step(self, actions: Ints, explored: Bools) -> None:
        """Buy the feature that an action names; any larger action ends the episode."""
        self._write_down(actions, explored)
        buying = actions < len(self._prices)
        self.states.buy(np.flatnonzero(buying), actions[buying])
        self._popularity += np.bincount(actions[buying], minlength=len(self._prices))
        ended = np.flatnonzero(~buying)
        rows, states = self._start(len(ended))
        self.rows[ended] = rows
        self.encoded[ended] = self._table.encoded[rows]
        self.states.put(ended, states)
        self._episodes[ended] = self._next_episode + np.arange(len(ended))
        self._next_episode += len(ended)

    def take_finished(self) -> Records:
        """The episodes that ended since the last call."""
        records, episodes = join(self._log), np.concatenate(self._log_episodes)
        running = np.isin(episodes, self._episodes)
        self._log = [records.take(np.flatnonzero(running))]
        self._log_episodes = [episodes[running]]
        order = np.flatnonzero(~running)
        order = order[np.argsort(episodes[order], kind="stable")]
        finished = records.take(order)
        last = finished["action"] >= len(self._prices)
        episode: Ints = np.cumsum(last) - last
        finished["steps_left"] = np.flatnonzero(last)[episode] - np.arange(len(finished))
        self._popularity = 1 + 0.5 * self._popularity
        return finished

    def _write_down(self, actions: Ints, explored: Bools) -> None:
        records = np.zeros(len(actions), self._record_type)
        records["row"] = self.rows
        records["spent"] = self.states.spent / self._prices.largest
        records["action"] = actions
        records["explored"] = explored
        records["known"] = np.packbits(self.states.known, axis=1)
        legal = self.states.goals() if self._table.records_goals else self.states.legal()
        records["legal"] = np.packbits(legal, axis=1)
        self._log.append(records)
        self._log_episodes.append(self._episodes.copy())

    def _start(self, count: int) -> tuple[Ints, States]:
        table, random = self._table, self._random
        rows = draw_rows(table.cumulative_chance, len(table.encoded), count, random)
        if table.unavailable is None:
            unavailable = np.zeros((count, len(self._prices)), bool)
        else:
            unavailable = table.unavailable[rows]
        if table.may_fail:
            unavailable[:, table.may_fail] |= self._draw_failures(count)
        given = None
        if table.withheld_share or table.given_share:
            withheld = np.flatnonzero(random.random(count) < table.withheld_share)
            # Losing a feature hurts most if the policy nearly always buys it.
            popular = np.cumsum(self._popularity**4)
            unavailable[withheld, draw_rows(popular, len(popular), len(withheld), random)] = True
            given = self._draw_given(count) & ~unavailable
        met = None if table.met is None else table.met[rows]
        states = States.start(self._prices, unavailable, table.spec.hard_budget, given, met=met)
        states.charges = None if table.charges is None else table.charges[rows]
        states.forecasts = None if table.forecasts is None else table.forecasts[rows]
        return rows, states

    def _draw_failures(self, count: int) -> Bools:
        """One fails, and each of the others with it now and then."""
        random, features = self._random, len(self._table.may_fail)
        failed = random.random((count, features)) < 0.5 / features
        odds = np.cumsum(self._popularity[list(self._table.may_fail)])
        failed[np.arange(count), draw_rows(odds, features, count, random)] = True
        return failed & (random.random((count, 1)) < self._table.failing_share)

    def _draw_given(self, count: int) -> Bools:
        given = np.zeros((count, len(self._prices)), bool)
        lucky = np.flatnonzero(self._random.random(count) < self._table.given_share)
        # Mostly a few features, and now and then most of them.
        density = self._random.random((len(lucky), 1)) ** 4
        given[lucky] = self._random.random((len(lucky), len(self._prices))) < density
        return given


def draw_rows(
    cumulative_chance: Floats | None, rows: int, count: int, random: np.random.Generator
) -> Ints:
    if cumulative_chance is None:
        return random.integers(rows, size=count)
    drawn: Ints = np.searchsorted(cumulative_chance, random.random(count) * cumulative_chance[-1])
    return drawn
