"""The user's searcher. Each group of comparable samples gets a copy."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ray.tune import search

from cwcf_ray.cluster import ray_internals
from cwcf_ray.cluster.search.scheduler import check_reported, missing_aims
from cwcf_ray.cluster.search.space import Space, plain
from cwcf_ray.cluster.tuning.trial import Report
from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.user_code import call
from cwcf_ray.problem.objective import OBJECTIVE
from cwcf_ray.settings.sweep import leaves

_INSTEAD = {
    search.BasicVariantGenerator: "Leave it out: samples are drawn at random by default.",
    search.Repeater: "Give seeds=N in its place: the searcher then hears their mean.",
}


def checked_searcher(given: Any) -> search.Searcher:
    """One of Tune's searchers, or one by its name."""
    if isinstance(given, str):
        try:
            given = search.create_searcher(given)
        except (ValueError, TypeError, ImportError, AssertionError) as error:
            raise CwcfError(f"Can't make the searcher {given!r}: {one_line(error)}.") from None
    for kind, advice in _INSTEAD.items():
        if isinstance(given, kind):
            raise CwcfError(f"A sweep can't use a {kind.__name__}. {advice}")
    if not isinstance(given, search.Searcher):
        raise CwcfError(f"search_alg must be a searcher such as OptunaSearch(), not {given!r}.")
    missing_aims(type(given).__name__, given.metric, given.mode)
    return given


def check_copies(searcher: search.Searcher, copies: int) -> None:
    inner = searcher.searcher if isinstance(searcher, search.ConcurrencyLimiter) else searcher
    if copies > 1 and ray_internals.has_storage(inner):
        raise CwcfError(
            "A searcher's storage would mix trials of different λ or varied settings. "
            "Leave it out: the run's folder lets a search resume."
        )


class SearcherCopy:
    """Samples are known by their numbers, and their values by dotted names."""

    def __init__(self, original: search.Searcher, space: Space) -> None:
        self._searcher, self._name = copy.deepcopy(original), type(original).__name__
        self._metric = original.metric or OBJECTIVE
        # The samples that the searcher suggested, and so expects to hear of.
        self._suggested: set[int] = set()
        self.is_exhausted = False
        # It limits its own suggestions, so it may be asked before there is room for them.
        self.is_limited = isinstance(original, search.ConcurrencyLimiter)
        aims = missing_aims(self._name, original.metric, original.mode)
        if not self._call(self._searcher.set_search_properties, *aims, dict(space)) and space:
            raise CwcfError(f"{self._name} has a space of its own. Leave out that or `search`.")

    def suggest(self, sample: int) -> dict[str, Any] | None:
        """None if it must first hear of others, or has no more."""
        values = None if self.is_exhausted else self._call(self._searcher.suggest, _id(sample))
        self.is_exhausted |= values == search.Searcher.FINISHED
        if values is None or self.is_exhausted:
            return None
        self._suggested.add(sample)
        return {name: plain(value) for name, value in leaves(values)}

    def recall(self, sample: int, values: dict[str, Any]) -> None:
        """Bring it past a sample of an earlier start. A seeded searcher would draw that again."""
        if self.suggest(sample) not in (None, values):
            self.complete(sample, values, None)
            self._suggested.remove(sample)

    def report(self, sample: int, report: Report) -> None:
        if sample in self._suggested and str(self._metric) in report:
            self._call(self._searcher.on_trial_result, _id(sample), dict(report))

    def complete(self, sample: int, values: dict[str, Any], last: Report | None) -> None:
        """`last` is None if the sample failed."""
        if last is not None:
            check_reported(self._name, self._metric, last)
        if sample in self._suggested:
            self._call(self._searcher.on_trial_complete, _id(sample), last, last is None)
        elif last is not None and isinstance(self._metric, str):
            # Not every searcher can be told of a point that it didn't suggest.
            with suppress(NotImplementedError, TypeError):
                self._searcher.add_evaluated_point(values, last[self._metric])

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return call(method, self._name, *arguments)


def _id(sample: int) -> str:
    return f"sample{sample}"
