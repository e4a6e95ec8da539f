"""The rows that the classifier learns from, and what it is to answer for each."""

from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows, join_rows
from cwcf_ray.training.fast.columns import encode_columns, encode_training_rows
from cwcf_ray.training.fast.plan import FastPlan
from cwcf_ray.training.fast.shortlist import columns_of
from cwcf_ray.training.fast.survey import Survey


@dataclass(frozen=True)
class Pool:
    """The training rows, any made rows, and then the validation rows."""

    rows: Rows
    encoding: Encoding
    encoded: Floats
    # Member m never learns from fold m. The validation rows are fold 0.
    folds: Ints
    # How often each row is drawn, and what it is to be answered then. See `Ensemble.soft_labels`.
    chances: Floats
    targets: Floats

    @property
    def played(self) -> slice:
        """Episodes are never played on validation rows."""
        return slice(int(np.count_nonzero(self.folds)))


def make_pool(survey: Survey, plan: FastPlan) -> Pool:
    short, folds, made = survey.short, survey.folds, survey.made if plan.made_rows else None
    spec, data = short.problem.spec, short.problem.data
    parts, count = [data.train, data.validation], len(data.train)
    labels = np.append(data.train.labels, data.validation.labels)
    ensemble = spec.task.ensemble()
    taught = ensemble.soft_labels(labels, survey.beliefs, plan.soft_labels)
    says = np.ones(len(labels))
    if made:
        values = made.rows.values[:, columns_of(survey.whole, short.features)]
        parts.insert(1, replace(made.rows, values=values))
        say = plan.made_rows / (1 - plan.made_rows) * count / len(made.rows)
        says = np.insert(says, count, np.full(len(made.rows), say))
        own = ensemble.soft_labels(made.rows.labels, made.beliefs, 1)
        taught = np.insert(taught, count, own, axis=0)
        folds = np.insert(folds, count, made.folds)
    rows = join_rows([replace(part, groups=None) for part in parts])
    encoding = encode_columns(short.problem, plan.scaling, short.scores, short.thresholds)
    encoded = encode_training_rows(encoding, rows.values, short.scores)
    # A class is drawn in proportion to its weight, and so is each row's share of it.
    chances, mass = spec.task.models.stakes(says, taught)
    return Pool(rows, encoding, encoded, folds, chances, mass / chances[:, None])
