"""The network of a layout. Its one number is the gate's f, or the value under RLlib."""

import math
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn.functional import conv2d

from cwcf_ray.core.arrays import Arrays, Floats
from cwcf_ray.core.formats import digest_arrays
from cwcf_ray.gating.policy.layouts import Layout, channels_last
from cwcf_ray.gating.policy.teacher import Observations, as_tensor

_Batch = TypeVar("_Batch", torch.Tensor, Observations)


class Network(nn.Module):
    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, (rows, columns) = layout, layout.pixel_steps
        # Worked out once, as each microsecond shows in a cheap step's time.
        self._read: Any = (
            np.s_[:, -layout.reads :, ::rows, ::columns] if layout.convolutions else ...
        )
        self.register_buffer("centre", torch.zeros(layout.input_shape))
        self.register_buffer("scale", torch.ones(layout.reads, *[1] * (self.centre.ndim - 1)))
        layers: list[nn.Module] = []
        entering = (layout.reads, *(layer.filters for layer in layout.convolutions))
        steps = layout.pixel_steps
        for channels, layer in zip(entering, layout.convolutions, strict=False):
            if layer.padded:
                layers.append(nn.ZeroPad2d(((layer.size - 1) // 2, layer.size // 2) * 2))
            size, stride = ((n // steps[0], n // steps[1]) for n in (layer.size, layer.stride))
            layers.append(nn.Conv2d(channels, layer.filters, size, stride))
            steps = (1, 1)
            layers += [nn.MaxPool2d(2)] * layer.pooled + [nn.ReLU(inplace=True)]
        widths = (nn.Sequential(*layers)(self.centre[None]).numel(), *layout.shared)
        self.trunk = nn.Sequential(*layers, nn.Flatten(), *_hidden(widths))
        widths = (widths[-1], *layout.heads)
        self.policy = nn.Sequential(*_hidden(widths), nn.Linear(widths[-1], layout.actions))
        self.number = nn.Sequential(*_hidden(widths), nn.Linear(widths[-1], 1))

    def view(self, observations: _Batch) -> _Batch:
        """The channels or entries of each observation that this network reads."""
        layout = self.layout
        if not layout.convolutions:
            return observations.reshape(-1, math.prod(layout.observation))[:, : layout.reads]
        if len(layout.observation) == 2:
            return observations[:, None]
        if channels_last(layout.observation):
            return observations[..., -layout.reads :].swapaxes(1, 3).swapaxes(2, 3)
        return observations[:, -layout.reads :]

    def inputs(self, views: _Batch) -> _Batch:
        """Less the pixels that it skips. The views may be those of a network that reads more."""
        read: _Batch = views[self._read]
        return read

    def embed(self, views: torch.Tensor) -> torch.Tensor:
        views, (first, *rest) = self.inputs(views), self.trunk
        if isinstance(first, nn.Conv2d):
            weights, background = self.folded()
            inputs = views.to(torch.float32, copy=True).sub_(background)
            hidden = conv2d(inputs, weights, first.bias, first.stride)
        else:
            hidden = first(self._unscaled(views).sub_(self.centre).mul_(self.scale))
        for layer in rest:
            hidden = layer(hidden)
        return hidden

    def forward(self, views: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = self.embed(views)
        return self.policy(hidden), self.number(hidden)[:, 0]

    def infer(self, views: Observations) -> tuple[Floats, Floats]:
        with torch.no_grad():
            logits, numbers = self(as_tensor(views))
        return logits.numpy(), numbers.numpy()

    def multiplications(self) -> int:
        """Not by torch's counter, whose imports would cost each new worker a second."""
        total = sum(each.weight.numel() for each in self.modules() if isinstance(each, nn.Linear))
        hidden = self.centre[None]
        for layer in self.trunk:
            hidden = layer(hidden)
            if isinstance(layer, nn.Conv2d):
                total += layer.weight.numel() * math.prod(hidden.shape[2:])
        return total

    def arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}

    def fingerprint(self) -> str:
        return digest_arrays(self.arrays())

    def standardise(self, views: Observations) -> None:
        """Centre and scale the inputs as these views suggest. An image loses its background."""
        raw = self.inputs(as_tensor(views)).float()
        self.centre = self._unscaled(raw).mean(dim=0)
        if self.layout.convolutions:
            spread = torch.full_like(self.scale, float(raw.max() - raw.min()) / 8)
            if self.layout.motion:
                # Few pixels change, and they matter most.
                spread[: self.layout.reads // 2] /= 4
        else:
            # The range keeps a flag that is rarely set from becoming huge.
            spread = torch.maximum(raw.std(dim=0), (raw.amax(0) - raw.amin(0)) / 4)
        self.scale = 1 / torch.where(spread > torch.finfo().eps, spread, 1)

    def folded(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The first convolution's weights for views that have lost only the second, their mean.

        Scaling and motion are linear, so folding them in saves two passes over the pixels.
        """
        weights, background = self.trunk[0].get_parameter("weight") * self.scale, self.centre
        if self.layout.motion:
            older, newer = weights.chunk(2, dim=1)
            weights = torch.cat([older, newer - older], dim=1)
            change, last = background.chunk(2)
            background = torch.cat([change + last, last])
        return weights, background

    def _unscaled(self, views: torch.Tensor) -> torch.Tensor:
        inputs = views.to(torch.float32, copy=True)
        if self.layout.motion:
            older, newer = inputs.chunk(2, dim=1)
            older.sub_(newer)
        return inputs


def _hidden(widths: tuple[int, ...]) -> list[nn.Module]:
    pairs = zip(widths, widths[1:], strict=False)
    return [part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU(inplace=True))]
