"""The fast recipe, and what a user can set of it."""

from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import left_open
from cwcf_ray.training.fast.plan import FastChoices, FastPlan, sized_plan
from cwcf_ray.training.parts import Learner
from cwcf_ray.training.recipe import Recipe, Training


class FastSettings(left_open(FastChoices)):  # type: ignore[misc]
    """What is left as None is chosen from the table."""

    warm_start: bool = True
    random_starts: bool = True
    calibrate: bool = True


class FastRecipe(Recipe):
    name = "fast"
    Settings = FastSettings
    Plan = FastPlan
    serves_all_lambdas = True

    @classmethod
    def plan(cls, problem: Problem, training: Training, device: str) -> FastPlan:
        from cwcf_ray.training.fast.pilot import piloted_plan
        from cwcf_ray.training.fast.warm_start import with_importances

        plan = with_importances(sized_plan(problem, training), problem, training.seed)
        return piloted_plan(problem, plan, training, device)

    @classmethod
    def learner(cls, problem: Problem, training: Training, plan: FastPlan, device: str) -> Learner:
        from cwcf_ray.training.fast.learner import FastLearner

        return FastLearner(problem, training, plan, device)
