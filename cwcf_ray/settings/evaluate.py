"""What an evaluation can be told, besides its policies, rows and labels."""

from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.problem import FileSettings, Text, Texts


class TermSettings(Frozen):
    """The columns that hold each row's own terms."""

    stakes_column: Text | None = None
    # With a * in the place of a feature's name.
    price_columns: Text | None = None
    budget_column: Text | None = None

    @property
    def names_terms(self) -> bool:
        return any(getattr(self, name) is not None for name in TermSettings.model_fields)


class EvaluateSettings(FileSettings, TermSettings):
    # By default, as in training.
    label: Text | None = None
    loss_columns: Text | None = None
    # The column that matches late labels to their cases.
    id: Text | None = None
    weight_column: Text | None = None
    unweighted: bool = False
    keep_zero_weights: bool = False
    group_column: Text | None = None
    independent_rows: bool = False
    # Each is COLUMN=TEXT.
    where: Texts = ()
    subgroup: Texts = ()
    blank_is_result: Texts = ()
    # Limits on every case.
    unavailable: Texts = ()
    hard_budget: float | None = None

    @field_validator("where", mode="before")
    @classmethod
    def _from_mapping(cls, value: Any) -> Any:
        return [f"{k}={text}" for k, text in value.items()] if isinstance(value, Mapping) else value
