"""A price list from a file, a table or a mapping."""

import fnmatch
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, read_as, suggestion
from cwcf_ray.data.cells.spellings import as_text, is_missing, match_name, name_key, respellings
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.io.header import TOTAL
from cwcf_ray.data.io.side_files import amount, amounts, read_side_file, read_side_rows, texts
from cwcf_ray.data.prepare.features import DATE, IGNORED
from cwcf_ray.data.prepare.identifiers import IDENTIFIER
from cwcf_ray.problem.cost_columns import find_cost_columns, with_cost_columns
from cwcf_ray.problem.prerequisite_names import with_prerequisites
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.settings.price_rows import INDEX, PriceRows
from cwcf_ray.settings.problem import ProblemSettings

_FIELDS = (
    *("feature", "cost", "group", "discounted_cost"),
    *("columns", "latency", "requires", "cost_column"),
)
_SYNONYMS = {
    "name": "feature",
    "test": "feature",
    "price": "cost",
    "discounted_price": "discounted_cost",
    **dict.fromkeys(("require", "prerequisite", "prerequisites", "depends_on"), "requires"),
    **dict.fromkeys(("cost_col", "cost_columns", "price_column", "charge_column"), "cost_column"),
}
# To pass over a column that starts like this would change the prices.
_NEAR_MISSES = {
    "disc": "Did you mean 'discounted_cost'?",
    "gro": "Did you mean 'group'?",
    "bundle": "A bundle is one row, which lists what it reveals under 'columns'.",
}
_WILDCARD = "*"
_IN_MEMORY = "the price table"
_LATENCY = re.compile(r"latency(_in)?(_(ms|s|secs?|seconds|mins?|minutes|h|hrs?|hours|days))?")


class UnpricedSubgroups(Exception):
    """Its arguments are columns that are there to report on, and must not be features."""


class PricedIdentifiers(Exception):
    """Its arguments are identifiers that the prices name, and so must be features."""


@dataclass(frozen=True)
class _Entry:
    name: str
    cost: float
    group: str | None
    discounted_cost: float | None
    # Names or patterns. Without any, the feature is the column of its own name.
    columns: tuple[str, ...]
    latency: float | None = None
    # As they were written.
    requires: tuple[str, ...] = ()
    cost_column: str | None = None

    @property
    def is_free(self) -> bool:
        return not (self.cost or self.cost_column) and all(map(is_missing, self.requires))


def read_prices(
    costs: str | PriceRows | Mapping[str, Any],
    data: Dataset,
    settings: ProblemSettings,
    notes: list[str],
    earlier: PriceList | None = None,
) -> PriceList:
    """A feature of the `earlier` prices that has none now is gone."""
    if isinstance(costs, str | list):
        entries = _from_table(costs, data, settings, notes)
    else:
        entries = [
            _entry(name, price if isinstance(price, Mapping) else {"cost": price})
            for name, price in costs.items()
        ]
    if others := respellings(Counter(entry.group for entry in entries if entry.group)):
        entries = [replace(e, group=others.get(e.group or "", e.group)) for e in entries]
        notes.append(f"The group {read_as(others)}. If they differ, rename one.")
    found = find_cost_columns({e.name: e.cost_column for e in entries if e.cost_column}, data)
    entries = [replace(entry, cost_column=found.get(entry.name)) for entry in entries]
    features = _features(entries, data, earlier.features if earlier else ())
    if gone := [feature.name for feature in features if feature.gone]:
        which = "it is" if len(gone) == 1 else "they are"
        notes.append(
            f"There is no new price for {listed(gone)}, so {which} never bought. "
            "To keep a feature, list it."
        )
    features = with_prerequisites(features, data, {e.name: e.is_free for e in entries}, notes)
    features = with_cost_columns(features, data, notes)
    members = Counter(feature.group for feature in features)
    discounted = {f.group for f in features if f.discounted_cost not in (None, f.cost)}
    if idle := sorted(g for g in members if g and (members[g] == 1 or g not in discounted)):
        notes.append(
            f"No discount can apply in group {listed(idle)}: a group needs two features, "
            "and a discounted_cost below the cost."
        )
    spellings = Counter(name_key(group).rstrip(".") for group in members if group)
    if alike := sorted(g for g in members if g and spellings[name_key(g).rstrip(".")] > 1):
        notes.append(
            f"The groups {listed(alike)} are nearly identical, yet share no discount. "
            "If they are one, spell them alike."
        )
    return PriceList(sorted(features, key=lambda feature: feature.columns))


