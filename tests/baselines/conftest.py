from functools import partial

import pytest

from cwcf_ray.baselines.boosted.boosting import Shape

# Fewer and larger steps, which these small tables can afford.
QUICK = {
    "boosted.boosting.Shape": partial(Shape, rate=0.3, iterations=40, patience=4),
    "fixed_order.waterfall._THRESHOLDS": 15,
    "lazy.cegb._STEP": 4,
    "lazy.adapt_gbrt._STEP": 5,
    "lazy.adapt_gbrt._SHARES": (0.3,),
    "lazy.adapt_gbrt._ALTERNATIONS": 1,
    "lazy.gated_boosting.ITERATIONS": 25,
    "lazy.budget_prune._STEP": 3,
    "lazy.forest._TREES": 10,
    "references.plain_network._EPOCHS": 15,
}


@pytest.fixture
def quickly(monkeypatch):
    """For tests of what a baseline heeds. Those of how strong it is leave it as it is."""
    for name, value in QUICK.items():
        monkeypatch.setattr(f"cwcf_ray.baselines.{name}", value)
