"""The paper's recipe with no hidden layer, and no sines."""

from collections.abc import Iterator
from dataclasses import replace

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.job import Job
from cwcf_ray.training.loop import train
from cwcf_ray.training.paper.recipe import PaperRecipe


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    # The presets for a GPU would take days on this CPU.
    changes = {"layers": 0, "frequencies": ()} | (
        {} if job.device == "cpu" else {"preset": "plain"}
    )
    paper = job.training.sections[PaperRecipe.name].model_copy(update=changes)
    linear = replace(job.training, recipe=PaperRecipe, sections={PaperRecipe.name: paper})
    for training in linear.split():
        yield from train(job.problem, training).points
