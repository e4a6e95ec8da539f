import pytest
import torch
from torch import tensor

from cwcf_ray.training.device.double_dqn import double_q_target, going_on_target, purchase_target


def test_the_online_network_chooses_among_legal_actions_and_the_target_network_values():
    online = tensor([[-0.1, -0.3, -0.2]])  # Its favourite is already bought.
    target = tensor([[-0.05, -0.15, -0.4]])  # Its own favourites are decoys.
    wanted = double_q_target(
        tensor([[-0.01]]), tensor([[0.5]]), online, target, tensor([[0.0, 1, 1]])
    )
    assert wanted.item() == pytest.approx(-0.01 + 0.5 * -0.4)


def test_targets_are_clipped_and_an_ended_episode_has_no_future():
    following = tensor([[0.7], [-0.99], [-0.5]])
    wanted = double_q_target(
        tensor([[-0.1], [-0.1], [0.0]]),
        tensor([[1.0], [1], [0]]),
        following,
        following,
        torch.ones(3, 1),
    )
    assert wanted.tolist() == [[0], [-1], [0]]


def test_a_cheap_purchase_earns_only_its_share_of_a_dear_successor():
    wanted = purchase_target(
        reward=tensor([0.1, 0.1]),
        price=tensor([0.25, 1.0]),
        next_value=tensor([0.8, 0.8]),
        next_price=tensor([1.0, 0.25]),
        discount=0.5,
    )
    assert wanted.tolist() == pytest.approx([0.1 + 0.5 * 0.25 * 0.8, 0.1 + 0.5 * 0.8])


def test_the_online_network_says_whether_to_go_on_and_the_target_network_what_that_gains():
    wanted = going_on_target(
        improvement=tensor([0.1, 0.1, 0.1]),
        next_charge=tensor([0.02, 0.02, torch.inf]),  # In the last, nothing is left to buy.
        next_online=tensor([0.9, 0.01, 0.9]),
        next_target=tensor([0.01, 0.5, 0.5]),
    )
    assert wanted.tolist() == pytest.approx([0.1 + 0.01 - 0.02, 0.1, 0.1])
