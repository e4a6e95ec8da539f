"""Stream a file of rows through a policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.arrays import Bools
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.log.format import Record
from cwcf_ray.data.prepare.new_rows import NewRows, column_names
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.table import play_table
from cwcf_ray.serving.files.batches import BatchedFile, Spread
from cwcf_ray.serving.files.log_records import file_records
from cwcf_ray.serving.files.orders import next_orders
from cwcf_ray.serving.files.output import decision_columns, for_spreadsheet, order_columns, with_ids
from cwcf_ray.serving.files.term_columns import TermColumns
from cwcf_ray.serving.log.decision_log import DecisionLog
from cwcf_ray.settings.problem import FileSettings


class _Decided(NamedTuple):
    table: Any
    cost: float
    flagged: int
    undecided: int
    records: list[Record]


@dataclass
class FilePrediction:
    """Gives a table of results for each batch of rows, and keeps totals as it goes."""

    limits: Limits
    ids: Sequence[str] = ()
    # Whether a blank is a feature not bought yet, and the texts that mean it came back empty.
    next_order: bool = False
    no_result: Sequence[str] = ()
    # Whether text that a spreadsheet would run is to be made safe.
    for_spreadsheet: bool = False
    terms: TermColumns = TermColumns()

    rows: int = 0
    cost: float = 0.0
    flagged: int = 0
    undecided: int = 0
    warnings: list[str] = field(default_factory=list)

    def tables(
        self,
        source: str,
        settings: FileSettings,
        spread: Spread | None = None,
        log: DecisionLog | None = None,
    ) -> Iterator[Any]:
        agent, schema = self.limits.policy.agent, self._spec.schema
        keep, optional = list(self.ids), self.limits.withheld_columns
        if self.next_order:
            optional += self._absent(source, settings, optional)
        read = [column for column in schema.columns if column.name not in optional]
        keep += [c.name for c in read if self.no_result or (log and c.kind == "categorical")]
        named = {"keep": [*dict.fromkeys(keep)], "optional": optional, "amounts": self.terms.names}
        file = BatchedFile(source, settings, agent, **named)
        for part in file.map(partial(self._decide, log is not None), self.warnings, spread):
            if part is not None:
                self.rows += len(part.table)
                self.cost += part.cost
                self.flagged += part.flagged
                self.undecided += part.undecided
                if log:
                    for record in part.records:
                        log.write(record)
                yield part.table
        if not self.rows:
            raise CwcfError(f"{source} has no rows.")

    @property
    def _spec(self) -> ProblemSpec:
        return self.limits.policy.agent.spec

    def _absent(self, source: str, settings: FileSettings, withheld: list[str]) -> list[str]:
        """Columns that the file lacks, which nobody has bought yet. It must have some."""
        schema = self._spec.schema
        present = column_names(source, settings, schema)
        wanted = [column.name for column in schema.columns if column.name not in withheld]
        absent = [name for name in wanted if not match_name(name, present)]
        if absent == wanted:
            return []
        if absent:
            self.warnings.append(f"There is no column {listed(absent)}; read as not bought yet.")
        return absent

    def _decide(self, is_logged: bool, batch: NewRows) -> _Decided | None:
        if not len(batch.values):
            return None
        decided, filled = np.ones(len(batch.values), bool), None
        limits = self.limits.on(self.terms.terms(self._spec.prices.names, batch.amounts))
        if self.next_order:
            orders = next_orders(limits, batch.values, filled := self._filled(batch), batch.charges)
            decisions, decided = orders.decisions, orders.features == STOP
            columns = order_columns(self._spec, orders)
        else:
            decisions = play_table(limits, batch.values, batch.charges)
            columns = decision_columns(self._spec, decisions)
        records: list[Record] = []
        if is_logged:
            ids = batch.kept[self.ids[0]].to_pylist()
            records += file_records(limits, batch, decisions, ids, decided, filled)
        table = with_ids({name: batch.kept[name] for name in self.ids}, columns)
        return _Decided(
            for_spreadsheet(table) if self.for_spreadsheet else table,
            float(columns["cost"].sum()),
            pc.sum(pc.not_equal(columns["flags"], "")).as_py(),
            int((~decided).sum()),
            records,
        )

    def _filled(self, batch: NewRows) -> Bools:
        filled = ~np.isnan(batch.values)
        for position, column in enumerate(self._spec.schema.columns):
            if self.no_result and column.name in batch.kept:
                texts = pc.utf8_trim_whitespace(batch.kept[column.name])
                filled[:, position] |= np.asarray(pc.is_in(texts, pa.array(self.no_result)))
        return filled
