"""What `/metrics` counts. It holds no value or id of any case."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Summary
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.responses import Response

from cwcf_ray.data.log.writing import Recent
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.live import CHARGED, LiveCase
from cwcf_ray.serving.policy import Policy

# A decision takes a fraction of a millisecond, and a batch up to seconds.
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)


class Metrics(Collector):
    """One application's own, so that several can share a process. Each series names the policy."""

    def __init__(self, policy: Policy, lost: Callable[[], int], replica: str | None) -> None:
        self._own = {"policy": policy.fingerprint} | ({"replica": replica} if replica else {})
        self._registry, self._lost, self._counted = CollectorRegistry(), lost, Recent()
        self._registry.register(self)
        self._cases = self._add(Counter, "cases", "Finished cases.", "explored")
        self._answers = self._add(Counter, "answers", "Finished cases by class.", "label")
        self._referrals = self._add(Counter, "referrals", "Cases referred to a person.")
        self._cost = self._add(Counter, "cost", "What finished cases cost.", "purpose")
        self._orders = self._add(Counter, "orders", "What they ordered.", "feature", "result")
        self._waited = self._add(Summary, "case_latency", "Their latency by the price file.")
        self.seconds = self._add(
            Histogram, "request_seconds", "The time to answer.", "route", "status", buckets=_SECONDS
        )
        self._has_classes = bool(policy.classes)
        # A series that begins at zero lets `rate` see its first step.
        self._cases("false"), self._cases("true"), self._cost("policy"), self._cost("exploration")
        self._referrals()
        for label in policy.classes:
            self._answers(label)
        for feature in policy.prices:
            for result in ("value", "empty", "failed"):
                self._orders(feature, result)

    def add_case(self, case_id: str | None, case: LiveCase, decision: Decision) -> None:
        """An id that was counted lately is a request sent twice."""
        if case_id is not None:
            if case_id in self._counted:
                return
            self._counted.add(case_id)
        self._cases("false" if case.own is case else "true").inc()
        self._cost("policy").inc(max(decision.cost - case.explore_cost, 0))
        if case.explore_cost:
            self._cost("exploration").inc(case.explore_cost)
        if self._has_classes:
            self._answers(decision.label).inc()
        if decision.referred:
            self._referrals().inc()
        if decision.latency is not None:
            self._waited().observe(decision.latency)
        for reader, how, values in case.events:
            if how in CHARGED:
                is_empty = values is not None and all(map(math.isnan, values))
                result = "failed" if values is None else "empty" if is_empty else "value"
                self._orders(reader.name, result).inc()

    def collect(self) -> Iterator[Metric]:
        about = "Records that the log could not write."
        lost = CounterMetricFamily("cwcf_log_lost", about, labels=list(self._own))
        lost.add_metric(list(self._own.values()), self._lost())
        yield lost

    def response(self, accept: str) -> Response:
        encode, kind = choose_encoder(accept)
        return Response(encode(self._registry), headers={"content-type": kind})

    def _add(self, kind: Any, name: str, about: str, *labels: str, **more: Any) -> Any:
        """A function from the labels' values to their series."""
        metric = kind(f"cwcf_{name}", about, [*self._own, *labels], registry=self._registry, **more)
        return cache(lambda *values: metric.labels(*self._own.values(), *values))
