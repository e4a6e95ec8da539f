"""Reading the label as a number. A blank one is NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.codes import code_text
from cwcf_ray.data.cells.conversion import convert_column
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.prepare.labels import LabelReader, Meaning, label_codes
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.settings.problem import TableSettings


class NumberReader(LabelReader):
    def read(
        self, tables: Sequence[Table], column: Column, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Labels]:
        column, first = read_numeric(tables[0], column, " Regression needs a numeric label.")
        sure, unsure = label_codes(first, column.name, settings, notes)
        if unsure:
            text = code_text(unsure[0])
            raise CwcfError(
                f"{text} stands apart from the other values of the label {column.name!r}, in "
                f"{counted(int((first == unsure[0]).sum()), 'row')}. If it means missing, pass "
                f"--missing={text}, and if it is real, --not-missing={text}"
            )
        codes = (*column.missing_codes, *map(code_text, sure))
        column = column.model_copy(update={"missing_codes": codes})
        first[np.isin(first, sure)] = np.nan
        rest = (convert_column(t, t.find(column.name, "label column"), column) for t in tables[1:])
        if blanks := int(np.isnan(numbers := np.concatenate([first, *rest])).sum()):
            notes.append(
                f"Left out {counted(blanks, 'row')} with a blank label. To use them, fill it in."
            )
        least = float(np.nan_to_num(numbers).min())
        return {"number": column.model_copy(update={"low": least})}, numbers

    def read_array(
        self, array: Any, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Labels]:
        table = read_table(pa.table({"y": array}))
        return self.read([table], Column(name="y"), settings, notes)

    def read_new(self, table: Table, name: str, schema: Schema) -> Labels:
        assert schema.number is not None
        return convert_column(table, name, schema.number)
