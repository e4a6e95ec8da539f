"""Choose the encoding and the noise by training a few small classifiers briefly."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.device_table import DeviceTable
from cwcf_ray.training.fast.classifier import Classifier
from cwcf_ray.training.fast.plan import (
    WIDE,
    FastPlan,
    Scaling,
    effective_rows,
    table_size,
    under_settings,
)
from cwcf_ray.training.fast.shortlist import shortlisted
from cwcf_ray.training.fast.stepped_scaling import fit_any_encoding
from cwcf_ray.training.fast.warm_start import warm_start_odds
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.validation import fit_temperature

_SCALINGS: tuple[Scaling, ...] = ("standard", "quantile", "stepped")
# The rungs of a ladder, from fitting fine detail with sines (the first) to smoothing hard.
_NOISES = (0.02, 0.0, 0.15, 0.3, 0.5)
_FREQUENCIES = (1.5, 3.0, 6.0)
_UPDATES = 400
# A run shorter than this can't spare the time.
_SHORTEST_RUN = 500
_SCORED_STATES = 10_000
# Sines and steps fit finer detail, and must each earn that by this share of the validation loss.
_HANDICAP = 1.03
# The shares of that loss which a pilot twice as long saves, with little and much left to learn.
_SAVINGS = (0.015, 0.03)


def piloted_plan(whole: Problem, plan: FastPlan, training: Training, device: str) -> FastPlan:
    """Move to a neighbouring rung or another scaling for as long as validation loss falls."""
    _, problem, importances = shortlisted(whole, plan)
    rows = effective_rows(problem)
    measure = partial(_validation_loss, problem, importances, training.seed, device)
    # Sines would make a wide table's first layer too slow, and a large one keeps some masks on
    # their own rows, which is safe only with some noise.
    lowest = 2 if plan.all_targets else int(len(problem.spec.schema.columns) > WIDE)
    rungs = range(lowest, len(_NOISES))
    # With many rows, the network finds sharp thresholds by itself.
    scalings = range(2 if rows > 10_000 else 3)
    # The real run passes over a small table many more times than a pilot does, and overfits more.
    # So each higher rung, and the quantile scaling, gets this much credit.
    caution = 1 + 0.015 * (1 - table_size(problem))

    def candidate(scaling: int, rung: int) -> FastPlan:
        chosen = replace(plan, scaling=_SCALINGS[scaling], noise=_NOISES[rung], frequencies=())
        if rung == 0:
            chosen = replace(chosen, frequencies=_FREQUENCIES)
        if rung == 0 and rows > 100_000:  # Enough rows for one more octave.
            chosen = replace(chosen, frequencies=(*_FREQUENCIES, 12.0), noise=_NOISES[0] / 2)
        chosen = under_settings(chosen, training)
        return under_settings(replace(chosen, graded_noise=bool(chosen.frequencies)), training)

    tried: dict[FastPlan, float] = {}

    def loss(trying: FastPlan) -> float:
        if trying not in tried:
            tried[trying] = measure(trying)
        frills = bool(trying.frequencies) + (trying.scaling == "stepped")
        return _HANDICAP**frills * tried[trying]

    given = training.settings
    settled = None not in (given.scaling, given.frequencies, given.noise)
    place, last = (0, max(lowest, 1 if rows > 10_000 else 2)), None
    while plan.updates >= _SHORTEST_RUN and not settled and place != last:
        scaling, rung = last = place
        around = [place, *((other, rung) for other in scalings)]
        around += [(scaling, near) for near in (rung - 1, rung + 1) if near in rungs]
        place = min(around, key=lambda at: loss(candidate(*at)) / caution ** (at[0] % 2 + at[1]))
    chosen = candidate(*place)
    if chosen.frequencies:
        saving = 1.0
        if chosen in tried:
            saving = 1 - measure(chosen, 2 * _UPDATES) / tried[chosen]
        chosen = _for_detail(chosen, float(np.interp(saving, _SAVINGS, (0, 1))))
    elif chosen.noise == 0 or chosen.scaling == "stepped" or chosen.all_targets:
        # Sines, or noise on smooth numbers, mark a table whose rows can be learned by heart.
        # Elsewhere, a mask's own row keeps the classifier on the states that the policy meets.
        chosen = replace(chosen, own_rows=0.3 if chosen.all_targets else 0.5)
    return under_settings(chosen, training)


def _for_detail(plan: FastPlan, detail: float) -> FastPlan:
    """Fine detail takes long to learn, and must be learned anew for each feature withheld."""
    return replace(
        plan,
        updates=round(plan.updates * (1 + detail)),
        batch=round(plan.batch * (1 + detail)),
        width=32 * round(plan.width * (1 + 0.25 * detail) / 32),
        weight_decay=plan.weight_decay * (1 - 0.5 * detail),
        focus=True,
        withheld_share=round(plan.withheld_share + 0.7 * detail, 2),
    )


def _validation_loss(
    problem: Problem,
    importances: Floats,
    seed: int,
    device: str,
    plan: FastPlan,
    updates: int = _UPDATES,
) -> float:
    """Every candidate gets the same rows and masks, so their differences are not luck."""
    plan = replace(plan, updates=updates, batch=min(plan.batch, 512), width=min(plan.width, 96))
    spec, random = problem.spec, np.random.default_rng(seed)
    encoding = fit_any_encoding(problem, plan.scaling, seed)

    def on_device(rows: Rows, count: int) -> DeviceTable:
        chance = spec.target.sampling_weights(rows)
        drawn = rows.take(random.choice(len(rows), count, p=chance / chance.sum()))
        return DeviceTable(spec, encoding, encoding.encode(drawn.values), drawn, device)

    size = min(_UPDATES * plan.batch, 100_000)
    table = on_device(problem.data.train, size)
    odds = warm_start_odds(spec.prices, importances, plan.price_power)
    masks = table.floats(_warm_start_masks(problem, odds, plan.first_length, random))
    classifier = Classifier(plan, table, importances, seed)
    draws = torch.Generator(device).manual_seed(seed)
    for update in range(plan.updates):
        rows = torch.randint(size, (plan.batch,), generator=draws, device=device)
        which = torch.randint(len(masks), (plan.batch,), generator=draws, device=device)
        classifier.learn(rows, masks[which], update, draws)

    held = on_device(problem.data.validation, len(masks))
    logits = classifier.target(classifier.inputs(held.encoded, masks))
    # The final policy is calibrated, so mere overconfidence must not count against a candidate.
    temperature = fit_temperature(logits.cpu().numpy(), held.labels.cpu().numpy())
    losses = torch.nn.functional.cross_entropy(logits / temperature, held.labels, reduction="none")
    mean = float((losses * held.weights).mean())
    return mean if math.isfinite(mean) else math.inf


def _warm_start_masks(
    problem: Problem, odds: Floats, length: float, random: np.random.Generator
) -> Floats:
    free = problem.spec.prices.free
    keys = np.log(odds) + random.gumbel(size=(_SCORED_STATES, len(odds)))
    ranks = np.argsort(np.argsort(np.where(free, np.inf, -keys), axis=1), axis=1)
    lengths = random.integers(1, round(2 * length), size=(_SCORED_STATES, 1))
    masks: Floats = ((ranks < lengths) | free).astype(np.float32)
    return masks
