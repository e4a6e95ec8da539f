"""Three published A3C policies, as examples of your own torch module for `cwcf gate`.

Each function takes a folder of .npz files: float32 arrays in torch's layout, under the names of
the modules below. docs/gating.md says where the originals are.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import elu, relu

from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.worlds.atari import Atari

# The Breakout policy was trained with the weights of green and blue swapped.
GREY = np.array([0.2126, 0.0722, 0.7152], np.float32)


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(4, 16, 8, stride=4)
        self.conv2 = nn.Conv2d(16, 32, 4, stride=2)
        self.fc = nn.Linear(2592, 256)
        self.policy = nn.Linear(256, 4)

    def forward(self, frames):
        hidden = relu(self.conv2(relu(self.conv1(frames), inplace=True)), inplace=True)
        return self.policy(relu(self.fc(hidden.flatten(1)), inplace=True))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3, self.conv4 = (
            nn.Conv2d(channels, 32, 3, stride=2, padding=1) for channels in (1, 32, 32, 32)
        )
        self.gru = nn.GRUCell(800, 256)
        self.policy = nn.Linear(256, 6)

    def forward(self, hidden, memory):
        for layer in (self.conv1, self.conv2, self.conv3, self.conv4):
            hidden = elu(layer(hidden), inplace=True)
        memory = self.gru(hidden.flatten(1), memory)
        return self.policy(memory), memory


def bilinear_taps(source, target):
    """For each target pixel, the first of its two source pixels and the weight of the second."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    return centres.astype(int), (centres % 1).astype(np.float32)


ROWS, DOWN = bilinear_taps(210, 84)
COLUMNS, ACROSS = bilinear_taps(160, 84)


def whole_screen(screen):
    """Grey at 84 x 84, without the antialiasing that Pillow would add."""
    grey = np.floor(screen.reshape(-1, 3).astype(np.float32) @ GREY).reshape(210, 160)
    rows = grey[ROWS] * (1 - DOWN[:, None]) + grey[ROWS + 1] * DOWN[:, None]
    resized = rows[:, COLUMNS] * (1 - ACROSS) + rows[:, COLUMNS + 1] * ACROSS
    return (resized + 0.5).astype(np.uint8)[None]


def playing_field(screen):
    """Grey at 80 x 80, stretched to its own range."""
    grey = screen[35:195].reshape(-1, 3).astype(np.float32) @ np.ones(3, np.float32)
    low, high = grey.min(), grey.max()
    stretched = ((grey - low) * (255 / (high - low or 1)) + 0.5).astype(np.uint8)
    image = Image.fromarray(stretched.reshape(160, 160))
    return np.asarray(image.resize((80, 80), Image.Resampling.BILINEAR))[None]


def loaded(module, path):
    with np.load(path) as arrays:
        module.load_state_dict({key: torch.from_numpy(arrays[key]) for key in module.state_dict()})
    return module


def breakout(folder):
    return TorchTeacher(
        loaded(FeedForward(), Path(folder, "breakout_a3c_ff.npz")),
        preprocess=lambda frames: frames.float().div_(255),
        environment=partial(
            Atari, "breakout", picture=whole_screen, hold=(4,), merge=True, idle=30
        ),
    )


def recurrent(game, folder):
    # The teacher reads one frame. The second is there to show motion to the cheap network.
    return TorchTeacher(
        loaded(Recurrent(), Path(folder, f"{game}_a3c_gru.npz")),
        preprocess=lambda frames: frames[:, -1:].float().div_(255),
        memory=torch.zeros(256),
        environment=partial(Atari, game, picture=playing_field, stack=2),
    )


pong = partial(recurrent, "pong")
space_invaders = partial(recurrent, "space_invaders")
