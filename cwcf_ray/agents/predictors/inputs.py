"""What each network reads and gives. The blocks are built alike of numpy's and torch's arrays."""

import itertools
from typing import Any, TypeVar

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.tasks.task import Task

Block = TypeVar("Block")
# Stored policies depend on this.
RISK_SCALE = 3


class VectorLayout:
    """A vector made of named blocks, each of some width, in the order given."""

    def __init__(self, **widths: int) -> None:
        ends = list(itertools.accumulate(widths.values()))
        self.width = ends[-1]
        self.at = {n: slice(end - widths[n], end) for n, end in zip(widths, ends, strict=True)}

    def arrange(self, **blocks: Block) -> list[Block]:
        """The blocks that this layout has, in its order, to be concatenated."""
        return [blocks[name] for name in self.at]


def predictor_inputs(encoding: Encoding, frequencies: int, cuts: int) -> VectorLayout:
    """The encoded values, zero where unknown; which features are known; and derived terms."""
    periodic = frequencies * len(encoding.continuous)
    extra = {"sines": periodic, "cosines": periodic} if frequencies else {}
    extra |= {"cuts": cuts} if cuts else {}
    return VectorLayout(values=encoding.width, known=encoding.features, **extra)


def planner_inputs(encoding: Encoding, task: Task) -> VectorLayout:
    """The state, and then the predictor's assessment of it."""
    return VectorLayout(**_state(encoding), belief=task.outputs, risk=1, entropy=1)


def planner_outputs(encoding: Encoding, lambdas: int) -> VectorLayout:
    return VectorLayout(purchases=encoding.features, continuations=lambdas)


def q_inputs(encoding: Encoding, spec: ProblemSpec) -> VectorLayout:
    """As in the paper, unless a hard budget or an unavailable feature can bar a purchase."""
    if spec.hard_budget is not None or any(c.missing_is_unavailable for c in spec.schema.columns):
        return VectorLayout(**_state(encoding))
    return VectorLayout(values=encoding.width, known=encoding.features)


def dueling_outputs(spec: ProblemSpec) -> VectorLayout:
    """`any_purchase` is added to each of `purchases`, so that all learn when one is bought."""
    features = len(spec.prices)
    return VectorLayout(purchases=features, any_purchase=1, going_on=1, classes=spec.task.outputs)


def state_blocks(values: Any, known: Any, legal: Any, budget: Any) -> dict[str, Any]:
    # No feature is both known and legal, so those that are equal are neither.
    return {"values": values, "known": known, "blocked": known == legal, "budget": budget}


def assessment_blocks(belief: Any, risk: Any, entropy: Any) -> dict[str, Any]:
    return {"belief": belief, "risk": RISK_SCALE * risk, "entropy": entropy}


def _state(encoding: Encoding) -> dict[str, int]:
    features = encoding.features
    return {"values": encoding.width, "known": features, "blocked": features, "budget": 1}
