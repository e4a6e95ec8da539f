"""From tables to a dataset: labels, splits, weights, features and what to warn of."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.cells.table import Table, is_position
from cwcf_ray.data.dataset import PART_NAMES, Dataset, Roles, Rows, SplitBy, Subgroups
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.prepare import checks, partition
from cwcf_ray.data.prepare.charges import COST_COLUMN, read_charges
from cwcf_ray.data.prepare.copies import find_copies
from cwcf_ray.data.prepare.features import find_all, missing_codes, read_features
from cwcf_ray.data.prepare.identifiers import IDENTIFIER, find_identifiers
from cwcf_ray.data.prepare.labelled_rows import Given, counted_rows, own_groups, take_rows
from cwcf_ray.data.prepare.labels import LabelReader
from cwcf_ray.data.prepare.new_rows import conform, original_text, with_names
from cwcf_ray.data.prepare.partition import TEST, TRAIN, VALIDATION
from cwcf_ray.data.prepare.related import UNUSED, Related
from cwcf_ray.data.prepare.subgroups import read_subgroups
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.data.sets.named import NAMES, is_named, read_named
from cwcf_ray.settings.problem import TableSettings

_ROLES = ("split", "group", "time", "weight")
# What a split divides, if not rows.
_UNITS = {"group": "groups", "time": "distinct times"}


def load_dataset(
    settings: TableSettings, given: Given, reader: LabelReader, guess_label: bool
) -> Dataset:
    data = _load(settings, given, reader, guess_label)
    # Arrow would otherwise keep the memory that held the file's cells, all through training.
    pa.default_memory_pool().release_unused()
    return data


def _load(settings: TableSettings, given: Given, reader: LabelReader, guess_label: bool) -> Dataset:
    if given.data is None and is_named(settings.data):
        table, settings = read_named(settings)
        return replace(_build(table, settings, given, reader, advise=False), name=settings.data)
    if settings.source:
        raise CwcfError("--source is for a named set. With a file of your own, use --data alone.")
    source = settings.data if given.data is None else given.data
    try:
        table = read_table(source, settings, _expected(settings))
    except CwcfError as error:
        if str(error).startswith("There is no file") and not PurePath(source).suffix:
            raise CwcfError(f"{error} The named sets are {', '.join(NAMES)}.") from None
        raise
    if guess_label and settings.label_name is None and not match_name("label", table.names):
        settings = settings.model_copy(update={"label": reader.guess(table)})
    name = PurePath(source).name.split(".")[0] if isinstance(source, str | PurePath) else ""
    return replace(_build(table, settings, given, reader, advise=True), name=name or "table")


def _expected(settings: TableSettings) -> list[str]:
    names = [settings.label or "label", *(getattr(settings, f"{r}_column") for r in _ROLES)]
    return [name for name in names if name and not is_position(name)]


def _build(
    main: Table, settings: TableSettings, given: Given, reader: LabelReader, advise: bool
) -> Dataset:
    notes: list[str] = []
    tables = _tables(main, settings, given)
    roles, left_out = _find_roles(main, settings, reader if given.labels is None else None)
    meaning, labels, weights, kept, weightless = counted_rows(
        tables, roles, settings, given, reader, notes
    )
    every = take_rows(tables, kept)
    main = every[0]

    stated = np.repeat(list(tables), [len(table) for table in every])
    if "split" in roles:
        stated = partition.read_parts(main, roles["split"])
    groups = own_groups(every, roles.get("group"), settings, given, kept, notes)
    times = None
    if "time" in roles:
        times = np.full(len(labels), np.inf)
        times[: len(main)] = partition.read_times(main, roles["time"], settings.date_format)
    trains = given.logged.trains[kept] if given.logged else np.zeros(len(labels), bool)
    stated, rest = np.where(trains, TRAIN, stated), ~trains
    parts = stated.copy()
    parts[rest] = partition.complete(
        stated[rest],
        labels[rest],
        None if groups is None else groups[rest],
        None if times is None else times[rest],
        settings,
        notes,
    )
    unit_of_split = _UNITS.get(_split_by(stated, groups, times), reader.needed_rows)
    at_random = groups is None and times is None
    drawn = (stated == TRAIN) & ~trains & at_random & (parts != stated).any()
    related = Related(parts, labels, drawn, settings, notes)

    left_out |= dict.fromkeys(given.cost_columns, COST_COLUMN)
    charges = [read_charges(table, given.cost_columns) for table in every if given.cost_columns]
    identifiers = find_identifiers(main, [name for name in main.names if name not in left_out])
    _leave_out(main, [*identifiers], settings, given, left_out, notes)
    if at_random and not settings.independent_rows:
        everywhere, codes = missing_codes(main, settings)
        for name in (name for name, role in identifiers.items() if role == "subject"):
            column = Column(name=name, missing_codes=(*everywhere, *codes.get(name, ())))
            related.add_subjects(pa.concat_arrays([_texts(t, name) for t in every]), column)

    def read() -> tuple[Schema, Floats]:
        train = _split_index(related.parts, labels, settings, unit_of_split)[TRAIN]
        # The policy that wrote a log is scored too, and may know any of its categories.
        train = np.arange(len(main)) if given.logged else train
        columns, values = read_features(main, train, settings, left_out)
        schema = Schema(
            columns=tuple(columns),
            label=roles.get("label", settings.label or "label"),
            cost_columns=given.cost_columns,
            positions=_positions(main, columns, left_out),
            **meaning,
        )
        if len(every) > 1:
            values = np.hstack([values, *(conform(table, schema).T for table in every[1:])])
        return schema, values

    schema, by_column = read()
    if not settings.independent_rows and (first := find_copies(by_column, labels)) is not None:
        before = np.bincount(first, related.parts == TRAIN) > 0
        related.add_copies(first)
        # Categories and ranges are those of the training rows.
        if (before != (np.bincount(first, related.parts == TRAIN) > 0)).any():
            del by_column
            schema, by_column = read()
    is_corrected = UNUSED in related.parts or IDENTIFIER in left_out.values() or weightless
    if groups is None and related.groups is not None:
        groups, is_corrected = related.groups, True
    index = _split_index(related.parts, labels, settings, unit_of_split)
    unit = 1.0 if weights is None else _mean_weight(weights, index)
    empty = given.logged and np.column_stack([given.logged.empty[c.name] for c in schema.columns])
    train, validation, test = (
        Rows(
            _gather(by_column, at),
            labels[at],
            None if weights is None else weights[at] / unit,
            None if groups is None else groups[at],
            empty=None if empty is None else empty[np.flatnonzero(kept)[at]],
            charges=np.concatenate(charges)[at] if charges else None,
        )
        for at in index
    )
    data = Dataset(
        schema,
        train,
        validation,
        test,
        split_by=_split_by(stated, groups, times),
        weight_unit=unit,
        roles=Roles(
            is_weighted=weights is not None,
            weight=roles.get("weight"),
            keep_zero_weights=settings.keep_zero_weights,
            group=roles.get("group"),
            subjects=tuple(related.subjects),
            independent_rows=settings.independent_rows,
            logged=given.logged and given.logged.trained(np.flatnonzero(kept)[index[TEST]]),
        ),
        left_out=left_out,
        subgroups=_subgroups(every, settings, index[TEST], schema),
        train_times=None if times is None else times[index[TRAIN]],
        is_corrected=is_corrected,
    )
    notes = [*(note for table in every for note in table.origin.notes), *notes]
    advice = [*reader.warnings(data), *checks.warnings(data, reader.truth)] if advise else []
    return replace(data, warnings=(*notes, *advice))


def _subgroups(
    tables: list[Table], settings: TableSettings, test: Ints, schema: Schema
) -> tuple[Subgroups, ...]:
    found = []
    for name in dict.fromkeys(find_all(tables[0], settings.subgroup)):
        cells = pa.chunked_array([original_text(table, table.find(name)) for table in tables])
        found.append(read_subgroups(name, cells.take(test).chunks, schema))
    return tuple(found)


def _tables(main: Table, settings: TableSettings, given: Given) -> dict[int, Table]:
    tables = {TRAIN: main}
    for part, path in ((VALIDATION, settings.validation_data), (TEST, settings.test_data)):
        if path is None:
            continue
        if settings.split_column or any(
            v is not None for v in (given.labels, given.weights, given.groups)
        ):
            raise CwcfError(
                "With separate validation or test rows, labels, weights and groups must be "
                "columns of each table, and there can be no split column."
            )
        if path == settings.data:
            raise CwcfError(f"The {PART_NAMES[part]} file is the training file, {path!r}.")
        names = main.names if main.origin.has_header else ()
        table = read_table(path, settings, names, main.origin.code_page)
        tables[part] = with_names(table, [] if main.origin.has_header else [main.names])
    for table in tables.values():
        if not len(table):
            raise CwcfError(f"There are no rows of data in {table.origin.name}.")
    return tables


def _find_roles(
    table: Table, settings: TableSettings, reader: LabelReader | None
) -> tuple[dict[str, str], dict[str, str]]:
    """Each role's name, and what each such column is. With no `reader`, none is the label."""
    roles: dict[str, str] = {}
    taken: dict[str, str] = {}
    if reader:
        if settings.label_name is None and not match_name("label", table.names):
            raise CwcfError(f"Name the column to predict with --label.{table.hint('label')}")
        roles["label"] = reader.find(table, settings.label_name or "label")
        taken = dict.fromkeys(reader.columns(table, roles["label"]), reader.role)
    for role in _ROLES:
        if (name := getattr(settings, f"{role}_column")) is not None:
            roles[role] = found = table.find(name, f"{role} column", by_position=True)
            if found in taken:
                raise CwcfError(
                    f"{found!r} can't be both the {taken[found]} and the {role} column."
                )
            taken[found] = role
    return roles, {name: f"the {role} column" for name, role in taken.items()}


