"""The paper's recipe with dueling heads (Wang et al., 2016).

cwcf sweep --recipe examples/dueling.py:Dueling
"""

from torch import Tensor, nn

from cwcf_ray import PaperRecipe


class DuelingNetwork(nn.Module):
    def __init__(self, inputs: int, actions: int, width: int, layers: int) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for _ in range(layers):
            self.body.extend([nn.Linear(inputs, width), nn.ReLU()])
            inputs = width
        self.value, self.advantages = nn.Linear(inputs, 1), nn.Linear(inputs, actions)

    def forward(self, states: Tensor) -> Tensor:
        hidden = self.body(states)
        advantages = self.advantages(hidden)
        return self.value(hidden) + advantages - advantages.mean(dim=1, keepdim=True)


class Dueling(PaperRecipe):
    name = "dueling"

    @classmethod
    def network(cls, inputs: int, features: int, classes: int, settings) -> nn.Module:
        return DuelingNetwork(inputs, features + classes, settings.width, settings.layers)
