"""What each kind of policy is called."""

from typing import NamedTuple

from cwcf_ray.baselines.registry import BASELINES
from cwcf_ray.core.text import rounded
from cwcf_ray.results.selection.frontier import NOTHING, PROTOCOL, Point

EXTRAPOLATED = (
    "It reads features even where the records hardly ever have them, so its figures are "
    "extrapolated."
)


class Names(NamedTuple):
    """They may take a point's `detail`, its `features`, their `mean` and the one `answer`."""

    rival: str
    # For the person who decides: any policy of its kind, this one, and what this one does.
    kind: str
    policy: str
    instruction: str
    # What starts its sentence in the headline.
    subject: str


SIMPLE_METHODS = {
    NOTHING: Names(
        rival="buying nothing",
        kind="buying nothing",
        policy="Buying nothing",
        instruction="Buy nothing, and always answer {answer}.",
        subject="Buying nothing, and always answering {answer},",
    ),
    PROTOCOL: Names(
        rival="the one-page protocol",
        kind="the one-page protocol",
        policy="Protocol of {detail}",
        instruction="Follow the one-page protocol of {detail}.",
        subject="The one-page protocol, of {detail},",
    ),
    "subset": Names(
        rival="the fixed subset",
        kind="a fixed set of features",
        policy="Fixed set of {detail}",
        instruction="Buy {features} for every case.",
        subject="The best fixed subset, of {detail},",
    ),
    "waterfall": Names(
        rival="the waterfall",
        kind="a fixed order",
        policy="Fixed order, {mean}",
        instruction="Buy {features} in a fixed order, until the answer is clear enough.",
        subject="The best waterfall, which buys {detail} in a fixed order,",
    ),
}


def method_name(method: str) -> str:
    if method in BASELINES:
        return BASELINES[method].title
    if method == PROTOCOL:
        return "One-page protocol"
    return "Buying nothing" if method == NOTHING else f"Adaptive ({method} recipe)"


def names_of(point: Point, features: str = "") -> Names:
    # It tells apart the many policies of one kind.
    mean = f"{rounded(point.live.purchases)} features on average"
    if names := SIMPLE_METHODS.get(point.method):
        answer = point.trial.problem.constant_text
        values = {"detail": point.result.detail, "features": features, "answer": answer}
        return Names(*(name.format(**values, mean=mean) for name in names))
    name = method_name(point.method)
    instruction = f"Let the policy choose what to buy for each case, from {features}."
    if point.is_adaptive:
        return Names(name, name, f"Case by case, {mean}", instruction, "Buying adaptively")
    return Names(name, name, name, instruction, name)


def called(point: Point, adaptive: str) -> str:
    """A recipe's policy is `adaptive`, with what it was made for."""
    lam, budget = point.result.lam, point.result.mean_budget
    if not point.is_adaptive:
        return names_of(point).rival
    return f"{adaptive} for {f'λ = {lam:g}' if budget is None else f'a mean budget of {budget:g}'}"