def _leave_out(
    table: Table,
    identifiers: list[str],
    settings: TableSettings,
    given: Given,
    left_out: dict[str, str],
    notes: list[str],
) -> None:
    """Those of which the user said nothing, unless the table has no other column."""
    if given.features is None:
        return
    ignored = find_all(table, settings.ignore)
    named = {*ignored, *given.features, *find_all(table, settings.numeric + settings.categorical)}
    names = [name for name in identifiers if name not in named]
    if names and set(table.names) - {*left_out, *ignored, *names}:
        left_out |= dict.fromkeys(names, IDENTIFIER)
        notes.append(
            f"An identifier is no feature, so left out: {listed(names)}. To keep one, give it a "
            "price, or name it in --numeric or --categorical."
        )


def _texts(table: Table, wanted: str) -> pa.Array:
    """A file of held-out rows need not have a column that is no feature."""
    name = match_name(wanted, table.names)
    return original_text(table, name) if name else pa.nulls(len(table), pa.string())


def _positions(table: Table, columns: list[Column], left_out: dict[str, str]) -> tuple[str, ...]:
    """What a later table without a header may hold."""
    if not table.origin.has_header:
        return tuple(table.names)
    names = {*(c.name for c in columns), *(n for n, why in left_out.items() if why == IDENTIFIER)}
    return tuple(n for n in table.names if n in names) if len(names) > len(columns) else ()


