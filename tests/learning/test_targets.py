import pytest
import torch
from torch import tensor

from cwcf_ray.learning.targets import double_q_target, going_on_targets, purchase_target


def test_the_online_network_chooses_among_legal_actions_and_the_target_network_values():
    online = tensor([[-0.1, -0.3, -0.2]])  # Its favourite is already bought.
    target = tensor([[-0.05, -0.15, -0.4]])  # Its own favourites are decoys.
    wanted = double_q_target(tensor([-0.01]), tensor([0.5]), online, target, tensor([[0.0, 1, 1]]))
    assert wanted.item() == pytest.approx(-0.01 + 0.5 * -0.4)


def test_targets_are_clipped_and_an_ended_episode_has_no_future():
    following = tensor([[0.7], [-0.99], [-0.5]])
    wanted = double_q_target(
        tensor([-0.1, -0.1, 0.0]), tensor([1.0, 1, 0]), following, following, torch.ones(3, 1)
    )
    assert wanted.tolist() == [0, -1, 0]


def test_a_cheap_purchase_earns_only_its_share_of_a_dear_successor():
    wanted = purchase_target(
        reward=tensor([0.1, 0.1]),
        price=tensor([0.25, 1.0]),
        next_value=tensor([0.8, 0.8]),
        next_price=tensor([1.0, 0.25]),
        discount=0.5,
    )
    assert wanted.tolist() == pytest.approx([0.1 + 0.5 * 0.25 * 0.8, 0.1 + 0.5 * 0.8])


@pytest.mark.parametrize(
    ("online_middle", "followed_middle", "first_target"),
    [
        (0.9, True, 0.1 + (0.2 + 0.5 - 0.01) - 0.01),  # The return runs through the window.
        (0.9, False, 0.1 + 0.3 - 0.01),  # It is cut at an exploratory purchase.
        (0.0, True, 0.1),  # The online network stops, whatever the target network thinks.
    ],
)
def test_going_on_follows_the_policy_until_it_stops_or_explores(
    online_middle, followed_middle, first_target
):
    wanted = going_on_targets(
        improvement=tensor([0.1, 0.2]),
        charges=tensor([0.01, 0.01, 0.01]),
        online_gains=tensor([9.0, online_middle, 0.02]),
        target_gains=tensor([9.0, 0.3, 0.5]),
        followed=tensor([True, followed_middle]),
    )
    assert wanted.tolist() == pytest.approx([first_target, 0.2 + 0.5 - 0.01])
