"""Choose the encoding and the noise by training a few small classifiers briefly."""

import functools
import math
from dataclasses import replace

import numpy as np
import torch

from cwcf_ray.acquisition.problem import Problem
from cwcf_ray.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.learning import scoring
from cwcf_ray.learning.device_table import DeviceTable
from cwcf_ray.learning.fast.classifier import Classifier
from cwcf_ray.learning.fast.plan import FastPlan, OVERRIDES
from cwcf_ray.learning.scaling import Scaling, fit_encoding
from cwcf_ray.policy.fast_agent import stakes
from cwcf_ray.settings.recipes import TrainingSettings

# (frequencies, noise), from fitting fine detail to smoothing hard.
_LADDER: tuple[tuple[tuple[float, ...], float], ...] = (
    ((1.5, 3, 6), 0.03),
    ((), 0.0),
    ((), 0.15),
    ((), 0.3),
    ((), 0.5),
)
_SCALINGS: tuple[Scaling, ...] = ("standard", "quantile")
_UPDATES = 400
# A run shorter than this can't spare the time.
_SHORTEST_RUN = 500
_SCORED_STATES = 10_000
# Sines must earn their time by this share of the validation loss.
_SINE_HANDICAP = 1.01


def piloted_plan(
    problem: Problem,
    plan: FastPlan,
    training: TrainingSettings,
    guide: Floats,
    device: torch.device,
) -> FastPlan:
    """Pick a scaling, and then climb the ladder for as long as validation loss falls."""
    fixed = training.fast.model_dump(exclude_none=True, include={"scaling", "frequencies", "noise"})
    fixed |= {k: v for k, v in OVERRIDES.items() if k in ("scaling", "frequencies", "noise")}

    def candidate(scaling: Scaling, rung: int) -> FastPlan:
        frequencies, noise = _LADDER[rung]
        return replace(
            plan, **{"scaling": scaling, "frequencies": frequencies, "noise": noise} | fixed
        )

    rung = 1 if len(problem.data.train) > 10_000 else 2
    if plan.updates < _SHORTEST_RUN or len(fixed) == 3:
        return candidate("standard", rung)

    @functools.cache
    def loss(trying: FastPlan) -> float:
        handicap = _SINE_HANDICAP if trying.frequencies else 1
        value = handicap * _validation_loss(problem, trying, guide, training.seed, device)
        print("  pilot", trying.scaling, trying.frequencies, trying.noise, round(value, 4))
        return value

    scaling = min(_SCALINGS, key=lambda scaling: loss(candidate(scaling, rung)))
    for step in (1, -1):
        start = rung
        while 0 <= rung + step < len(_LADDER) and loss(candidate(scaling, rung + step)) < loss(
            candidate(scaling, rung)
        ):
            rung += step
        if rung != start and start != 1:
            break
    return candidate(scaling, rung)


def _validation_loss(
    problem: Problem, plan: FastPlan, guide: Floats, seed: int, device: torch.device
) -> float:
    """Every candidate gets the same rows and masks, so their differences are not luck."""
    plan = replace(plan, updates=_UPDATES, batch=min(plan.batch, 512), width=min(plan.width, 96))
    terms, random = problem.terms, np.random.default_rng(seed)
    encoding = fit_encoding(problem, plan.scaling)

    def on_device(rows: Rows, count: int) -> DeviceTable:
        chance = stakes(terms.loss)[rows.labels]
        drawn = rows.take(random.choice(len(rows), count, p=chance / chance.sum()))
        return DeviceTable(terms, encoding, encoding.encode(drawn.values), drawn, device)

    size = min(_UPDATES * plan.batch, 100_000)
    table = on_device(problem.data.train, size)
    masks = table.floats(_guided_masks(problem, guide, plan.first_length, random))
    classifier = Classifier(plan, table, encoding, len(terms.loss), seed)
    draws = torch.Generator(device).manual_seed(seed)
    for update in range(plan.updates):
        rows = torch.randint(size, (plan.batch,), generator=draws, device=device)
        which = torch.randint(len(masks), (plan.batch,), generator=draws, device=device)
        classifier.learn(rows, masks[which], update, draws)

    held = on_device(problem.data.validation, len(masks))
    logits = classifier.average(classifier.see(held.encoded, masks))
    # The final policy is calibrated, so mere overconfidence must not count against a candidate.
    temperature = scoring.fit_temperature(logits.cpu().numpy(), held.labels.cpu().numpy())
    losses = torch.nn.functional.cross_entropy(logits / temperature, held.labels, reduction="none")
    mean = float((losses * held.weights).mean())
    return mean if math.isfinite(mean) else math.inf


def _guided_masks(
    problem: Problem, guide: Floats, length: float, random: np.random.Generator
) -> Floats:
    free = problem.terms.prices.free
    keys = np.log(guide) + random.gumbel(size=(_SCORED_STATES, len(guide)))
    ranks = np.argsort(np.argsort(np.where(free, np.inf, -keys), axis=1), axis=1)
    lengths = random.integers(1, round(2 * length), size=(_SCORED_STATES, 1))
    masks: Floats = ((ranks < lengths) | free).astype(np.float32)
    return masks