def _split_by(parts: Ints, groups: Ints | None, times: Floats | None) -> SplitBy:
    if parts.any():
        return "given"
    if times is not None:
        return "time"
    return "random" if groups is None else "group"


def _split_index(parts: Ints, labels: Ints, settings: TableSettings, unit: str) -> list[Ints]:
    index: list[Ints] = [np.flatnonzero(parts == part) for part in (TRAIN, VALIDATION, TEST)]
    if not settings.test_share and not len(index[VALIDATION]):
        # An estimator must fit whatever it is given, even one row of each class.
        index[VALIDATION] = index[TRAIN]
    if not len(index[VALIDATION]) or (settings.test_share and not len(index[TEST])):
        raise CwcfError(f"There are too few {unit} to split into training, validation and test.")
    if len(np.unique(labels[index[TRAIN]])) < 2:
        raise CwcfError("The split leaves only one class or label value in the training rows.")
    return index


def _mean_weight(weights: Floats, index: list[Ints]) -> float:
    if not weights[index[TRAIN]].any():
        raise CwcfError("The weights of the training rows are all zero.")
    return float(weights[index[TRAIN]].mean())


def _gather(by_column: Floats, rows: Ints) -> Floats:
    """Rows x columns, turned in blocks that stay in cache."""
    values = np.empty((len(rows), len(by_column)), np.float32)
    step = 1 + 200_000 // len(by_column)
    for start in range(0, len(rows), step):
        values[start : start + step] = by_column.take(rows[start : start + step], axis=1).T
    return values
