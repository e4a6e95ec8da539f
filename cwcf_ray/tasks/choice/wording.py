"""How a choice among answers is spoken of."""

from collections.abc import Iterator, Sequence

from cwcf_ray.core.tables import Row
from cwcf_ray.core.text import percent, rounded
from cwcf_ray.tasks.scores import ChoiceScores, TaskScores
from cwcf_ray.tasks.wording import Box, ErrorScale, Job, Metric, TaskWording


class ChoiceWording(TaskWording):
    score_name, score_phrase = "Gap closed", "closes {} of the gap"
    error_repeats_score = False
    error_axis = "Mean test loss (lower is better)"
    error_name = "Mean loss"
    mistakes = "losses"
    right_name = "Best answer given"
    score_noun, at_best = "gap closed", "least mean loss"
    truth, avoidable = "losses", "error above the oracle's"
    unrecorded = "what today's answers lose"
    errors_heading = "What its answers lose"
    error_note = "Error is the mean loss, in the unit of the loss columns."
    protocol_note = "An answer is the best on average, which need not be the best most often."

    @property
    def label_kind(self) -> str:
        return f"{len(self.facts.classes)} answers"

    @property
    def job(self) -> Job:
        among = f"among {self.label_kind}"
        return Job(f"It chooses {among}.", f"Choosing {among}", f"choosing {among}")

    def answer(self, answer: float) -> str:
        return f"“{self.facts.classes[int(answer)]}”"

    def protocol_end(self, answer: float, ends: Sequence[float], right: int, rows: int) -> Box:
        note = f"best for {right:,} of {rows:,}" if rows else "no test case came here"
        return Box(f"Choose {self.answer(answer)}", note, f"tint-{int(answer) % 4}")

    def metrics(self, scores: TaskScores) -> list[Metric]:
        return [Metric(self._scale, "larger losses", "smaller losses")]

    @property
    def _scale(self) -> ErrorScale:
        return ErrorScale(self.error_name, self.facts.loss_unit or 1)

    def sentences(self, scores: TaskScores) -> Iterator[str]:
        choice, text = _choice(scores), self._scale.text
        yield (
            f"The gap is from a mean loss of {text(choice.single_loss.value)} for the best single "
            f"answer, {self.answer(choice.single)}, to {text(choice.oracle_loss.value)} for an "
            f"oracle that knows each row's best. Its own is {text(scores.error.value)}."
        )
        if (net := self._net(scores)) is not None:
            yield f"Once its purchases are paid for, it closes {percent(net)} of the gap."

    def figures(self, scores: TaskScores) -> dict[str, str]:
        choice, text, net = _choice(scores), self._scale.text, self._net(scores)
        closed = scores.accuracy
        return {
            f"The best single answer, {self.answer(choice.single)}": text(choice.single_loss.value),
            "This policy": text(scores.error.value),
            "An oracle that knows each case's best": text(choice.oracle_loss.value),
            self.score_name: f"{percent(closed.value)} ({closed.percent_range})",
        } | ({} if net is None else {"Gap closed, once purchases are paid for": percent(net)})

    def cells(self, scores: TaskScores) -> dict[str, str]:
        if (unit := self.facts.loss_unit) is None:
            return {}
        return {"Total": rounded(unit * scores.error.value + scores.cost.value)}

    def cell_notes(self) -> Iterator[str]:
        yield "Error is the mean loss. The gap is from the best single answer to an oracle."
        if (unit := self.facts.loss_unit) not in (None, 1):
            yield f"Error and J are for a weight of 1. A total has the mean weight, {unit:.3g}."

    def columns(self, scores: TaskScores) -> Row:
        choice = _choice(scores)
        return {
            "best_single_answer": self.facts.classes[choice.single],
            "test_single_loss": choice.single_loss.value,
            "test_oracle_loss": choice.oracle_loss.value,
            "test_net_gap_closed": self._net(scores),
        }

    def _net(self, scores: TaskScores) -> float | None:
        """The share of the gap that is closed, with purchases counted as losses."""
        choice, unit = _choice(scores), self.facts.loss_unit
        gap = choice.single_loss.value - choice.oracle_loss.value
        return scores.accuracy.value - scores.cost.value / unit / gap if unit and gap > 0 else None


def _choice(scores: TaskScores) -> ChoiceScores:
    assert scores.choice is not None
    return scores.choice
