"""Which settings a run's folder takes for its own. Each sweep ends before it would train."""

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CwcfError, sweep
from cwcf_ray.sweeps.trials import devices

TABLE = pd.DataFrame(
    np.random.default_rng(0).integers(2, size=(200, 5)), columns=[*"abcd", "label"]
)


class Opened(Exception):
    pass


@pytest.fixture
def opens(tmp_path, monkeypatch):
    def end(settings, run):
        run.manifest.save(run.folder)
        raise Opened

    def opens(**settings):
        with pytest.raises(Opened):
            sweep(TABLE, out=tmp_path / "run", quiet=True, **settings)

    monkeypatch.setattr(devices, "keep_device_choices", end)
    return opens


@pytest.mark.parametrize("name", ["ignore", "numeric", "categorical", "unavailable", "may_fail"])
def test_columns_may_be_listed_in_another_way(opens, name):
    for spelling in (["a,b"], ("a", "b"), "B, a"):
        opens(**{name: spelling})


@pytest.mark.parametrize("name", ["missing", "not_missing"])
def test_codes_may_come_in_another_order_but_may_not_change(opens, name):
    opens(**{name: ["-999", "NA"]})
    opens(**{name: ("NA", -999)})
    with pytest.raises(CwcfError, match=f"{name} was"):
        opens(**{name: "NA"})


def test_other_columns_are_still_refused_by_name(opens):
    opens(ignore="a,b")
    with pytest.raises(CwcfError, match="ignore was"):
        opens(ignore=("a", "c"))
