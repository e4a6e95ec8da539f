"""What a report says of a floor and of referral. Without them, it adds nothing to the task's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cwcf_ray.core.tables import Row
from cwcf_ray.core.text import percent, rounded, stated_percent
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.scores import RuleScores
from cwcf_ray.tasks.wording import Box, ErrorScale, TaskWording, Tile

_REFERRED = ErrorScale("Referred to a person", is_share=True)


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

    def cautions(self, scores: RuleScores, policy: str, rows: str) -> Iterator[str]:
        """`policy` and `rows` are what the reader calls them."""
        if (floor := self.floor) is None:
            return
        found = scores.class_share(floor.label, scores.confusion[floor.label][floor.label])
        if found and found.high < floor.recall:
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

    def error_notes(self, scores: RuleScores) -> Iterator[str]:
        if note := self.task.scale(scores).note:
            yield note.format(" and referral" if scores.referrals else "")
            if floor := self.floor:
                yield (
                    f"It leaves out missed cases of {self._name(floor)}, as the floor limits those."
                )

    def recall_note(self, scores: RuleScores) -> str:
        ending = ", by its best guess for a referred case" if scores.referrals else ""
        return f"Recall is the share of a class's cases that it finds{ending}."

    def tiles(self, scores: RuleScores, cost: float) -> Iterator[Tile]:
        yield self.task.tile(scores)
        if scores.referrals:
            yield _REFERRED.tile(scores.referrals.share)
        if (unit := self.task.facts.loss_unit) is not None:
            mistakes = unit * scores.error.value
            kinds = "mistakes and referrals" if scores.referrals else self.task.mistakes
            detail = f"with {rounded(mistakes)} for {kinds}"
            yield Tile("Total per case", rounded(mistakes + cost), detail)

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
