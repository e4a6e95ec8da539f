"""What is learned of a table before the networks train. The defaults follow from it."""

from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, category_rows
from cwcf_ray.data.dataset import Rows, join_rows, strata
from cwcf_ray.data.prepare.splits import fold_numbers
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.tasks.ensemble import Ensemble
from cwcf_ray.training.encoding.target_encoding import CategoryScores, encode_categories
from cwcf_ray.training.fast.defaults import MANY_ROWS, MetaFeatures, shortlist_for, synthetic_share
from cwcf_ray.training.fast.plan import FOLDS
from cwcf_ray.training.fast.preparation.columns import encode_columns, encode_training_rows
from cwcf_ray.training.fast.preparation.forest_gains import forest_gains
from cwcf_ray.training.fast.preparation.importances import (
    Thresholds,
    grow_trees,
    kish,
    thresholds_of,
)
from cwcf_ray.training.fast.preparation.shortlist import choose_shortlist, columns_of, narrow
from cwcf_ray.training.fast.preparation.soft_labels import SoftLabels
from cwcf_ray.training.fast.preparation.synthetic_rows import SyntheticRows
from cwcf_ray.training.recipe import Training

# Fine detail is looked for in so many of the most important features.
_DETAIL_FEATURES = 6
_DETAIL_ROWS = 30_000


@dataclass(frozen=True)
class Shortlisted:
    """The problem with only the features worth training on, and what trees say of those."""

    features: Ints
    problem: Problem
    # Each feature's share of the gain.
    importances: Floats
    thresholds: Thresholds
    scores: dict[int, CategoryScores]


@dataclass(frozen=True)
class Analysis:
    whole: ProblemSpec
    short: Shortlisted
    meta_features: MetaFeatures
    # For the training rows and then the validation rows, which are fold 0.
    folds: Ints
    beliefs: Floats
    # With all features.
    synthetic: SyntheticRows | None


def analyse(whole: Problem, training: Training) -> Analysis:
    spec, seed, train = whole.spec, training.seed, whole.data.train
    mass = train.weighted(spec.task.sampling_weights(train))
    effective_rows = kish(mass)
    most = training.settings.shortlist or shortlist_for(effective_rows)
    scores = encode_categories(spec.schema, train, seed)
    short = _shortlisted(whole, train, scores, most, training)

    data = short.problem.data
    folds = np.append(1 + fold_numbers(train, FOLDS, seed), np.zeros(len(data.validation), int))
    encoding = encode_columns(short.problem, "blended", short.scores, short.thresholds)
    values = np.concatenate([data.train.values, data.validation.values])
    encoded = encode_training_rows(encoding, values, short.scores)
    soft = SoftLabels(whole, encoded, folds, seed)
    if training.model is not None:
        soft.add_user_model(training.model)

    detail, labels = 0.0, strata(train.labels)
    if effective_rows >= MANY_ROWS:
        best = np.argsort(-short.importances, kind="stable")[:_DETAIL_FEATURES]
        few = encoded[: len(train), np.isin(encoding.feature_of_channel, best)]
        rows = Rows(few, spec.task.models.encode(train.labels), train.weights)
        detail = _detail(spec.task.ensemble(), rows, folds[: len(train)] == 1, seed)
    size = effective_rows, len(spec.prices), spec.task.outputs
    majority = np.bincount(labels, mass).max() / mass.sum()
    meta_features = MetaFeatures(
        *size, majority, soft.relative_loss, detail, soft.lead, spec.task.few_rows_decide
    )

    synthetic = soft.synthetic_rows() if synthetic_share(soft.lead) else None
    if synthetic:
        # What only the model knows may lie in features that the trees had passed over.
        short = _shortlisted(whole, join_rows([train, synthetic.rows]), scores, most, training)
    return Analysis(spec, short, meta_features, folds, soft.beliefs, synthetic)


def _detail(ensemble: Ensemble, rows: Rows, held: Bools, seed: int) -> float:
    """The share of coarse trees' held-out loss that is saved by adding fully grown ones."""
    kept = np.random.default_rng(seed).permutation(np.flatnonzero(~held))[:_DETAIL_ROWS]
    learned, judged = rows.take(kept), rows.take(np.flatnonzero(held)[:_DETAIL_ROWS])
    forests = (ensemble.extra_trees(learned, judged, seed, least) for least in (40, 2))
    scores = [ensemble.scores(forest(judged.values), 0.01) for forest in forests]
    coarse, both = (ensemble.blend(some, judged).loss for some in (scores[:1], scores))
    return 1 - both / coarse if coarse else 0.0


def _shortlisted(
    whole: Problem, rows: Rows, scores: dict[int, CategoryScores], most: int, training: Training
) -> Shortlisted:
    """`rows` start with the training rows."""
    spec = whole.spec
    values, origins, categorical = _for_trees(spec, rows.values, scores)
    owners = spec.prices.feature_of_column[origins]

    def grown(values: Floats) -> tuple[Floats, Thresholds]:
        own = replace(rows, values=values)
        if spec.task.models.forests:
            gains, thresholds = forest_gains(spec.task.models, own, training.seed)
        else:
            trees = grow_trees(spec, own, categorical, training.seed)
            gains, thresholds = trees.feature_importance("gain"), thresholds_of(trees)
        gains = np.bincount(owners, gains) + 1e-12
        return gains / gains.sum(), thresholds

    importances, thresholds = grown(values)
    sound = ~np.isin(spec.prices.names, training.may_fail)[None]
    failing = ~spec.prices.prerequisites.reachable(np.zeros_like(sound), sound)[0, owners]
    if failing.any() and not failing.all():
        # A feature's stand-ins show their worth only when it is gone.
        without, others = grown(np.where(failing, 0, values))
        importances, thresholds = np.maximum(importances, without), others | thresholds
        importances /= importances.sum()
    if not training.settings.warm_start:
        importances, most = np.ones(len(importances)), len(importances)
    features = choose_shortlist(spec.prices, importances, most)
    kept = columns_of(spec, features).tolist()
    return Shortlisted(
        features,
        narrow(whole, features),
        importances[features],
        {at: thresholds[old] for at, old in enumerate(kept) if old in thresholds},
        {at: scores[old] for at, old in enumerate(kept) if old in scores},
    )


def _for_trees(
    spec: ProblemSpec, values: Floats, scores: dict[int, CategoryScores]
) -> tuple[Floats, Ints, list[int]]:
    """The values with scores for many categories, each column's origin, and which are codes."""
    kinds = [column.kind for column in spec.schema.columns]
    categorical = [at for at, kind in enumerate(kinds) if kind != "numeric" and at not in scores]
    origins, blocks = list(range(len(kinds))), [values]
    for at, (table, cross_fitted) in scores.items():
        blocks.append(table[category_rows(values[:, at])])
        blocks[-1][: len(cross_fitted)] = cross_fitted
        origins += [at] * table.shape[1]
    if scores:
        values = np.concatenate(blocks, axis=1)
        values[:, list(scores)] = 0
    return values, np.array(origins), categorical
