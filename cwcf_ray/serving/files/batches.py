"""Work on each batch of a file's rows, in this process or on many machines, to the same result."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from cwcf_ray.agents.agent import Agent
from cwcf_ray.core.threads import map_in_threads
from cwcf_ray.data.io.reading import split_parquet
from cwcf_ray.data.io.spans import RowSpan
from cwcf_ray.data.prepare.new_rows import NewRows, batch_size, read_batches
from cwcf_ray.data.schema import Mark
from cwcf_ray.settings.problem import FileSettings

Result = TypeVar("Result")
# Like `map`, but the calls may run anywhere. Results and errors come in order.
Spread: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Generator[Any, None, None]]
_Done: TypeAlias = tuple[Result, tuple[str, ...]]
# A batch holds about this many cells, however wide the table is.
_CELLS = 1_000_000
# Each holds a batch, and one thread reads and writes for them all.
_MOST_THREADS = 4


def batch_rows(agent: Agent) -> int:
    return max(1024, _CELLS // (agent.encoding.width + len(agent.spec.task.classes) + 16))


class BatchedFile:
    def __init__(self, source: Any, settings: FileSettings, agent: Agent, **columns: Any) -> None:
        """`columns` are the arguments of `read_batches` that name columns."""
        self.source, self.settings, self.columns = source, settings, columns
        self.schema, self.batch_rows = agent.spec.schema, batch_rows(agent)
        # Arrow's count heeds OMP_NUM_THREADS. Random draws must come in the rows' order.
        self.threads = min(pa.cpu_count(), _MOST_THREADS) if agent.deterministic else 1

    def map(
        self, work: Callable[[NewRows], Result], warnings: list[str], spread: Spread | None = None
    ) -> Iterator[Result]:
        """The results in order. What reading has to say is added to `warnings`."""
        done = self._spread(work, spread) if spread else self._done(work, self.source, self.threads)
        for result, notes in done:
            warnings += [note for note in notes if note not in warnings]
            yield result

    def _done(
        self, work: Callable[[NewRows], Result], source: Any, threads: int = 1
    ) -> Iterator[_Done[Result]]:
        how = {"settings": self.settings, "batch_rows": self.batch_rows, **self.columns}
        batches = read_batches(source, self.schema, **how)
        return map_in_threads(lambda rows: (work(rows), rows.warnings), batches, threads)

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
