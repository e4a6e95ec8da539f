"""The rows that the predictor learns from, and what it is to answer for each."""

from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows, join_rows
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.preparation.analysis import Analysis
from cwcf_ray.training.fast.preparation.columns import encode_columns, encode_training_rows
from cwcf_ray.training.fast.preparation.shortlist import columns_of


@dataclass(frozen=True)
class Pool:
    """The training rows, any synthetic rows, and then the validation rows."""

    rows: Rows
    encoding: Encoding
    encoded: Floats
    # Member m never learns from fold m. The validation rows are fold 0.
    folds: Ints
    # How often each row is drawn, and what it is to be answered then. See `Models.targets`.
    chances: Floats
    targets: Floats

    @property
    def played(self) -> slice:
        """Episodes are never played on validation rows."""
        return slice(int(np.count_nonzero(self.folds)))


def make_pool(analysis: Analysis, plan: FastPlan) -> Pool:
    short, folds = analysis.short, analysis.folds
    synthetic = analysis.synthetic if plan.made_rows else None
    spec, data = short.problem.spec, short.problem.data
    parts, count = [data.train, data.validation], len(data.train)
    labels = np.concatenate([data.train.labels, data.validation.labels])
    targets = spec.task.models.targets(labels, analysis.beliefs, plan.soft_labels)
    weights = np.ones(len(labels))
    if synthetic:
        values = synthetic.rows.values[:, columns_of(analysis.whole, short.features)]
        parts.insert(1, replace(synthetic.rows, values=values))
        weight = plan.made_rows / (1 - plan.made_rows) * count / len(synthetic.rows)
        weights = np.insert(weights, count, np.full(len(synthetic.rows), weight))
        own = spec.task.models.targets(synthetic.rows.labels, synthetic.beliefs, 1)
        targets = np.insert(targets, count, own, axis=0)
        folds = np.insert(folds, count, synthetic.folds)
    rows = join_rows([replace(part, groups=None) for part in parts])
    encoding = encode_columns(short.problem, plan.scaling, short.scores, short.thresholds)
    encoded = encode_training_rows(encoding, rows.values, short.scores)
    # A class is drawn in proportion to its weight, and so is each row's share of it.
    chances, mass = spec.task.models.stakes(weights, targets)
    return Pool(rows, encoding, encoded, folds, chances, mass / chances[:, None])
