"""BudgetPrune (Nan, Wang and Saligrama, NIPS 2016): grow a forest, then prune it to save cost."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.boosted.model import Inputs, columns_of
from cwcf_ray.baselines.charging import for_sale
from cwcf_ray.baselines.fixed_order.subset_models import SubsetModels
from cwcf_ray.baselines.job import Job
from cwcf_ray.baselines.lazy.forest import Forest
from cwcf_ray.baselines.lazy.pruning import Pruner
from cwcf_ray.baselines.time_cap import coarse_to_fine, geometric
from cwcf_ray.core.text import counted

# Pruning can't change what a tree asks first, and growing knows no prices. So further forests grow
# on only this many features, the first that forward selection takes.
_NARROW = (1, 2, 4, 8, 16, 32)
# Costs are measured on at most this many training rows. A cut's time grows faster than they do.
_PRICED_ROWS = 5000
# The ratio of one λ to the next.
_STEP = 1.5


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, rows, seed, cap = job.problem.spec, job.rows(), job.training.seed, job.cap
    inputs = Inputs.learn(spec.schema, rows[0], seed)
    whole = Forest(spec, rows, inputs, seed, cap, cap.seconds / 4)
    yield from _prunings(job, whole, "all features", until=cap.seconds / 2)

    if not cap.left:
        return
    order = SubsetModels.of(job).orders()[0]
    sizes = [size for size in _NARROW if size < len(order)]
    for done, size in enumerate(cap.until(cap.seconds, sizes)):
        seconds = cap.left / (len(sizes) - done)
        narrow, until = inputs.reading(columns_of(spec.prices, order[:size])), cap.used + seconds
        forest = Forest(spec, rows, narrow, seed, cap, seconds / 2)
        yield from _prunings(job, forest, counted(size, "feature"), until)


def _prunings(job: Job, forest: Forest, name: str, until: float) -> Iterator[OperatingPoint]:
    """The forest as it is, and then pruned for as many λ as there is time for."""
    problem, cap = job.problem, job.cap
    yield OperatingPoint(None, detail=name, player=partial(forest.play, forest.splitting))
    # Training rows, so that the validation rows' cost is not flattered by the pruning.
    drawn = np.random.default_rng(job.training.seed).permutation(len(problem.data.train))
    values = problem.data.train.values[drawn[:_PRICED_ROWS]]
    leaves = forest.leaves(values)
    sold = for_sale(problem.spec, values)
    pruner = Pruner(forest.paths, forest.errors, forest.splitting, leaves, sold)
    strongest, *_, weakest = problem.default_lambdas(fine=True)
    lambdas = coarse_to_fine(geometric(strongest, weakest, _STEP).tolist())
    # No split at all is buying nothing over again.
    sizes = {0, forest.splitting.sum()}
    for lam in cap.until(until, lambdas):
        kept = pruner.prune(lam)
        # The prunings are nested, so two of one size are the same.
        if kept.sum() not in sizes:
            sizes.add(kept.sum())
            detail = f"{name}, tradeoff {lam:.2g}"
            yield OperatingPoint(None, detail=detail, player=partial(forest.play, kept))
