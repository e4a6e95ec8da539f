"""One case as its user takes it: by the features' names, a step at a time."""

from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.charges import Billed
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.explain import explain
from cwcf_ray.serving.cases.explanation import Explanation
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.cases.progress import Fetch, Progress
from cwcf_ray.serving.cases.readers import UNAVAILABLE, FeatureReader
from cwcf_ray.serving.cases.saved import to_json
from cwcf_ray.serving.cases.sources import from_row


class Case(Progress[FeatureReader, Decision]):
    """Ask `next_feature`, `give` its value, and repeat until there is none. See `Policy.start`."""

    def __init__(self, live: LiveCase) -> None:
        super().__init__()
        self._live, self.policy = live, live.limits.policy

    @property
    def next_feature(self) -> str | None:
        """What to get next, or None once the policy has decided."""
        return next(iter(self.next_features), None)

    @property
    def next_features(self) -> list[str]:
        """All that the round still waits for, to be fetched together. Empty once it has decided."""
        with self._lock:
            return [reader.name for reader in self._live.wanted()]

    def price(self, feature: str) -> float:
        """What `feature` would cost now: after any group discount, or as it is expected."""
        with self._lock:
            return self._live.row.price(self.policy.readers.named(feature).index)

    def give(self, feature: str, value: Any, *, free: bool = False, charge: Any = None) -> None:
        """Record a feature's value and charge for it. A refusal leaves the case as it was.

        It need not be the feature that the policy asked for. One with a `cost_column` costs its
        real `charge`, or without that what was expected.
        """
        reader = self.policy.readers.named(feature)
        if charge is not None:
            if free or not reader.cost_column:
                why = "is given as free" if free else "has no cost_column"
                raise CwcfError(f"Feature {reader.name!r} {why}, so it takes no charge.")
            value = Billed(value, charge)
        with self._lock:
            self._live.give(reader, reader.read(value), charged=not free)

    def skip(self, feature: str) -> None:
        """Go on without a feature that can't be had."""
        self.give(feature, UNAVAILABLE)

    def explain(self) -> Explanation:
        """Each step so far: what was bought, the runners-up, the belief, and why it stopped."""
        with self._lock:
            return explain(self._live)

    def decision(self) -> Decision:
        """The answer from what is known so far. It is final once `next_feature` is None."""
        with self._lock:
            return self._result()

    def to_json(self) -> str:
        """The case so far, for `Policy.resume`."""
        with self._lock:
            return to_json(self._live)

    def catch_up(self, came: dict[str, list[float] | None]) -> list[str]:
        """For `Lockstep`: take what it wants out of the values that `came`, and say what it lacks.

        It takes a round in its own order, as the first of a group pays the fee.
        """
        with self._lock:
            while (wanted := self._live.wanted()) and wanted[0].name in came:
                self._live.record(wanted[0], came.pop(wanted[0].name), charged=True)
            return [reader.name for reader in wanted if reader.name not in came]

    def _orders(self) -> list[FeatureReader]:
        return self._live.wanted()

    def _call(self, fetch: Fetch, orders: list[FeatureReader], by_round: bool) -> Any:
        return fetch([reader.name for reader in orders] if by_round else orders[0].name)

    def _fetch_from(self, source: Any) -> Fetch:
        return from_row(self.policy, source)

    def _take(self, order: FeatureReader, answer: Any) -> None:
        if self._live.is_open(order):
            self._live.record(order, order.read(answer), charged=True)

    def _result(self) -> Decision:
        return self._live.decision()
