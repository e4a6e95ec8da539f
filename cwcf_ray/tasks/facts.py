"""What a run stores of its task, so that a report needs no data."""

from cwcf_ray.settings.base import Frozen


class LabelFacts(Frozen):
    label: str
    classes: tuple[str, ...]
    # Whether error is simply 1 - accuracy.
    plain_loss: bool
    # Whether it would be, but for a floor or referral.
    equal_mistakes: bool = False
    loss_unit: float | None
    # The class that PR-AUC is for.
    positive: int | None
    # What a number's intervals should cover.
    coverage: float | None = None
    # The task's name. Classes and numbers are told apart by `coverage` too, and may lack it.
    task: str | None = None
