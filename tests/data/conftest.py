import pytest

from cwcf_ray.problem.loading import fingerprint
from tests.data.tables import COLUMNS, load


@pytest.fixture(scope="module")
def reference():
    return fingerprint(load(COLUMNS))
