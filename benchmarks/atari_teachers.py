"""Four published policies, as examples of your own torch module for `cwcf gate`.

Each function takes a folder of .npz files: float32 arrays in torch's layout, under the names of
the modules below. docs/gating.md says where the originals are. A second argument, if given, is
the chance of a sticky action.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from cwcf_ray import Atari, TorchTeacher


class FeedForward(nn.Module):
    def __init__(self, convolutions, flattened, hidden, actions):
        super().__init__()
        for number, sizes in enumerate(convolutions, 1):
            self.add_module(f"conv{number}", nn.Conv2d(*sizes))
        self.fc = nn.Linear(flattened, hidden)
        self.policy = nn.Linear(hidden, actions)

    def forward(self, hidden):
        *convolutions, _, _ = self.children()
        for layer in convolutions:
            hidden = layer(hidden).relu_()
        return self.policy(self.fc(hidden.flatten(1)).relu_())


def bilinear(source, target):
    """Each target pixel's weights over the source's, without the antialiasing that Pillow adds."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    return np.maximum(1 - np.abs(centres[:, None] - np.arange(source)), 0)


def by_area(source, target):
    overlaps = np.eye(source).repeat(target, axis=0)
    return overlaps.reshape(target, source, source).mean(axis=1)


class GreyPicture:
    """The whole screen at 84 x 84: every 5 rows become 2, and every 40 columns become 21."""

    def __init__(self, colours, rounding, weights):
        self.colours, self.rounding = np.float32(colours), rounding
        self.rows, self.columns = np.float32(weights(5, 2)), np.float32(weights(40, 21).T)

    def __call__(self, screen):
        grey = self.rounding(screen.reshape(-1, 3).astype(np.float32) @ self.colours)
        resized = (self.rows @ grey.reshape(42, 5, 160)).reshape(-1, 40) @ self.columns
        return (resized + 0.5).astype(np.uint8).reshape(1, 84, 84)


def teacher_of(module, path, game, sticky, **protocol):
    with np.load(path) as arrays:
        module.load_state_dict({key: torch.from_numpy(arrays[key]) for key in module.state_dict()})
    protocol |= {"hold": (4,), "merge": True, "idle": 30, "sticky": float(sticky)}
    return TorchTeacher(
        module,
        preprocess=lambda frames: frames.float().div_(255),
        environment=partial(Atari, game, **protocol),
    )


def breakout(folder, sticky=0):
    module = FeedForward([(4, 16, 8, 4), (16, 32, 4, 2)], 2592, 256, 4)
    # It was trained with the weights of green and blue swapped.
    picture = GreyPicture([0.2126, 0.0722, 0.7152], np.floor, bilinear)
    path = Path(folder, "breakout_a3c_ff.npz")
    return teacher_of(module, path, "breakout", sticky, picture=picture)


def ppo(game, actions, folder, sticky=0):
    module = FeedForward([(4, 32, 8, 4), (32, 64, 4, 2), (64, 32, 3, 1)], 1568, 512, actions)
    picture = GreyPicture([0.299, 0.587, 0.114], np.rint, by_area)
    path = Path(folder, f"{game}_ppo_ff.npz")
    return teacher_of(module, path, game, sticky, picture=picture, opening=(1, 2))


pong = partial(ppo, "pong", 6)
seaquest = partial(ppo, "seaquest", 18)
space_invaders = partial(ppo, "space_invaders", 6)
