"""The paper's recipe, and what a user can set of it."""

import itertools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import left_open
from cwcf_ray.training.learner import Learner
from cwcf_ray.training.paper.plan import NEED_DUELING, PRESETS, PaperPlan
from cwcf_ray.training.recipe import Recipe, Training

if TYPE_CHECKING:
    from torch import Tensor, nn

# A shard's time for a step, and more for each weight, as measured on a busy machine.
_STEP_SECONDS, _WEIGHT_SECONDS = 3.5e-6, 3.5e-11
# Assumed, for a fast card: a spare shard costs far less than an idle GPU.
_UPDATE_SECONDS, _CARD_FLOPS = 3e-3, 1e14
# Sines give a number seven inputs, which drown a small network on a wider table.
_MOST_COLUMNS_WITH_SINES = 128


class PaperSettings(left_open(PaperPlan)):  # type: ignore[misc]
    """What is left as None comes from the preset."""


class PaperRecipe(Recipe):
    """Subclass it, with a `name` and your own `network`, `loss` or `Settings`."""

    name = "paper"
    Settings = PaperSettings
    Plan = PaperPlan
    # Version 1's `cpu` preset is now `plain`. A checkpoint holds its own plan.
    version = 2
    resumes_versions: ClassVar[tuple[int, ...]] = (1,)

    def __init_subclass__(cls) -> None:
        """A user's network or loss has versions of its own, which start at 1."""
        if PaperRecipe in cls.__bases__ and cls._has_own_hooks():
            cls.version = vars(cls).get("version", 1)
            cls.resumes_versions = vars(cls).get("resumes_versions", ())

    @classmethod
    def network(cls, inputs: int, features: int, classes: int, settings: Any) -> "nn.Module":
        """From states x `inputs` to the value of buying each feature and then of each answer."""
        from cwcf_ray.training.device.networks import Perceptron

        return Perceptron([inputs, *[settings.width] * settings.layers, features + classes])

    @classmethod
    def loss(cls, online: "nn.Module", target: "nn.Module", batch: Any, settings: Any) -> "Tensor":
        """The mean loss of a batch of transitions."""
        from cwcf_ray.training.device.double_dqn import double_q_loss

        return double_q_loss(online, target, batch)

    @classmethod
    def plan(cls, problem: Problem, training: Training, device: str) -> PaperPlan:
        """The preset, its schedules stretched to the run's length, under the user's own values."""
        given = _given(training.settings)
        preset = cls._preset(given.pop("preset", "cpu"))
        cls._check_dueling(given, given.get("dueling", preset.dueling))
        if preset.frequencies and len(problem.data.schema.columns) > _MOST_COLUMNS_WITH_SINES:
            preset = replace(preset, frequencies=())
        updates = math.ceil(given.pop("updates", preset.updates) * training.effort)
        stretch = updates / preset.updates
        schedules = {
            "epsilon_updates": math.ceil(preset.epsilon_updates * stretch),
            "decay_updates": math.ceil(preset.decay_updates * stretch),
        }
        return replace(preset, updates=updates, **(schedules | given))

    @classmethod
    def _preset(cls, name: Any) -> PaperPlan:
        """Dueling heads would leave no place for a user's network or loss."""
        return PRESETS["plain" if name == "cpu" and cls._has_own_hooks() else name]

    @classmethod
    def _check_dueling(cls, given: dict[str, Any], dueling: bool) -> None:
        if dueling and cls._has_own_hooks():
            raise CwcfError(
                f"The {cls.name} recipe has a network or a loss of its own, so it can't have "
                f"{cls.name}.dueling, which replaces both."
            )
        # A user's network or loss may read a setting of the same name.
        if dueling or cls._has_own_hooks():
            return
        if unused := [name for name in NEED_DUELING if given.get(name)]:
            raise CwcfError(
                f"{cls.name}.{unused[0]} works only with dueling heads. Leave it out, or add "
                f"--set {cls.name}.dueling=true."
            )

    @classmethod
    def _has_own_hooks(cls) -> bool:
        own = cls.__mro__[: cls.__mro__.index(PaperRecipe)]
        return any(hook in vars(each) for each in own for hook in ("network", "loss"))

    @classmethod
    def learner(cls, problem: Problem, training: Training, plan: PaperPlan, device: str) -> Learner:
        from cwcf_ray.training.paper.dueling_learner import DuelingLearner
        from cwcf_ray.training.paper.learner import PaperLearner

        return (DuelingLearner if plan.dueling else PaperLearner)(problem, training, plan, device)

    @classmethod
    def device_defaults(cls, has_gpu: bool) -> dict[str, Any]:
        """A GPU gets the paper's smallest run, and a CPU the preset made for it."""
        return {"preset": "miniboone" if has_gpu else "cpu"}

    @classmethod
    def fills_gpu(cls, settings: PaperSettings) -> bool:
        return bool(settings.preset not in ("cpu", "plain"))

    @classmethod
    def shards_for_gpu(cls, settings: PaperSettings, features: int) -> float:
        given = _given(settings)
        plan = replace(PRESETS[given.get("preset", "cpu")], **given)
        sizes = [2 * features, *[plan.width] * plan.layers, features]
        weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
        # A sample takes five products for each weight: three forward and two backward.
        update = _UPDATE_SECONDS + 10 * weights * plan.batch / _CARD_FLOPS
        return plan.environments * (_STEP_SECONDS + _WEIGHT_SECONDS * weights) / update


def _given(settings: PaperSettings) -> dict[str, Any]:
    """A subclass may have settings of its own, which are no part of the plan."""
    given: dict[str, Any] = settings.model_dump(
        include=set(PaperSettings.model_fields), exclude_none=True
    )
    return given
