"""How the fast recipe's networks see the columns: their encoding, and the trees' cuts."""

from collections.abc import Mapping

import numpy as np

from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.predictor import Cuts
from cwcf_ray.agents.rollout import chunks
from cwcf_ray.core.arrays import Floats, category_rows
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.encoding.scaling import fit_encoding
from cwcf_ray.training.encoding.target_encoding import MANY_CATEGORIES, CategoryScores
from cwcf_ray.training.fast.plan import Scaling
from cwcf_ray.training.fast.preparation.importances import Thresholds

# The jump at a cut that has all of its column's gain, and the least share that gets a jump.
_JUMP = 3.0
_LEAST_SHARE = 0.05
_BLOCK_ROWS = 20_000


def encode_columns(
    problem: Problem, scaling: Scaling, scores: Mapping[int, CategoryScores], thresholds: Thresholds
) -> Encoding:
    codes = list(fit_encoding(problem, "standard" if scaling == "stepped" else scaling).columns)
    for at, gain_at_cut in thresholds.items() if scaling == "stepped" else ():
        codes[at] = with_steps(codes[at], gain_at_cut)
    for at, scored in scores.items():
        rows = category_rows(problem.data.train.values[:, at])
        counts = np.bincount(rows[rows >= 0], minlength=1)
        commonest = sorted(np.argsort(-counts, kind="stable")[:MANY_CATEGORIES].tolist())
        table = tuple(map(tuple, scored.table.tolist()))
        codes[at] = codes[at].model_copy(update={"codes": tuple(commonest), "scores": table})
    return Encoding(codes, problem.spec.prices)


def encode_training_rows(
    encoding: Encoding, values: Floats, scores: Mapping[int, CategoryScores]
) -> Floats:
    """`values` start with the training rows, whose categories are scored without their labels."""
    encoded = np.empty((len(values), encoding.width), np.float32)
    blocks = chunks(len(values), _BLOCK_ROWS)
    parts = side_by_side(encoding.encode, (values[block] for block in blocks))
    for block, part in zip(blocks, parts, strict=True):
        encoded[block] = part
    for at, (_, cross_fitted) in scores.items():
        encoded[: len(cross_fitted), encoding.score_channels(at)] = cross_fitted
    return encoded


def with_steps(code: ColumnCode, gain_at_cut: dict[float, float]) -> ColumnCode:
    """The "stepped" scaling: a curve that also jumps wherever the trees cut."""
    total = sum(gain_at_cut.values())
    if len(code.knots) <= 2 or not total:
        return code
    cuts, shares = np.array(list(gain_at_cut)), np.array(list(gain_at_cut.values())) / total
    # A cut beyond the curve only parts the missing values, which have a channel of their own.
    kept = (shares >= _LEAST_SHARE) & (cuts < code.knots[-1])
    cuts, jumps = cuts[kept], _JUMP * np.sqrt(shares[kept])
    knots = np.unique([*code.knots, *cuts, *np.nextafter(cuts, np.inf)])
    mean = np.interp(0, code.levels, code.knots)
    added = (knots[:, None] > cuts) @ jumps - (mean > cuts) @ jumps
    levels = np.interp(knots, code.knots, code.levels) + added
    curve = {"knots": tuple(knots.tolist()), "levels": tuple(levels.tolist())}
    return code.model_copy(update=curve)


def best_cuts(
    encoding: Encoding, encoded: Floats, thresholds: Thresholds, count: int, size: float
) -> Cuts:
    """The thresholds of most gain, each centred on the `encoded` rows, and `size` high at most.

    A network needs many rows to learn a sharp threshold, such as a clinical one. A tree needs few.
    """
    found = [
        (gain, encoding.channels[at].start, np.interp(threshold, code.knots, code.levels))
        for at, code in enumerate(encoding.columns)
        for threshold, gain in thresholds.get(at, {}).items()
        if len(code.knots) > 2 and threshold < code.knots[-1]
    ]
    if not (found and count and size):
        return Cuts()
    gains, channels, levels = map(np.array, zip(*sorted(found, reverse=True)[:count], strict=True))
    rise = size * (gains / gains[0]) ** 0.25
    below = -rise * (encoded[:20_000, channels] > levels).mean(axis=0)
    return Cuts(channels, *(part.astype(np.float32) for part in (levels, below, rise)))
