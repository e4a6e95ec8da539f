"""The network of a layout. Its one number is the gate's f, or the value under RLlib."""

import math

import numpy as np
import torch
from torch import nn

from cwcf_ray.arrays import Floats
from cwcf_ray.gating.layouts import Layout, channels_last
from cwcf_ray.gating.teacher import Observations, as_tensor


class Network(nn.Module):
    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.register_buffer("centre", torch.zeros(layout.input_shape))
        self.register_buffer("scale", torch.ones(1 if layout.convolutions else layout.reads))
        *entering, last = layout.sizes()
        layers: list[nn.Module] = []
        for (channels, *_), layer in zip(entering, layout.convolutions, strict=True):
            if layer.padded:
                layers.append(nn.ZeroPad2d(((layer.size - 1) // 2, layer.size // 2) * 2))
            layers.append(nn.Conv2d(channels, layer.filters, layer.size, layer.stride))
            layers += [nn.MaxPool2d(2)] * layer.pooled + [nn.ReLU(inplace=True)]
        widths = (math.prod(last), *layout.shared)
        self.trunk = nn.Sequential(*layers, nn.Flatten(), *_hidden(widths))
        widths = (widths[-1], *layout.heads)
        self.policy = nn.Sequential(*_hidden(widths), nn.Linear(widths[-1], layout.actions))
        self.number = nn.Sequential(*_hidden(widths), nn.Linear(widths[-1], 1))

    def view(self, observations: torch.Tensor) -> torch.Tensor:
        """The part of each observation that this network reads."""
        layout = self.layout
        if not layout.convolutions:
            return observations.reshape(len(observations), -1)[:, : layout.reads]
        if len(layout.observation) == 2:
            return observations[:, None]
        if channels_last(layout.observation):
            observations = observations.permute(0, 3, 1, 2)
        return observations[:, -layout.reads :]

    def embed(self, views: torch.Tensor) -> torch.Tensor:
        inputs = views.to(torch.float32, copy=True).sub_(self.centre).mul_(self.scale)
        hidden: torch.Tensor = self.trunk(inputs)
        return hidden

    def forward(self, views: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = self.embed(views)
        return self.policy(hidden), self.number(hidden)[:, 0]

    def infer(self, views: torch.Tensor) -> tuple[Floats, Floats]:
        with torch.no_grad():
            logits, numbers = self(views)
        return logits.numpy(), numbers.numpy()

    def standardise(self, views: Observations) -> None:
        """Centre the inputs on these views. An image loses its background and keeps one scale."""
        sample = as_tensor(views).float()
        self.centre = sample.mean(dim=0)
        if self.layout.convolutions:
            spread = (sample - self.centre).std()[None]
            # What moves is sparse, so it stands many deviations from the background.
            spread = torch.maximum(spread, (sample.max() - sample.min()) / 8)
        else:
            # The range keeps a flag that is rarely set from becoming huge.
            spread = torch.maximum(sample.std(dim=0), (sample.amax(0) - sample.amin(0)) / 4)
        self.scale = 1 / torch.where(spread > np.finfo(np.float32).eps, spread, 1)


def _hidden(widths: tuple[int, ...]) -> list[nn.Module]:
    pairs = zip(widths, widths[1:], strict=False)
    return [part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU(inplace=True))]
