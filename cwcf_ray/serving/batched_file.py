"""Work on each batch of a file's rows, in this process or on many machines, to the same result."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from cwcf_ray.data.io.reading import split_parquet
from cwcf_ray.data.io.spans import RowSpan
from cwcf_ray.data.prepare.new_rows import NewRows, batch_size, read_batches
from cwcf_ray.data.schema import Mark, Schema
from cwcf_ray.settings.problem import FileSettings

Result = TypeVar("Result")
# Like `map`, but the calls may run anywhere. Results and errors come in order.
Spread: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Generator[Any, None, None]]
_Done: TypeAlias = tuple[Result, tuple[str, ...]]


@dataclass(frozen=True)
class BatchedFile:
    source: str
    schema: Schema
    settings: FileSettings
    batch_rows: int
    # The arguments of `read_batches` that name columns.
    columns: Mapping[str, Any]

    def map(
        self, work: Callable[[NewRows], Result], warnings: list[str], spread: Spread | None = None
    ) -> Iterator[Result]:
        """The results in order. What reading has to say is added to `warnings`."""
        done = self._done(work, self.source) if spread is None else self._spread(work, spread)
        for result, notes in done:
            warnings += [note for note in notes if note not in warnings]
            yield result

    def _done(self, work: Callable[[NewRows], Result], source: Any) -> Iterator[_Done[Result]]:
        how = {"settings": self.settings, "batch_rows": self.batch_rows, **self.columns}
        return ((work(rows), rows.warnings) for rows in read_batches(source, self.schema, **how))

    def _spread(self, work: Callable[[NewRows], Result], spread: Spread) -> Iterator[_Done[Result]]:
        """The batches are those of one machine, as a network's last digits depend on its batch."""
        spans = split_parquet(self.source, self.settings, batch_size(self.schema, self.batch_rows))
        marks: dict[str, Mark] = {}
        finished = 0
        while finished < len(spans):
            with closing(spread(partial(self._span, work, marks), spans[finished:])) as results:
                for done, shown in results:
                    finished += 1
                    yield from done
                    # A column of text has shown its decimal mark, which later rows must know.
                    if shown != marks:
                        marks = shown
                        break

    def _span(
        self, work: Callable[[NewRows], Result], marks: dict[str, Mark], span: RowSpan
    ) -> tuple[list[_Done[Result]], dict[str, Mark]]:
        span.origin.marks = dict(marks)
        return list(self._done(work, span)), span.origin.marks
