import json
import socket
import subprocess
import sys

import psutil
import pytest

from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.core.errors import CwcfError
from tests.cluster.support import assert_quiet, is_alive, users_environment, wait_until

# Ray is imported first, as in a user's notebook, so it has already read its variables.
DRIVER = """
import json, os, ray
from ray._raylet import AuthenticationMode, get_authentication_mode
from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.storage.home import results_home

def look():
    return str(results_home()), get_authentication_mode() == AuthenticationMode.TOKEN

before = dict(os.environ)
with ray_session():
    print(json.dumps([os.environ["HOME"], *ray.get(ray.remote(look).remote())]))
    input()
print(json.dumps([name for name in os.environ if name not in before and "AUTH" in name]))
"""


@pytest.mark.ray
def test_a_private_ray_is_quiet_by_its_own_settings_and_ends_with_its_block(tmp_path):
    home = tmp_path / "home"
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER],
        env=users_environment(home),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as driver:
        drivers_home, workers_results, has_token = json.loads(driver.stdout.readline())
        family = psutil.Process(driver.pid).children(recursive=True)
        assert_quiet(family, home)
        leaked, _ = driver.communicate("\n")

    assert drivers_home == str(home)
    assert workers_results == str(home / "ray_results" / "cwcf")
    assert has_token
    assert json.loads(leaked) == []
    wait_until(lambda: not any(map(is_alive, family)), 30)


def test_an_address_where_nothing_answers_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(CwcfError, match="No Ray cluster answers"), ray_session(address):
            pass


@pytest.mark.parametrize(
    ("address", "message"),
    [("nonsense", "HOST:PORT"), ("127.0.0.1:x", "HOST:PORT"), ("http://127.0.0.1:8265", "submit")],
)
def test_a_bad_address_is_named(address, message):
    with pytest.raises(CwcfError, match=message), ray_session(address):
        pass
