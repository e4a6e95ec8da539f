"""What `cwcf evaluate` prints."""

import math
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.tables import TextTable, print_table
from cwcf_ray.core.text import counted, joined, percent, rounded
from cwcf_ray.decision.wording import Wording
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.comparison import ComparisonReport
from cwcf_ray.report.subgroups import Breakdown
from cwcf_ray.report.waiting import waiting_sentences
from cwcf_ray.serving.evaluation.request import Findings
from cwcf_ray.serving.policy import Policy
from cwcf_ray.tasks.facts import LabelFacts

_STYLES = {"accuracy": ".4f", "error": ".4f", "cost": ".5g"}
_MOST_FEATURES = 10


class EvaluationReport:
    def __init__(self, policy: Policy, findings: Findings) -> None:
        result = findings.evaluation
        self._policy, self._result, self._awaited = policy, result, findings.awaited
        self._total, self._trained_on = result.total(), findings.trained_on
        spec, scores = policy.agent.spec, result.scores
        facts = LabelFacts(
            label=spec.schema.label,
            classes=tuple(map(str, policy.classes)),
            plain_loss=math.isclose(scores.error.value + scores.accuracy.value, 1),
            equal_mistakes=spec.rule.counts_mistakes_alike and result.weight_column is None,
            # These rows' weights need not be in the prices' unit.
            loss_unit=None,
            positive=spec.positive,
            coverage=spec.task.coverage,
        )
        in_prices = facts.model_copy(update={"loss_unit": result.scored.unit})
        self._sentences = list(spec.task.wording(in_prices).sentences(scores))
        self._words = Wording(spec.task.wording(facts), spec.rule.floor)
        self._breakdown = Breakdown(result.subgroups, self._words, scores)
        self._against = findings.against and ComparisonReport(result, findings.against, self._words)
        self.warnings = [*findings.warnings, *self._words.task.cautions(scores, "rows")]

    def as_json(self) -> dict[str, Any]:
        result, validation = self._result, self._policy.facts.validation
        estimates = {name: getattr(result.scores, name) for name in _STYLES}
        return {
            "policy": self._policy.source,
            "rows": result.rows,
            "awaited": self._awaited,
            "groups": result.groups,
            "weight_column": result.weight_column,
            "estimate": result.estimate and result.estimate._asdict(),
            "exploration": result.exploration and result.exploration._asdict(),
            **{name: estimate.value for name, estimate in estimates.items()},
            "total": self._total and self._total.value,
            "intervals": {
                name: [each.low, each.high]
                for name, each in (estimates | {"total": self._total}).items()
                if each
            },
            "on_ordering": result.on_ordering
            and {name: getattr(result.on_ordering, name).value for name in estimates},
            "validation": validation and validation.model_dump(),
            "classes": self._policy.classes,
            **result.scores.details(),
            "bought": result.bought,
            "subgroups": self._breakdown.rows(),
            "against": self._against and self._against.as_json(),
            "warnings": self.warnings,
        }

    def show(self, console: Console) -> None:
        scores, words = self._result.scores, self._words
        most = sorted(self._result.bought.items(), key=lambda entry: -entry[1])[:_MOST_FEATURES]
        bought = ", ".join(f"{name} {share:.0%}" for name, share in most) or "nothing"
        terms = words.referral_sentences, waiting_sentences, words.floor_sentences
        lines = ["", *(line for term in terms for line in term(scores)), f"Bought most: {bought}"]
        print_table(console, self._table())
        say(console, *self._counting(), *self._basis())
        print_table(console, words.task.evaluation_table(scores))
        say(console, *self._sentences, *lines)
        self._breakdown.show(console)
        if self._against:
            self._against.show(console)

    def _counting(self) -> Iterator[str]:
        if (awaited := self._awaited) is not None:
            labelled = self._result.rows + self._result.weightless + self._trained_on
            cases = counted(awaited + labelled, "case")
            count = f"{awaited:,}" if awaited else "none"
            yield f"Labels are still awaited for {count} of {cases}."
        if (exploration := self._result.exploration) and exploration.explored:
            yield (
                f"Exploring {counted(exploration.explored, 'labelled case')} added "
                f"{rounded(exploration.cost)} to the mean cost, which these figures leave out."
            )
        if column := self._result.weight_column:
            yield f"The error weighs each row by {column!r}."
        if groups := self._result.groups:
            yield f"The intervals allow for the rows being of {counted(groups, 'group')}."

    def _basis(self) -> list[str]:
        if (basis := self._result.estimate) is None:
            return []
        most = sorted(basis.unrecorded.items(), key=lambda entry: -entry[1])
        lacking = joined([f"{name} for {percent(share)} of rows" for name, share in most])
        if (exploration := self._result.exploration) is not None:
            checked = ", and the explored cases correct that" if exploration.explored else ""
            return [
                "These figures are estimates of what the policy would do live. It orders values "
                f"that the log lacks ({lacking}), so they were drawn from like cases{checked}.",
                "",
            ]
        sample = basis.sampled_from and f" from a random sample of the {basis.sampled_from:,} rows"
        return [
            f"These figures are estimates{sample or ''}. The policy orders values that the file "
            f"lacks ({lacking}), so they were drawn from like rows. That assumes that orders "
            "depended only on what was recorded.",
            "",
        ]

    def _table(self) -> TextTable:
        scores, ordered = self._result.scores, self._result.on_ordering
        validation, first, rows = self._policy.facts.validation, [], []
        for name, style in _STYLES.items():
            if name == "accuracy" and self._words.task.error_repeats_score:
                continue
            told = getattr(scores, name)
            title = self._words.task.score_name.lower() if name == "accuracy" else name
            if (found := getattr(ordered or scores, name)) != told:
                first.append([f"{title}, gaps found on ordering", *_cells(found, style), ""])
            before = f"{getattr(validation, name):{style}}" if validation else ""
            rows.append([title, *_cells(told, style), before])
        if total := self._total:
            unit, style = self._policy.agent.spec.task.unit or 0, _STYLES["cost"]
            before = f"{unit * validation.error + validation.cost:{style}}" if validation else ""
            rows.append(["total", *_cells(total, style), before])
        if scores.pr_auc is not None:
            rows.append(["PR-AUC", f"{scores.pr_auc:.4f}", "", ""])
        value = "estimate" if self._result.estimate else "value"
        headers = ["score", value, "95% interval", "validation"]
        return TextTable(counted(self._result.rows, "row"), headers, first + rows, words=["score"])


def _cells(estimate: Estimate, style: str) -> list[str]:
    return [f"{estimate.value:{style}}", f"{estimate.low:{style}} to {estimate.high:{style}}"]
