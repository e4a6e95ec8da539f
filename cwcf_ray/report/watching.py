"""What `cwcf evaluate` prints for a log without labels."""

from typing import Any

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.tables import TextTable, print_table
from cwcf_ray.core.text import counted, percent
from cwcf_ray.data.log.reading import Log
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.watching.watch import Alarm, Period, watch

_MOST_ANSWERS, _MOST_FEATURES = 3, 6


class WatchReport:
    def __init__(self, policy: Policy, log: Log) -> None:
        self._policy, self._watched = policy, watch(policy, log)
        self.warnings = [*log.notes, *self._watched.notes, *self._watched.warnings]

    def as_json(self) -> dict[str, Any]:
        watched, whole = self._watched, _plain(self._watched.whole)
        return {
            "policy": self._policy.source,
            "fingerprint": watched.fingerprint,
            "rows": watched.whole.cases,
            **whole,
            "periods": list(map(_plain, watched.periods)),
            "alarms": list(map(_plain, watched.alarms)),
            "warnings": self.warnings,
        }

    def show(self, console: Console) -> None:
        whole, periods = self._watched.whole, self._watched.periods
        title = f"{counted(whole.cases, 'case')} without labels"
        print_table(console, TextTable.of(title, list(map(self._totals, periods)), words=["from"]))
        most = sorted(whole.ordered, key=lambda name: -whole.ordered[name])[:_MOST_FEATURES]
        lacking = sorted(whole.ordered, key=lambda name: -(_lacks(whole, name) or 0))
        lacking = [name for name in lacking[:_MOST_FEATURES] if _lacks(whole, name)]
        for title, names, share in (
            ("Cases that order each feature", most, lambda period, name: period.ordered[name]),
            ("Orders that came back empty or failed", lacking, _lacks),
        ):
            rows = [[_time(p), *(percent(share(p, name)) for name in names)] for p in periods]
            print_table(
                console, TextTable(title, ["from", *names], rows * bool(names), words=["from"])
            )
        spent = f"The policy spent {whole.cost:.4g} a case."
        if whole.explored:
            spent += f" Exploring {percent(whole.explored)} of them added {whole.explore_cost:.4g}."
        verdict = "See the warnings." if self._watched.warnings else "No alarm was raised."
        say(console, "", f"{spent} {verdict}", "Its error needs labels: --labels FILE --id COLUMN.")

    def _totals(self, period: Period) -> dict[str, str]:
        whole = self._watched.whole
        most = sorted(whole.answers, key=lambda name: -whole.answers[name])[:_MOST_ANSWERS]
        style = percent if self._policy.classes else "{:.4g}".format
        return {
            "from": _time(period),
            "cases": f"{period.cases:,}",
            "cost": f"{period.cost:.4g}",
            "exploring": f"{period.explore_cost:.3g}" if whole.explored else "",
            **{f"answer {name}": style(period.answers.get(name, 0)) for name in most},
            "referred": percent(period.referred) if whole.referred else "",
        }


def _lacks(period: Period, feature: str) -> float | None:
    empty, failed = period.empty[feature], period.failed[feature]
    return None if empty is None or failed is None else empty + failed


def _time(period: Period) -> str:
    return f"{period.since:%Y-%m-%d %H:%M}"


def _plain(entry: Period | Alarm) -> dict[str, Any]:
    return entry._asdict() | {"since": entry.since.isoformat()}
