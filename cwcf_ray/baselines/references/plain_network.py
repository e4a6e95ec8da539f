"""The paper's reference: three ReLU layers and a softmax or a number, with every feature bought."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.rollout import chunks
from cwcf_ray.baselines.charging import on_all_features
from cwcf_ray.baselines.job import Job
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
    problem, models = job.problem, job.problem.spec.task.models
    train, validation = job.rows()
    encoding = fit_encoding(replace(problem, data=replace(problem.data, train=train)), "standard")
    # Halfway between no class weights, which neglect a rare class, and full ones, which overfit it.
    by_class = np.sqrt(models.mistake_costs)
    width = job.settings.network_width or (256 if len(train) >= 20_000 else 128)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(job.training.seed)
        sizes = (encoding.width, width, width)
        hidden = [layer for size in sizes for layer in (nn.Linear(size, width), nn.ReLU())]
        network = nn.Sequential(*hidden, nn.Linear(width, len(by_class)))
        learned, held = (_tensors(models, rows, encoding, by_class) for rows in (train, validation))
        _fit(network, models, learned, held, job.cap)

    def scores(values: Floats) -> Floats:
        blocks = (encoding.encode(values[at]) for at in chunks(len(values)))
        with torch.no_grad():
            weighted = torch.cat([network(torch.from_numpy(block)) for block in blocks])
        return np.asarray(weighted.numpy() - np.log(by_class))

    yield on_all_features(job, scores, f"3 x {width}")


def _tensors(models: Models, rows: Rows, encoding: Encoding, by_class: Floats) -> _Tensors:
    weights = row_weights(replace(rows, labels=models.class_of(rows.labels)), by_class)
    inputs = torch.from_numpy(encoding.encode(rows.values))
    return (
        inputs,
        torch.tensor(models.encode(rows.labels)),
        torch.tensor(weights, dtype=torch.float32),
    )


def _fit(
    network: nn.Module, models: Models, train: _Tensors, validation: _Tensors, cap: TimeCap
) -> None:
    """Leave `network` with the weights of least validation loss."""

    def mean_loss(inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> Any:
        return (models.network_losses(network(inputs), labels) * weights).mean()

    count = len(train[0])
    batch = int(np.clip(count // 32, 16, 256))
    least, best = np.inf, copy.deepcopy(network.state_dict())
    for rate in _RATES:
        optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
        waited = 0
        for _ in range(_EPOCHS // len(_RATES)):
            for index in torch.randperm(count).split(batch):
                optimiser.zero_grad()
                mean_loss(*(tensor[index] for tensor in train)).backward()
                optimiser.step()
            with torch.no_grad():
                loss = float(mean_loss(*validation))
            waited += 1
            if loss < least - 1e-5:
                least, best, waited = loss, copy.deepcopy(network.state_dict()), 0
            if waited == _PATIENCE or not cap.left:
                break
        network.load_state_dict(best)
        if not cap.left:
            cap.shortened += 1
            return
