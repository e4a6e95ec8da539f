"""Grow trees on what the planner buys, and find their share in the answer. No torch.

A network is slow to learn sharp or local detail, which trees find at once.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.rounds import RoundAgent
from cwcf_ray.agents.predictors.blend import TreeBlend
from cwcf_ray.agents.predictors.forest import AnyBlend
from cwcf_ray.agents.predictors.trees import as_logits
from cwcf_ray.agents.rollout import Rollout, chunks
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.lightgbm import common_parameters, lightgbm
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.data.dataset import Rows, join_rows
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.training.fast.stopping.curve import HeldOut
from cwcf_ray.training.fast.stopping.forests import grow_forest
from cwcf_ray.trees.conversion import from_lightgbm
from cwcf_ray.trees.trees import Trees

# Rows x √(members x scores). It bounds their time to seconds.
_MOST_WORK = 25_000
# In each member's fold. Fewer can't tell whether trees help.
_LEAST_ROWS = 30
_MOST_ROUNDS, _PATIENCE = 400, 10
# For each of a row's masks. The last leaves large errors, whose noise would drown the others.
_MASK_WEIGHTS = np.array([1, 1, 1, 1, 0.1])
_JUDGED_ROWS = 5000
_SHARES = np.arange(11) / 10
# Trees vary more than networks, so they gain more by a mean of members than one member can show.
_MORE_FOR_A_MEAN = 0.2
# Trees slow every answer down, so they must remove this much of the held-out loss.
_LEAST_GAIN = 0.003
# More than an encoded value's rounding.
_MARGIN = 1e-5


class Blended(NamedTuple):
    trees: AnyBlend
    # Each member with its own.
    parts: list[HeldOut]


def grow_trees(
    learned: HeldOut, folds: Ints, members: int, seed: int, stop_lambdas: Floats
) -> list[AnyBlend]:
    """One of each kind. Like the network's, member m never learns from fold m."""
    task, random = learned.agent.spec.task, np.random.default_rng(seed)
    if task.models.forests:
        masks = _bought(learned.sample(_JUDGED_ROWS), stop_lambdas, random)
        return [grow_forest(learned, folds, members, seed, masks)] if masks.any() else []
    models, scores = task.models, task.models.objective["num_class"]
    rows, at = thin(learned.rows, int(_MOST_WORK / (members * scores) ** 0.5), seed)
    part, folds = learned.take(at), folds[at]
    if np.bincount(folds, minlength=members)[:members].min() < _LEAST_ROWS:
        return []
    masks, copies = _masks(part, stop_lambdas, random), len(_MASK_WEIGHTS)
    inputs = np.tile(part.encoded, (copies, 1))
    inputs[~masks[:, part.agent.encoding.feature_of_channel]] = np.nan

    weights = rows.weighted(task.sampling_weights(rows))
    common = common_parameters(models.objective, seed)
    common |= {"learning_rate": 0.15, "early_stopping_round": _PATIENCE}
    # Most inputs are blank, which LightGBM passes over more quickly by rows.
    common |= {"force_col_wise": False, "force_row_wise": True}
    labels = np.tile(models.encode(rows.labels), copies)
    weights = np.outer(_MASK_WEIGHTS, weights / weights.mean()).ravel()
    splits = [
        (np.flatnonzero(np.tile(folds, copies) != member), np.flatnonzero(folds == member))
        for member in range(members)
    ]
    # Two classes have one score, and a number's variance has none.
    shared = len(models.blind_scores(task.prior(rows)))
    places = as_logits(np.eye(scores), np.zeros(shared)) @ np.eye(shared, task.outputs)

    def grown(kind: dict[str, Any]) -> AnyBlend:
        table = lightgbm.Dataset(inputs, labels, weight=weights)
        trees, sizes = _boosted(common | kind, table, splits)
        return TreeBlend(trees, sizes, places, np.arange(task.outputs) < shared)

    return list(side_by_side(grown, _kinds(len(rows))))


def blended(
    kinds: Sequence[AnyBlend], parts: Sequence[HeldOut], stop_lambdas: Floats
) -> Blended | None:
    """The kind of trees and the share that held-out rows prefer, if they prefer any."""
    if not kinds:
        return None
    losses = _held_out_losses(kinds, parts, stop_lambdas)
    kind, step = divmod(int(losses.argmin()), len(_SHARES))
    share, more = float(_SHARES[step]), _MORE_FOR_A_MEAN * (len(parts) > 1)
    if parts[0].agent.spec.task.few_rows_decide:
        # They can't tell the share well, and an even one is seldom far from the best.
        share, more = (share + 0.5) / 2, more / 2
    elif losses.min() >= (1 - _LEAST_GAIN) * losses[0, 0]:
        return None
    trees = replace(kinds[kind], share=share)
    agents = (replace(part.agent, trees=trees.member(at)) for at, part in enumerate(parts))
    members = [part._replace(agent=agent) for part, agent in zip(parts, agents, strict=True)]
    return Blended(replace(trees, share=min(1.0, share + more)), members)