def _from_table(
    source: str | PriceRows, data: Dataset, settings: ProblemSettings, notes: list[str]
) -> list[_Entry]:
    # A feature called "total" must not be taken for a row of totals.
    totals = [c.name for c in data.schema.columns if TOTAL.fullmatch(name_key(c.name))]
    named = {*(column.name for column in data.schema.columns), *data.left_out}
    expected = ["feature", "cost", "price", *totals]
    if isinstance(source, str):
        table = read_side_file(source, expected, settings, words=named)
    else:
        table = read_side_rows(_with_index_read(source), Origin(_IN_MEMORY), expected)
    found, timed = _find_fields(table)
    columns = {
        field: amounts(table, name, settings) if field.endswith("cost") else texts(table, name)
        for field, name in found.items()
    }
    if timed and (numbers := _latencies(table, timed, settings)):
        columns["latency"] = numbers
    notes += table.origin.notes
    entries = []
    for at, row in enumerate(table.rows):
        fields: dict[str, Any] = {field: cells[at] for field, cells in columns.items()}
        # A program may have written the names 1 and 2 as 1.0 and 2.0.
        fields = {
            key: as_text(cell) if isinstance(cell, str) and cell not in named else cell
            for key, cell in fields.items()
        }
        name = fields.pop("feature")
        if not name:
            raise CwcfError(f"Row {row} of {table.origin.name} names no feature.")
        entries.append(_entry(name, fields))
    return entries


def _with_index_read(rows: PriceRows) -> PriceRows:
    """An index names the features unless a column does. Otherwise only a named one counts."""
    names = {key: key.removeprefix(INDEX) for row in rows for key in row}
    levels = [key for key in names if key.startswith(INDEX)]
    fields = {_SYNONYMS.get(key, key) for key in map(_heading, names.values())}
    # pandas numbers columns that have no names, and those are read by their places.
    is_numbered = all(key.isdecimal() for key in names.keys() - levels)
    if levels and is_numbered:
        names = {key: str(at) for at, key in enumerate(names)}
    elif levels and "feature" not in fields:
        names[levels[0]] = "feature"
    # After set_index(..., drop=False), the column comes later and says the same.
    return [{names[key]: cell for key, cell in row.items() if names[key]} for row in rows]


def _heading(name: str) -> str:
    return re.sub(r"[\s-]+", "_", re.sub(r"\s*[(\[].*", "", name_key(name)))


def _latencies(table: Table, names: list[str], settings: ProblemSettings) -> list[float | None]:
    """A column that can't be read matters only under a limit."""
    try:
        if len(names) > 1:
            raise CwcfError(f"Only one column of {table.origin.name} may hold the latency.")
        numbers = amounts(table, names[0], settings)
        return [n and amount(n, f"A latency in {table.origin.name}") for n in numbers]
    except CwcfError as error:
        if settings.max_latency is not None:
            raise
        table.origin.note(f"The price file's column {listed(names)} is not used. {error}")
        return []


def _find_fields(table: Table) -> tuple[dict[str, str], list[str]]:
    """The table's column for each other field that it has, and those that may be the latency."""
    filled = [name for name in table.names if table.is_filled(name)]
    if not table.origin.has_header and len(filled) in (2, 4):
        return dict(zip(_FIELDS, filled, strict=False)), []
    keys = {name: _heading(name) for name in table.names}
    timed = [name for name, key in keys.items() if _LATENCY.fullmatch(key)]
    source = table.origin.name
    subject = source.capitalize() if source == _IN_MEMORY else f"The price file {source}"
    found: dict[str, str] = {}
    for name, key in keys.items():
        field = key if _SYNONYMS.get(key) in keys.values() else _SYNONYMS.get(key, key)
        if field in found:
            raise CwcfError(f"{subject} has both {found[field]!r} and {name!r}.")
        if field in _FIELDS and name not in timed:
            found[field] = name
    if "feature" not in found or "cost" not in found:
        raise CwcfError(
            f"{subject} needs the columns 'feature' and 'cost', but has {listed(table.names, 8)}."
        )
    unused = [name for name in filled if name not in (*found.values(), *timed)]
    for name in unused:
        for start, advice in _NEAR_MISSES.items():
            if keys[name].startswith(start):
                raise CwcfError(f"{subject} has an unknown column {name!r}. {advice}")
    if unused:
        table.origin.note(
            f"The price file's column {listed(unused)} is not used. If it should be, give it "
            f"one of the headings {', '.join(_FIELDS[2:])}."
        )
    return found, timed


