"""How classes are spoken of."""

from collections.abc import Sequence
from operator import attrgetter

from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import percent
from cwcf_ray.tasks.scores import TaskScores
from cwcf_ray.tasks.wording import Box, ClassLine, ErrorScale, Metric, TaskWording

_FEW_CLASSES = 6
_SHARE = ErrorScale("Wrong answers", is_share=True)
_WRONG = Metric(_SHARE, kind="wrong", estimate=attrgetter("wrong"))
_WEIGHTED = ErrorScale(
    "Weighted error",
    note="Weighted error is the share of wrong answers{}, with each counted by its weight and "
    "cost, and the worst kind of mistake as 1. The policies were made to keep it low.",
)


class ClassWording(TaskWording):
    score_name, score_phrase = "Accuracy", "gets {} accuracy"
    error_repeats_score = False
    error_axis = "Weighted test error (lower is better)"
    right_name = "Recall"
    errors_heading = "How often it is wrong"

    @property
    def label_kind(self) -> str:
        return f"{len(self.facts.classes)} classes"

    @property
    def error_note(self) -> str:
        note = "Error weighs each mistake by its cost, with the worst mistake as 1."
        return note if self.is_weighted else ""

    @property
    def protocol_note(self) -> str:
        note = (
            "Some mistakes count for more than others, so an answer may be the safest rather "
            "than the likeliest."
        )
        return note if self.is_weighted and not self.facts.equal_mistakes else ""

    def answer(self, answer: float) -> str:
        return f"“{self.facts.classes[int(answer)]}”"

    def protocol_end(self, answer: float, ends: Sequence[float], right: int, rows: int) -> Box:
        note = f"right for {right:,} of {rows:,}" if rows else "no test case came here"
        return Box(f"Answer {self.answer(answer)}", note, f"tint-{int(answer) % 4}")

    def metrics(self, scores: TaskScores) -> list[Metric]:
        """Where mistakes differ, a count of them would favour ignoring the rare and dear ones."""
        if priced := self._priced():
            return [*priced, _WRONG]
        if self.facts.plain_loss or self.facts.equal_mistakes:
            # The oldest runs keep only each row's error.
            kind = "error" if self.facts.plain_loss else "wrong"
            phrases = "more wrong answers", "fewer wrong answers"
            return [Metric(_SHARE, *phrases, kind, _WRONG.estimate)]
        return [Metric(_WEIGHTED, "a higher weighted error", "a lower weighted error"), _WRONG]

    def class_lines(self, scores: TaskScores) -> list[ClassLine]:
        """Of many, the one that was named and those with most mistakes come first."""
        by_class, totals, lines = scores.by_class, scores.class_rows, []
        order = list(range(scores.classes))
        if len(order) > _FEW_CLASSES:
            order.sort(key=lambda k: (k != self.facts.positive, -by_class[k][1]))
        for k in order:
            rows, (referred, wrong) = totals[k], by_class[k]
            share = referred / rows if rows and referred is not None else None
            lines.append(
                ClassLine(self.facts.classes[k], rows, scores.class_share(k, wrong), share)
            )
        return lines

    def class_table(self, scores: TaskScores, notes: Sequence[str]) -> TextTable:
        every = [
            [name, f"{rows:,}", percent(recall), percent(precision)]
            for name, rows, recall, precision in scores.of_each(self.facts.classes)
        ]
        shown, positive, notes = scores.most_mistaken, self.facts.positive, list(notes)
        if scores.pr_auc is not None and positive is not None:
            notes.insert(0, f"PR-AUC for {self.answer(positive)}: {scores.pr_auc:.3f}.")
        if len(shown) < len(every):
            notes.append(f"The {len(shown)} classes with most mistakes; frontier.csv has them all.")
        headers = ["Class", "Test rows", "Recall", "Precision"]
        return TextTable("Each class", headers, [every[k] for k in shown], " ".join(notes))

    def evaluation_table(self, scores: TaskScores) -> TextTable:
        cells = [
            [name, f"{rows:,}", *("-" if share is None else f"{share:.3f}" for share in shares)]
            for name, rows, *shares in scores.of_each(self.facts.classes)
        ]
        return TextTable("", ["class", "rows", "recall", "precision"], cells, words=["class"])
