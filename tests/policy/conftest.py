import pytest

from cwcf_ray.cli.main import main
from tests.policy import clinic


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
