"""Each mistake gets one line, before Ray is started or a folder is made."""

import pytest

from cwcf_ray.cli.main import main
from cwcf_ray.gating.environments import atari

TEACHERS = """
import threading
import torch
from cwcf_ray.gating.policy.teacher import TorchTeacher

def linear(inputs, outputs):
    return TorchTeacher(torch.nn.Linear(int(inputs), int(outputs)))

def bare():
    return torch.nn.Linear(4, 2)

def not_finite():
    return TorchTeacher(torch.nn.Linear(4, 2), preprocess=lambda x: x * torch.nan)

def locked():
    teacher = linear(4, 2)
    teacher.module.lock = threading.Lock()
    return teacher
"""
CARTPOLE = "--env CartPole-v1 --teacher mine.py"
FITS = "--teacher mine.py:linear --teacher-arg 4 --teacher-arg 2"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gate --budgets 0.3,1.5", "Bad value '1.5' for budgets"),
        ("gate --budgets=-0.1", "Bad value '-0.1' for budgets"),
        ("gate --budgets nan", "for budgets"),
        ("gate --methods api,epi3", "Bad value 'epi3' for methods"),
        ("gate --sizes full,huge", "Bad value 'huge' for sizes"),
        ("gate --keep-score 95", "Bad value '95' for keep_score"),
        (f"gate {FITS} --env CartPole-v1 --sizes repeat --methods naive", "its only gates are"),
        ("gate --set training.round=1", "Did you mean 'rounds'?"),
        ("gate --env CartPole-v1", "Name a teacher"),
        ("gate --teacher nowhere", "There is no teacher at"),
        (f"gate {FITS}", "Name the teacher's environment"),
        (f"gate {FITS} --env Pendulum-v1", "needs a discrete action space"),
        ("teacher --env Pendulum-v1", "needs a discrete action space"),
        (f"gate {FITS} --env CartPol-v1", "Did you mean: `CartPole`?"),
        (f"gate {FITS} --env Acrobot-v1", "doesn't fit the environment: on observations of shape"),
        (f"gate {CARTPOLE}:linear --teacher-arg 4 --teacher-arg 3", "it scores 3 actions of 2"),
        (f"gate {CARTPOLE}:not_finite", "its outputs are not finite"),
        (f"gate {CARTPOLE}:linear", "failed with TypeError"),
        (f"gate {CARTPOLE}:bare", "returned a Linear, not a TorchTeacher"),
        (f"gate {CARTPOLE}:absent", "has no function 'absent'"),
        (f"gate {CARTPOLE}:locked", "can't be sent to workers"),
        (f"gate {CARTPOLE}", "Name the function too"),
        (f"gate {FITS} --env CartPole-v1 --cheap paper", "The paper's networks read images"),
        (f"gate {FITS} --env CartPole-v1 --weak mine.py", "is not a gated policy"),
        (f"gate {FITS} --env atari:pong", "pip install '.[atari]'"),
        ("teacher --env ALE/Pong-v5", "pip install '.[atari]'"),
    ],
)
def test_refusal(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(atari, "find_spec", lambda name: None)
    monkeypatch.setattr(
        "cwcf_ray.gating.runs.gate_run.ray_session", lambda _: pytest.fail("Ray began")
    )
    (tmp_path / "mine.py").write_text(TEACHERS)
    with pytest.raises(SystemExit, match="1"):
        main([*command.split(), "--out", "results"])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "results").exists()