def _entry(name: str, fields: Mapping[str, Any]) -> _Entry:
    for key in fields.keys() - _FIELDS[1:]:
        raise CwcfError(
            f"The price of {name!r} has an unknown key {key!r}.{suggestion(key, list(_FIELDS))}"
        )
    cost = amount(fields.get("cost"), f"The price of {name!r}")
    group = None if is_missing(str(fields.get("group"))) else str(fields["group"]).strip()
    discounted = fields.get("discounted_cost")
    if discounted is not None:
        discounted = amount(discounted, f"The discounted price of {name!r}")
        if discounted > cost:
            raise CwcfError(
                f"The discounted price of {name!r}, {discounted:g}, is above its {cost:g}."
            )
        if group is None and discounted != cost:
            raise CwcfError(f"{name!r} has a discounted price but no group to earn it in.")
    columns = fields.get("columns") or ()
    if not isinstance(columns, list | tuple):
        columns = () if is_missing(str(columns)) else (columns,)
    requires = _names(fields.get("requires"))
    latency = fields.get("latency")
    latency = None if latency is None else amount(latency, f"The latency of {name!r}")
    discounted = discounted if group else None
    if len(charged := _names(fields.get("cost_column"))) > 1:
        raise CwcfError(f"{name!r} can have only one cost_column. Add them up in the table.")
    columns = tuple(map(str, columns))
    return _Entry(name, cost, group, discounted, columns, latency, requires, *charged)


def _names(cell: Any) -> tuple[str, ...]:
    several = cell if isinstance(cell, list | tuple | set) else [cell]
    return tuple(str(name) for name in several if name is not None)


def _features(entries: list[_Entry], data: Dataset, earlier: tuple[Feature, ...]) -> list[Feature]:
    position = {column.name: at for at, column in enumerate(data.schema.columns)}
    known = [*position, *data.left_out]
    owner: dict[str, str] = {}
    features: dict[str, Feature] = {}

    def add(entry: _Entry, columns: list[str]) -> None:
        if entry.name in features:
            raise CwcfError(f"{entry.name!r} is priced twice.")
        for column in columns:
            if owner.setdefault(column, entry.name) != entry.name:
                raise CwcfError(
                    f"Column {column!r} is priced twice, by {owner[column]!r} and {entry.name!r}."
                )
        positions = tuple(sorted({position[column] for column in columns}))
        features[entry.name] = Feature.model_validate(asdict(entry) | {"columns": positions})

    rest = [entry for entry in entries if entry.name == _WILDCARD]
    named = [(e, _columns(e, known, position)) for e in entries if e.name != _WILDCARD]
    if priced := [n for _, names in named for n in names if data.left_out.get(n) == IDENTIFIER]:
        raise PricedIdentifiers(*priced)
    for entry, names in named:
        if columns := [name for name in names if _is_feature(name, data, entry)]:
            add(entry if entry.columns else replace(entry, name=columns[0]), columns)
    for feature in () if rest else earlier:
        names = [name for name, at in position.items() if at in feature.columns]
        if names and not owner.keys() & names:
            owner |= dict.fromkeys(names, feature.name)
            # Without its prerequisites, a step at a price of 0 would be known from the start.
            requires = () if feature.cost else feature.requires
            features[feature.name] = feature.model_copy(
                update={"gone": True, "group": None, "requires": requires}
            )
    unpriced = [name for name in position if name not in owner]
    if unpriced and not rest:
        if {subgroups.column for subgroups in data.subgroups}.issuperset(unpriced):
            raise UnpricedSubgroups(*unpriced)
        raise CwcfError(
            f"There is no price for {listed(unpriced, 8)}. Add one (0 for what is known from the "
            f"start; the feature {_WILDCARD!r} prices all the rest), or pass --ignore."
        )
    for entry in rest:
        for name in unpriced:
            add(replace(entry, name=name), [name])
    return list(features.values())


def _columns(entry: _Entry, known: list[str], features: Mapping[str, int]) -> list[str]:
    names = [name for text in entry.columns for name in _expand(text, known, features, entry.name)]
    return names or [_find(entry.name, known, "The price list")]


def _expand(text: str, known: list[str], features: Mapping[str, int], bundle: str) -> list[str]:
    """The columns that a bundle's cell lists: names or patterns, with separators between."""
    if name := match_name(text, known):
        return [name]
    for separator in ";|,+ ":
        if separator in text.strip() and (separator != " " or match_name(text.split()[0], known)):
            parts = filter(None, map(str.strip, text.split(separator)))
            return [name for part in parts for name in _expand(part, known, features, bundle)]
    matched = [name for name in features if fnmatch.fnmatchcase(name, text)]
    return matched or [_find(text, known, f"The bundle {bundle!r}")]


def _find(wanted: str, known: list[str], where: str) -> str:
    if name := match_name(wanted, known):
        return name
    hint = suggestion(wanted, known)
    if not wanted.isascii():
        hint += " If a name looks garbled, its encoding was guessed wrongly: save it as UTF-8."
    raise CwcfError(f"{where} names {wanted!r}, which is not a column of the data.{hint}")


def _is_feature(name: str, data: Dataset, entry: _Entry) -> bool:
    """An ignored column may keep its price, so that one price file serves every run."""
    reason = data.left_out.get(name)
    if reason in (None, IGNORED) or (entry.cost == 0 and not entry.columns):
        return reason is None
    advice = " Pass --numeric with its name to make it one." if reason == DATE else ""
    raise CwcfError(f"{name!r} has a price, but it is {reason}, not a feature.{advice}")