def _kinds(rows: int) -> list[dict[str, Any]]:
    """The best splits find sharp thresholds. Random ones, in larger trees, follow smooth detail."""
    best = {"num_leaves": int(np.clip(rows // 400, 8, 64)), "feature_fraction": 0.6}
    leaves = int(np.clip(rows // 100, 16, 255))
    return [best, {"num_leaves": leaves, "extra_trees": True, "min_data_in_leaf": 10}]


def _boosted(
    parameters: dict[str, Any], table: lightgbm.Dataset, splits: Sequence[tuple[Ints, Ints]]
) -> tuple[Trees, Ints]:
    """Each member's trees in turn, and how many each has."""
    # All stop together, so that one member can speak for their mean.
    grown: Any = lightgbm.cv(parameters, table, _MOST_ROUNDS, splits, return_cvbooster=True)
    texts = [booster.model_to_string() for booster in grown["cvbooster"].boosters]
    # One may have run out of splits before the others.
    sizes = np.array([text.count("\nTree=") for text in texts])
    return _clear_of_ties(from_lightgbm("".join(texts)).trees), sizes


def _held_out_losses(
    kinds: Sequence[AnyBlend], parts: Sequence[HeldOut], stop_lambdas: Floats
) -> Floats:
    """Kinds x shares."""
    random, task = np.random.default_rng(0), parts[0].agent.spec.task
    judged, outputs = [], []
    for member, part in enumerate(parts):
        agent, own = part.agent, [kind.member(member) for kind in kinds]
        rows, at = thin(part.rows, _JUDGED_ROWS // len(parts), 0)
        part, weights = part.take(at), rows.weighted(np.ones(len(rows)))
        rows = Rows(rows.values, task.models.encode(rows.labels), weights)
        for known in (_bought(part, stop_lambdas, random) for _ in range(2)):
            network = agent.predictor.outputs(agent.encoding.masked(part.encoded, known), known)
            channels = known[:, agent.encoding.feature_of_channel]
            trees = (kind.outputs(part.encoded, channels) for kind in own)
            outputs.append(np.stack([network, *trees])[..., kinds[0].shared])
            judged.append(rows)
    (network, *by_kind), rows = np.concatenate(outputs, axis=1), join_rows(judged)
    mixes = (network + share * (trees - network) for trees in by_kind for share in _SHARES)
    losses = [task.ensemble().blend([mix], rows).loss for mix in mixes]
    return np.reshape(losses, (len(kinds), -1))


def _clear_of_ties(trees: Trees) -> Trees:
    """Move each cut to where an export's rounding can't change a value's side.

    LightGBM cuts beside 0, which a blank is, or midway between two values, where one may fall.
    """
    cuts = trees.numbers
    moved = np.where(np.abs(cuts) < 2 * _MARGIN, np.copysign(_MARGIN, cuts), cuts + _MARGIN)
    return replace(trees, numbers=np.where(trees.is_split, moved, cuts).astype(np.float32))


def _masks(part: HeldOut, stop_lambdas: Floats, random: np.random.Generator) -> Bools:
    """For each row: its own purchases under two λ, another row's, both, and a case gone amiss."""
    own, again = (_bought(part, stop_lambdas, random) for _ in range(2))
    other, kept = random.permutation(own), random.uniform(0, 2, (len(own), 1))
    # A live case may end early, come with other features, or lack one of its purchases.
    amiss = other & (random.random(own.shape) < kept)
    lacking = np.eye(own.shape[1], dtype=bool)[(random.random(own.shape) * own).argmax(axis=1)]
    amiss[::2] = _bought(part.take(slice(0, None, 2)), stop_lambdas, random, lacking[::2])
    return np.concatenate([own, again, other, own | other, amiss])


def _bought(
    part: HeldOut, stop_lambdas: Floats, random: np.random.Generator, withheld: Bools | None = None
) -> Bools:
    """What each row ends up knowing, under one of the stopping λ."""
    spec, lambdas = part.agent.spec, random.choice(stop_lambdas, len(part.rows))
    known = np.zeros((len(lambdas), len(spec.prices)), bool)
    for lam in np.unique(lambdas):
        single, own = (
            replace(part.agent, stop_lambda=lam),
            np.flatnonzero(lambdas == lam),
        )
        agent = RoundAgent(spec, single.encoding, single, part.rounds) if part.rounds else single
        for at in (own[chunk] for chunk in chunks(len(own))):
            states = spec.start(part.rows.values[at], False if withheld is None else withheld[at])
            played = Rollout(agent, part.encoded[at], states)
            played.finish()
            known[at] = played.states.known
    return known
