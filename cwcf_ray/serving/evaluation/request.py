"""From what the user gave, to the rows that are scored and their evaluations."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cwcf_ray.agents.rollout import play
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.spellings import split_names, split_pairs
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import Roles
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.log.reading import Log, is_log, read_log
from cwcf_ray.data.prepare.late_labels import LateLabels
from cwcf_ray.data.prepare.logged import ABOUT, trained_on, with_labels
from cwcf_ray.data.prepare.new_rows import column_names, conform
from cwcf_ray.data.prepare.selective_labels import check_labels_are_even
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.comparison import Comparison, check_comparable, compare
from cwcf_ray.serving.evaluation.logged import evaluate_log
from cwcf_ray.serving.evaluation.result import Evaluation
from cwcf_ray.serving.evaluation.roles import in_file, lost_roles
from cwcf_ray.serving.evaluation.rows import LabelledFile
from cwcf_ray.serving.evaluation.scoring import evaluate
from cwcf_ray.serving.files.batches import Spread
from cwcf_ray.serving.files.term_columns import TermColumns
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.evaluate import EvaluateSettings

# The column that a log's table gets, if its cases came with weights.
_LOGGED_WEIGHT = "logged weight"


class Against(NamedTuple):
    policy: Policy
    evaluation: Evaluation
    comparison: Comparison


class Findings(NamedTuple):
    evaluation: Evaluation
    # With late labels: how many cases have none yet.
    awaited: int | None
    # A log's labelled cases that were left out, as a policy was trained on them.
    trained_on: int
    against: Against | None
    warnings: list[str]
    log: Log | None


@dataclass(frozen=True)
class Request:
    policy: Policy
    # A log's folder, a file, or a table in memory. Likewise any late labels.
    rows: Any
    labels: Any
    settings: EvaluateSettings
    # How training weighed and grouped its rows.
    trained: Roles
    against: Policy | None = None
    spread: Spread | None = None

    def run(self) -> Findings:
        policies = [self.policy, *filter(None, [self.against])]
        limited = [(policy, self._limits(policy)) for policy in policies]
        if self.against:
            check_comparable(self.policy.agent.spec, self.against.agent.spec)
        log = self._log(policies)
        if log is None:
            file, seen = self._file() if self.labels is None else self._joined_table(), 0
            own, *other = (self._on_file(policy, file, limits) for policy, limits in limited)
        else:
            file, unseen = self._joined_log(log, policies)
            (own, *other), seen = evaluate_log(limited, file, unseen), len(log) - len(unseen)
        warnings = [*own.warnings, *self._warnings(own), *lost_roles(self.trained, file.roles)]
        against = None
        if self.against:
            against = Against(self.against, other[0], compare(own, other[0]))
            warnings += against.comparison.warnings
        awaited = None if self.labels is None else own.unlabelled
        return Findings(own, awaited, seen, against, warnings, log)

    def _limits(self, policy: Policy) -> Limits:
        """A feature that only the first policy has need not be withheld from the other."""
        names = self.settings.unavailable
        if policy is not self.policy:
            names = tuple(n for n in names if n in policy.prices or n not in self.policy.prices)
        return Limits.of(policy, names, self.settings.hard_budget)

    def _log(self, policies: Sequence[Policy]) -> Log | None:
        if self.labels is None and self.settings.id:
            raise CwcfError("--id goes with --labels, the file that has each id's label.")
        if self.labels is not None and self.policy.agent.spec.schema.losses:
            raise CwcfError("This policy is scored on a table with its loss columns, not --labels.")
        if self.labels is not None and self.spread:
            raise CwcfError("Late labels are joined on one machine, so leave out --address.")
        if not is_log(self.rows):
            return None
        if self.settings.blank_is_result:
            raise CwcfError("A log says which blanks are results, so leave out --blank-is-result.")
        if self.settings.names_terms:
            raise CwcfError(
                "A log has each case's own weight, prices and hard budget, so name no such columns."
            )
        log = read_log(self.rows)
        for policy in policies:
            log.for_features(policy.columns)
        return log

    def _on_file(self, policy: Policy, file: LabelledFile, limits: Limits) -> Evaluation:
        try:
            return evaluate(policy, file, limits)
        except CwcfError as error:
            if policy is self.policy:
                raise
            raise CwcfError(f"For the policy to compare with, {policy.source}: {error}") from None

    def _file(self) -> LabelledFile:
        schema = self.policy.agent.spec.schema
        source = os.fspath(self.rows) if isinstance(self.rows, os.PathLike) else self.rows
        names = column_names(source, self.settings, schema)
        label = self.settings.loss_columns or self.settings.label or schema.label
        return self._described(source, label, names)

    def _late_labels(self, *, has_layout: bool) -> LateLabels:
        spec, settings = self.policy.agent.spec, self.settings
        late = LateLabels.read(
            self.labels,
            settings,
            settings.id,
            settings.label,
            usual_label=spec.schema.label,
            weight=settings.weight_column or self.trained.weight,
            words=[*map(str, spec.schema.classes)],
            has_layout=has_layout,
        )
        # A bad label is then named by its own file and row.
        spec.task.label_reader().read_new(late.table, late.label, spec.schema)
        return late

    def _joined_log(self, log: Log, policies: Sequence[Policy]) -> tuple[LabelledFile, Log]:
        """Both are without the labelled cases that either policy was trained on."""
        late = self._late_labels(has_layout=True)
        names = [*log.values.column_names, *late.table.names, *ABOUT]
        weights = log.cases["weight"]
        stakes = _LOGGED_WEIGHT if weights.null_count < len(log) else None
        file = self._described(None, late.label, list(dict.fromkeys(names)), stakes)
        table, labelled = with_labels(log, late, file.roles.weight)
        if stakes:
            table = replace(table, cells=table.cells.append_column(stakes, weights))
        seen = labelled & np.any([trained_on(p.facts.roles, log) for p in policies], axis=0)
        if count := int(seen.sum()):
            who = "one of the policies" if self.against else "the policy"
            table.origin.note(
                f"Left out {counted(count, 'case')} from the period that {who} was trained on. "
                "Of that period, only its sweep's test rows count."
            )
        kept = np.flatnonzero(~seen)
        return replace(file, source=table.take(kept)), log.take(kept)

    def _joined_table(self) -> LabelledFile:
        spec, settings = self.policy.agent.spec, self.settings
        late = self._late_labels(has_layout=False)
        cases = read_table(self.rows, settings, [late.id, *(c.name for c in spec.schema.columns)])
        names = [*cases.names, *late.table.names]
        file = self._described(None, late.label, list(dict.fromkeys(names)))
        ids = cases.column(cases.find(late.id, "id column"))
        table, labelled = late.join(cases, ids, file.roles.weight)
        if not labelled.all():
            table.origin.notes += check_labels_are_even(*self._answers(cases), labelled)
        return replace(file, source=table)

    def _answers(self, cases: Table) -> tuple[pa.ChunkedArray, Any]:
        """A table doesn't have the answers that its cases got, so the policy's own stand in."""
        limits, spec = self._limits(self.policy), self.policy.agent.spec
        absent = {column.name for column in spec.schema.columns}.difference(cases.names)
        values = conform(cases, spec.schema, {*absent, *limits.withheld_columns})
        own = play(self.policy.agent, values, limits.withheld, limits.hard_budget)
        answers = pa.chunked_array([pa.array(spec.task.labels(own.predictions).tolist())])
        return answers, np.zeros(len(cases), bool) if own.referred is None else own.referred

    def _described(
        self, source: Any, label: str, names: list[str], stakes: str | None = None
    ) -> LabelledFile:
        settings, roles = self.settings, in_file(self.trained, names)
        terms = TermColumns.find(self.policy, settings, names)
        terms = terms._replace(weight=stakes or terms.weight)
        stated: dict[str, Any] = {"keep_zero_weights": True} if settings.keep_zero_weights else {}
        if settings.weight_column or settings.unweighted:
            stated |= {"weight": settings.weight_column, "is_weighted": not settings.unweighted}
        elif terms.weight and not roles.weight:
            # A mistake counts what the policy was told that it would.
            stated |= {"weight": terms.weight, "is_weighted": True}
        if settings.group_column or settings.independent_rows:
            stated |= {"group": settings.group_column, "subjects": ()}
            stated |= {"independent_rows": settings.independent_rows}
        return LabelledFile(
            source,
            settings,
            label,
            roles=roles.model_copy(update=stated),
            where=split_pairs(list(filter(None, settings.where)), "--where", names),
            subgroups=list(dict.fromkeys(split_names(settings.subgroup, names))),
            blank_is_result=settings.blank_is_result,
            spread=self.spread,
            terms=terms,
        )

    def _warnings(self, own: Evaluation) -> Iterator[str]:
        if own.unlabelled and self.labels is None:
            yield f"Left out {counted(own.unlabelled, 'row')} with no label."
        if own.weightless:
            yield f"Left out {counted(own.weightless, 'row')} of weight 0."
        for label in own.scores.never_predicted:
            yield f"It never predicts {self.policy.classes[label]!r}."
