"""What a report says of a floor and of referral. Without them, it adds nothing to the task's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

from cwcf_ray.core.tables import Row
from cwcf_ray.core.text import percent, rounded, stated_percent
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.scores import RuleScores
from cwcf_ray.intervals import Estimate
from cwcf_ray.tasks.wording import Box, ErrorScale, Metric, TaskWording, Tile

_REFERRED = Metric(
    ErrorScale("Referred", is_share=True),
    kind="referred",
    estimate=attrgetter("referrals.share"),
    called="referrals",
)


@dataclass(frozen=True)
class Wording:
    """A referred case keeps its best guess, and the floor counts it as found by that."""

    task: TaskWording
    floor: RecallFloor | None

    def floor_sentences(self, scores: RuleScores) -> Iterator[str]:
        if floor := self.floor:
            counted = "The error counts only the other mistakes."
            if scores.referrals:
                counted = (
                    f"A referred case is found if its best guess is {self._name(floor)}. "
                    "The error counts only referrals and the other mistakes."
                )
            yield f"{self._against(floor, scores)} {counted}"

    def referral_sentences(self, scores: RuleScores) -> Iterator[str]:
        if referrals := scores.referrals:
            rest = referrals.error_on_rest
            ending = f", and its error on the rest is {rounded(rest.value)}" if rest else ""
            yield f"It refers {percent(referrals.share.value)} of the cases to a person{ending}."

    def shortfall(self, scores: RuleScores) -> Estimate | None:
        """The floor's recall, if these rows clearly show it to be too low."""
        found = self.floor and _recall(self.floor.label, scores)
        return found if found and self.floor and found.high < self.floor.recall else None

    def cautions(self, scores: RuleScores, policy: str, rows: str) -> Iterator[str]:
        """`policy` and `rows` are what the reader calls them."""
        if (floor := self.floor) and (found := self.shortfall(scores)):
            yield (
                f"The {policy} finds only {percent(found.value)} of {self._name(floor)} in the "
                f"{rows} (95% interval {found.percent_range}), which is under its floor of "
                f"{stated_percent(floor.recall)}. The rows that set its threshold were unlucky, "
                "or are unlike these. "
                "Add rows of that class, or raise --recall-confidence."
            )

    def notes(self, scores: RuleScores) -> Iterator[str]:
        """What must be known to read a policy's tiles."""
        if floor := self.floor:
            yield self._against(floor, scores)
        if scores.referrals and scores.referrals.by_class:
            found = f", but as found if its best guess is {self._name(floor)}" if floor else ""
            yield f"A referred case counts as neither right nor wrong{found}."
        elif scores.referrals:
            yield "A referred case counts as right or wrong by the policy's best guess."

    def metrics(self, scores: RuleScores) -> list[Metric]:
        """What every table of policies shows. The first leads. `scores` are any policy's."""
        metrics = self.task.metrics(scores)
        lead = metrics[0]
        if floor := self.floor:
            scale = ErrorScale(f"Recall of {self._name(floor)}", is_share=True)
            metrics.append(Metric(scale, kind="recall", estimate=partial(_recall, floor.label)))
        if scores.referrals is None:
            return metrics
        if lead.kind != "error":
            return [*metrics, replace(_REFERRED, worse="more referrals", better="fewer referrals")]
        # The error counts referrals already.
        if self.task.facts.loss_unit is not None:
            metrics[0] = replace(lead, scale=replace(lead.scale, name=f"{lead.name} and referrals"))
        return [*metrics, _REFERRED]

    def over_folds(self, scores: RuleScores, error: Estimate, accuracy: Estimate) -> str:
        """The leading metric, from the two means that folds keep. `scores` are any policy's."""
        lead, guessed = self.metrics(scores)[0], ""
        figure = error if lead.kind == "error" else accuracy.complement()
        if scores.referrals and lead.kind != "error":
            guessed = " if each referred case got its best guess"
        text, span = lead.scale.text(figure.value), lead.scale.range(figure)
        return f"{lead.noun} {text} (likely {span}){guessed}"

    def error_notes(self, scores: RuleScores) -> Iterator[str]:
        """What the leading metric counts, where its name doesn't tell."""
        lead = self.metrics(scores)[0]
        if note := lead.scale.note:
            yield note.format(" and referrals" if scores.referrals else "")
        if self.floor and lead.kind == "error":
            missed = f"missed cases of {self._name(self.floor)}"
            yield f"{lead.name} leaves out {missed}, as the floor limits those."

    def recall_note(self, scores: RuleScores) -> str:
        ending = ", by its best guess for a referred case" if scores.referrals else ""
        return f"Recall is the share of a class's cases that it finds{ending}."

    def tiles(self, scores: RuleScores, cost: float) -> Iterator[Tile]:
        yield from (metric.tile(scores) for metric in self.metrics(scores))
        if (unit := self.task.facts.loss_unit) is not None:
            kinds = ", mistakes and referrals" if scores.referrals else f" and {self.task.mistakes}"
            total = rounded(unit * scores.error.value + cost)
            yield Tile("Total per case", total, f"purchases{kinds}")

    def cells(self, scores: RuleScores) -> dict[str, str]:
        """In the table of policies."""
        cells = self.task.cells(scores)
        if self.floor:
            cells["Recall"] = percent(scores.recall[self.floor.label])
        if referrals := scores.referrals:
            rest = referrals.error_on_rest
            cells["Referred"] = percent(referrals.share.value)
            cells["Rest's error"] = rounded(rest.value) if rest else ""
        return cells

    def columns(self, scores: RuleScores) -> Row:
        """Of frontier.csv."""
        referrals = scores.referrals
        rest = referrals and referrals.error_on_rest
        return {
            "test_referred": referrals and referrals.share.value,
            "test_error_on_rest": rest and rest.value,
        }

    @property
    def protocol_note(self) -> str:
        if self.floor and not self.task.protocol_note:
            return f"To keep the floor, it may answer {self._name(self.floor)} on a small chance."
        return self.task.protocol_note

    def protocol_end(
        self, answer: float, ends: Sequence[float], right: int, rows: int, referred: bool
    ) -> Box:
        if not referred:
            return self.task.protocol_end(answer, ends, right, rows)
        guess = f", with the best guess {self.task.answer(answer)}" if self.floor else ""
        return Box("Refer to a person", f"{rows:,} of the test cases{guess}", "refer")

    def _against(self, floor: RecallFloor, scores: RuleScores) -> str:
        return (
            f"It finds {percent(scores.recall[floor.label])} of {self._name(floor)}, against a "
            f"floor of {stated_percent(floor.recall)}, which holds on new rows with "
            f"{stated_percent(floor.confidence)} confidence."
        )

    def _name(self, floor: RecallFloor) -> str:
        return self.task.answer(floor.label)


def _recall(label: int, scores: RuleScores) -> Estimate | None:
    return scores.class_share(label, scores.confusion[label][label])
