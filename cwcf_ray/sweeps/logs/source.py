"""A sweep's rows: a table as it is, or a table or a log with labels that came later."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, Generic, TypeVar

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.log.reading import is_log, read_log
from cwcf_ray.data.prepare.late_labels import Joined, LateLabels
from cwcf_ray.data.prepare.logged import with_labels
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.support import Region
from cwcf_ray.serving.log.running import running_policy
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.problem import ProblemSettings, SourceSettings
from cwcf_ray.sweeps.logs.posing import posed_like
from cwcf_ray.sweeps.logs.table import LogTable

Settings = TypeVar("Settings", bound=SourceSettings)


@dataclass(frozen=True)
class Source(Generic[Settings]):
    # The user's, with whatever the running policy adds.
    settings: Settings
    # Of reading the table that was put together here. They are not stored.
    changes: dict[str, Any]
    # For `load_problem`.
    given: dict[str, Any]
    running: Policy | None = None
    # The running policy's features that no longer tell anything.
    useless: Collection[str] = ()

    @property
    def posed(self) -> ProblemSettings:
        values = {name: getattr(self.settings, name) for name in ProblemSettings.model_fields}
        stated = self.settings.model_fields_set & values.keys()
        return ProblemSettings.model_construct(stated, **values | self.changes)

    def load(self, **more: Any) -> Problem:
        problem = load_problem(self.posed, **self.given, **more)
        if not self.useless:
            return problem
        # Such a feature stays on sale, so that exploring shows when it works again.
        count = len(problem.data.train)
        barred = {"unexplored": (Region(conditions=(), rows=count, recorded=count),)}
        features = [
            feature.model_copy(update=barred) if feature.name in self.useless else feature
            for feature in problem.spec.prices.features
        ]
        prices = PriceList(features, problem.spec.prices.forecasts)
        return replace(problem, spec=replace(problem.spec, prices=prices))


def find_source(
    settings: Settings, data: Any = None, labels: Any = None, recipe: Any = None
) -> Source[Settings]:
    """`data` and `labels` are in memory, in place of those that the settings name."""
    late = settings.labels if labels is None else labels
    if settings.loss_columns and (late is not None or (data is None and is_log(settings.data))):
        raise CwcfError("--loss-columns needs a table that holds them, not a log or labels apart.")
    if data is None and is_log(settings.data):
        if late is None:
            raise CwcfError("A log has no labels. Give them with --labels FILE --id COLUMN.")
        return _from_log(settings, late, recipe)
    if settings.first_table or settings.keep_old_values:
        raise CwcfError("--first-table and --keep-old-values go with a log's folder as --data.")
    if settings.id and late is None:
        raise CwcfError("--id goes with --labels, the file that has each id's label.")
    if settings.id is None and settings.labels is None:
        return Source(settings, {}, {"data": data, "labels": labels})
    return _from_table(settings, settings.data if data is None else data, late)


def _from_table(settings: Settings, data: Any, labels: Any) -> Source[Settings]:
    weight = settings.weight_column
    late = LateLabels.read(
        labels, settings, settings.id, settings.label, weight=weight, words=settings.not_missing
    )
    cases = read_table(data, settings, [late.id])
    id = cases.find(late.id, "id column")
    table = _labelled(late.join(cases, cases.column(id), weight))
    others = [name for name in table.names if name not in (*cases.names, late.label)]
    changes = {"label": late.label, "ignore": (*settings.ignore, id, *others)}
    return Source(settings, changes, {"data": table, "adjust": lambda own: _named(own, data)})


def _from_log(settings: Settings, labels: Any, recipe: Any) -> Source[Settings]:
    if settings.validation_data or settings.test_data:
        raise CwcfError(
            "A log's own cases validate and test. To train on other rows too, give --first-table."
        )
    log = read_log(settings.data)
    running = running_policy(log, recipe)
    log, spec, roles = log.for_features(running.columns), running.agent.spec, running.facts.roles
    weight = settings.weight_column or (roles.weight if roles else None)
    late = LateLabels.read(
        labels,
        settings,
        settings.id,
        settings.label,
        usual_label=spec.schema.label,
        weight=weight,
        words=[*settings.not_missing, *map(str, spec.schema.classes)],
        has_layout=True,
    )
    changes, notes = posed_like(running, settings, late.table.names)
    settings = settings.model_copy(update=changes)
    joined = with_labels(log, late, settings.weight_column)
    joined.table.origin.notes += notes
    cases = _labelled(joined)
    made = LogTable(running, log.take(joined.labelled), cases, late.label, settings)
    given = {
        "data": made.table,
        "logged": made.logged,
        "adjust": lambda own: _named(made.with_rules(own), settings.data),
    }
    return Source(settings, made.reading, given, running, made.useless)


def _labelled(joined: Joined) -> Table:
    table, labelled = joined
    awaited, cases = int((~labelled).sum()), counted(len(labelled), "case")
    if awaited:
        table.origin.note(
            f"Labels are still awaited for {awaited:,} of {cases}, which are left out. "
            "Once they come, run again with another --out."
        )
    return table.take(labelled.nonzero()[0])


def _named(data: Dataset, source: Any) -> Dataset:
    if not isinstance(source, str | os.PathLike):
        return data
    return replace(data, name=PurePath(source).name.split(".")[0] or data.name)
