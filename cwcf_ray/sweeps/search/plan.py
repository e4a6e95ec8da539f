"""What a sweep searches, and with what, checked before any work starts."""

import math
from dataclasses import dataclass
from typing import Any

from cwcf_ray.cluster.search.scheduler import checked_scheduler
from cwcf_ray.cluster.search.searcher import checked_searcher
from cwcf_ray.cluster.search.space import Space, as_text, distribution, draw
from cwcf_ray.cluster.tuning.tuner import checked_callbacks
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.overrides import read_value
from cwcf_ray.settings.sweep import FROM_PYTHON
from cwcf_ray.sweeps.variants import Variants

# So many random draws are checked against the settings' limits, however few are trained.
_TRIED = 20


@dataclass(frozen=True)
class SearchPlan:
    variants: Variants
    seed: int
    # Empty if there is no search, or the searcher has its own space.
    space: Space
    searcher: Any
    scheduler: Any
    callbacks: tuple[Any, ...]

    def drawn(self, sample: int) -> dict[str, Any]:
        """A sample has the same values for every λ and variant, however many are asked for."""
        return self.variants.checked_values(draw(self.space, [self.seed, sample]))

    def texts(self) -> dict[str, str]:
        return {name: as_text(domain) for name, domain in self.space.items()}

    def identity(self) -> dict[str, Any]:
        """The space alone: the number of samples, the searcher and the scheduler may change."""
        if self.space:
            return {"search": self.texts()}
        return {"search": "the searcher's own space"} if self.searcher else {}


def plan_search(variants: Variants, seed: int) -> SearchPlan:
    settings = variants.settings
    for name in ("search_alg", "scheduler"):
        if getattr(settings, name) == FROM_PYTHON:
            raise CwcfError(
                f"That run's {name} was given from Python. Give it again, with {name}=."
            )
    plan = SearchPlan(
        variants,
        seed,
        {n: distribution(n, _spelt_out(variants, n, v)) for n, v in settings.search.items()},
        None if settings.search_alg is None else checked_searcher(settings.search_alg),
        None if settings.scheduler is None else checked_scheduler(settings.scheduler),
        checked_callbacks(settings.callbacks),
    )
    for sample in range(_TRIED if plan.space else 0):
        plan.drawn(sample)
    return plan


def _spelt_out(variants: Variants, name: str, given: Any) -> Any:
    """LOW:HIGH and A,B, in the forms that `distribution` reads."""
    if not isinstance(given, str) or given.endswith(")"):
        return given
    if ":" not in given:
        values = (read_value(part.strip()) for part in given.split(","))
        return [variants.checked_values({name: value})[name] for value in values]
    ends = [read_value(part.strip()) for part in given.split(":")]
    if len(ends) != 2 or not all(type(end) in (int, float) for end in ends) or ends[0] >= ends[1]:
        raise CwcfError(f"Can't search {name} over {given!r}: give LOW:HIGH, with LOW the lower.")
    low, high = (variants.checked_values({name: end})[name] for end in ends)
    log = "log" if low > 0 and round(math.log10(high / low), 9) >= 1 else ""
    if isinstance(low, int):
        return f"{log}randint({low}, {high + 1})"
    return f"{log}uniform({low}, {high})"
