"""What an evaluation can be told, besides its policies, rows and labels."""

from collections.abc import Mapping
from typing import Any

from pydantic import field_validator

from cwcf_ray.settings.problem import FileSettings, Text, Texts


class EvaluateSettings(FileSettings):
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
