"""Adapt-Gbrt (Nan and Saligrama, NIPS 2017): a gate sends a row to cheap trees, or to a forest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.baselines.boosted.model import Model
from cwcf_ray.baselines.charging import buy_and_answer
from cwcf_ray.baselines.job import Job
from cwcf_ray.baselines.lazy.forest import Forest
from cwcf_ray.baselines.lazy.gated_boosting import CHEAP, GATE, ITERATIONS, GatedBoosting
from cwcf_ray.baselines.lazy.lazy_trees import LazyTrees
from cwcf_ray.baselines.time_cap import coarse_to_fine, geometric
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec

# The shares of the rows that training assigns to the forest.
_SHARES = (0.1, 0.3, 0.03, 0.6)
_ALTERNATIONS = 3
# The authors' trees. Those that suit the table, if larger, are tried too.
_LEAVES = 8
# A model is also tried with only its first iterations, whose paths read less.
_CUTS = (3, 10, 25, 50, ITERATIONS)
# The cheapest feature's first penalty and the dearest's last, as shares of the label's entropy.
_STRONGEST, _WEAKEST = 0.3, 0.0003
_STEP = 1.7
# The shares of the time cap after which no more models are trained, and no more are scored.
_SEARCH_SHARE, _SCORING_SHARE = 0.75, 0.98


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, rows, seed, cap = job.problem.spec, job.rows(), job.training.seed, job.cap
    boosting = GatedBoosting(job.problem, rows, seed, cap)
    forest = Forest(spec, rows, boosting.inputs, seed, cap, cap.seconds / 6)
    yield OperatingPoint(None, detail="forest alone", player=partial(forest.play, forest.splitting))
    search = _Search(boosting, forest)
    search.run()
    for candidate in cap.until(_SCORING_SHARE * cap.seconds, coarse_to_fine(search.front)):
        system = GatedTrees(spec, candidate.model, forest)
        player = partial(system.play, candidate.iterations)
        yield OperatingPoint(None, detail=candidate.detail, player=player)


class GatedTrees:
    """Every row pays for its paths through the gate, and then through whichever model answers."""

    def __init__(self, spec: ProblemSpec, model: Model, forest: Forest) -> None:
        self._spec, self._offsets, self._forest = spec, model.offsets, forest
        self._trees = LazyTrees(spec, model)
        self._order = np.array([*dict.fromkeys([*self._trees.order, *forest.order])], np.int64)

    def play(self, iterations: int, values: Floats) -> Outcomes:
        return next(self.play_each([iterations], values))

    def play_each(self, cuts: list[int], values: Floats) -> Iterator[Outcomes]:
        """With each of these numbers of iterations."""
        costly, costly_reads = self._forest.walk(self._forest.splitting, values)
        blocks = [[self._walk(leaves[:, :n]) for n in cuts] for leaves in self._trees.walk(values)]
        for parts in zip(*blocks, strict=True):
            scores, gate_reads, cheap_reads = map(np.concatenate, zip(*parts, strict=True))
            sent = scores[:, [GATE]] > 0
            logits = np.where(sent, costly, scores[:, [CHEAP]] * [0, 1])
            needed = gate_reads | np.where(sent, costly_reads, cheap_reads)
            yield buy_and_answer(self._spec, values, self._order, logits, needed)

    def _walk(self, leaves: Ints) -> tuple[Floats, Bools, Bools]:
        scores, read = self._trees.scores(leaves) + self._offsets, self._trees.paths.read
        return scores, read(leaves[..., GATE]), read(leaves[..., CHEAP])


@dataclass(frozen=True)
class _Candidate:
    cost: float
    error: float
    model: Model
    iterations: int
    detail: str


class _Search:
    """Tries many settings, and keeps those that no other beats on validation rows."""

    def __init__(self, boosting: GatedBoosting, forest: Forest) -> None:
        self._spec, self._cap = boosting.problem.spec, boosting.cap
        self._boosting, self._forest, self._costly = boosting, forest, forest.out_of_bag()
        self.front: list[_Candidate] = []

    def run(self) -> None:
        """First with no gate, which is GreedyMiser, and then with each share."""
        boosting, cap = self._boosting, self._cap
        end, starts = _SEARCH_SHARE * cap.seconds, []
        sizes = dict.fromkeys([max(_LEAVES, boosting.shape.leaves), _LEAVES])
        for tradeoff, leaves in cap.until(end, [*product(self._tradeoffs(), sizes)]):
            scores = self._try(np.zeros(len(boosting.train)), tradeoff, leaves, 0)
            if scores is not None:
                starts.append((tradeoff, leaves, scores))
        for share, (tradeoff, leaves, scores) in cap.until(end, [*product(_SHARES, starts)]):
            for _ in cap.until(end, range(_ALTERNATIONS)):
                assigned = boosting.assignments(self._costly, scores, share)
                if (scores := self._try(assigned, tradeoff, leaves, share)) is None:
                    break

    def _tradeoffs(self) -> list[float]:
        prices = self._spec.prices
        cheapest = prices.costs[~prices.free].min(initial=prices.largest)
        shares = geometric(_STRONGEST * prices.largest / cheapest, _WEAKEST, _STEP)
        return coarse_to_fine((shares * self._boosting.label_entropy()).tolist())

    def _try(self, assigned: Floats, tradeoff: float, leaves: int, share: float) -> Floats | None:
        """Returns the model's scores on the training rows, unless no split paid."""
        model, scores = self._boosting.boost(assigned, tradeoff, leaves, self._cap.seconds / 40)
        if not model.booster.feature_importance().any():
            return None
        rows, iterations = self._boosting.validation, model.booster.current_iteration()
        cuts = sorted({min(cut, iterations) for cut in _CUTS})
        played = GatedTrees(self._spec, model, self._forest).play_each(cuts, rows.values)
        for cut, outcomes in zip(cuts, played, strict=True):
            error = float(self._spec.task.losses(rows, outcomes.predictions).mean())
            detail = f"tradeoff {tradeoff:.2g}, share {share:g}, {cut} x {leaves} leaves"
            self._keep(_Candidate(float(outcomes.costs.mean()), error, model, cut, detail))
        return scores

    def _keep(self, new: _Candidate) -> None:
        ranked, self.front = sorted([*self.front, new], key=lambda c: (c.cost, c.error)), []
        for candidate in ranked:
            if not self.front or candidate.error < self.front[-1].error:
                self.front.append(candidate)
