import json
import os
import socket
import subprocess
import sys

import psutil
import pytest

from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.core.errors import CwcfError
from tests.cluster.support import (
    assert_quiet,
    free_port,
    is_alive,
    run,
    users_environment,
    wait_until,
)

# Ray is imported first, as in a user's notebook, so it has already read its variables.
DRIVER = """
import json, os, ray
from ray._raylet import AuthenticationMode, get_authentication_mode
from cwcf_ray.cluster.local_ray import {session}
from cwcf_ray.storage.home import results_home

def look():
    results = str(results_home())
    assert os.environ["USERPROFILE"] == os.environ["HOME"]
    return results, get_authentication_mode() == AuthenticationMode.TOKEN

before = dict(os.environ)
with {session}(None):
    print(json.dumps([os.environ["HOME"], *ray.get(ray.remote(look).remote())]))
    input()
print(json.dumps([name for name in os.environ if name not in before and "AUTH" in name]))
"""


@pytest.mark.ray
@pytest.mark.parametrize("session", ["ray_session", "trial_session"])
def test_a_private_ray_is_quiet_by_its_own_settings_and_ends_with_its_block(tmp_path, session):
    # Too long for the path of a socket, as a batch system's often is.
    home, scratch = tmp_path / "home", tmp_path / ("long" * 30)
    scratch.mkdir()
    environment = users_environment(home) | {"TMPDIR": str(scratch), "RAY_TMPDIR": str(scratch)}
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER.format(session=session)],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as driver:
        drivers_home, workers_results, has_token = json.loads(driver.stdout.readline())
        family = psutil.Process(driver.pid).children(recursive=True)
        assert_quiet(family, home, has_dashboard=session == "ray_session")
        leaked, _ = driver.communicate("\n")

    assert drivers_home == str(home)
    assert workers_results == str(home / "ray_results" / "cwcf")
    assert has_token
    assert list(scratch.glob("ray/session_*/logs/raylet.out"))
    assert json.loads(leaked) == []
    wait_until(lambda: not any(map(is_alive, family)), 30)


TRIALS = """
import json, sys, time
from cwcf_ray.cluster.local_ray import trial_session

with trial_session(None):
    from rich.console import Console
    from cwcf_ray.cluster.capacity.nodes import idle_cpus
    from cwcf_ray.cluster.tuning.trial import Trial
    from cwcf_ray.cluster.tuning.tuner import run_trials
    from cwcf_ray.settings.cluster import ClusterSettings
    from cwcf_ray.storage.folder import RunFolder
    from cwcf_ray.storage.manifest import MANIFEST
    import ray, threadpoolctl

    def work(_):
        while idle_cpus() != cpus - 1:
            time.sleep(0.05)
        folder.write_json("loaded.json", [name in sys.modules for name in ("lightgbm", "torch")])
        pools = threadpoolctl.threadpool_info()
        folder.write_json("threads.json", [pool["num_threads"] for pool in pools])

    folder, cpus = RunFolder(sys.argv[1]), ray.cluster_resources()["CPU"]
    folder.write(MANIFEST, "")
    assert not run_trials(folder, [Trial("a", work)], None, ClusterSettings(), Console(quiet=True))
    assert "torch" not in sys.modules
"""


@pytest.mark.ray
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_trial_finds_its_libraries_loaded_and_sees_the_idle_cpus(tmp_path, folder):
    two = sorted(os.sched_getaffinity(0))[:2]
    script = f"import os; os.sched_setaffinity(0, {two})\n{TRIALS}"
    environment = users_environment(tmp_path / "home")
    environment.pop("OMP_NUM_THREADS", None)
    ended = run([sys.executable, "-c", script, folder], env=environment)
    assert ended.returncode == 0, ended.stderr
    assert folder.read_json("loaded.json") == [True, False]
    assert set(folder.read_json("threads.json")) == {1}


CLIENT = """
import ray, sys
from ray.util.client.server.server import serve
from cwcf_ray import CwcfError, sweep
from cwcf_ray.cluster.local_ray import private_ray

with private_ray(num_cpus=1):
    server = serve("127.0.0.1", int(sys.argv[1]), ray_connect_handler=lambda *_, **__: None)
    ray.util.client.ray._inside_client_test = True
    ray.util.connect(f"127.0.0.1:{sys.argv[1]}")
    try:
        sweep("wine", out=sys.argv[2], quiet=True)
    except CwcfError as error:
        print(error)
    ray.util.disconnect()
    server.stop(0)
"""


@pytest.mark.ray
def test_an_open_ray_client_connection_is_refused(tmp_path):
    command = [sys.executable, "-c", CLIENT, free_port(), tmp_path / "run"]
    done = run(command, env=users_environment(tmp_path / "home"))
    assert "connected by Ray Client" in done.stdout, done.stderr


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
