"""A trained policy, as a service uses it."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from cwcf_ray.agents.policy_file import fingerprint, parse_policy
from cwcf_ray.core.errors import CwcfError, DamagedFile
from cwcf_ray.core.formats import POLICY
from cwcf_ray.results.selection.choice import FRONTIER, choose_policy, read_index
from cwcf_ray.results.selection.unspent import unspent_by
from cwcf_ray.serving import pickles  # noqa: F401 (It says what cases' pickles hold.)
from cwcf_ray.serving.cases.batch import Batch
from cwcf_ray.serving.cases.case import Case
from cwcf_ray.serving.cases.decision import Decision, Decisions
from cwcf_ray.serving.cases.explanation import Explanation
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.cases.named import one_row
from cwcf_ray.serving.cases.readers import Readers
from cwcf_ray.serving.cases.saved import from_json
from cwcf_ray.serving.cases.sources import count_rows, source_of
from cwcf_ray.serving.read_only import ReadOnlyDict, refuse_change
from cwcf_ray.settings.base import check_amount
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.outputs import destination

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cwcf_ray.serving.policy_page import PolicyPage

_log = logging.getLogger("cwcf_ray")
_NAMELESS = "The policy"


class Policy:
    """Buys features for a case until it is worth answering. One policy can serve many threads."""

    # Why it takes no live values and can't be saved, if an estimator has said so.
    refusal: str | None = None
    # The validation cost and error of each policy that it was chosen from. Its file has none.
    _others: Sequence[Sequence[float]] = ()

    def __init__(self, content: bytes, source: str = _NAMELESS, recipe: Any = None) -> None:
        """A policy from the bytes of its file. `source` names it in messages."""
        self.source = source
        self.agent, self.facts = parse_policy(content, source, recipe)
        self.readers = Readers(self.agent.spec)
        self.classes = self.agent.spec.schema.classes
        self.prices = ReadOnlyDict({f.name: f.cost for f in self.agent.spec.prices.features})
        self.columns = ReadOnlyDict({r.name: tuple(r.column_names) for r in self.readers.all})
        self.content, self._recipe = content, recipe
        self.fingerprint = fingerprint(content)

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str] | Any,
        *,
        lam: float | None = None,
        mean_budget: float | None = None,
        recipe: Any = None,
    ) -> Self:
        """Load a policy file, or choose a policy in a sweep's folder. Either may be a bucket URI.

        In a folder, it is the policy that is expected to do best for `lam` or within `mean_budget`;
        with neither, it is the one that the sweep recommends. `str(policy)` says which it is.
        A trial's Tune checkpoint serves as a folder. No code runs unless the policy has a network
        of your own, and you give its `recipe`: the class, or FILE.py:NAME.
        """
        if hasattr(source, "as_directory"):
            with source.as_directory() as directory:
                return cls.load(directory, lam=lam, mean_budget=mean_budget, recipe=recipe)
        lam, mean_budget = check_amount("λ", lam), check_amount("mean budget", mean_budget)
        if lam is not None and mean_budget is not None:
            raise CwcfError("Give either a λ or a mean budget, not both.")
        sweep = RunFolder(source)
        if (index := read_index(sweep)) is not None:
            name = choose_policy(sweep, index, lam, mean_budget)
            _log.info("Chose the policy %s", sweep.location(name))
            try:
                policy = cls(sweep.read_own(name), sweep.location(name), recipe)
            except DamagedFile as error:
                raise DamagedFile(f"{error} Run the same sweep again to train it anew.") from None
            # Validation rows flatter the rivals that lost.
            winners = [entry for entry in index if entry.won] or index
            policy._others = [(e.validation_cost, e.validation_error) for e in winners]
            for note in unspent_by(policy.facts, mean_budget):
                _log.warning(note)
            return policy
        if not sweep.exists():
            raise CwcfError(f"There is no policy file or sweep's folder at {sweep}.")
        if sweep.list() or (sweep.is_local and Path(sweep.uri).is_dir()):
            raise CwcfError(
                f"{sweep} has no {FRONTIER}. "
                "If it is an unfinished sweep, `cwcf report` writes one."
            )
        if lam is not None or mean_budget is not None:
            raise CwcfError(
                f"{sweep} is one policy. A λ or a mean budget chooses in a sweep's folder."
            )
        return cls(sweep.read(""), sweep.location(), recipe)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the policy's file, which is all that prediction needs.

        A file that is there is replaced only if it is a policy too, or with `overwrite`.
        """
        if self.refusal:
            raise CwcfError(self.refusal)

        def is_policy(file: RunFolder) -> bool:
            return POLICY.is_format_of(file.read(""))

        file = destination(path, POLICY.name, is_policy, overwrite, "overwrite=True")
        file.write("", self.content)

    def for_transformed(self) -> Self:
        """From an estimator behind a Pipeline's steps: the policy for the values that they give."""
        policy = type(self)(self.content, self.source, self._recipe)
        policy._others = self._others
        return policy

    def classify(
        self,
        fetch: Any,
        *,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] = (),
        hard_budget: float | None = None,
        weight: float | None = None,
        prices: Mapping[str, float | None] | None = None,
        by_round: bool = False,
    ) -> Decision:
        """Decide one case, calling `fetch(feature)` only for what is bought.

        `fetch` may also be a mapping or a row, in which a name that is absent is an error.
        `known` values cost nothing, `unavailable` features are never asked for, and the cost never
        exceeds `hard_budget`. If `fetch` fails, the `FetchError` holds what was already paid for.
        This case's mistake counts `weight` times, and it has its own `prices` for some features.
        With `by_round`, `fetch(features)` gets a whole round, and returns its values by name.
        """
        case = self._start(unavailable, hard_budget, known, weight, prices)
        return case.run(fetch, by_round=by_round)

    async def classify_async(
        self,
        fetch: Any,
        *,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] = (),
        hard_budget: float | None = None,
        weight: float | None = None,
        prices: Mapping[str, float | None] | None = None,
        by_round: bool = False,
    ) -> Decision:
        """`classify` for a `fetch` that is async. A round's fetches are awaited together."""
        case = self._start(unavailable, hard_budget, known, weight, prices)
        return await case.run_async(fetch, by_round=by_round)

    def explain(
        self,
        fetch: Any,
        *,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] = (),
        hard_budget: float | None = None,
        weight: float | None = None,
        prices: Mapping[str, float | None] | None = None,
        by_round: bool = False,
    ) -> Explanation:
        """`classify`, with the reasons for each step. Its `decision` is what that would give."""
        case = self._start(unavailable, hard_budget, known, weight, prices)
        case.run(fetch, by_round=by_round)
        return case.explain()

    def start(
        self,
        *,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] = (),
        hard_budget: float | None = None,
        weight: float | None = None,
        prices: Mapping[str, float | None] | None = None,
    ) -> Case:
        """Begin a case whose answers will come one at a time."""
        return self._start(unavailable, hard_budget, known, weight, prices)

    def _start(self, unavailable: Any, budget: Any, known: Any, weight: Any, prices: Any) -> Case:
        known = None if known is None else one_row(known)
        return Case(LiveCase(Limits.of(self, unavailable, budget, known, weight, prices)))

    def resume(self, text: str | bytes) -> Case:
        """Take up a case from its `to_json()`."""
        return Case(from_json(self, text))

    def classify_batch(
        self,
        fetch: Any,
        count: int | None = None,
        *,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] | Mapping[str, ArrayLike] = (),
        hard_budget: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        prices: Any = None,
        by_round: bool = False,
    ) -> Decisions:
        """Decide `count` rows. `fetch(feature, rows)` returns a value for each row number given.

        `fetch` may also be a table or a list of rows, which needs no `count`.
        `known` maps a feature to a value for every row, or to a dict by row number. `unavailable`
        may map a feature to a mask of rows. `hard_budget`, `weight` and each of the `prices` are
        one number, or one for each row. With `by_round`, `fetch({feature: rows})` gets a whole
        round, and returns the features' values by name.
        """
        count = count_rows(source_of(fetch)) if count is None else count
        if count is None or not hasattr(count, "__index__") or count < 0:
            raise CwcfError("count must be the number of rows.")
        batch = Batch(
            Limits.of(self, unavailable, hard_budget, known, weight, prices, count), count
        )
        return batch.run(fetch, by_round=by_round)

    def budget(self, hard_budget: float | None = None) -> float | None:
        """The hard budget in force: the lower of this one and any that training had."""
        return Limits.of(self, hard_budget=hard_budget).hard_budget

    def plot_frontier(self, ax: "Axes | None" = None) -> "Axes":
        """This policy among those of its sweep or its estimator, on validation rows.

        It draws on `ax`, or else on a new figure. A lone file knows only its own point.
        """
        from cwcf_ray.core.frontier_chart import plot_chart

        return plot_chart(self._page().chart(), ax)

    def _page(self) -> "PolicyPage":
        from cwcf_ray.serving.policy_page import PolicyPage

        return PolicyPage(self.agent.spec, self.facts, self._others)

    def _repr_html_(self) -> str:
        source = "" if self.source == _NAMELESS else f"It is from {self.source}"
        return self._page().html("Policy", source, self.refusal)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("prices", "columns", "classes") and hasattr(self, name):
            refuse_change()
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # A policy that was rebuilt from an old pickle of a case keeps its file's fingerprint.
        state = {"fingerprint": self.fingerprint, "refusal": self.refusal, "_others": self._others}
        return type(self), (self.content, self.source, self._recipe), state

    def __repr__(self) -> str:
        facts = self.facts
        made_for = {"λ": facts.lam, "mean budget": facts.mean_budget, "seed": facts.seed}
        parts = [facts.method, *(f"{k} {v:g}" for k, v in made_for.items() if v is not None)]
        if scores := facts.validation:
            name = self.agent.spec.task.usual_score
            parts.append(f"validation {name} {getattr(scores, name):.3f} at cost {scores.cost:.4g}")
        return f"{self.source} ({', '.join(parts)})"
