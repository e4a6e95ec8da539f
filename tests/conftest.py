import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

from cwcf_ray.cli.main import main
from cwcf_ray.storage.folder import RunFolder
from tests import browser
from tests.serving import clinic

# Run in the background, the tests and their children would inherit an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Ray's workers would otherwise yield to the test that runs beside them, and starve.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# With torch and Ray loaded, the usual collections of garbage take a tenth of the time.
gc.set_threshold(50_000)

# By marker: whether this machine has what those tests need, and what that is.
TOOLS = {
    "browser": (browser.PROGRAM and browser.DRIVER, "chromium and chromedriver on PATH"),
    "node": (
        shutil.which("node") and (Path(__file__).parent / "export/node/node_modules").exists(),
        "Node, and the packages that `make test` installs if it finds npm",
    ),
}


def pytest_addoption(parser):
    parser.addoption(
        "--require-tools",
        action="store_true",
        help="Fail the tests that need a missing Chromium or Node, rather than skip them.",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """The files that use `ray_cluster` come last, so no other file finds a Ray running."""
    sharing = set()
    for item in items:
        if "ray_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.ray)
            sharing.add(item.path)
        if "page" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
    yield
    items.sort(key=lambda item: item.path in sharing)


def pytest_runtest_setup(item):
    for marker, (is_there, what) in TOOLS.items():
        if item.get_closest_marker(marker) and not is_there:
            (pytest.fail if item.config.option.require_tools else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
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
