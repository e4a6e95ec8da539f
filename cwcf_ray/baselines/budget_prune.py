"""BudgetPrune (Nan, Wang and Saligrama, NIPS 2016): grow a forest, then prune it to save cost."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.forest import Forest
from cwcf_ray.baselines.pruning import Pruner
from cwcf_ray.baselines.subset_models import SubsetModels
from cwcf_ray.baselines.time_cap import coarse_to_fine
from cwcf_ray.baselines.tree_model import Inputs
from cwcf_ray.core.text import counted

# Pruning can't change what a tree asks first, and growing knows no prices. So further forests grow
# on only this many features, the first that forward selection takes.
_NARROW = (1, 2, 4, 8, 16, 32)
# Costs are measured on at most this many training rows. A cut's time grows faster than they do.
_PRICED_ROWS = 5000
# The ratio of one λ to the next.
_STEP = 1.5


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, cap, prices = job.problem.spec, job.cap, job.problem.spec.prices
    train, watched = job.rows()
    inputs = Inputs.learn(spec.schema, train, job.training.seed)
    whole = Forest(job, train, watched, inputs, cap.seconds / 4)
    yield from _prunings(job, whole, "all features", until=cap.seconds / 2)

    if not cap.left:
        return
    order = SubsetModels.of(job).orders()[0]
    sizes = [size for size in _NARROW if size < len(order)]
    for done, size in enumerate(cap.until(cap.seconds, sizes)):
        seconds, known = cap.left / (len(sizes) - done), prices.free.copy()
        known[list(order[:size])] = True
        narrow = inputs.reading(np.flatnonzero(known[prices.feature_of_column]))
        until = cap.used + seconds
        forest = Forest(job, train, watched, narrow, seconds / 2)
        yield from _prunings(job, forest, counted(size, "feature"), until)


def _prunings(job: Job, forest: Forest, name: str, until: float) -> Iterator[OperatingPoint]:
    """The forest as it is, and then pruned for as many λ as there is time for."""
    problem, cap = job.problem, job.cap
    yield OperatingPoint(None, detail=name, player=partial(forest.play, forest.splitting))
    # Training rows, so that the validation rows' cost is not flattered by the pruning.
    drawn = np.random.default_rng(job.training.seed).permutation(len(problem.data.train))
    values = problem.data.train.values[drawn[:_PRICED_ROWS]]
    leaves = forest.leaves(values)
    for_sale = problem.spec.start(values).legal()
    pruner = Pruner(forest.paths, forest.errors, forest.splitting, leaves, for_sale)
    strongest, *_, weakest = problem.default_lambdas(fine=True)
    count = 1 + round(np.log(strongest / weakest) / np.log(_STEP))
    lambdas = coarse_to_fine(np.geomspace(strongest, weakest, count).tolist())
    # No split at all is buying nothing over again.
    sizes = {0, forest.splitting.sum()}
    for lam in cap.until(until, lambdas):
        kept = pruner.prune(lam)
        # The prunings are nested, so two of one size are the same.
        if kept.sum() not in sizes:
            sizes.add(kept.sum())
            detail = f"{name}, tradeoff {lam:.2g}"
            yield OperatingPoint(None, detail=detail, player=partial(forest.play, kept))
