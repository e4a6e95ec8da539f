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
    # How often each row is drawn, and the belief that it should get when it is.
    chances: Floats
    targets: Floats

    @property
    def played(self) -> slice:
        """Episodes are never played on validation rows."""
        return slice(int(np.count_nonzero(self.folds)))


def make_pool(survey: Survey, plan: FastPlan) -> Pool:
    short, made, folds = survey.short, survey.made, survey.folds
    train, validation = short.problem.data.train, short.problem.data.validation
    parts, labels = [train, validation], plan.soft_labels * survey.beliefs
    labels[np.arange(len(labels)), np.append(train.labels, validation.labels)] += (
        1 - plan.soft_labels
    )
    if made and plan.made_rows:
        values = made.rows.values[:, columns_of(survey.whole, short.features)]
        parts.insert(1, replace(made.rows, values=values))
        say = plan.made_rows / (1 - plan.made_rows) * len(train) / len(made.rows)
        labels = np.insert(labels, len(train), say * made.beliefs, axis=0)
        folds = np.insert(folds, len(train), made.folds)
    rows = join_rows([replace(part, groups=None) for part in parts])
    encoding = encode_columns(short.problem, plan.scaling, short.scores, short.thresholds)
    encoded = encode_training_rows(encoding, rows.values, short.scores)
    # A class is drawn in proportion to its weight, and so is each row's share of it.
    mass = labels * short.problem.spec.classification.class_weights
    chances = mass.sum(axis=1)
    return Pool(rows, encoding, encoded, folds, chances, mass / chances[:, None])
