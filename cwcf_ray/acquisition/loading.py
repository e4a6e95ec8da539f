"""From settings to a checked problem."""

from pathlib import Path
from typing import Any

import numpy as np

from cwcf_ray.acquisition.problem import Problem
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.data.synthetic import cube, cube_with_context
from cwcf_ray.errors import CwcfError
from cwcf_ray.settings.problem import ProblemSettings


def load_problem(settings: ProblemSettings, *, data: Any = None) -> Problem:
    import pyarrow.csv
    import pyarrow.parquet

    if settings.data in ("cube", "cube-context"):
        return Problem.plain(cube() if settings.data == "cube" else cube_with_context())
    label = settings.label or "label"
    if settings.data == "digits":
        from sklearn.datasets import load_digits

        x, y = load_digits(return_X_y=True)
        cells = {f"x{i}": x[:, i] for i in range(64)} | {label: y}
    else:
        if not Path(settings.data).exists():
            raise CwcfError(f"There is no file {settings.data!r}.")
        read = (
            pyarrow.parquet.read_table
            if settings.data.endswith(".parquet")
            else pyarrow.csv.read_csv
        )
        table = read(settings.data)
        cells = {name: table[name].to_numpy() for name in table.column_names}
    classes, labels = np.unique(cells.pop(label), return_inverse=True)
    names = ["train", "validation", "test"]
    if settings.split_column:
        split = cells.pop(settings.split_column)
    else:
        split = np.random.default_rng(0).choice(names, len(labels), p=[0.6, 0.2, 0.2])
    rows = Rows(np.column_stack(list(cells.values())).astype(np.float32), labels)
    schema = Schema(columns=[Column(name=n) for n in cells], classes=classes.tolist(), label=label)
    parts = [rows.take(np.flatnonzero(split == name)) for name in names]
    return Problem.plain(Dataset(schema, *parts, Path(settings.data).stem))
