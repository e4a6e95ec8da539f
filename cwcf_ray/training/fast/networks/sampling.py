"""How the fast recipe draws places in the replay, on the learner's device."""

import torch
from torch import Tensor

from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.device.table import DeviceTable


def fuller_states(
    replay: Mirror, table: DeviceTable, shape: tuple[int, int], random: torch.Generator
) -> Tensor:
    """The second fullest of four. The emptiest are soon learned, and few end in the fullest."""
    places = replay.draw((*shape, 4), random)
    known = table.count(replay.field("known", places))
    return places.gather(-1, known.argsort(stable=True)[..., 2:3])[..., 0]


def windows(
    replay: Mirror,
    shape: tuple[int, int, int],
    random: torch.Generator,
    group_of_row: Tensor,
    groups: int,
) -> Tensor:
    """Updates x steps x windows. A window may run on into a later episode of its group.

    The windows come from each group in turn, in equal numbers.
    """
    updates, steps, count = shape
    onwards = torch.arange(steps, device=replay.device)[:, None]
    if groups == 1:
        return (replay.draw((updates, 1, count), random) + onwards) % len(replay)
    group_of_record = group_of_row.index_select(0, replay.field("row"))
    belongs = (
        group_of_record == torch.arange(groups, dtype=torch.int8, device=replay.device)[:, None]
    )
    # A group that has no record yet borrows all.
    so_far = (belongs | ~belongs.any(dim=1, keepdim=True)).cumsum(dim=1, dtype=torch.int32)
    size = (groups, updates, 1, count // groups)
    starts = torch.randint(2**40, size, generator=random, device=replay.device)
    ranks = ((starts + onwards) % so_far[:, -1].view(-1, 1, 1, 1)).int()
    places = torch.searchsorted(so_far, ranks.flatten(1), right=True)
    return places.view_as(ranks).permute(1, 2, 0, 3).flatten(2)
