"""What a pickle holds of a case, a batch, a decision, an explanation, a frontier or an error.

It names `restore` and `Policy`, and holds the policy's bytes, the saved case's JSON, and plain
values and arrays. So those two names must stay, and all else may change without a migration.
"""

import copyreg
from collections.abc import Callable
from typing import Any

from cwcf_ray.core import formats
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.cases import explanation
from cwcf_ray.serving.cases.batch import Batch
from cwcf_ray.serving.cases.case import Case
from cwcf_ray.serving.cases.charges import Charged, with_charge
from cwcf_ray.serving.cases.decision import Decision, Decisions
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.lockstep import Lockstep
from cwcf_ray.serving.cases.progress import FetchError
from cwcf_ray.serving.cases.readers import UNAVAILABLE

_BUILDERS: dict[str, Callable[..., Any]] = {}


def restore(version: int, kind: str, fields: dict[str, Any]) -> Any:
    with formats.PICKLE.reading(f"This pickled {kind}") as checked:
        checked({"version": version})
        return _BUILDERS[kind](**fields)


def register(kind: str, cls: type, fields: Any = vars, build: Any = None) -> None:
    _BUILDERS[kind] = build or cls
    copyreg.pickle(cls, lambda value: (restore, (formats.PICKLE.version, kind, fields(value))))


def register_case(cls: type[Case]) -> None:
    register(
        "case",
        cls,
        lambda case: {"policy": case.policy, "text": case.to_json()},
        lambda policy, text: policy.resume(text),
    )


def _fetch_error(message: str, **details: Any) -> FetchError:
    error = FetchError(message)
    vars(error).update(details)
    return error


def _batch_fields(batch: Batch) -> dict[str, Any]:
    limits = batch.limits
    own = {"budget": limits.hard_budget, "terms": limits.terms and limits.terms._asdict()}
    return {"policy": batch.policy, **own, **batch.arrays()}


def _batch(policy: Any, budget: float | None, terms: Any = None, **arrays: Any) -> Batch:
    return Batch.resume(Limits.of(policy, (), budget).on(terms and Terms(**terms)), arrays)


register("decision", Decision)
register("decisions", Decisions)
register("explanation", explanation.Explanation)
register("belief", explanation.Belief)
register("step", explanation.Step)
register("option", explanation.Option)
register("unavailable", type(UNAVAILABLE), lambda _: {}, lambda: UNAVAILABLE)
register("error", FetchError, lambda error: {"message": str(error), **vars(error)}, _fetch_error)
register("charged", Charged, lambda own: {"values": [*own], "charge": own.charge}, with_charge)
register_case(Case)
register("lockstep", Lockstep, Lockstep.fields)
register("batch", Batch, _batch_fields, _batch)
