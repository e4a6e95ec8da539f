"""How a policy is trained. A setting left as None is filled by the preset or from the table."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cwcf_ray.settings.base import Frozen

Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Recipe: TypeAlias = Literal["fast", "paper"]
Scaling: TypeAlias = Literal["standard", "quantile", "stepped"]
Preset: TypeAlias = Literal["cpu", "miniboone", "forest", "cifar"]


class PaperSettings(Frozen):
    preset: Preset | None = None
    layers: NonNegativeInt | None = None
    width: PositiveInt | None = None
    updates: PositiveInt | None = None
    batch: PositiveInt | None = None
    environments: PositiveInt | None = None
    replay_capacity: Annotated[int, Field(ge=1000)] | None = None
    discount: Share | None = None
    target_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    epsilon_start: Share | None = None
    epsilon_end: Share | None = None
    epsilon_updates: PositiveInt | None = None
    optimiser: Literal["rmsprop", "adam"] | None = None
    learning_rate: PositiveFloat | None = None
    learning_rate_end: PositiveFloat | None = None
    decay: Literal["stepped", "cosine"] | None = None
    decay_updates: PositiveInt | None = None
    decay_factor: Share | None = None


class FastSettings(Frozen):
    layers: PositiveInt | None = None
    width: PositiveInt | None = None
    updates: PositiveInt | None = None
    batch: PositiveInt | None = None
    scaling: Scaling | None = None
    frequencies: tuple[PositiveFloat, ...] | None = None
    noise: NonNegativeFloat | None = None
    graded_noise: bool | None = None
    optimiser: Literal["soap", "adam"] | None = None
    learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat | None = None
    own_rows: Share | None = None
    focus: bool | None = None
    discount: Share | None = None
    shortlist: PositiveInt | None = None
    warm_start: bool = True
    random_starts: bool = True
    calibrate: bool = True


class TrainingSettings(Frozen):
    """All that one trial needs besides the problem."""

    recipe: Recipe = "fast"
    # The paper recipe takes exactly one λ; the fast recipe serves them all at once.
    lambdas: tuple[NonNegativeFloat, ...] = Field(min_length=1)
    mean_budgets: tuple[NonNegativeFloat, ...] = ()
    seed: NonNegativeInt = 0
    # Multiplies the length of training.
    effort: PositiveFloat = 1.0
    fast: FastSettings = FastSettings()
    paper: PaperSettings = PaperSettings()
