import itertools

import numpy as np
import pytest

from cwcf_ray.agents.predictors.perceptron import forward_blocks, mean_forward


@pytest.mark.parametrize("known_share", [0, 0.002, 0.5])
@pytest.mark.parametrize("widths", [(12, 3), (12, 8, 8, 3)])
@pytest.mark.parametrize("members", [(), (4,)])
def test_many_rows_get_what_the_plain_network_gives(members, widths, known_share):
    random = np.random.default_rng(0)
    layers = tuple(
        (
            random.standard_normal((*members, inputs, outputs), np.float32),
            random.standard_normal((*members, 1, outputs) if members else outputs, np.float32),
        )
        for inputs, outputs in itertools.pairwise(widths)
    )
    known = random.random((300, 6)) < known_share
    blocks = [random.normal(size=known.shape) * known, known]
    outputs = forward_blocks(layers, blocks)
    assert outputs.dtype == np.float32
    assert outputs == pytest.approx(mean_forward(layers, np.hstack(blocks)), abs=1e-4)
