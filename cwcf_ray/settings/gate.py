"""What a user can set for a gating run, and for training its teacher."""

from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from cwcf_ray.settings.base import Frozen, Share, as_list
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.settings.problem import Text, Texts

Method: TypeAlias = Literal["random", "naive", "epi1", "epi2", "api"]
METHODS: tuple[Method, ...] = get_args(Method)
BASELINE_GATES: tuple[Method, ...] = ("random", "naive")
# The cheap policy: a network, from the largest to the smallest, or repeating the last action.
Size: TypeAlias = Literal["full", "small", "tiny", "repeat"]
SIZES: tuple[Size, ...] = get_args(Size)
# The others read the cheap policy's entropy, and repeating has none.
REPEAT_GATES: tuple[Method, ...] = ("random", "epi1", "api")
KEEP_SCORE = 0.95
EXAMPLE = "junctions"
_SOME, _LISTED = Field(min_length=1), BeforeValidator(as_list)


def _methods(value: Any) -> Any:
    names = as_list(value)
    return () if names == ["none"] else names


def _sizes(value: Any) -> Any:
    names = as_list(value)
    return SIZES if names == ["all"] else names


class GateTraining(Frozen):
    """What all trials of a run share. None leaves a size to the kind of observation."""

    cheap: Literal["lean", "paper"] = "lean"
    cheap_width: PositiveInt | None = None
    demonstration_steps: Annotated[int, Field(ge=100)] | None = None
    updates: PositiveInt | None = None
    # DAgger iterations: further fits, on states that the gated policy visits.
    rounds: NonNegativeInt = 2
    learning_rate: PositiveFloat = 2e-3
    # Divides the teacher's outputs before the softmax that the cheap policy imitates.
    temperature: PositiveFloat | None = None
    # False has the cheap policy sample whenever its teacher does.
    prefer_greedy: bool = True
    episodes: Annotated[int, Field(ge=2)] | None = None
    calibration_episodes: Annotated[int, Field(ge=2)] | None = None
    max_steps: PositiveInt = 3000
    cap: bool = False
    timing_batch: PositiveInt = 64


class GateSettings(Frozen):
    # A sweep or one of its policies, an RLlib checkpoint, or FILE.py:FUNCTION.
    teacher: Text | None = None
    teacher_args: Texts = ()
    env: str | None = None
    # The baselines' cheap policy, from `cwcf teacher`. None gives them the distilled one.
    weak: Text | None = None
    # For a teacher from a sweep: which policy, and what differs from the sweep's own table.
    lam: NonNegativeFloat | None = None
    mean_budget: NonNegativeFloat | None = None
    table: dict[str, Any] = {}
    # With none, only the cheap policies alone are tried.
    methods: Annotated[tuple[Method, ...], BeforeValidator(_methods)] = METHODS
    budgets: Annotated[tuple[Share, ...], _SOME, _LISTED] = (0.1, 0.3, 0.5)
    sizes: Annotated[tuple[Size, ...], _SOME, BeforeValidator(_sizes)] = ("full",)
    regularisations: Annotated[tuple[NonNegativeFloat, ...], _SOME, _LISTED] = (1e-5,)
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    # The part of the teacher's score that the recommended policy must keep.
    keep_score: Share = KEEP_SCORE
    training: GateTraining = GateTraining()
    # Resume though the user's own code has changed.
    accept_code_changes: bool = Field(False, exclude=True)
    cluster: ClusterSettings = ClusterSettings()
    out: Text | None = None


class TeacherSettings(Frozen):
    env: str = EXAMPLE
    sizes: Annotated[tuple[Literal["strong", "weak"], ...], _SOME, _LISTED] = ("strong", "weak")
    steps: PositiveInt = 100_000
    discount: Share = 0.99
    entropy_bonus: NonNegativeFloat = 0.01
    learning_rate: PositiveFloat | None = None
    weak_width: PositiveInt = 8
    max_steps: PositiveInt = 3000
    seed: NonNegativeInt = 0
    accept_code_changes: bool = Field(False, exclude=True)
    cluster: ClusterSettings = ClusterSettings()
    out: Text | None = None
