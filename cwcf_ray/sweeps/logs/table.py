"""A log's labelled cases, after any first table's rows, as one table to train on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.conversion import convert_column
from cwcf_ray.data.cells.spellings import is_missing, match_name, split_names
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.log.reading import Log
from cwcf_ray.data.prepare.charges import read_charges
from cwcf_ray.data.prepare.labels import is_labelled
from cwcf_ray.data.prepare.logged import Logged, trained_on
from cwcf_ray.data.prepare.new_rows import conform, original_text, read_weights
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.problem.loading import named_features
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.problem import SourceSettings
from cwcf_ray.sweeps.logs.stale import find_stale

# How a column's cells are read. Callers go on sending what the running policy takes.
_RULES = {
    *("decimal", "groups_thousands", "unit", "stray_text", "quantity"),
    *("date_format", "last_year", "clock"),
}


class LogTable:
    """Values are read as the running policy reads them, so that both sources agree."""

    def __init__(
        self, running: Policy, log: Log, cases: Table, label: str, settings: SourceSettings
    ) -> None:
        """`cases` has the `log`'s rows with their labels."""
        self._spec, self._settings, self._label = running.agent.spec, settings, label
        self._first = self._read_first(cases)
        tables, schema = [*filter(None, [self._first]), cases], self._spec.schema
        values = np.vstack([conform(table, schema) for table in tables])
        # The running policy is scored on the test rows too.
        seen = trained_on(running.facts.roles, log)
        trains = np.append(np.ones(len(values) - len(cases), bool), seen)
        if count := int(seen.sum()):
            cases.origin.note(
                f"The running policy was trained on {counted(count, 'case')} of this log, so "
                "those neither validate nor test. "
                "For surer figures, log more cases."
            )
        empty = self._empty(values, log)
        roles = {name: self._role(name, cases) for name in self._role_names(cases)}
        for name in schema.cost_columns:
            charges = np.concatenate([read_charges(table, [name])[:, 0] for table in tables])
            roles[name] = pa.array(charges, from_pandas=True)
        stale, self.useless = np.zeros_like(empty), list[str]()
        if not settings.keep_old_values:
            stale, self.useless, notes = find_stale(self._spec, values, empty, roles[label], log)
            cases.origin.notes += notes
        owners = self._spec.prices.feature_of_column
        cells = {
            column.name: self._cells(column, tables, values[:, at], stale[:, owners[at]])
            for at, column in enumerate(schema.columns)
        }
        for note in self._first.origin.notes if self._first else ():
            cases.origin.note(note)
        # Its cells are plain now, whatever the files' own layout was.
        origin = replace(cases.origin, decimal=None)
        self.table = Table(origin, pa.table(cells | roles), np.arange(1, len(values) + 1))
        empty &= ~stale
        by_column = {c.name: empty[:, at] for c, at in zip(schema.columns, owners, strict=True)}
        self.logged = Logged(by_column, trains, log.cases)
        self._dropped = [name for table in tables for name in table.names]

    @property
    def reading(self) -> dict[str, Any]:
        """The settings that read `table`."""
        settings, columns, names = self._settings, self._spec.schema.columns, self.table.names
        stated = {match_name(n, names) for n in split_names(settings.numeric, names)}
        stated |= {match_name(n, names) for n in split_names(settings.categorical, names)}
        kinds = {
            kind: (*own, *(c.name for c in columns if c.kind == kind and c.name not in stated))
            for kind, own in (("numeric", settings.numeric), ("categorical", settings.categorical))
        }
        # The first sweep's options may name columns that are not taken along, such as its ids.
        dropped = [name for name in self._dropped if name not in names]
        ignore = [
            n for n in split_names(settings.ignore, self._dropped) if not match_name(n, dropped)
        ]
        real = [text for c in columns for text in c.categories if is_missing(text)]
        return kinds | {
            "label": self._label,
            "ignore": (*ignore, *names[len(columns) :]),
            "not_missing": (*settings.not_missing, *real),
            "blank_is_result": (),
            "decimal": None,
        }

    def with_rules(self, data: Dataset) -> Dataset:
        before = {column.name: column for column in self._spec.schema.columns}

        def ruled(column: Column) -> Column:
            old = before[column.name]
            codes = tuple(dict.fromkeys((*old.missing_codes, *column.missing_codes)))
            rules = old.model_dump(include=_RULES) if old.kind == column.kind else {}
            return column.model_copy(update=rules | {"missing_codes": codes})

        columns = tuple(map(ruled, data.schema.columns))
        return replace(data, schema=data.schema.model_copy(update={"columns": columns}))

    def _read_first(self, cases: Table) -> Table | None:
        """Only its labelled rows, with the label under the name that the cases have for it."""
        if (path := self._settings.first_table) is None:
            return None
        schema, reader = self._spec.schema, self._spec.task.label_reader()
        table = read_table(path, self._settings, [column.name for column in schema.columns])
        own = match_name(schema.label, table.names) or table.find(self._label, "label column")
        table = table.take(np.flatnonzero(is_labelled(reader.read_new(table, own, schema))))
        others = table.cells.drop_columns([n for n in table.names if match_name(n, [self._label])])
        return replace(table, cells=others.append_column(self._label, table.cells[own]))

    def _empty(self, values: Floats, log: Log) -> Bools:
        """Rows x features: the blanks that are no unordered values."""
        spec, settings = self._spec, self._settings
        results, unavailable = (
            named_features(spec.schema, spec.prices, names, flag)
            for names, flag in (
                (settings.blank_is_result, "--blank-is-result"),
                (settings.unavailable, "--unavailable"),
            )
        )
        told = results | unavailable | spec.of_features("blank_is_result")
        first = spec.blank(values[: len(values) - len(log)], told)
        blank = spec.blank(values[len(first) :], np.ones_like(told))
        answered = log.bought | log.known | ((log.failed | log.unavailable) & unavailable)
        return np.vstack([first, blank & answered])

    def _cells(self, column: Column, tables: list[Table], codes: Floats, stale: Bools) -> pa.Array:
        """`codes` are the column's values as the running policy has them."""
        named = [(table, table.find(column.name)) for table in tables]
        blank = np.isnan(codes) | stale
        if column.kind == "numeric":
            numbers = np.concatenate([convert_column(*each, column) for each in named])
            return pa.array(numbers + column.offset, mask=blank)
        texts = np.concatenate([original_text(*each).to_numpy(False) for each in named])
        seen = ~blank & (codes != UNSEEN)
        texts[seen] = np.array(column.categories, object)[codes[seen].astype(int)]
        return pa.array(texts, pa.string(), mask=blank)

    def _classes(self, table: Table) -> pa.Array:
        """As the running policy spells them: its True may be a 1 or a "yes" in the labels' file."""
        schema = self._spec.schema
        try:
            labels = self._spec.task.label_reader().read_new(table, self._label, schema)
        except CwcfError:
            # There is a new class.
            return original_text(table, self._label)
        return pa.array(np.array([*map(str, schema.classes)])[labels], mask=~is_labelled(labels))

    def _role_names(self, cases: Table) -> Iterator[str]:
        settings, features = self._settings, [c.name for c in self._spec.schema.columns]
        columns = [getattr(settings, f"{role}_column") for role in ("split", "group", "time")]
        wanted = [self._label, settings.weight_column, *columns]
        wanted += split_names(settings.subgroup, cases.names)
        return (n for n in map(cases.find, filter(None, wanted)) if n not in features)

    def _role(self, name: str, cases: Table) -> pa.Array:
        """A column that is no feature."""
        first, settings, number = self._first, self._settings, self._spec.schema.number
        tables = [*filter(None, [first]), cases]
        if match_name(settings.weight_column or "", [name]):
            return pa.array(np.concatenate([read_weights(table, name) for table in tables]))
        if name == self._label and number:
            return pa.array(np.concatenate([convert_column(t, name, number) for t in tables]))
        if name == self._label:
            return pa.concat_arrays([self._classes(table) for table in tables])
        cells = cases.cells[name].combine_chunks()
        if first is None:
            return cells
        if any(match_name(n or "", [name]) for n in (settings.split_column, settings.time_column)):
            # The first table's rows train, whatever stands here.
            return pa.concat_arrays([pa.repeat(cells[0], len(first)), cells])
        own = match_name(name, first.names)
        before = original_text(first, own) if own else pa.nulls(len(first), pa.string())
        return pa.concat_arrays([before, original_text(cases, name)])
