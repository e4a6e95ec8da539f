import pytest
import torch

from cwcf_ray.migrations.checkpoints import optimiser_state
from cwcf_ray.training.device.optimisers import Adam, Rates, RMSprop
from cwcf_ray.training.device.soap import Soap


def parameters():
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random).requires_grad_() for shape in ((5, 3), (3,))]


def gradients(weights, bias):
    return torch.autograd.grad((weights + bias).cos().sum(), [weights, bias])


def step(optimiser, found, rate, steps_made, **options):
    optimiser.step(found, Rates(*(f[0] for f in optimiser.rates([rate], steps_made))), **options)


@pytest.mark.parametrize(
    ("ours", "torchs"),
    [
        (Adam, torch.optim.Adam),
        (lambda p: Adam(p, weight_decay=0.3), lambda p: torch.optim.AdamW(p, weight_decay=0.3)),
        (lambda p: RMSprop(p, 0.95), lambda p: torch.optim.RMSprop(p, alpha=0.95)),
    ],
)
def test_it_steps_as_torchs_own_and_goes_on_from_its_state(ours, torchs):
    own, other = parameters(), parameters()
    optimiser, reference = ours(own), torchs(other)
    for steps_made in range(60):
        if steps_made == 20:
            optimiser = ours(own)
            optimiser.load_state_dict(optimiser_state(reference.state_dict()))
        rate = reference.param_groups[0]["lr"] = 0.1 / (1 + steps_made)
        step(optimiser, gradients(*own), rate, steps_made, max_norm=4)
        other[0].grad, other[1].grad = (part.clone() for part in gradients(*other))
        torch.nn.utils.clip_grad_norm_(other, 4)
        reference.step()
    torch.testing.assert_close(own, other, atol=1e-4, rtol=0)


def test_soap_turns_to_the_gradients_main_directions_and_steps_along_them():
    left, right = torch.tensor([0.6, 0.8]), torch.tensor([2, 2, 1]) / 3
    random, weights = torch.Generator().manual_seed(0), torch.zeros(2, 3)
    optimiser = Soap([weights], weight_decay=0, rotate=True)
    for steps_made in range(600):
        if steps_made == 400:
            weights.zero_()
        noise = 0.05 * torch.randn(2, 3, generator=random)
        step(optimiser, [left.outer(right) + noise], 1 / 200, steps_made)
        optimiser.refresh(steps_made + 1)
    # Adam would move every weight by 1.
    torch.testing.assert_close(weights, -left.outer(right), atol=0.15, rtol=0)
