"""What each mistake costs, as a matrix of true class by predicted class."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.spellings import name_key
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.cells.values import find_label
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.io.side_files import amount, amounts, read_side_file, texts
from cwcf_ray.data.schema import Label
from cwcf_ray.settings.problem import ProblemSettings

# A true label, a predicted label and a cost.
_Cell = tuple[str, str, Any]
_TRUE, _PREDICTED = r"(true|truth|actual)", r"pred"


def cost_of_mistakes(settings: ProblemSettings, data: Dataset, notes: list[str]) -> Floats:
    """In the user's own unit."""
    classes = data.schema.classes
    if isinstance(settings.mistakes, str):
        return _matrix(_from_file(settings.mistakes, classes, settings, notes), classes, notes)
    if settings.mistakes is not None:
        return _matrix(_from_mapping(settings.mistakes), classes, notes)
    weights = np.ones(len(classes))
    if isinstance(settings.class_weights, Mapping):
        for label, weight in settings.class_weights.items():
            weights[class_position(label, classes)] = amount(
                weight, f"The weight of class {label!r}"
            )
        if not weights.any():
            raise CwcfError("Every class has a weight of zero.")
    elif settings.class_weights == "balanced":
        totals = np.bincount(data.train.labels, data.train.weights, len(classes))
        # A class that training lacks counts like the rarest one that it has.
        weights = 1 / np.maximum(totals, totals[totals > 0].min())
    return weights[:, None] * (1 - np.eye(len(classes)))


def _from_mapping(costs: Mapping[str, Any]) -> list[_Cell]:
    if not all(isinstance(row, Mapping) for row in costs.values()):
        raise CwcfError("mistakes must map each true label to a mapping of prediction to cost.")
    return [(true, said, cost) for true, row in costs.items() for said, cost in row.items()]


def _from_file(
    path: str, classes: tuple[Label, ...], settings: ProblemSettings, notes: list[str]
) -> list[_Cell]:
    expected = [*map(str, classes), "true", "actual", "predicted", "cost"]
    table = read_side_file(path, expected, settings, header=True)
    names = [n for n in table.names if n not in table.origin.nameless or table.is_filled(n)]
    true, said, cost = (
        next((name for name in names if re.match(word, name_key(name))), None)
        for word in (_TRUE, _PREDICTED, "cost|loss|price")
    )
    if true and said and cost:
        columns = texts(table, true), texts(table, said), amounts(table, cost, settings)
        cells = list(zip(*columns, strict=True))
    else:
        cells = _from_grid(table, names, classes, settings)
    notes += table.origin.notes
    return cells


def _from_grid(
    table: Table, names: list[str], classes: tuple[Label, ...], settings: ProblemSettings
) -> list[_Cell]:
    # "true" in the corner would pass for the class 1.
    spelt = {name_key(str(label)) for label in classes}
    others = [n for n in names if find_label(classes, n) is None or name_key(n) in {"true"} - spelt]
    if len(names) < 3 or (not others and len(names) == len(classes)):
        raise CwcfError(
            f"{table.origin.name} must have the true labels down its first column and the "
            f"predicted labels across its header, as in: actual,{','.join(map(str, classes[:3]))}"
        )
    corner = others[0] if len(others) == 1 else names[0]
    if len(names) - len(others) == len(classes) and len(others) > 1:
        # Every class has its column, so the rest are remarks.
        corner = min(
            others, key=lambda n: sum(find_label(classes, t) is None for t in texts(table, n))
        )
        unused = [name for name in others if name != corner]
        table.origin.note(
            f"The mistakes file's column {listed(unused)} is not used. "
            "If it is a class, spell it as the label does."
        )
        names = [name for name in names if name not in unused]
    turned = re.match(_PREDICTED, name_key(corner))
    if turned and not re.search(_TRUE, name_key(corner)):
        raise CwcfError(
            f"The corner of {table.origin.name} says {corner!r}, which could mean its rows or its "
            "columns. Write 'actual' if the rows are true labels, or else 'predicted/actual'."
        )
    return [
        (name, label, cost) if turned else (label, name, cost)
        for name in names
        if name != corner
        for label, cost in zip(texts(table, corner), amounts(table, name, settings), strict=True)
    ]


def _matrix(cells: list[_Cell], classes: tuple[Label, ...], notes: list[str]) -> Floats:
    matrix = np.full((len(classes), len(classes)), np.nan)
    for true, said, cost in cells:
        at = class_position(true, classes), class_position(said, classes)
        what = f"The cost of predicting {said!r} for a true {true!r}"
        if not np.isnan(matrix[at]):
            raise CwcfError(f"{what} is given twice.")
        matrix[at] = 0 if cost is None and at[0] == at[1] else amount(cost, what)
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    for row, column in np.argwhere(np.isnan(matrix))[:1]:
        raise CwcfError(
            f"The cost of predicting {classes[column]!r} for a true {classes[row]!r} is not given."
        )
    if not np.ptp(matrix, axis=1).any():
        raise CwcfError("The costs of mistakes make no prediction better than another.")
    if odd := [classes[at] for at in np.flatnonzero(matrix.diagonal() > matrix.min(axis=1))]:
        notes.append(
            f"For a true {listed(odd)}, being right costs more than some mistake does. "
            "Check that rows are true classes, and columns answers."
        )
    return matrix


def class_position(
    label: str, classes: tuple[Label, ...], named_by: str = "The costs of mistakes name"
) -> int:
    position = find_label(classes, label)
    if position is None:
        raise CwcfError(f"{named_by} {label!r}, but the classes are {listed(classes, 10)}.")
    return position
