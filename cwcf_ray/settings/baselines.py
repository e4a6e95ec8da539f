"""What a sweep is compared with, and how."""

from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from cwcf_ray.settings.base import Frozen

BaselineName: TypeAlias = Literal[
    "subset", "waterfall", "cegb", "linear", "network", "adapt-gbrt", "budget-prune"
]
BASELINE_NAMES: tuple[BaselineName, ...] = get_args(BaselineName)
# The user's own model. It is a baseline whenever there is one.
OWN_MODEL = "model"


class BaselineSettings(Frozen):
    # Also read from text: "subset,cegb", "all" or "none".
    methods: tuple[BaselineName, ...] = ("subset", "waterfall")
    # The CPU seconds that each but linear may use.
    seconds: PositiveFloat = 600.0
    # A larger table is thinned to this many training rows, its rare classes last.
    rows: Annotated[int, Field(ge=1000)] = 200_000
    # The plain network's width. By default it follows the number of rows.
    network_width: PositiveInt | None = None

    @field_validator("methods", mode="before")
    @classmethod
    def _read_names(cls, value: Any) -> Any:
        names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
        if names in (["none"], ("none",)):
            return ()
        return BASELINE_NAMES if names in (["all"], ("all",)) else names

    @field_validator("methods")
    @classmethod
    def _drop_repeats(cls, names: tuple[BaselineName, ...]) -> tuple[BaselineName, ...]:
        return tuple(dict.fromkeys(names))


class CrossValidationSettings(Frozen):
    # Zero turns cross-validation off.
    folds: Annotated[int, Field(ge=0)] = 0
    repeats: PositiveInt = 1

    @field_validator("folds")
    @classmethod
    def _need_two(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("cross-validation needs at least 2 folds, or 0 for none")
        return folds

    @property
    def count(self) -> int:
        return self.folds * self.repeats
