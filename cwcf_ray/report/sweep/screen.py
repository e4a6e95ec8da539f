"""The one screen that a sweep ends with. `cwcf report` has the tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from cwcf_ray.core.console import plain
from cwcf_ray.core.text import counted, shorten
from cwcf_ray.report.sweep.answer import Answer, Note
from cwcf_ray.report.sweep.gists import gists
from cwcf_ray.report.sweep.next_command import next_command, tables_command
from cwcf_ray.report.sweep.summary import REPORT
from cwcf_ray.results.analysis.run import Analysis

# Of 24, one is for the prompt.
_LINES, _NARROWEST, _WIDEST = 23, 80, 100


def print_screen(analysis: Analysis, console: Console, error: str = "") -> None:
    """The table's warnings have been printed, and the `error` of a failed trial is yet to be."""
    answer = Answer.of(analysis)
    # The error says the same, with its cause.
    notes = [n for n in answer.notes if not (error and n.text.startswith("The run is unfinished"))]
    # A narrow terminal shows no less for it.
    width = min(max(console.width, _NARROWEST), _WIDEST)
    screen = _Screen(analysis, answer, console, width, notes)
    room = _LINES - (_height([plain(f"error: {error}")], width) if error else 0)
    for _ in screen.shortenings():
        if _height(list(screen.lines()), width) <= room:
            break
    screen.width = min(console.width, width)
    above = [Text(), *screen.noted(screen.above)] if screen.above else []
    for line in (*above, Text(), *screen.lines()):
        console.print(line, soft_wrap=True)


def _height(lines: Sequence[Text], width: int) -> int:
    return sum(max(1, math.ceil(line.cell_len / width)) for line in lines)


@dataclass
class _Screen:
    analysis: Analysis
    answer: Answer
    console: Console
    width: int
    notes: list[Note]
    # The notes that don't fit. They come just before the screen, which gives their gist.
    above: list[Note] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._next = next_command(self.analysis)

    def shortenings(self) -> Iterator[None]:
        """It yields before each step, and after the last."""
        yield
        self.left_out.add("gaps")
        yield
        self.left_out.add("why")
        yield
        self.notes = [note for note in self.notes if note.gist]
        yield
        while self.notes:
            self.above.insert(0, self.notes.pop())
            yield
        for part in ("results", "tables", "rival", "report"):
            self.left_out.add(part)
            yield

    def lines(self) -> Iterator[Text]:
        answer, gap = self.answer, [] if "gaps" in self.left_out else [Text()]
        yield from self._wrapped(answer.title, style="bold", most=2)
        yield from self._wrapped(answer.orders, 2, most=3)
        names = [plain(shorten(tile.name, 32)).plain for tile in answer.tiles]
        for name, tile in zip(names, answer.tiles, strict=True):
            spaces = " " * (max(map(cell_len, names)) - cell_len(name))
            value = tile.value.rjust(max(len(each.value) for each in answer.tiles))
            yield from self._wrapped(f"{name}{spaces}  {value}  {tile.detail}", 2, most=2)
        if answer.worst_class:
            yield from self._wrapped(answer.worst_class, 2, most=2)
        why = "" if "why" in self.left_out else f" {answer.why}"
        yield from self._wrapped(answer.basis + why, 2)
        yield from gap
        yield from self._wrapped(answer.simpler)
        if answer.rival and "rival" not in self.left_out:
            yield from self._wrapped(answer.rival, 2, most=2)
        if notes := [*self.noted(self.notes), *self._recalled()]:
            yield from (*gap, *notes)
        yield from gap
        yield from self._onward()

    def noted(self, notes: Sequence[Note]) -> Iterator[Text]:
        for note in notes:
            if note.is_warning:
                yield from self._wrapped(f"warning: {note.text}", style="yellow")
            else:
                yield from self._wrapped(note.text)

    def _recalled(self) -> Iterator[Text]:
        of_table = self.analysis.problem.warnings
        parts = [note.gist for note in self.above]
        if of_table:
            doubts = f" ({', '.join(found)})" if (found := gists(of_table)) else ""
            parts.insert(0, f"{counted(len(of_table), 'warning')} about the table{doubts}")
        is_grave = gists(of_table) or any(note.is_warning for note in self.above)
        if parts:
            text = f"See above: {'; '.join(dict.fromkeys(parts))}."
            yield from self._wrapped(text, style="yellow" if is_grave else "")

    def _onward(self) -> Iterator[Text]:
        """These lines stay whole, so that they can be pasted."""
        folder, tables = self.analysis.folder, tables_command(self.analysis)
        lines = {"results": f"Results: {folder}", "report": f"Report: {folder.location(REPORT)}"}
        lines |= {"tables": f"All tables: {tables}"} if self._next else {}
        yield from (plain(line) for part, line in lines.items() if part not in self.left_out)
        yield plain(f"Next: {self._next or tables}", "bold")

    def _wrapped(
        self, text: str, indent: int = 0, *, style: str = "", most: int | None = None
    ) -> Iterator[Text]:
        width = max(self.width - indent, 10)
        lines = [line.plain.rstrip() for line in plain(text).wrap(self.console, width)]
        # Only a very long name takes more.
        if most and len(lines) > most and self.width >= _NARROWEST:
            last = Text(lines[most - 1])
            last.truncate(width - 3, overflow="crop")
            lines[most - 1 :] = [f"{last.plain}..."]
        return (Text(" " * indent + line, style) for line in lines)
