"""The paper's reference: three ReLU layers and a softmax or a number, with every feature bought."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes, chunks
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.rows import buy_and_answer
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.models import Models, row_weights
from cwcf_ray.training.encoding.scaling import fit_encoding

_EPOCHS = 300
# After this many epochs with no gain, go back to the best weights and take smaller steps.
_PATIENCE = 6
_RATES = (1e-3, 3e-4, 1e-4)
_Tensors = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    torch.set_num_threads(1)
    problem, spec, models = job.problem, job.problem.spec, job.problem.spec.task.models
    job.note_unheeded_limits()
    train, watched = job.rows()
    encoding = fit_encoding(replace(problem, data=replace(problem.data, train=train)), "standard")
    # Halfway between no class weights, which neglect a rare class, and full ones, which overfit it.
    by_class = np.sqrt(models.mistake_costs)
    width = job.settings.network_width or (256 if len(train) >= 20_000 else 128)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(job.training.seed)
        sizes = (encoding.width, width, width)
        hidden = [layer for size in sizes for layer in (nn.Linear(size, width), nn.ReLU())]
        network = nn.Sequential(*hidden, nn.Linear(width, len(by_class)))
        learned, held = (_tensors(models, rows, encoding, by_class) for rows in (train, watched))
        _fit(network, learned, held, job.cap)

    def scores(values: Floats) -> Floats:
        blocks = (encoding.encode(values[at]) for at in chunks(len(values)))
        with torch.no_grad():
            weighted = torch.cat([network(torch.from_numpy(block)) for block in blocks])
        return np.asarray(weighted.numpy() - np.log(by_class))

    outputs = models.fit_outputs(scores, problem.data.validation)

    def play(values: Floats) -> Outcomes:
        return buy_and_answer(spec, values, np.arange(len(spec.prices)), outputs(scores(values)))

    yield OperatingPoint(None, detail=f"3 x {width}", player=play)


def _tensors(models: Models, rows: Rows, encoding: Encoding, by_class: Floats) -> _Tensors:
    labels = torch.tensor(models.encode(rows.labels))
    labels = labels.float() if labels.is_floating_point() else labels.long()
    weights = row_weights(replace(rows, labels=models.class_of(rows.labels)), by_class)
    inputs = torch.from_numpy(encoding.encode(rows.values))
    return inputs, labels, torch.tensor(weights, dtype=torch.float32)


def _loss(network: nn.Module, rows: _Tensors, index: torch.Tensor | slice) -> torch.Tensor:
    inputs, labels, weights = (tensor[index] for tensor in rows)
    scores: torch.Tensor = network(inputs)
    if labels.is_floating_point():
        return ((scores[:, 0] - labels).square() * weights).mean()
    return (nn.functional.cross_entropy(scores, labels, reduction="none") * weights).mean()


def _fit(network: nn.Module, train: _Tensors, watched: _Tensors, cap: TimeCap) -> None:
    """Leave `network` with the weights of least validation loss."""
    count = len(train[0])
    batch = int(np.clip(count // 32, 16, 256))
    least, best = np.inf, copy.deepcopy(network.state_dict())
    for rate in _RATES:
        optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
        waited = 0
        for _ in range(_EPOCHS // len(_RATES)):
            for index in torch.randperm(count).split(batch):
                optimiser.zero_grad()
                _loss(network, train, index).backward()
                optimiser.step()
            with torch.no_grad():
                loss = float(_loss(network, watched, slice(None)))
            waited += 1
            if loss < least - 1e-5:
                least, best, waited = loss, copy.deepcopy(network.state_dict()), 0
            if waited == _PATIENCE or not cap.left:
                break
        network.load_state_dict(best)
        if not cap.left:
            cap.shortened += 1
            return
