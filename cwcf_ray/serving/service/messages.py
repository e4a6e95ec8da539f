"""What the service is asked, and what it answers. The descriptions go on the OpenAPI page."""

import json
from typing import Annotated, Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema
from typing_extensions import TypedDict

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten, suggestion
from cwcf_ray.data.schema import Label
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.explain import explain
from cwcf_ray.serving.cases.explanation import Belief, Option, Step, Stop, Values
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.cases.named import without_repeats
from cwcf_ray.serving.log.decision_log import LONGEST_ID

MOST_CASES = 1000
_ID = {"type": ["string", "integer", "null"], "minLength": 1, "maxLength": LONGEST_ID}
_Amount = Annotated[float, Field(ge=0, strict=True)]
_Fingerprint = Annotated[str, Field(description="The start of the SHA-256 of the policy's file.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Question(_Request):
    """All that has happened in one case. Start with no values."""

    values: dict[str, Any] = Field(default_factory=dict, description="The purchases so far.")
    known: dict[str, Any] | None = Field(None, description="Values at hand, which cost nothing.")
    unavailable: list[str] | None = Field(None, description="Features that can't be had.")
    failed: list[str] | None = Field(
        None, description="Features that were ordered and never came. They took their time."
    )
    hard_budget: float | None = Field(
        None, ge=0, strict=True, description="The most that the case may cost."
    )
    weight: _Amount | None = Field(
        None, description="How much this case's mistake counts. Dearer stakes buy more."
    )
    prices: dict[str, _Amount | None] | None = Field(
        None, description="This case's own prices. Any other feature has the list's."
    )
    id: Annotated[Any, WithJsonSchema(_ID)] = Field(
        None, description="Your name for the case, the same in all its requests."
    )

    @property
    def is_opening(self) -> bool:
        said = self.values or self.known or self.unavailable or self.failed or self.prices
        return not said and self.hard_budget is None and self.weight is None


class Questions(_Request):
    cases: list[Question] = Field(max_length=MOST_CASES)


class Answer(TypedDict):
    """The decision is final once `next` is empty. Until then it is the best guess so far."""

    next: Annotated[list[str], Field(description="The features to get now, together.")]
    label: Annotated[Label, Field(description="The class, the number or the chosen answer.")]
    probabilities: Annotated[dict[str, float], Field(description="Empty but for classes.")]
    interval: Annotated[tuple[float, float] | None, Field(description="Only in regression.")]
    expected_losses: Annotated[dict[str, float] | None, Field(description="Only in a choice.")]
    referred: Annotated[bool, Field(description="Whether a person should decide.")]
    bought: Annotated[list[str], Field(description="The purchases so far, free ones too.")]
    cost: Annotated[float, Field(description="What they cost.")]
    explore_cost: Annotated[float, Field(description="The part of that which exploring added.")]
    rounds: Annotated[int, Field(description="How many rounds they took.")]
    latency: Annotated[float | None, Field(description="What those take, by the price file.")]
    flags: Annotated[dict[str, str], Field(description="What is odd about a column's value.")]
    policy: _Fingerprint


class Answers(TypedDict):
    answers: list[Answer]


class Explained(Answer):
    given: Annotated[Values, Field(description="The known and free values.")]
    start: Belief
    steps: list[Step]
    stop: Annotated[Stop | None, Field(description="Why it stopped, if it has.")]
    reason: str
    passed_over: Annotated[list[Option], Field(description="The best that it could still buy.")]
    text: Annotated[str, Field(description="All of this, for a person to read.")]


class Health(TypedDict):
    status: str
    policy: _Fingerprint


class Refusal(TypedDict):
    detail: Annotated[str, Field(description="A sentence that names the cause.")]


_Message = TypeVar("_Message", bound=_Request)
# pydantic keeps the last of a repeated key. This second reading has no use for the numbers.
_REPEATS = json.JSONDecoder(object_pairs_hook=without_repeats, parse_int=len, parse_float=len)


def parse(kind: type[_Message], body: bytes) -> _Message:
    # Windows' tools start a UTF-8 file with a mark.
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        message = kind.model_validate_json(body)
        _REPEATS.decode(body.decode())
        return message
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
    place = shorten(".".join(map(str, problem["loc"])))
    if problem["type"] == "extra_forbidden":
        fields = list((Question if len(problem["loc"]) > 1 else kind).model_fields)
        hint = suggestion(shorten(str(problem["loc"][-1])), fields)
        raise CwcfError(
            f"Unknown field {place!r}.{hint or ' The fields are ' + ', '.join(fields) + '.'}"
        )
    raise CwcfError(f"Bad {place or 'request'}: {problem['msg']}.")


def too_large(max_bytes: int) -> Refusal:
    return {"detail": f"The request is over {max_bytes:,} bytes."}


def answer(case: LiveCase, decision: Decision) -> Answer:
    fields = {
        **vars(decision),
        "next": [reader.name for reader in case.wanted()],
        "explore_cost": case.explore_cost,
        "policy": case.limits.policy.fingerprint,
    }
    return cast(Answer, {name: fields[name] for name in Answer.__annotations__})


def explained(case: LiveCase, answered: Answer) -> Explained:
    why = explain(case)
    fields = {**answered, **vars(why), "text": str(why)}
    return cast(Explained, {name: fields[name] for name in Explained.__annotations__})
