import os
import signal

import pytest

from cwcf_ray.cli.main import main
from cwcf_ray.storage.folder import RunFolder
from tests.serving import clinic

# Run in the background, the tests and their children would inherit an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Ray's workers would otherwise yield to the test that runs beside them, and starve.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


def pytest_collection_modifyitems(items):
    for item in items:
        if "ray_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.ray)
        if "page" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="module")
def ray_cluster():
    """A private Ray with two CPUs, started as the product starts it. `ray_session` joins it."""
    from cwcf_ray.cluster.local_ray import private_ray

    with private_ray(num_cpus=2, num_gpus=0) as context:
        yield context


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture(scope="session")
def policy():
    return clinic.make_policy()


@pytest.fixture
def policy_file(policy, tmp_path):
    policy.save(tmp_path / "clinic.safetensors")
    return tmp_path / "clinic.safetensors"


@pytest.fixture
def cwcf(capsys):
    """Runs a command, and gives its exit status, its output and its messages."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return ended.value.code, *capsys.readouterr()

    return run
