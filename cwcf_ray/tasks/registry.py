"""The list of tasks, by the name that settings give and by what a policy file stores."""

import numpy as np

from cwcf_ray.data.schema import Label
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.problem import TableSettings
from cwcf_ray.tasks.choice.belief import LossScale
from cwcf_ray.tasks.choice.task import Choice
from cwcf_ray.tasks.classification.task import Classification
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.regression.belief import Scale
from cwcf_ray.tasks.regression.task import Regression
from cwcf_ray.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Choice)}


def task_type(settings: TableSettings) -> type[Task]:
    return Choice if settings.loss_columns else TASKS[settings.task or Classification.name]


def reported_task(facts: LabelFacts) -> type[Task]:
    """The task of a run's stored results."""
    if facts.task:
        return TASKS[facts.task]
    return Regression if facts.coverage else Classification


class StoredTask(Frozen):
    loss_unit: float | None
    # Of classes.
    loss: tuple[tuple[float, ...], ...] = ()
    # Of a number.
    scale: Scale | None = None
    coverage: float | None = None
    # Of a choice.
    loss_scale: LossScale | None = None

    def task(self, classes: tuple[Label, ...]) -> Task:
        if self.loss_scale:
            return Choice(classes, self.loss_scale, self.loss_unit)
        if self.scale and self.coverage:
            return Regression(self.scale, self.coverage, self.loss_unit)
        return Classification(classes, np.array(self.loss), self.loss_unit)
