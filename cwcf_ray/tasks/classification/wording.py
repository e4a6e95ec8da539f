"""How classes are spoken of."""

from collections.abc import Sequence

from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import percent
from cwcf_ray.tasks.scores import TaskScores
from cwcf_ray.tasks.wording import Box, ClassLine, ErrorScale, TaskWording, Tile

_FEW_CLASSES = 6
_SHARE = ErrorScale("Wrong answers", is_share=True)
_WEIGHTED = ErrorScale(
    "Weighted error",
    note="Weighted error counts each mistake{} by what it costs, with the worst mistake as 1.",
)


class ClassWording(TaskWording):
    score_name, score_phrase = "Accuracy", "gets {} accuracy"
    error_repeats_score = False
    comparison = "mistakes", "More", "Fewer"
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
        return note if self.is_weighted else ""

    def answer(self, answer: float) -> str:
        return f"“{self.facts.classes[int(answer)]}”"

    def protocol_end(self, answer: float, ends: Sequence[float], right: int, rows: int) -> Box:
        note = f"right for {right:,} of {rows:,}" if rows else "no test case came here"
        return Box(f"Answer {self.answer(answer)}", note, f"tint-{int(answer) % 4}")

    def own_scale(self, scores: TaskScores) -> ErrorScale:
        return _WEIGHTED if self.is_weighted else _SHARE

    def tile(self, scores: TaskScores) -> Tile:
        return _SHARE.tile(scores.wrong)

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
