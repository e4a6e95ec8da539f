"""A user's own code: a recipe with its own network, a model, and a teacher for CartPole."""

import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from cwcf_ray import PaperRecipe, TorchTeacher


class SkippingNetwork(nn.Module):
    def __init__(self, inputs, actions, width):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, actions))
        self.skip = nn.Linear(inputs, actions)

    def forward(self, states):
        return self.body(states) + self.skip(states) / 10


class Skipping(PaperRecipe):
    name = "skipping"

    @classmethod
    def network(cls, inputs, features, classes, settings):
        return SkippingNetwork(inputs, features + classes, settings.width)


def model():
    return LogisticRegression(solver="newton-cholesky")


def balancer():
    module = nn.Linear(4, 2, bias=False)
    push = torch.tensor([0.3, 1.0, 10.0, 3.0])
    module.load_state_dict({"weight": torch.stack([-push, push])})
    return TorchTeacher(module, outputs="logits", greedy=True)
