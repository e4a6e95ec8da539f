"""Data sets that have a name in place of a file."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.dataset import PART_NAMES
from cwcf_ray.data.sets import papers, synthetic
from cwcf_ray.settings.problem import TableSettings

_BUNDLED = ("digits", "wine", "breast-cancer")
_SYNTHETIC = {"cube": synthetic.cube, "cube-context": synthetic.cube_with_context}
_SPLITS = (
    "group_column",
    "time_column",
    "validation_data",
    "test_data",
    "validation_share",
    "test_share",
)
NAMES = (*_BUNDLED, *_SYNTHETIC, *papers.SETS)


def is_named(data: str) -> bool:
    """A file of the same name comes first."""
    return _key(data) in NAMES and not Path(data).is_file()


def read_named(settings: TableSettings) -> tuple[Table, TableSettings]:
    """The set as a table, and the settings with its own split, unless the user chose another."""
    name = _key(settings.data)
    if name in papers.SETS:
        columns = papers.read_set(name, settings.source, settings.split_seed)
    elif settings.source:
        raise CwcfError(f"{name} is built in, so it takes no --source.")
    else:
        columns = _bundled(name) if name in _BUNDLED else _SYNTHETIC[name]()
    changes = {"data": name}
    if "split" in columns:
        if settings.model_dump(include=set(_SPLITS), exclude_defaults=True):
            del columns["split"]
        else:
            columns["split"] = pa.array(PART_NAMES).take(columns["split"])
            changes["split_column"] = settings.split_column or "split"
    cells = pa.table(columns)
    table = Table(Origin(repr(name)), cells, np.arange(1, len(cells) + 1))
    return table, settings.model_copy(update=changes)


def _key(data: str) -> str:
    return data.lower().replace("_", "-")


def _bundled(name: str) -> papers.Columns:
    from sklearn import datasets

    bunch = getattr(datasets, "load_" + name.replace("-", "_"))()
    names = [str(feature).replace(" ", "_") for feature in bunch.feature_names]
    labels = bunch.target_names[bunch.target]
    return {**dict(zip(names, bunch.data.T, strict=True)), "label": labels}
